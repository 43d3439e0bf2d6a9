"""Verdicts, calibration, sensitivity and predictive checks."""
