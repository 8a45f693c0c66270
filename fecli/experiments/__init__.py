"""Experiments: evaluate a grid of pipeline configurations, record the trials, and test the differences."""
