"""Motion between the frames of a sequence."""
