"""Flows: invertible maps that make weighted points look more Normal: one undoes skew, the other funnels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from bayes_ppl.arrays import Array

# The values of the sinh-arcsinh parameter that are tried.
_SKEWS = np.linspace(-0.6, 0.6, 13)
# A driver is a column that sets the location and spread of others, as a scale does. More are not fitted.
_MOST_DRIVERS = 8
# Beyond about this many sds a driver has no further effect on a spread or a bend, lest these run away.
_REACH = 2.5


@dataclass(frozen=True, eq=False)
class Skew:
    """The sinh-arcsinh map of each column (Jones and Pewsey 2009), which stretches one tail linearly."""

    centre: Array
    scale: Array
    skew: Array

    @classmethod
    def fit(cls, points: Array, weights: Array) -> "Skew":
        """The map under which each column has the highest Normal likelihood."""
        centre, scale = _mean_and_sd(points, weights)
        scores = []
        for skew in _SKEWS:
            mapped, slopes = cls(centre, scale, np.asarray(skew))._map(points)
            scores.append(weights @ slopes - np.log(_mean_and_sd(mapped, weights)[1]))
        return cls(centre, scale, _SKEWS[np.argmax(scores, axis=0)])

    @property
    def n_parameters(self) -> int:
        return self.skew.size

    def _map(self, points: Array) -> tuple[Array, Array]:
        standard = (points - self.centre) / self.scale
        root = np.sqrt(1 + standard**2)
        cosh, sinh = np.cosh(self.skew), np.sinh(self.skew)
        return cosh * standard - sinh * root, np.log((cosh - sinh * standard / root) / self.scale)

    def forward(self, points: Array) -> tuple[Array, Array]:
        """The mapped points, and the log Jacobian at each."""
        mapped, slopes = self._map(points)
        return mapped, slopes.sum(axis=1)

    def inverse(self, mapped: Array) -> Array:
        return self.centre + self.scale * np.sinh(np.arcsinh(mapped) + self.skew)


@dataclass(frozen=True, eq=False)
class Funnel:
    """The other columns less a quadratic in the ``drivers``, divided by the exponential of a linear one."""

    drivers: Array
    centre: Array
    scale: Array
    location: Array
    log_spread: Array

    @classmethod
    def fit(cls, points: Array, weights: Array, drivers: Array) -> "Funnel":
        """Weighted least squares, in turn for the locations and for the log spreads."""
        centre, scale = _mean_and_sd(points[:, drivers], weights)
        linear, quadratic = _features((points[:, drivers] - centre) / scale)
        location = np.zeros((quadratic.shape[1], points.shape[1]))
        log_spread = np.zeros((linear.shape[1], points.shape[1]))
        others = np.delete(np.arange(points.shape[1]), drivers)
        location[:, others] = _regress(quadratic, points[:, others], weights)
        squares = (points - quadratic @ location)[:, others] ** 2
        log_spread[0, others] = np.log(weights @ squares) / 2
        for _ in range(4):  # Fisher scoring.
            surplus = squares * np.exp(-2 * linear @ log_spread[:, others]) - 1
            log_spread[:, others] += np.clip(_regress(linear, surplus / 2, weights), -0.3, 0.3)
        return cls(drivers, centre, scale, location, log_spread)

    @property
    def n_parameters(self) -> int:
        return (len(self.location) - 1) * (self.location.shape[1] - len(self.drivers))

    def _location_and_log_spread(self, points: Array) -> tuple[Array, Array]:
        linear, quadratic = _features((points[:, self.drivers] - self.centre) / self.scale)
        return quadratic @ self.location, linear @ self.log_spread

    def forward(self, points: Array) -> tuple[Array, Array]:
        """The mapped points, and the log Jacobian at each. The drivers stay as they are."""
        location, log_spread = self._location_and_log_spread(points)
        return (points - location) * np.exp(-log_spread), -log_spread.sum(axis=1)

    def inverse(self, mapped: Array) -> Array:
        location, log_spread = self._location_and_log_spread(mapped)
        return location + mapped * np.exp(log_spread)


type Flow = Skew | Funnel


def fit_flows(points: Array, weights: Array, drivers: Array) -> Iterator[tuple[Flow, ...]]:
    """The chains of maps that are worth trying."""
    yield (Skew.fit(points, weights),)
    if 0 < len(drivers) <= _MOST_DRIVERS and len(drivers) < points.shape[1]:
        funnel = Funnel.fit(points, weights, drivers)
        yield (funnel,)
        yield funnel, Skew.fit(funnel.forward(points)[0], weights)


def _mean_and_sd(points: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ points
    return mean, np.sqrt(weights @ (points - mean) ** 2)


def _features(standard: Array) -> tuple[Array, Array]:
    held = _REACH * np.tanh(standard / _REACH)
    ones = np.ones((len(held), 1))
    products = [a * b for a, b in combinations_with_replacement(held.T, 2)]
    return np.hstack([ones, held]), np.column_stack([ones, standard, *products])


def _regress(features: Array, targets: Array, weights: Array) -> Array:
    roots = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(features * roots, targets * roots)[0]
