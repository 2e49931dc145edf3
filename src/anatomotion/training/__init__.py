"""Training in two steps: prepare (scans to an array cache) and fit (needs no image library)."""
