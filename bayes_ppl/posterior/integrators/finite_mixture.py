"""A weighted sum of distributions of one family, for all elements of a variable at once."""

from collections.abc import Callable
from functools import cached_property, partial
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.integrators.components import ComponentSum, select
from bayes_ppl.posterior.integrators.density_table import DensityTable

# Normal scores at which a density is inspected for peaks.
_SURVEY = np.linspace(-4, 4, 41)


class FiniteMixture(Distribution):
    """The mixture of ``components``, of shape ``(m, *shape)``, with ``m`` weights that sum to one.

    Densities, CDFs and quantiles come from a table of each element's density, and from the sum of the
    components where the table does not reach.
    """

    # Further out, each step of the search for an HDI would be a sum over all the components.
    _hdi_log_odds = 10.0

    def __init__(self, weights: Array, components: Distribution) -> None:
        self._weights, self._components = weights, components

    @property
    def shape(self) -> tuple[int, ...]:
        return self._components.shape[1:]

    @cached_property
    def _sum(self) -> ComponentSum:
        return ComponentSum(self._weights, self._components)

    @cached_property
    def _table(self) -> DensityTable:
        with np.errstate(all="ignore"):
            return DensityTable(self._sum)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            means = self._components.mean()
            mean = np.tensordot(self._weights, means, 1)
            variance = np.tensordot(self._weights, self._components.var() + (means - mean) ** 2, 1)
        return mean[()], np.where(np.isinf(mean), np.inf, variance)[()]

    def mean(self) -> Array:
        return self._moments[0].copy()

    def var(self) -> Array:
        return self._moments[1].copy()

    def support(self) -> tuple[Array, Array]:
        lower, upper = (end.reshape(self.shape)[()] for end in self._sum.support)
        return lower, upper

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        chosen = rng.choice(len(self._weights), prod(size), p=self._weights)
        return select(self._components, chosen).rvs(random_seed=rng).reshape(size + self.shape)

    def _by_rows(self, function: Callable[[Array], Array], x: ArrayLike) -> Array:
        """Apply a function of (row, element) arrays to any ``x`` that broadcasts against the shape."""
        x = np.asarray(x, float)
        shape = np.broadcast_shapes(x.shape, self.shape)
        leading = len(shape) - len(self.shape)
        # An axis of length one that x widens is moved out in front.
        widened = [leading + i for i, length in enumerate(self.shape) if length != shape[leading + i]]
        moved = np.moveaxis(np.broadcast_to(x, shape), widened, range(len(widened)))
        rows = moved.reshape(-1, prod(self.shape))
        values = np.empty(rows.shape)
        with np.errstate(all="ignore"):
            for part in batches(len(rows), 16 * rows.shape[1]):
                values[part] = function(rows[part])
        return np.moveaxis(values.reshape(moved.shape), range(len(widened)), widened)[()]

    def _evaluate(self, method: str, rows: Array) -> Array:
        values = self._table.evaluate(method, rows)
        missed = np.isnan(values) & ~np.isnan(rows)
        if missed.any():
            values[missed] = self._sum.total(method, rows[missed], np.nonzero(missed)[1])
        # The weights sum to one only within rounding, and some may be negative.
        return np.maximum(values if method == "pdf" else np.where(values > 1 - 1e-15, 1, values), 0)

    def pdf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "pdf"), x)

    def cdf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "cdf"), x)

    def sf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "sf"), x)

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        return self._by_rows(self._table.guess, special.ndtri(q) * (1 if from_below else -1))

    def _survey(self) -> Array:
        if not self._table.holds_mass:
            return super()._survey()
        return self._by_rows(self._table.guess, _SURVEY.reshape(-1, *[1] * len(self.shape)))
