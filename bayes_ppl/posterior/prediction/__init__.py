"""Predictions at the rows of a new table."""
