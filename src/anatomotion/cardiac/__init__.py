"""Phases, volumes and strain of the left ventricle."""
