"""The marginal posterior of a conjugate variable: its conditional law, averaged over the scalars."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.posterior.integrators.base import Components
from bayes_ppl.posterior.integrators.quadrature.density import Range
from bayes_ppl.posterior.integrators.quadrature.expectation import chunks
from bayes_ppl.posterior.integrators.quadrature.rules import Chosen, choose_rule
from bayes_ppl.posterior.integrators.quadrature.scores import AsinhScale, Scores

if TYPE_CHECKING:
    from bayes_ppl.posterior.integrators.quadrature.integral import LatticeIntegral

# Components that shrink to points, as when a group scale nears zero, converge slowly; this is the limit.
_WORST_ERROR = 1e-4
_PROBES = np.array([-2.6, -1.1, -0.3, 0.5, 1.3, 2.6])


class Mixture(Distribution):
    """``components`` maps ``(m, d)`` values of the scalars to a distribution of shape ``(m, *shape)``.

    Nothing is computed until it is asked for. ``name`` is the variable's, for errors.
    """

    # Further out, each step of the search for an HDI would be a sum over all the nodes.
    _hdi_log_odds = 10.0

    def __init__(self, integral: "LatticeIntegral", components: Components, name: str = "") -> None:
        self._integral, self._components, self._name = integral, components, name

    @cached_property
    def _typical(self) -> Distribution:
        return self._components(self._integral.heaviest)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._typical.shape[1:]

    def support(self) -> tuple[Array, Array]:
        lower, upper = (np.broadcast_to(end, self._typical.shape)[0] for end in self._typical.support())
        return lower, upper

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        def conditional(nodes: Array) -> tuple[Array, Array]:
            components = self._components(nodes)
            return components.mean(), components.var()

        return self._integral.moments(conditional, self._name)

    def mean(self) -> Array:
        return self._moments[0].copy()

    def var(self) -> Array:
        return self._moments[1].copy()

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        nodes = self._integral.draw(int(np.prod(size)), rng)
        drawn = np.empty((len(nodes), *self.shape))
        for rows in chunks(len(nodes), int(np.prod(self.shape))):
            drawn[rows] = self._components(nodes[rows]).rvs(random_seed=rng)
        return drawn.reshape(size + self.shape)

    @cached_property
    def _ruler(self) -> AsinhScale:
        lower, upper = self.support()
        return AsinhScale.fit(Range(np.min(lower), np.max(upper)), self.rvs(64, random_seed=0))

    @cached_property
    def _chosen(self) -> Chosen:
        probes = self._ruler.value(_PROBES.reshape(-1, *[1] * len(self.shape)))
        chosen = choose_rule(self._integral.patches, self._components, probes)
        if not chosen.error <= max(_WORST_ERROR, *(patch.noise for patch in self._integral.patches)):
            reason = f"the CDF of {self._name!r} has an error of {chosen.error:.0e}"
            raise self._integral.patches[0].density.refusal(reason)
        return chosen

    @property
    def error(self) -> float:
        """An estimate of the largest error of ``cdf``."""
        return self._chosen.error + self._integral.error

    @cached_property
    def _scores(self) -> Scores | None:
        ruler = self._ruler
        rounding = np.max(np.spacing(np.abs(ruler.centre)) / ruler.width, initial=0)
        with np.errstate(all="ignore"):
            return Scores.fit(ruler, self._chosen.rule.total, max(3e-7, self._chosen.error / 3, rounding))

    def _by_rows(self, function: Callable[[Array], Array], x: ArrayLike) -> Array:
        """Apply a function of arrays of shape (k, *shape) to any ``x`` that broadcasts against the shape."""
        x = np.asarray(x, float)
        shape = np.broadcast_shapes(x.shape, self.shape)
        leading = len(shape) - len(self.shape)
        # An axis of length one that x widens is moved out in front.
        widened = [leading + i for i, length in enumerate(self.shape) if length != shape[leading + i]]
        moved = np.moveaxis(np.broadcast_to(x, shape), widened, range(len(widened)))
        rows = moved.reshape(-1, *self.shape)
        values = np.empty(rows.shape)
        with np.errstate(all="ignore"):
            for part in chunks(len(rows), 8 * int(np.prod(self.shape))):
                values[part] = function(rows[part])
        return np.moveaxis(values.reshape(moved.shape), range(len(widened)), widened)[()]

    def _evaluate(self, method: str, rows: Array) -> Array:
        """From the series where it reaches, and from the sum of the components elsewhere."""
        values = self._scores.evaluate(method, rows) if self._scores else np.full(rows.shape, np.nan)
        missed = np.isnan(values) & ~np.isnan(rows)
        # Each element's missed values are moved to the top, so that few rows need the full sum.
        if count := np.max(missed.sum(axis=0), initial=0):
            order = np.argsort(~missed, axis=0, kind="stable")[:count]
            summed = self._chosen.rule.total(method, np.take_along_axis(rows, order, axis=0))
            known = np.take_along_axis(values, order, axis=0)
            np.put_along_axis(values, order, np.where(np.isnan(known), summed, known), axis=0)
        # The weights sum to one only within rounding.
        return values if method == "pdf" else np.where(values > 1 - 1e-15, 1, values)

    def pdf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "pdf"), x)

    def cdf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "cdf"), x)

    def sf(self, x: ArrayLike) -> Array:
        return self._by_rows(partial(self._evaluate, "sf"), x)

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        scores = special.ndtri(q) * (1 if from_below else -1)
        return self._by_rows(self._scores.guess if self._scores else self._ruler.value, scores)
