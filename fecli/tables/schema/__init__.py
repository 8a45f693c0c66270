"""Schema inference: column roles, column kinds and split constraints, from overrides and a sample of the rows."""
