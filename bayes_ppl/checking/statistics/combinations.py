"""Linear combinations of parameters: the mean in every direction at once, and the spread along each axis.

On a ridge, such as that of an intercept and the slope of an uncentred predictor, draws can be many sds off
across it while every marginal and correlation looks right. So the draws are projected on the reference's
principal axes, each in units of its own width, and compared with reference draws projected in the same way.
Projections are clipped, so that the tests hold where moments do not exist.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.significance import (
    LEVEL,
    POWER,
    SHARES,
    Finding,
    JointFinding,
    corrected,
    degrees_of_freedom,
    p_value,
    unskewed,
)
from bayes_ppl.sampling.convergence import effective_size

CLIPPED_AT = 3.5  # sds
# A direction narrower than this, relative to the values, is a constraint such as the sum of a simplex.
CONSTRAINT_WIDTH = 1000 * np.finfo(float).eps
MOST_NAMED = 4  # Terms in the formula of a combination.


class CombinationTests(NamedTuple):
    """Each finding comes with the columns that it involves.

    ``unseen_shift`` holds for every linear combination, and ``blur`` is the typical error that rounding
    makes along an axis, in units of its width, for the worst axis: that of the columns ``blurred``.
    """

    mean: JointFinding
    spread: JointFinding
    unseen_shift: float
    blur: float
    blurred: list[int]


def compare_combinations(
    draws: Array, reference: Array, rounded: Array, labels: Sequence[str], inexactness: float, planned: int
) -> CombinationTests | None:
    """Compare draws by (chain, draw, column) with ``reference`` draws, also given ``rounded`` like them.

    ``inexactness`` is the variance of the reference's own means, in squared sds. ``planned`` is the number of
    reference draws with which a suspect result is looked at again. None if the reference spans no plane.
    """
    # Axes fitted to some reference draws flatter those draws, so the others are the ones compared.
    fitted = min(max(800, 8 * draws.shape[2]), len(reference) // 2)
    centre = np.median(reference[:fitted], axis=0)
    scales = _robust_sd(reference[:fitted] - centre)
    axes = _principal_axes(reference[:fitted] - centre, centre, scales)
    if axes.shape[1] < 2:
        return None
    exact, stored = ((values[:fitted] - centre) @ axes for values in (reference, rounded))
    middle = np.median(stored, axis=0)
    width, blur = np.maximum(_robust_sd(stored - middle), 1e-300), np.zeros(len(middle))
    if (stored != exact).any():
        true_width = np.maximum(_robust_sd(exact - np.median(exact, axis=0)), 1e-300)
        width = np.maximum(width, true_width)
        blur = np.sqrt(np.median((stored - exact) ** 2, axis=0)) / special.ndtri(0.75) / true_width

    def project(values: Array) -> Array:
        return np.clip(((values - centre) @ axes - middle) / width, -CLIPPED_AT, CLIPPED_AT)

    def finding(statistic: str, z: float, p: float, weights: Array) -> JointFinding:
        columns, name = _name(weights, scales, labels)
        if p >= LEVEL:
            return columns, Finding(f"combined {statistic}", z, p)
        weights = weights * np.sign(weights[columns[0]])
        ours, theirs = ((values - centre) @ weights for values in (draws, rounded))
        shift, sd = np.median(ours) - np.median(theirs), _robust_sd(theirs - np.median(theirs))
        if statistic == "mean":
            error = f"is too {'high' if shift > 0 else 'low'} by {abs(shift) / sd:.3g} sd"
        else:
            error = f"has {_robust_sd(np.ravel(ours - np.median(ours))) / sd:.3g} times its right spread"
        return columns, Finding(f"combined {statistic}", z, p, f"the combination {name} {error}")

    sampled, expected = project(draws), project(rounded[fitted:])
    variance = 1 / len(expected) + inexactness
    direction, z, p, ess = _compare_means(sampled, expected, variance)
    axis, spread_z, spread_p = _compare_spreads(sampled**2, expected**2, variance)
    unseen = _detectable_shift(ess, 1 / (planned - fitted) + inexactness) * np.hypot(1, blur.max())
    return CombinationTests(
        finding("mean", z, p, axes @ (direction / width)),
        finding("spread", spread_z, spread_p, axes[:, axis]),
        float(unseen),
        float(blur.max()),
        _name(axes[:, blur.argmax()], scales, labels)[0],
    )


def _robust_sd(deviations: Array) -> Array:
    """From the 90% point of the absolute deviations; for a normal it is the sd."""
    return np.quantile(np.abs(deviations), 0.9, axis=0) / special.ndtri(0.95)


def _principal_axes(deviations: Array, centre: Array, scale: Array) -> Array:
    """Weights by (column, axis) that make the draws uncorrelated. A column that hardly varies gets none."""
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > CONSTRAINT_WIDTH * np.abs(centre))
    # Differences of draws obey every linear constraint, even after outliers among them are shrunk.
    half = len(deviations) // 2
    differences = (deviations[:half] - deviations[half : 2 * half]) * inverse
    differences /= np.maximum(1, np.abs(differences).max(axis=1, keepdims=True) / (2 * CLIPPED_AT))
    # A covariance matrix would square the width of a narrow ridge, and lose it to rounding.
    _, singular, directions = np.linalg.svd(differences, full_matrices=False)
    noise = CONSTRAINT_WIDTH * (np.abs(directions) @ (1 + np.abs(centre) * inverse))
    return (directions * inverse)[singular / np.sqrt(half) > noise].T


def _compare_means(sampled: Array, expected: Array, variance: float) -> tuple[Array, float, float, Array]:
    """A chi-squared test: the difference's direction, its size in errors, p, and each component's ESS."""
    values, vectors = np.linalg.eigh(np.cov(expected.T))
    kept = values > 1e-6 * values[-1]
    basis = vectors[:, kept] / np.sqrt(values[kept])
    # The errors of the components are independent only if slow and fast directions are not mixed. Choosing
    # them on a quarter of the draws keeps the choice from biasing their ESS.
    steps = np.diff(sampled[:, : max(2, sampled.shape[1] // 4)] @ basis, axis=1).reshape(-1, basis.shape[1])
    basis = basis @ np.linalg.eigh(steps.T @ steps)[1]
    series = (sampled - expected.mean(axis=0)) @ basis
    ess = np.minimum(effective_size(series), 2 * series[..., 0].size)
    difference = series.mean(axis=(0, 1))
    z = difference / np.sqrt(np.maximum(series.var(axis=(0, 1)), 1) / ess + variance)
    statistic = np.sum(special.ndtri(p_value(z, degrees_of_freedom(ess)) / 2) ** 2)
    p = corrected(special.chdtrc(len(z), statistic), SHARES["combined mean"], 1)
    return basis @ difference, float(np.linalg.norm(z)), float(p), ess


def _compare_spreads(sampled: Array, expected: Array, variance: float) -> tuple[int, float, float]:
    """Of squared projections: the most surprising axis, its z and its p."""
    mean = expected.mean(axis=0)
    centred = expected - mean
    second, third = (centred * centred).mean(axis=0), (centred * centred * centred).mean(axis=0)
    ess = np.minimum(effective_size(sampled), sampled[..., 0].size)
    error = np.sqrt(np.where(second > 1e-12, second, np.nan) * (1 / ess + variance))
    z = unskewed((sampled.mean(axis=(0, 1)) - mean) / error, third / ess**2 / error**3)
    p = corrected(p_value(z, degrees_of_freedom(ess)), SHARES["combined spread"], len(z))
    axis = int(np.lexsort((-np.abs(z), p))[0])
    return axis, float(z[axis]), float(p[axis])


def _detectable_shift(ess: Array, variance: float) -> float:
    """In sds, along the direction that mixes most slowly."""
    limit = special.chdtri(len(ess), LEVEL * SHARES["combined mean"])
    distance = np.sqrt(special.chndtrinc(limit, len(ess), 1 - POWER))
    errors = -special.stdtrit(degrees_of_freedom(ess.min()), special.ndtr(-distance))
    return errors * np.sqrt(1 / ess.min() + variance)


def _name(weights: Array, scales: Array, labels: Sequence[str]) -> tuple[list[int], str]:
    """The columns that carry a combination, and its formula, such as ``a + 2005 b``."""
    sizes = np.nan_to_num(np.abs(weights) * scales)
    columns = np.flatnonzero(sizes >= sizes.max() / 4)
    named = np.sort(columns[np.argsort(-sizes[columns], kind="stable")[:MOST_NAMED]])
    ratios = weights[named[1:]] / weights[named[0]]
    terms = (
        f"{'-' if w < 0 else '+'} {abs(w):.4g} {labels[i]}" for w, i in zip(ratios, named[1:], strict=True)
    )
    text = " ".join([labels[named[0]], *terms, *["+ ..."] * (len(columns) > MOST_NAMED)])
    return list(dict.fromkeys([*named, *columns])), text
