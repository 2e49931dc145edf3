"""Inputs for the demo and the self-tests, which need no download."""
