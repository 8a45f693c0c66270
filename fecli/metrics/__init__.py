"""Scores, confidence intervals, probability calibration and quality gates."""
