"""A distribution shifted and rescaled."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.base import Distribution


class Rescaled(Distribution):
    """``shift + scale * base``. The scales share one sign, and a scalar base is broadcast against them."""

    def __init__(self, base: Distribution, shift: Array, scale: Array) -> None:
        self.base, self.mode_kind = base, base.mode_kind
        self.shift, self.scale, _ = np.broadcast_arrays(shift, scale, np.empty(base.shape))
        self._rising = bool(np.all(scale > 0))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scale.shape

    def _forward(self, value: Array) -> Array:
        return self.shift + self.scale * value

    def _back(self, x: ArrayLike) -> Array:
        return (np.asarray(x, float) - self.shift) / self.scale

    def support(self) -> tuple[Array, Array]:
        lower, upper = map(self._forward, self.base.support())
        return (lower, upper) if self._rising else (upper, lower)

    def mean(self) -> Array:
        return self._forward(self.base.mean())

    def var(self) -> Array:
        return self.scale**2 * self.base.var()

    def mcse(self) -> Array:
        return abs(self.scale) * self.base.mcse()

    def mode(self) -> Array:
        return self._forward(self.base.mode())

    def pdf(self, x: ArrayLike) -> Array:
        return self.base.pdf(self._back(x)) / abs(self.scale)

    def logpdf(self, x: ArrayLike) -> Array:
        return self.base.logpdf(self._back(x)) - np.log(abs(self.scale))

    def cdf(self, x: ArrayLike) -> Array:
        return (self.base.cdf if self._rising else self.base.sf)(self._back(x))

    def sf(self, x: ArrayLike) -> Array:
        return (self.base.sf if self._rising else self.base.cdf)(self._back(x))

    def ppf(self, q: ArrayLike) -> Array:
        return self._forward((self.base.ppf if self._rising else self.base.isf)(q))

    def isf(self, q: ArrayLike) -> Array:
        return self._forward((self.base.isf if self._rising else self.base.ppf)(q))

    def hdi(self, ci_prob: float | None = None) -> Array:
        return np.sort(self.shift[..., None] + self.scale[..., None] * self.base.hdi(ci_prob), axis=-1)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        widened = (1,) * (len(self.shape) - len(self.base.shape))
        return self._forward(np.reshape(self.base.rvs(size, rng), size + widened + self.base.shape))

    def __repr__(self) -> str:
        return f"Rescaled({self.base!r})"
