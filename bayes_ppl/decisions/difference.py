"""The distribution of the difference between two items."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution, Elementwise


class Difference(Distribution):
    """``first - second`` for two independent scalars, by quadrature over the narrower of them."""

    def __init__(self, first: Elementwise, second: Elementwise) -> None:
        self.first, self.second = first, second
        self._sign = 1 if first.var() >= second.var() else -1
        self._wide, self._narrow = (first, second)[:: self._sign]

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def support(self) -> tuple[Array, Array]:
        first, second = self.first.support(), self.second.support()
        return first[0] - second[1], first[1] - second[0]

    def mean(self) -> Array:
        return self.first.mean() - self.second.mean()

    def var(self) -> Array:
        return self.first.var() + self.second.var()

    def pdf(self, x: ArrayLike) -> Array:
        return self._average(self._wide.pdf, self._sign * np.asarray(x, float))

    def cdf(self, x: ArrayLike) -> Array:
        gap = self._sign * np.asarray(x, float)
        below = self._average(self._wide.cdf, gap) + self._narrow.sf(self._wide.support()[1] - gap)
        return np.clip(below if self._sign > 0 else 1 - below, 0, 1)

    def _average(self, curve: Callable[[Array], Array], gap: Array) -> Array:
        """``E[curve(narrow + gap)]``, counting only arguments within the support of the wider item.

        The edges of that support are kinks, which the tanh-sinh rule tolerates only as limits.
        """
        from scipy.integrate import tanhsinh

        def at(q: Array, gap: Array) -> Array:
            return curve(self._narrow.ppf(q) + gap)

        start, end = (self._narrow.cdf(edge - gap) for edge in self._wide.support())
        found = tanhsinh(at, start, end, args=(gap,), atol=1e-13, rtol=1e-10, minlevel=4, maxlevel=8)
        return np.where(end - start > 1e-15, found.integral, 0)
