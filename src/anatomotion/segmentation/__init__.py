"""CT segmentation under the anatomical prior."""
