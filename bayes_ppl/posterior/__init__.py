"""Exact posteriors, in closed form and by quadrature."""
