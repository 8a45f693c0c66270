"""The command-line interface. Its modules import NumPy and the numerical packages only when a command runs."""
