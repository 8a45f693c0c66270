"""Classifiers and regressors. Each fits a predictor that a model file can store as plain arrays."""
