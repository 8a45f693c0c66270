"""Reproductions of two papers' experiments, which test each of their claims against the new results."""
