"""A stand-in for the Slicer application around real MRML: just enough for the modules, and as strict as PythonQt."""
