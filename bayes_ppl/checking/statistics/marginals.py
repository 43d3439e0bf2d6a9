"""Each element's draws against its exact marginal: mean, spread, quantiles and most extreme draws."""

from dataclasses import dataclass, fields

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.cells import (
    PROBABILITIES,
    ROUNDING_STEPS,
    Cells,
    precision_of,
    resolved_range,
)
from bayes_ppl.checking.statistics.significance import (
    corrected,
    degrees_of_freedom,
    detectable,
    p_value,
    unskewed,
)
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.sampling.diagnostics import effective_size

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
STATISTICS = ("mean", "spread", *(f"{q:.0%} quantile" for q in QUANTILES), "lowest draw", "highest draw")
VALUES_PER_BATCH = 200_000


@dataclass(frozen=True)
class MarginalTests:
    """Elements are on the last axis; the first four arrays have a row for each of ``STATISTICS``.

    ``sampled`` and ``exact`` are moments of the scores, shares below a quantile, or for an extreme draw its
    value and the exact mass beyond it. ``p`` is corrected for the number of comparisons.
    """

    sampled: Array
    exact: Array
    z: Array
    p: Array
    unseen_shift: Array
    unseen_spread: Array

    @classmethod
    def joined(cls, parts: list["MarginalTests"]) -> "MarginalTests":
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts], -1) for f in fields(cls)))


def compare_marginal(
    marginal: Distribution, cells: Cells, draws: Array, ess_bulk: Array | None, n_elements: int
) -> MarginalTests:
    """Test one variable's draws, of shape (chain, draw, element), as part of ``n_elements`` in all.

    ``ess_bulk`` is None for draws that are known to be independent.
    """
    step = max(1, VALUES_PER_BATCH // (draws.shape[0] * draws.shape[1]))
    batches = [slice(start, start + step) for start in range(0, draws.shape[2], step)]
    found = MarginalTests.joined(
        [
            _compare_cells(cells[at], draws[..., at], None if ess_bulk is None else ess_bulk[at], n_elements)
            for at in batches
        ]
    )
    extremes, beyond = _extremes(marginal, draws)
    # The union bound holds however the draws are correlated.
    p = corrected(beyond * draws.shape[0] * draws.shape[1], "extremes", 2 * n_elements)
    return MarginalTests(
        np.vstack([found.sampled, extremes]),
        np.vstack([found.exact, beyond]),
        np.vstack([found.z, np.full_like(p, np.nan)]),
        np.vstack([found.p, p]),
        found.unseen_shift,
        found.unseen_spread,
    )


def _compare_cells(cells: Cells, draws: Array, ess_bulk: Array | None, n_elements: int) -> MarginalTests:
    values = _values_by_cell(cells)
    series = values[:, cells.locate(draws), np.arange(draws.shape[2])]
    exact = (cells.mass * values).sum(axis=1)
    centred = values - exact[:, None]
    variance, third = ((cells.mass * centred**power).sum(axis=1) for power in (2, 3))
    sampled = series.mean(axis=(1, 2))
    variance = np.where(variance > 1e-12, variance, np.nan)
    if ess_bulk is None:
        ess, freedom = np.full_like(exact, draws[..., 0].size), np.full_like(exact, np.inf)
    else:
        ess = _effective_sizes(series, (sampled - exact) / np.sqrt(variance), ess_bulk)
        freedom = degrees_of_freedom(ess)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.sqrt(variance / ess)
        z = unskewed((sampled - exact) / error, third / variance / error / ess)
        # Tied draws carry less information, by about the variance that their scores lose.
        shift = detectable(freedom[0], "mean", n_elements) / np.sqrt(ess[0] * variance[0])
        excess = detectable(freedom[1], "spread", n_elements) * 2 / (3 * np.sqrt(ess[1] * variance[1]))
    p = p_value(z, freedom)
    p = np.vstack(
        [
            corrected(p[0], "mean", n_elements),
            corrected(p[1], "spread", n_elements),
            corrected(p[2:], "quantiles", n_elements * len(QUANTILES)),
        ]
    )
    return MarginalTests(sampled, exact, z, p, shift, (1 + excess) ** 1.5 - 1)


def _values_by_cell(cells: Cells) -> Array:
    """What each statistic averages, by (statistic, cell, element)."""
    scores = cells.scores
    scores = scores - (cells.mass * scores).sum(axis=0)
    position = np.broadcast_to(np.arange(len(scores))[:, None], scores.shape)
    return np.stack([scores, scores**2, *(position <= cut for cut in PROBABILITIES.searchsorted(QUANTILES))])


def _effective_sizes(series: Array, difference: Array, ess_bulk: Array) -> Array:
    """By (statistic, element). A series that hardly varies hides its autocorrelation, so each is capped."""
    mean, spread = effective_size(np.moveaxis(series[:2], 0, 2))
    # Estimates for antithetic chains run high.
    mean = np.minimum(np.minimum(mean, ess_bulk), 2 * series.shape[1] * series.shape[2])
    spread = np.minimum(spread, 3 * ess_bulk)
    ess = np.stack([mean, *[spread] * (len(series) - 1)])
    # A quantile's own estimate can only lower the cap, so it matters only where the difference is large.
    suspect = np.abs(difference) * np.sqrt(ess) > 2
    suspect[:2] = False
    if suspect.any():
        ess[suspect] = np.minimum(ess[suspect], effective_size(np.moveaxis(series, 0, 2)[:, :, suspect]))
    return ess


def _extremes(marginal: Distribution, draws: Array) -> tuple[Array, Array]:
    """The lowest and highest draws, and the exact mass beyond each after allowing for rounding."""
    precision = precision_of(draws)
    first, last = resolved_range(marginal, precision)
    lower, upper = marginal.support()
    lowest, highest = (
        pick(draws, axis=(0, 1)).reshape(marginal.shape).astype(float) for pick in (np.min, np.max)
    )
    low = np.where(lowest >= lower, np.maximum(lowest, first), lowest)
    high = np.where(highest <= upper, np.minimum(highest, last), highest)
    slack = ROUNDING_STEPS * float(np.finfo(precision).eps)
    below = marginal.cdf(low * (1 + slack * np.sign(low)))
    above = marginal.sf(high * (1 - slack * np.sign(high)))
    return np.reshape([lowest, highest], (2, -1)), np.reshape([below, above], (2, -1))
