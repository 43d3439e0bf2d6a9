"""Sums over the components of a mixture. Arrays have the axes (component, element)."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import (
    Beta,
    Dirichlet,
    Distribution,
    Gamma,
    InverseGamma,
    Normal,
    StudentT,
)
from bayes_ppl.posterior.integrators.base import TOLERANCE
from bayes_ppl.posterior.integrators.ranges import Range

#: Elementwise work is fastest on arrays of this size, which stay in the processor's cache.
CACHED_VALUES = 2**16
# Beyond this, the terms of an exponential family's log density cancel too many digits.
_LARGEST_SHAPE = 1e8


def transformed(function: Callable[..., Array], *parts: Distribution) -> Distribution:
    """The distribution whose every parameter is a function of that parameter of the ``parts``."""
    return type(parts[0])(**{name: function(*(x.params[name] for x in parts)) for name in parts[0].params})


def select(components: Distribution, index: Array | slice | tuple) -> Distribution:
    """Some of the components."""
    return transformed(lambda values: values[index], components)


def join(parts: Sequence[Distribution]) -> Distribution:
    """The components of all the parts."""
    return parts[0] if len(parts) == 1 else transformed(lambda *values: np.concatenate(values), *parts)


class ComponentSum:
    """Weighted components, seen in the free coordinate of their range."""

    def __init__(self, weights: Array, components: Distribution) -> None:
        components = components.marginals() if isinstance(components, Dirichlet) else components
        self.weights = weights
        self.components = transformed(lambda values: values.reshape(len(weights), -1), components)

    @cached_property
    def support(self) -> tuple[Array, Array]:
        """The lowest and highest value of each element."""
        lower, upper = self.components.support()
        return lower.min(axis=0), upper.max(axis=0)

    @cached_property
    def range(self) -> Range:
        """An interval that holds all elements."""
        return Range(float(self.support[0].min()), float(self.support[1].max()))

    @cached_property
    def spreads(self) -> tuple[Array, Array]:
        """Roughly the centre and the standard deviation of each component."""
        match c := self.components:
            case Normal() | StudentT():
                return c.mu, c.sigma
            case Beta():
                return np.log(c.alpha / c.beta), np.sqrt(1 / c.alpha + 1 / c.beta)
            case Gamma() | InverseGamma():
                return np.log(c.alpha / c.beta) * (1 if isinstance(c, Gamma) else -1), c.alpha**-0.5
        low, centre, high = self.range.free(c.ppf(special.ndtr([-1, 0, 1])[:, None, None]))
        return centre, (high - low) / 2

    def widened(self, rows: Array, factors: Array) -> Distribution:
        """Some components with about ``factors`` times their variance; unchanged if the family has no way."""
        match c := select(self.components, rows):
            case Normal() | StudentT():
                return type(c)(**c.params | {"sigma": c.sigma * np.sqrt(factors)})
            case Beta() | Gamma() | InverseGamma():
                return transformed(lambda values: values / factors, c)
        return c

    def total(self, method: str, x: Array, elements: Array) -> Array:
        """The weighted sum of the components' ``method`` at flat ``x``, each for one of ``elements``."""
        if method == "pdf" and isinstance(self.components, Normal) and np.isfinite(x).all():
            return self.densities(x[:, None], self.weights[:, None], elements)[:, 0, 0]
        return np.concatenate(
            [
                self.weights @ getattr(select(self.components, np.s_[:, elements[part]]), method)(x[part])
                for part in batches(len(x), len(self.weights))
            ]
        )

    def densities(self, u: Array, weights: Array, elements: Array, standardised: bool = False) -> Array:
        """Sums of the densities of the free coordinate, ``standardised`` by each component's width if so.

        ``u`` has the axes (element, place), ``weights`` (component, sum), and the result
        (element, place, sum).
        """
        sums = np.zeros((*u.shape, weights.shape[1]))
        for part in batches(len(u), u.shape[1] * len(weights), CACHED_VALUES):
            statistics = self._statistics(u[part], elements[part])
            for some in batches(len(weights), u.shape[1], CACHED_VALUES):
                factors = self.spreads[1][some, elements[part]].T[:, None] if standardised else 1.0
                logs = self._log_densities(statistics, elements[part], some, np.log(factors))
                # Exponentials that underflow are slow to compute.
                sums[part] += np.exp(logs.clip(-500, np.inf, out=logs), out=logs) @ weights[some]
        return sums

    def _statistics(self, u: Array, elements: Array) -> Array:
        """What ``_log_densities`` needs of the places, along a last axis."""
        if self._natural is None:
            return u[..., None]
        match self.components:
            case Normal():
                statistics = [u - self.narrowest[0][elements, None]]
            case Beta():
                statistics = [special.log_expit(u), special.log_expit(-u)]
            case c:
                logs = u if isinstance(c, Gamma) else -u
                statistics = [logs, np.exp(np.minimum(logs, 600))]
        return np.stack([np.ones_like(u), *statistics], axis=-1)

    def _log_densities(self, statistics: Array, elements: Array, some: slice, added: Array) -> Array:
        """With the axes (element, place, component). For an exponential family it is a matrix product."""
        if self._natural is None:
            chosen = transformed(lambda values: values[some, elements].T[:, None], self.components)
            return chosen.logpdf(self.range.bounded(statistics)) + (self.range.log_slope(statistics) + added)
        natural = self._natural[elements, :, some]
        natural[:, :1] += added
        if not isinstance(self.components, Normal):
            return statistics @ natural
        # Multiplying out the square would cancel the digits of a narrow component off the centre.
        scores = statistics @ natural[:, 1:]
        return np.subtract(natural[:, :1], np.square(scores, out=scores), out=scores)

    @cached_property
    def narrowest(self) -> tuple[Array, Array]:
        """By element, the centre and width of the narrow components, which make any spike in the density."""
        # Components that together weigh less than the tolerance need not be resolved.
        kept = np.flatnonzero(np.abs(self.weights) > min(1e-9, TOLERANCE / len(self.weights)))
        centres, widths = self.spreads
        parts = [kept[some] for some in batches(len(kept), widths.shape[1], CACHED_VALUES)]
        origin, least = centres[kept[0]], np.min([widths[rows].min(axis=0) for rows in parts], axis=0)

        def total(function: Callable[[Array], Array | float]) -> Array:
            terms = (np.abs(self.weights[x]) @ ((least / widths[x]) ** 2 * function(x)) for x in parts)
            return np.asarray(sum(terms))

        mass = total(lambda rows: 1.0)
        centre = origin + total(lambda rows: centres[rows] - origin) / mass
        variance = total(lambda rows: widths[rows] ** 2 + (centres[rows] - centre) ** 2) / mass
        # Where widths run down to zero, their weighted mean is far above the least that still has mass.
        return centre, np.minimum(np.sqrt(variance), 30 * least)

    @cached_property
    def _natural(self) -> Array | None:
        """The coefficients of 1 and of the two statistics in the log density: (element, 3, component).

        For a Normal, the last two make the score whose square is taken off the first.
        """
        if not isinstance(self.components, Normal | Beta | Gamma | InverseGamma):
            return None
        count, elements = self.components.shape
        natural, mean_size, largest = np.empty((elements, 3, count)), np.zeros(elements), 0.0
        for some in batches(count, elements, CACHED_VALUES):
            match c := self.components[some]:
                case Normal():
                    slopes = np.sqrt(0.5) / c.sigma
                    terms = np.log(slopes / np.sqrt(np.pi)), (self.narrowest[0] - c.mu) * slopes, slopes
                    sizes = np.abs(terms[1])
                case Beta():
                    terms, sizes = (-special.betaln(c.alpha, c.beta), c.alpha, c.beta), c.alpha + c.beta
                case _:
                    terms = c.alpha * np.log(c.beta) - special.gammaln(c.alpha), c.alpha, -c.beta
                    sizes = c.alpha
            natural[..., some] = np.transpose(terms, (2, 0, 1))
            mean_size, largest = (
                mean_size + np.abs(self.weights[some]) @ sizes,
                np.maximum(largest, sizes.max()),
            )
        return natural if np.all(mean_size < _LARGEST_SHAPE) and largest < 1e6 * _LARGEST_SHAPE else None
