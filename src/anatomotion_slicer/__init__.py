"""What both Slicer modules share: scene conversion, the child process and the common part of the panels."""
