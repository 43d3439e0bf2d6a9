"""Ranking and Bayes' rule."""
