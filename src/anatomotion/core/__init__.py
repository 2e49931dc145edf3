"""Geometry, image types, errors and progress. Needs numpy alone."""
