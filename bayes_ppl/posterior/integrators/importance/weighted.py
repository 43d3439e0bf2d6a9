"""Weighted draws as an integral."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.conjugate.distributions.empirical import Empirical
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import Components, Estimate, Integral
from bayes_ppl.posterior.integrators.finite_mixture import FiniteMixture

_DRAWS_TRIED, _LEAST_MISSED = 400, 0.005


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size."""
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = special.softmax(log_weights)
    return float(1 / (weights @ weights))


class WeightedDraws(Integral):
    """Independent ``nodes`` from a proposal. ``box`` bounds each column.

    ``log_weight_of`` gives the log weight that other nodes would have had.
    """

    method = "importance sampling"

    def __init__(
        self,
        nodes: Array,
        log_weights: Array,
        box: tuple[Array, Array],
        log_weight_of: Callable[[Array], Array],
    ) -> None:
        self._box, self._count, self._log_weight_of = box, len(nodes), log_weight_of
        self._log_mass = float(special.logsumexp(log_weights) - np.log(len(nodes)))
        weights = special.softmax(log_weights)
        # A draw without weight may hold any value, such as inf.
        kept = weights > 1e-12 / len(weights)
        self._nodes, self._weights = nodes if kept.all() else nodes[kept], weights[kept] / weights[kept].sum()
        self.ess = effective_size(log_weights)

    @property
    def nodes(self) -> Array:
        return self._nodes

    @property
    def weights(self) -> Array:
        return self._weights

    @property
    def log_mass(self) -> float:
        return self._log_mass

    @property
    def log_mass_error(self) -> float:
        """The standard error of ``log_mass``."""
        return float(np.sqrt(max(1 / self.ess - 1 / self._count, 0)))

    @cached_property
    def error(self) -> float:
        # A variable that is drawn given the nodes has about the error of an unweighted mean.
        return max(Empirical(self._nodes, self._weights).error, self.ess**-0.5)

    def checked_against(self, points: Array) -> Integral:
        """Refuse if some points lie where a single draw of ours would have outweighed all the others."""
        log_weights = self._log_weight_of(points[:: max(1, len(points) // _DRAWS_TRIED)])
        if np.mean(log_weights > self._log_mass + np.log(self._count)) > _LEAST_MISSED:
            raise NotConjugateError(
                "No reference posterior: some of the draws lie on a peak that importance sampling missed."
            )
        return self

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self._nodes[rng.choice(len(self._nodes), n, p=self._weights)]

    def expect(self, function: Callable[[Array], Array]) -> Estimate:
        centre = function(self.heaviest)[0]
        sums = np.zeros((3, *centre.shape))
        for rows in batches(len(self._nodes), centre.size):
            shifted, weights = function(self._nodes[rows]) - centre, self._weights[rows]
            sums += [
                np.tensordot(w, x, 1)
                for w, x in ((weights, shifted), (weights**2, shifted), (weights**2, shifted**2))
            ]
        mean, first, second = sums
        return Estimate(centre + mean, np.sqrt(np.maximum(second - 2 * mean * first + mean**2 / self.ess, 0)))

    def marginal(self, columns: Array) -> Distribution:
        lower, upper = self._box
        return Empirical(self._nodes[:, columns], self._weights, (lower[columns], upper[columns]))

    def mixture(self, components: Components, name: str) -> Distribution:
        return _WeightedMixture(self, components(self._nodes))


class _WeightedMixture(FiniteMixture):
    """Conditional distributions averaged over the draws, which is more precise than a draw from each."""

    def __init__(self, draws: WeightedDraws, components: Distribution) -> None:
        super().__init__(draws.weights, components)
        self.ess, self.error = draws.ess, draws.error
