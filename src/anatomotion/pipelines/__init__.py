"""The public functions: read, check, run, measure, write."""
