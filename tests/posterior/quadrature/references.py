"""Brute-force posteriors on dense grids, from SciPy's densities alone."""

from functools import reduce

import numpy as np
import pytest
from scipy import special


class Grid:
    """Gauss-Legendre nodes in a box of (low, high) ranges, weighted by ``exp(log_density(*columns))``."""

    def __init__(self, log_density, *ranges, points=80):
        x, w = special.roots_legendre(points)
        axes = [(low + high) / 2 + (high - low) / 2 * x for low, high in ranges]
        self.columns = [column.ravel() for column in np.meshgrid(*axes, indexing="ij")]
        volumes = reduce(np.multiply.outer, [(high - low) / 2 * w for low, high in ranges]).ravel()
        masses = log_density(*(column[:, None] for column in self.columns)).ravel() + np.log(volumes)
        self.log_mass, self.weights = special.logsumexp(masses), special.softmax(masses)

    def assert_matches(self, marginal, means, variances=0.0, tolerance=2e-6):
        """Hold a marginal against its conditional means and variances at each node."""
        mean = self.weights @ means
        sd = np.sqrt(self.weights @ ((means - mean) ** 2 + variances))
        np.testing.assert_allclose((marginal.mean() - mean) / sd, 0, atol=tolerance)
        np.testing.assert_allclose(marginal.std() / sd, 1, atol=tolerance)

    def assert_scalars(self, posterior, *names):
        assert posterior.method == "quadrature"
        assert posterior.log_evidence == pytest.approx(self.log_mass, rel=0, abs=2e-6)
        for name, column in zip(names, self.columns, strict=True):
            self.assert_matches(posterior[name], column)


def gaussian_fit(design, y, noise, prior_mean, prior_sd):
    """The log evidence, means and variances of a Normal linear model; a prior sd of inf is flat."""
    prior_mean, prior_sd = np.broadcast_arrays(prior_mean, prior_sd, design[0])[:2]
    rows = np.vstack([design / np.reshape(noise, (-1, 1)), np.diag(1 / prior_sd)])
    targets = np.concatenate([y / noise, prior_mean / prior_sd])
    inverse = np.linalg.pinv(rows)
    mean = inverse @ targets
    log_scales = np.log(np.broadcast_to(noise, len(y))).sum() + np.log(prior_sd[np.isfinite(prior_sd)]).sum()
    log_volume = -np.log(np.linalg.svd(rows, compute_uv=False)).sum() - len(y) / 2 * np.log(2 * np.pi)
    return log_volume - log_scales - np.sum((rows @ mean - targets) ** 2) / 2, mean, (inverse**2).sum(axis=1)


def gaussian_grid(fit, log_prior, *ranges, points=40):
    """A grid over the scalars of ``fit(*scalars) -> gaussian_fit``, and the fitted means and variances."""
    fits = []

    def log_density(*columns):
        fits.extend(fit(*point) for point in np.hstack(columns))
        return np.array([found[0] for found in fits]) + log_prior(*columns).ravel()

    grid = Grid(log_density, *ranges, points=points)
    return grid, np.array([found[1] for found in fits]), np.array([found[2] for found in fits])
