"""Row samplers. Each returns the indices of the selected rows, and optionally sample weights."""
