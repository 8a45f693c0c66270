"""Threads, processes, progress and resource limits."""
