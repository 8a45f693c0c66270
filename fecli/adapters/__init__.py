"""Adapters for third-party estimators: any class with the scikit-learn or imbalanced-learn interface."""
