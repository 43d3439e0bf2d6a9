"""Each element's draws against its marginal: mean, spread, quantiles and most extreme draws.

Each marginal is cut into bins at fixed quantiles, and a draw scores the normal quantile of its bin. Whatever
the posterior's shape, the scores are bounded and all their moments are known.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.checking.statistics.resolution import Resolution, resolved_range
from bayes_ppl.checking.statistics.significance import (
    LEVEL,
    SHARES,
    SUSPECT_Z,
    Finding,
    against,
    corrected,
    degrees_of_freedom,
    detectable,
    p_value,
    unskewed,
)
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.sampling.convergence import ENOUGH_ESS, effective_size

_LOWER_HALF = np.array([0.001, 0.004, 0.01, 0.025, 0.05, 0.1, 0.17, 0.25, 0.33, 0.42])
#: Where the bins are cut, and which of these cuts are tested.
PROBABILITIES = np.concatenate([_LOWER_HALF, [0.5], (1 - _LOWER_HALF[::-1]).round(3)])
QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
# Neighbouring states of a discrete variable need not be alike, so more cuts are tested.
DISCRETE_QUANTILES = tuple(PROBABILITIES[2:-2])
# A tail with this much mass is worth a mention if it holds no draw.
UNVISITED_MASS = 0.03


@dataclass(frozen=True)
class QuantileBins:
    """``cuts`` near the ``quantiles``, and the mass ``below`` them, by (probability, element)."""

    quantiles: Array
    cuts: Array
    below: Array

    @classmethod
    def of(cls, marginal: Distribution, resolution: Resolution) -> "QuantileBins":
        """Cut where rounding cannot move a draw from one side to the other."""
        quantiles = marginal.ppf(PROBABILITIES.reshape(-1, *[1] * len(marginal.shape)))
        cuts = np.clip(quantiles, *resolved_range(*marginal.support(), resolution.precision))
        cuts = np.maximum.accumulate(resolution.boundaries(cuts.reshape(len(cuts), -1)))
        below = np.maximum.accumulate(marginal.cdf(cuts.reshape(-1, *marginal.shape)))
        return cls(quantiles.reshape(cuts.shape), cuts, below.reshape(cuts.shape))

    @cached_property
    def mass(self) -> Array:
        return np.diff(self.below, axis=0, prepend=0, append=1)

    @cached_property
    def scores(self) -> Array:
        middles = self.mass.cumsum(axis=0) - self.mass / 2
        least = PROBABILITIES[0] / 2
        return special.ndtri(np.clip(middles, least, 1 - least))

    def locate(self, draws: Array) -> Array:
        """The bin of each draw. Elements are on the last axis of ``draws`` and the first of the result."""
        pooled = draws.reshape(-1, draws.shape[-1])
        bins = np.zeros(pooled.shape[::-1], dtype=np.int8)
        for run in batches(*bins.shape):
            by_element = np.ascontiguousarray(pooled[:, run].T)
            for cut in self.cuts[:, run, None]:
                bins[run] += by_element > cut
        return bins

    def score(self, located: Array) -> Array:
        """The score of each draw, from the bins that ``locate`` gives."""
        return np.take_along_axis(self.scores.T.astype(np.float32), located, axis=1)


@dataclass(frozen=True)
class VariableDraws:
    """The ``values`` of one variable by (chain, draw, element), beside the marginal they should follow.

    ``reference_ess`` is the number of independent draws that the marginal is worth: inf if it is exact.
    """

    values: Array
    marginal: Distribution
    labels: list[str]
    discrete: bool = False
    reference_ess: float = np.inf

    @cached_property
    def resolution(self) -> Resolution:
        return Resolution.of(self.values, self.discrete)

    @cached_property
    def bins(self) -> QuantileBins:
        return QuantileBins.of(self.marginal, self.resolution)

    @cached_property
    def located(self) -> Array:
        return self.bins.locate(self.values)


@dataclass(frozen=True)
class MarginalTests:
    """Elements are on the last axis; the first five arrays have a row for each statistic.

    ``sampled`` and ``expected`` are moments of the scores, shares below a quantile, or for an extreme draw
    its value and the mass beyond it. ``p`` is corrected for the number of comparisons.
    """

    statistics: Array
    sampled: Array
    expected: Array
    z: Array
    p: Array
    unseen_shift: Array
    unseen_spread: Array

    def unvisited(self, labels: list[str]) -> dict[int, str]:
        """By element, a large tail that holds no draw, in words. It is no test, since chains may be slow."""
        sides = self.expected[-2:].argmax(axis=0)
        return {
            i: f"no draw of {labels[i]} lies {('below', 'above')[side]} {self.sampled[side - 2, i]:.3g}, "
            f"where {self.expected[side - 2, i]:.0%} of the posterior does"
            for i, side in enumerate(sides.tolist())
            if UNVISITED_MASS < self.expected[side - 2, i] < 0.5
        }

    def findings(self, labels: list[str], moments: Mapping[str, Array] | None = None) -> list[Finding]:
        """Each element's most surprising statistic.

        A significant one is put in words if the elements' sampled and exact ``moments`` are given.
        """
        findings = []
        for i, tests in enumerate(
            zip(*(x.T.tolist() for x in (self.statistics, self.z, self.p)), strict=True)
        ):
            k, found = max(enumerate(map(Finding, *tests)), key=lambda candidate: candidate[1].strength)
            if moments and found.p < LEVEL:
                row = {name: column[i] for name, column in moments.items()}
                text = _describe(found.statistic, labels[i], self.sampled[k, i], self.expected[k, i], row)
                found = found._replace(description=text)
            findings.append(found)
        return findings


def compare_marginal(draws: VariableDraws, ess_bulk: Array | None, n_elements: int) -> MarginalTests:
    """Test one variable as part of ``n_elements`` in all. ``ess_bulk`` is None for independent draws."""
    quantiles = DISCRETE_QUANTILES if draws.discrete else QUANTILES
    count, size = draws.values[..., 0].size, draws.values.shape[2]
    parts = [
        _average_scores(draws, run, quantiles, None if ess_bulk is None else ess_bulk[run])
        for run in batches(size, count)
    ]
    sampled, expected, variance, third, ess = np.concatenate(parts, axis=-1)
    freedom = np.full_like(ess, np.inf) if ess_bulk is None else degrees_of_freedom(ess)
    relative_error = np.sqrt(1 / ess + 1 / draws.reference_ess)
    error = np.sqrt(variance) * relative_error
    z = unskewed((sampled - expected) / error, third / ess**2 / error**3)
    # Ties that rounding makes hide a shift, by about the variance that the scores lose.
    visible = 1 if draws.discrete else np.sqrt(variance[0])
    shift = detectable(freedom[0], SHARES["mean"], n_elements) * relative_error[0] / visible
    excess = detectable(freedom[1], SHARES["spread"], n_elements) * relative_error[1] / np.sqrt(variance[1])
    p = p_value(z, freedom)
    extremes, beyond, outside = _extremes(draws)
    p = np.vstack(
        [
            corrected(p[0], SHARES["mean"], n_elements),
            corrected(p[1], SHARES["spread"], n_elements),
            corrected(p[2:], SHARES["quantiles"], n_elements * len(quantiles)),
            # The union bound holds however the draws are correlated.
            corrected(beyond * count, SHARES["extremes"], 2 * n_elements),
        ]
    )
    names = ["mean", "spread", *(f"{100 * q:g}% quantile" for q in quantiles), "lowest draw", "highest draw"]
    statistics = np.repeat(np.array(names)[:, None], size, axis=1)
    statistics[-2:][outside & (p[-2:] < LEVEL)] = "support"
    return MarginalTests(
        statistics,
        np.vstack([sampled, extremes]),
        np.vstack([expected, beyond]),
        np.vstack(
            [z, np.where(outside, np.nan, special.ndtri(np.clip(beyond * count, 1e-300, 0.5)) * [[1], [-1]])]
        ),
        p,
        shift,
        # The inverse of the cube root that unskews a variance, as an error of the sd.
        np.where(draws.discrete & (excess > 1), np.nan, (1 + 2 * excess / 3) ** 1.5 - 1),
    )


def _average_scores(
    draws: VariableDraws, elements: slice, quantiles: tuple[float, ...], ess_bulk: Array | None
) -> Array:
    """By (statistic, element): the sampled mean, the reference's first three cumulants, and the ESS."""
    mass, scores, located = (
        draws.bins.mass[:, elements],
        draws.bins.scores[:, elements],
        draws.located[elements],
    )
    scores, (chains, length) = scores - (mass * scores).sum(axis=0), draws.values.shape[:2]
    position = np.broadcast_to(np.arange(len(scores))[:, None], scores.shape)
    # What each statistic averages, by (statistic, bin, element).
    values = np.stack(
        [scores, scores**2, *(position <= cut for cut in PROBABILITIES.searchsorted(quantiles))]
    )
    counts = np.array([np.bincount(row, minlength=len(scores)) for row in located]).T
    sampled, expected = ((weights * values).sum(axis=1) for weights in (counts / (chains * length), mass))
    variance, third = ((mass * (values - expected[:, None]) ** power).sum(axis=1) for power in (2, 3))
    variance = np.where(variance > 1e-12, variance, np.nan)
    ess = np.full_like(expected, chains * length)

    def own_ess(chosen: Array) -> Array:
        statistic, element = np.nonzero(chosen)
        series = np.take_along_axis(values[statistic, :, element], located[element], axis=1)
        return effective_size(series.T.reshape(chains, length, len(series)))

    if ess_bulk is not None:
        # A series that hardly varies hides its autocorrelation, so each ESS is capped by the draws' own.
        mean, spread = own_ess(np.ones_like(ess[:2], dtype=bool)).reshape(2, -1)
        ess[0] = np.minimum.reduce([mean, ess_bulk, 2 * ess[0]])  # Estimates for antithetic chains run high.
        ess[1:] = np.minimum(spread, 3 * ess_bulk)
        # Chains that never left the likeliest state do not show how slowly they would have come back.
        ess = np.where(counts.max(axis=0) == chains * length, np.minimum(ess, ENOUGH_ESS), ess)
        # Unskewing can enlarge a z, so the limit is lower here.
        suspect = np.abs(sampled - expected) > (SUSPECT_Z - 0.5) * np.sqrt(variance / ess)
        suspect[:2] = False
        if suspect.any():
            ess[suspect] = np.minimum(ess[suspect], own_ess(suspect))
    return np.array([sampled, expected, variance, third, ess])


