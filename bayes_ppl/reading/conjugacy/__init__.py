"""Recognising a model's conjugate blocks, and the scalars that remain for quadrature."""
