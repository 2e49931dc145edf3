"""Names, ids and colours of structures."""
