"""Feature extractors. Each returns a fitted transform, which for a linear method is a mean and a projection matrix."""
