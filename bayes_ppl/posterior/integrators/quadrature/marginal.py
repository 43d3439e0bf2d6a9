"""The marginal posteriors of the scalars that quadrature integrates over."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.conjugate.distributions.base import Delegating
from bayes_ppl.posterior.integrators.base import TOLERANCE
from bayes_ppl.posterior.integrators.quadrature.patch import shares
from bayes_ppl.posterior.integrators.quadrature.profile import Profile

if TYPE_CHECKING:
    from bayes_ppl.posterior.integrators.quadrature.integral import LatticeIntegral


class Marginal(Distribution):
    """The posterior of one scalar. Nothing is computed until it is asked for."""

    def __init__(self, integral: "LatticeIntegral", axis: int) -> None:
        self._integral, self._axis = integral, axis

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        name = self._integral.patches[0].density.names[self._axis]
        return self._integral.moments(lambda nodes: (nodes[:, self._axis], np.zeros(len(nodes))), name)

    @cached_property
    def _profiles(self) -> list[tuple[float, Profile]]:
        patches = self._integral.patches
        with np.errstate(all="ignore"):
            return [
                (share, Profile(patch, self._axis, min(TOLERANCE / share, 0.1)))
                for patch, share in zip(patches, shares(patches), strict=True)
                if share > TOLERANCE / 1000
            ]

    def support(self) -> tuple[Array, Array]:
        spans = [patch.density.ranges[self._axis] for patch in self._integral.patches]
        lower, upper = np.array([min(span.lower for span in spans), max(span.upper for span in spans)])
        return lower, upper

    def mean(self) -> Array:
        return self._moments[0]

    def var(self) -> Array:
        return self._moments[1]

    def logpdf(self, x: ArrayLike) -> Array:
        at = np.asarray(x, float)
        upper = max(profile.range.upper for _, profile in self._profiles)
        total = np.full(at.shape, -np.inf)
        with np.errstate(all="ignore"):
            for share, profile in self._profiles:
                # Where two boxes meet, only the upper one counts.
                counted = (at != profile.range.upper) | (at == upper)
                total = np.logaddexp(total, np.where(counted, np.log(share) + profile.logpdf(at), -np.inf))
        return total[()]

    def pdf(self, x: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def _tail(self, x: ArrayLike, below: bool) -> Array:
        at = np.asarray(x, float)
        with np.errstate(all="ignore"):
            parts = [share * profile.tail(at, below) for share, profile in self._profiles]
        return np.minimum(np.sum(parts, axis=0), 1)[()]

    def cdf(self, x: ArrayLike) -> Array:
        return self._tail(x, below=True)

    def sf(self, x: ArrayLike) -> Array:
        return self._tail(x, below=False)

    @cached_property
    def _quantile_table(self) -> tuple[Array, Array]:
        x = np.unique(np.concatenate([p.places() for _, p in self._profiles]))
        below, above = self.cdf(x), self.sf(x)
        return np.where(below < 0.5, special.ndtri(below), -special.ndtri(above)), x

    def _guess_quantile(self, q: Array, from_below: bool) -> Array:
        return np.interp(special.ndtri(q) * (1 if from_below else -1), *self._quantile_table)

    def _survey(self) -> Array:
        return self._surveyed

    @cached_property
    def _surveyed(self) -> Array:
        return super()._survey()

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        drawn = self._integral.draw(int(np.prod(size)), rng)[:, self._axis]
        return drawn.reshape(size)

    def mode(self) -> Array:
        # A density that levels off at a bound is flat there to within the integration error.
        falls = np.diff(self.logpdf(self._survey()))
        lower, upper = self.support()
        if np.abs(falls).max() > 1e-3:
            for end, rises in ((lower, falls), (upper, -falls)):
                if np.isfinite(end) and rises.max() < 1e-6:
                    return end
        is_u_shaped = self.pdf(lower) == self.pdf(upper) == np.inf
        return np.array(np.nan)[()] if is_u_shaped else super().mode()


class Marginals(Delegating):
    """An array of scalar marginals. Its draws pair them independently; joint draws are the posterior's."""

    def __init__(self, parts: Sequence[Distribution], shape: tuple[int, ...]) -> None:
        self._parts, self._shape = parts, shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    def _gather(self, ask: Callable[[Distribution], ArrayLike]) -> Array:
        answers = np.array([ask(part) for part in self._parts])
        return answers.reshape(self._shape + answers.shape[1:])

    def _apply(self, method: str, x: ArrayLike) -> Array:
        shape = np.broadcast_shapes(np.shape(x), self._shape)
        x = np.broadcast_to(np.asarray(x, float), shape)
        owners = np.broadcast_to(np.arange(len(self._parts)).reshape(self._shape), shape)
        result = np.empty(shape)
        for i, part in enumerate(self._parts):
            result[owners == i] = getattr(part, method)(x[owners == i])
        return result

    def support(self) -> tuple[Array, Array]:
        ends = self._gather(lambda part: part.support())
        return ends[..., 0], ends[..., 1]

    def mean(self) -> Array:
        return self._gather(lambda part: part.mean())

    def var(self) -> Array:
        return self._gather(lambda part: part.var())

    def mode(self) -> Array:
        return self._gather(lambda part: part.mode())

    def hdi(self, ci_prob: float | None = None) -> Array:
        return self._gather(lambda part: part.hdi(ci_prob))

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.stack([part.rvs(size or None, rng) for part in self._parts], -1).reshape(size + self._shape)
