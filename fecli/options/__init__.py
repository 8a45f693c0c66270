"""Option declarations and parsers, shared by the CLI and the Python API. Nothing here imports NumPy."""
