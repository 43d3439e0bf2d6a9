"""Distributions, sufficient statistics and conjugate updates, in NumPy and SciPy alone."""
