"""Read and write tables. Every reader yields batches of cells, and a schema gives the columns types and roles."""
