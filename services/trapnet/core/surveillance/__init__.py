"""Taxa, times and the files that programmes keep."""