def _extremes(draws: VariableDraws) -> tuple[Array, Array, Array]:
    """The lowest and highest draws, the mass beyond each allowing for rounding, and which are impossible."""
    marginal = draws.marginal
    lower, upper = (np.broadcast_to(end, marginal.shape).ravel() for end in marginal.support())
    extremes = np.array([draws.values.min(axis=(0, 1)), draws.values.max(axis=(0, 1))], dtype=float)
    slack = draws.resolution.uncertainty(extremes)
    outside = (extremes + slack < lower) | (extremes - slack > upper)
    first, last = resolved_range(lower, upper, draws.resolution.precision)
    low, high = np.maximum(extremes[0], first) + slack[0], np.minimum(extremes[1], last) - slack[1]
    tails = marginal.cdf(low.reshape(marginal.shape)), marginal.sf(high.reshape(marginal.shape))
    # A marginal made of draws knows nothing of the tail beyond the last of them.
    beyond = np.maximum(np.reshape(tails, (2, -1)), 1 / draws.reference_ess)
    if draws.discrete:
        stray = _impossible_states(draws)
        extremes[0], outside[0] = np.where(np.isnan(stray), extremes[0], stray), outside[0] | ~np.isnan(stray)
    return extremes, np.where(outside, 0, beyond), outside


