"""Weighted draws as an integral."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.conjugate.distributions.empirical import Empirical
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import Components, Integral, WeightedPoints
from bayes_ppl.posterior.integrators.finite_mixture import FiniteMixture

# So many of a sampler's draws are weighed, and this share of them on a missed peak is a refusal.
_DRAWS_TRIED, _LEAST_MISSED = 400, 0.005


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size."""
    if not np.isfinite(log_weights).any():
        return 0.0
    weights = special.softmax(log_weights)
    return float(1 / (weights @ weights))


class WeightedDraws(WeightedPoints):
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
        self.log_mass = float(special.logsumexp(log_weights) - np.log(len(nodes)))
        weights = special.softmax(log_weights)
        # A draw without weight may hold any value, such as inf.
        kept = weights > 1e-12 / len(weights)
        self.nodes, self.weights = nodes if kept.all() else nodes[kept], weights[kept] / weights[kept].sum()
        self.ess = effective_size(log_weights)
        #: The standard error of ``log_mass``.
        self.log_mass_error = float(np.sqrt(max(1 / self.ess - 1 / self._count, 0)))

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        # A variable that is drawn given the nodes has about the error of an unweighted mean.
        return Empirical(self.nodes, self.weights).error

    def checked_against(self, points: Array) -> Integral:
        """Refuse if some points lie where a single draw of ours would have outweighed all the others."""
        log_weights = self._log_weight_of(points[:: max(1, len(points) // _DRAWS_TRIED)])
        if np.mean(log_weights > self.log_mass + np.log(self._count)) > _LEAST_MISSED:
            raise NotConjugateError(
                "No reference posterior: some of the draws lie on a peak that importance sampling missed."
            )
        return self

    def marginal(self, columns: Array) -> Distribution:
        lower, upper = self._box
        return Empirical(self.nodes[:, columns], self.weights, (lower[columns], upper[columns]))

    def mixture(self, components: Components, name: str) -> Distribution:
        return _WeightedMixture(self, components(self.nodes))


class _WeightedMixture(FiniteMixture):
    """Conditional distributions averaged over the draws, which is more precise than a draw from each."""

    def __init__(self, draws: WeightedDraws, components: Distribution) -> None:
        super().__init__(draws.weights, components)
        self.ess, self.error = draws.ess, draws.error
