"""Data checks: duplicate rows, train/test overlap, target leakage and range drift."""
