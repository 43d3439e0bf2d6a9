"""The distribution of the difference between two independent scalars, and of their ratio."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta, Distribution, Gamma
from bayes_ppl.conjugate.distributions.peaks import Peaks, from_scale, to_scale
from bayes_ppl.conjugate.distributions.transformed import MONOTONE, Transformed

_LARGEST_LOG = 700.0  # Of a float, nearly.
_GAUSS_RULES = [np.polynomial.legendre.leggauss(count) for count in (40, 56)]


class Difference(Distribution):
    """``first - second`` for two independent scalars, by quadrature over the narrower of them."""

    def __init__(self, first: Beta | Gamma, second: Beta | Gamma) -> None:
        if isinstance(first, Beta) and first.mean() + second.mean() > 1:
            # Floats are finer near zero, and the complements have the same difference.
            first, second = Beta(second.beta, second.alpha), Beta(first.beta, first.alpha)
        self._prepare(first, second)

    def _prepare(self, first: Beta | Gamma, second: Beta | Gamma) -> None:
        self._first, self._second = first, second
        self._sign = 1 if self._moments(first)[1] >= self._moments(second)[1] else -1
        self._wide, self._narrow = (first, second)[:: self._sign]
        self._peak = Peaks.of(self._narrow)
        self._knots = np.concatenate([self._peak.reach(-1), self._peak.center[0], self._peak.reach(+1)])

    def _moments(self, item: Beta | Gamma) -> tuple[Array, Array]:
        return item.mean(), item.var()

    def _shift(self, x: Array, gap: Array) -> Array:
        return x + gap

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    def support(self) -> tuple[Array, Array]:
        highest = self._wide.support()[1]
        return -highest, highest

    def mean(self) -> Array:
        return self._moments(self._first)[0] - self._moments(self._second)[0]

    def var(self) -> Array:
        return self._moments(self._first)[1] + self._moments(self._second)[1]

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return self._first.rvs(size, rng) - self._second.rvs(size, rng)

    def pdf(self, x: ArrayLike) -> Array:
        return self._average(self._wide.pdf, self._sign * np.asarray(x, float))

    def cdf(self, x: ArrayLike) -> Array:
        return self._tail(self._sign * np.asarray(x, float), below=self._sign > 0)

    def sf(self, x: ArrayLike) -> Array:
        return self._tail(self._sign * np.asarray(x, float), below=self._sign < 0)

    def _tail(self, gap: Array, below: bool) -> Array:
        """The probability that ``wide - narrow`` is below, or else above, ``gap``."""
        if below:
            return self._average(self._wide.cdf, gap) + self._narrow.sf(
                self._shift(self._wide.support()[1], -gap)
            )
        return self._average(self._wide.sf, gap) + self._narrow.cdf(self._shift(np.zeros(()), -gap))

    def _average(self, curve: Callable[[Array], Array], gap: Array) -> Array:
        """``E[curve(narrow + gap)]``, counting only arguments within the support of the wider item.

        The edges of that support are kinks, so they are made limits. Two Gauss rules mostly agree; where they
        do not, as beside a steep edge, the slower tanh-sinh rule decides.
        """
        from scipy.integrate import tanhsinh

        def integrand(t: Array, gap: Array) -> Array:
            log_density = self._peak.log_height - self._peak.drop(t.ravel() - self._peak.center)
            return curve(self._shift(from_scale(self._narrow, t), gap)) * np.exp(log_density).reshape(t.shape)

        gap = gap[..., None]
        limits = [to_scale(self._narrow, self._shift(edge, -gap)) for edge in self._wide.support()]
        start, end = (np.clip(limit, self._knots[:-1], self._knots[1:]) for limit in limits)
        middle, half = (end + start)[..., None] / 2, (end - start)[..., None] / 2
        with np.errstate(all="ignore"):
            coarse, fine = (half * integrand(middle + half * t, gap[..., None]) @ w for t, w in _GAUSS_RULES)
        if not np.allclose(coarse, fine, atol=1e-14, rtol=1e-10):
            fine = tanhsinh(
                integrand, start, end, args=(gap,), atol=1e-14, rtol=1e-10, minlevel=4, maxlevel=8
            ).integral
        return np.where(end - start > 1e-13, fine, 0).sum(axis=-1)


class LogRatio(Difference):
    """``log(first / second)``: the same quadrature, with a gap that multiplies."""

    def __init__(self, first: Beta | Gamma, second: Beta | Gamma) -> None:
        self._prepare(first, second)

    def _moments(self, item: Beta | Gamma) -> tuple[Array, Array]:
        if isinstance(item, Gamma):
            return special.psi(item.alpha) - np.log(item.beta), special.zeta(2, item.alpha)
        a, total = item.alpha, item.alpha + item.beta
        return special.psi(a) - special.psi(total), special.zeta(2, a) - special.zeta(2, total)

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.log(self._first.rvs(size, rng) / self._second.rvs(size, rng))

    def _shift(self, x: Array, gap: Array) -> Array:
        return x * np.exp(gap)

    def support(self) -> tuple[Array, Array]:
        return np.array(-_LARGEST_LOG), np.array(_LARGEST_LOG)

    def pdf(self, x: ArrayLike) -> Array:
        return self._average(lambda wide: wide * self._wide.pdf(wide), self._sign * np.asarray(x, float))


class Ratio(Transformed):
    """``first / second``, whose moments have closed forms."""

    def __init__(self, first: Beta | Gamma, second: Beta | Gamma) -> None:
        super().__init__(LogRatio(first, second), MONOTONE["exp"])
        a, b = second.alpha, second.beta
        # The mean of 1 / second and its squared coefficient of variation.
        with np.errstate(all="ignore"):
            if isinstance(second, Beta):
                inverse, spread = (a + b - 1) / (a - 1), b / ((a - 2) * (a + b - 1))
            else:
                inverse, spread = b / (a - 1), 1 / (a - 2)
            mean, own = first.mean() * inverse, first.var() / first.mean() ** 2
            variance = mean**2 * (own + spread + own * spread)
        self._moments = np.array([mean if a > 1 else np.inf, variance if a > 2 else np.inf, 0.0])

    def support(self) -> tuple[Array, Array]:
        return np.array(0.0), np.array(np.inf)

    def __repr__(self) -> str:
        return "Ratio(shape=())"
