"""Pipelines of sampling, preprocessing, feature extraction and a learner: configuration, training and model files."""
