"""Feature selection: choosing a subset of the original columns."""
