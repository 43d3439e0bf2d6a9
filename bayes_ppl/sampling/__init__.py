"""PyMC runs, likelihood reduction, histogram and mode."""
