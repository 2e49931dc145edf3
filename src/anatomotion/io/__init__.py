"""Reading scans and writing results."""
