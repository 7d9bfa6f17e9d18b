"""Reading and writing: a file for each format, the pipe, names, and atomic outputs."""
