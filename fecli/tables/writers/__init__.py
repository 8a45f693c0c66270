"""Table output: which rows and columns to write, and a writer for each format."""
