"""Making a label map anatomically consistent: whole bones, in order, and no stray pieces."""
