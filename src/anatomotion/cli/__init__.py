"""The command line, and the worker that Slicer starts."""
