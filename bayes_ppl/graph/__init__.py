"""Evaluating and taking apart PyTensor graphs, whatever they model."""