def _impossible_states(draws: VariableDraws) -> Array:
    """For each element a draw that is no whole number, or a state between others with no mass; else NaN."""
    marginal, stray = draws.marginal, np.full(len(draws.labels), np.nan)
    states = np.unique(draws.values).astype(float)
    for state in states[states != np.rint(states)][:1]:
        stray[(draws.values == state).any(axis=(0, 1))] = state
    if hasattr(marginal, "pmf") and draws.reference_ess == np.inf:
        for run in batches(len(states), len(stray)):
            at = states[run].reshape(-1, *[1] * len(marginal.shape))
            # In a tail, zero mass may be the end of a sum that was cut short; the extremes are tested there.
            empty = (marginal.pmf(at) == 0) & (marginal.cdf(at) > 0) & (marginal.sf(at) > 0)
            for row, element in np.argwhere(empty.reshape(len(at), -1)):
                if (draws.values[..., element] == at.flat[row]).any():
                    stray[element] = at.flat[row]
    return stray


def _describe(statistic: str, label: str, sampled: float, expected: float, row: Mapping[str, float]) -> str:
    if statistic == "support":
        return f"a draw of {label}, {sampled:.6g}, lies outside its support"
    if statistic.endswith("draw"):
        return f"the {statistic} of {label}, {sampled:.6g}, has tail probability {expected:.1e}"
    if statistic.endswith("quantile"):
        return f"{sampled:.1%} of the draws of {label} lie below its {statistic}, against {expected:.1%}"
    is_high, moment = sampled > expected, "mean" if statistic == "mean" else "sd"
    direction = {"mean": ("low", "high"), "sd": ("narrow", "wide")}[moment][bool(is_high)]
    unit, moments = "sd " * (moment == "sd"), (row[f"sampled_{moment}"], row[f"exact_{moment}"])
    # The test is on scores. In a heavy tail the raw moment may not exist, or may even point the other way.
    if np.isfinite(moments).all() and (moments[0] > moments[1]) == is_high:
        return f"the {statistic} of {label} is too {direction} ({unit}{against(*moments)})"
    return f"the {statistic} of {label} is too {direction} on the scale of its CDF"
