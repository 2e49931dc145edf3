"""Checks of a scan's content that need no network."""
