"""The implementation of each command. The command line and the Python API both call these functions."""
