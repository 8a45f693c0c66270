"""Imputation, scaling, outlier handling, target encoding and noise injection."""
