"""Integrators: each takes a log density, and gives weighted points."""
