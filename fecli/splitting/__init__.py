"""Holdout and cross-validation splits: stratified, grouped and time-ordered."""
