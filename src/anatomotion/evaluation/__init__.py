"""Accuracy against reference labels."""
