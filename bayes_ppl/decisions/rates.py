"""The items' probabilities of success or rates of events, averaged over one or more priors."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Beta, Distribution, Gamma
from bayes_ppl.conjugate.distributions.peaks import Peaks, to_scale
from bayes_ppl.conjugate.distributions.solving import find_peak
from bayes_ppl.decisions import best

# A very strong prior gives a spike, where the priors around it would together give a smooth density.
# So for the mode no part is narrower than this share of the whole's sd.
_NARROWEST = 0.6
# If no prior moves any item's mean by this many sds, one distribution with the mixture's mean and variance
# stands for the mixture.
_SLIGHT = 0.2


class Rates(Distribution):
    """A mixture for each item. Given a prior the items are independent; ``parts`` is (priors, items)."""

    def __init__(self, parts: Beta | Gamma, weights: Array) -> None:
        self.parts, self.weights = parts, weights

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    def support(self) -> tuple[Array, Array]:
        return self.parts[0].support()

    def mean(self) -> Array:
        return self.weights @ self.parts.mean()

    def var(self) -> Array:
        return self.weights @ (self.parts.var() + (self.parts.mean() - self.mean()) ** 2)

    def pdf(self, x: ArrayLike) -> Array:
        return self.weights @ self.parts.pdf(self._by_prior(x))

    def cdf(self, x: ArrayLike) -> Array:
        return self.weights @ self.parts.cdf(self._by_prior(x))

    def _by_prior(self, x: ArrayLike) -> Array:
        return np.atleast_1d(x)[..., None, :]

    def mode(self) -> Array:
        scale = np.minimum(self.parts.var() / (_NARROWEST**2 * self.var()), 1)
        smooth, modes = type(self.parts)(scale * self.parts.alpha, scale * self.parts.beta), self.parts.mode()
        peaks = Peaks.of(smooth)  # Four times as quick as ``pdf``, which finds its constants at every call.

        def density(x: Array) -> Array:
            places = np.tile(np.atleast_2d(to_scale(smooth, x)), len(self.weights)).T
            heights = np.exp(peaks.log_height - peaks.drop(places - peaks.center))
            heights = heights.T.reshape(*x.shape[:-1], *smooth.shape)
            return self.weights @ heights / (x * (1 - x) if isinstance(smooth, Beta) else x)

        with np.errstate(all="ignore"):
            return find_peak(density, np.fmin.reduce(modes), np.fmax.reduce(modes))

    def _is_split(self, lower: Array, upper: Array) -> Array:
        return np.isnan(self.parts.mode()).T @ self.weights > 0.5

    def simplified(self) -> "Rates":
        """With one part for each item, if the priors give nearly the same posterior."""
        mean, variance = self.mean(), self.var()
        if len(self.weights) == 1 or np.any((self.parts.mean() - mean) ** 2 >= _SLIGHT**2 * variance):
            return self
        if isinstance(self.parts, Gamma):
            return Rates(Gamma([mean**2 / variance], [mean / variance]), np.ones(1))
        rest = self.weights @ Beta(self.parts.beta, self.parts.alpha).mean()  # 1 - mean would lose digits.
        strength = mean * rest / variance - 1
        return Rates(Beta([strength * mean], [strength * rest]), np.ones(1))

    def describe(self, interval: Interval) -> dict[str, Array]:
        return self.parts[0].describe(interval) if len(self.weights) == 1 else super().describe(interval)

    def draw(self, draws: int, rng: np.random.Generator) -> Array:
        """Joint draws, a row an item."""
        return self.parts[rng.choice(len(self.weights), draws, p=self.weights)].rvs(random_seed=rng).T

    def compare(self, copies: Array, lower_is_better: bool) -> dict[str, Array]:
        """Each item's probability of being best and its expected loss, where ``copies`` items are like it."""
        found = [
            best.compare(self.parts[prior], copies, lower_is_better) for prior in range(len(self.weights))
        ]
        wins, loss = np.tensordot(self.weights, found, 1)
        return {"prob_best": wins, "expected_loss": loss}
