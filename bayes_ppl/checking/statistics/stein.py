"""Draws against the gradient of the log density, for models that have no reference.

Under the right posterior p, E[f ∂log p + ∂f] = 0 for any smooth, bounded f and any direction of the
derivative (Stein's identity). Each test is the mean of such a series, in units of its own Monte Carlo
error. The identity holds within each mode alone, so a mode that was never visited cannot be seen.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse.linalg import svds

from bayes_ppl.arrays import Array, batches
from bayes_ppl.checking.statistics.significance import (
    SUSPECT_Z,
    Finding,
    corrected,
    degrees_of_freedom,
    p_value,
)
from bayes_ppl.sampling.convergence import effective_size

# How the kinds of test share the chance of a false alarm.
SHARES = {"mean": 0.3, "spread": 0.2, "tail": 0.2, "combined mean": 0.15, "dependence": 0.15}
# The tests of a tail watch the draws beyond this quantile, through a step that is this many sds wide.
TAIL, STEP_WIDTH = 0.05, 0.25
MOST_AXES = 10
MOST_LEARNED = 200
# Whitening needs this many draws for each coordinate.
DRAWS_TO_WHITEN = 10
# The mean of a slow chain is this much more skewed than that of as many independent draws as its ESS.
CORRELATED_SKEW = 1.5


class SteinTests(NamedTuple):
    """Of one kind. ``columns`` has the coordinate that each test says most about."""

    statistic: str
    columns: Array
    z: Array
    p: Array
    comparisons: int


def stein_findings(points: Array, gradients: Array, labels: Sequence[str]) -> list[Finding]:
    """The most surprising test of each coordinate. Both arrays are by (chain, draw, coordinate).

    Put the coordinates that govern many others first: only so many are tested for their dependence.
    """
    lower, centre, upper = np.quantile(points, [special.ndtr(-1), 0.5, special.ndtr(1)], axis=(0, 1))
    scale = np.where(upper > lower, (upper - lower) / 2, 1)
    points, gradients = (points - centre) / scale, gradients * scale
    findings = [Finding("mean", 0.0, 1.0)] * len(labels)
    kinds = [*_coordinate_tests(points, gradients)]
    if len(labels) > 1:
        kinds += [_axis_tests(points, gradients), *_learned_tests(points, gradients)]
    for tests in kinds:
        corrected_p = corrected(tests.p, SHARES[tests.statistic], tests.comparisons)
        for column, z, p in zip(tests.columns, tests.z.tolist(), corrected_p.tolist(), strict=True):
            found = Finding(tests.statistic, z, p, _describe(tests.statistic, labels[column], z))
            findings[column] = max(findings[column], found, key=lambda finding: finding.strength)
    return findings


def _describe(statistic: str, label: str, z: float) -> str:
    return {
        "mean": f"the draws of {label} are off centre",
        "spread": f"the spread of {label} is too {'narrow' if z > 0 else 'wide'}",
        "tail": f"one tail of {label} is too {'short' if z > 0 else 'long'}",
        "combined mean": f"the draws are off centre along a combination of {label} with other parameters",
        "dependence": f"the dependence between {label} and the other parameters is wrong",
    }[statistic]


def _test(series: Array, tail: Array | None = None) -> tuple[Array, Array]:
    """Whether each series, by (chain, draw, test), has mean zero: z and the uncorrected p.

    ``tail`` is the weight that confines a series to a tail.
    """
    count, mean = series[..., 0].size, series.mean(axis=(0, 1))
    centred = series - mean
    squares = centred * centred
    sd = np.maximum(np.sqrt(squares.mean(axis=(0, 1))), 1e-12)
    skew, ess = (squares * centred).mean(axis=(0, 1)) / sd**3, np.full(len(mean), float(count))
    if (suspect := np.abs(mean) / sd * np.sqrt(count) > SUSPECT_Z).any():
        ess[suspect] = np.minimum(count, effective_size(series[..., suspect]))
    t, skew = mean / sd * np.sqrt(ess), CORRELATED_SKEW * skew / np.sqrt(ess)
    # A variance that rests on a few large values is itself less certain.
    excess_kurtosis = np.maximum((squares * squares).mean(axis=(0, 1)) / sd**4 - 3, 0)
    freedom = degrees_of_freedom(ess / (1 + excess_kurtosis / 4))
    if tail is not None and suspect.any():
        # All that is known of a tail comes from the chains' separate visits to it.
        visits = TAIL * effective_size(tail[..., suspect])
        freedom[suspect] = np.minimum(freedom[suspect], 2 + visits / 2)
    # Hall's (1992) correction for skewness. The skewness is itself estimated, so it may only excuse.
    unskewed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    z = np.sign(t) * np.minimum(np.abs(t), np.abs(unskewed))
    # Without its own ESS a p-value would look smaller than it is.
    return z, np.where(suspect, p_value(z, freedom), 1)


def _bounded(points: Array) -> tuple[Array, Array]:
    """A function that is nearly the identity in the bulk, and its derivative."""
    value = np.tanh(points / 2)
    return 2 * value, 1 - value**2


def _coordinate_tests(points: Array, gradients: Array) -> Iterator[SteinTests]:
    size = points.shape[2]
    for run in batches(size, points[..., 0].size):
        x, gradient, columns = points[..., run], gradients[..., run], np.arange(size)[run]
        value, slope = _bounded(x)
        yield SteinTests("mean", columns, *_test(gradient), size)
        yield SteinTests("spread", columns, *_test(value * gradient + slope), size)
        for outward in (-1, 1):
            step = special.expit((outward * x - np.quantile(outward * x, 1 - TAIL, axis=(0, 1))) / STEP_WIDTH)
            series = step * (outward * gradient + (1 - step) / STEP_WIDTH)
            yield SteinTests("tail", columns, *_test(series, step), 2 * size)


def _axis_tests(points: Array, gradients: Array) -> SteinTests:
    """A shift along a ridge hardly changes the gradient of a coordinate, but shows in that along the ridge.

    The axes depend on the draws' spread and the tests on their mean, so the same draws can serve both.
    """
    pooled = points.reshape(-1, points.shape[2])
    centred = pooled - pooled.mean(axis=0)
    if min(centred.shape) > 5 * MOST_AXES and centred.any():
        axes = svds(centred, MOST_AXES, tol=1e-3, v0=np.ones(min(centred.shape)))[2]
    else:
        axes = np.linalg.svd(centred, full_matrices=False)[2][:MOST_AXES]
    return SteinTests("combined mean", np.abs(axes).argmax(axis=1), *_test(gradients @ axes.T), len(axes))


def _learned_tests(points: Array, gradients: Array) -> Iterator[SteinTests]:
    """For each coordinate's f, find on half of the draws the direction in which the identity fails most, and
    test it on the other half. This sees a mean-field fit, which satisfies the identity along every
    coordinate.
    """
    half, size = points.shape[1] // 2, points.shape[2]
    first, second, columns = slice(half), slice(half, None), np.arange(min(size, MOST_LEARNED))
    for training, held_out in ((first, second), (second, first)):
        x, gradient = _whitened(points, gradients, training)
        value, slope = _bounded(x[..., columns])
        seen = gradient[:, training].reshape(-1, size)
        failure = value[:, training].reshape(len(seen), -1).T @ seen / len(seen)
        failure[columns, columns] += slope[:, training].mean(axis=(0, 1))
        directions = failure / np.maximum(seen.var(axis=0), 1)  # Noisy components count for less.
        series = value[:, held_out] * (gradient[:, held_out] @ directions.T)
        series += slope[:, held_out] * directions[columns, columns]
        yield SteinTests("dependence", columns, *_test(series), 2 * len(columns))


def _whitened(points: Array, gradients: Array, training: slice) -> tuple[Array, Array]:
    """In coordinates where the training draws are uncorrelated, each as near its original as can be."""
    seen = points[:, training].reshape(-1, points.shape[2])
    if len(seen) < DRAWS_TO_WHITEN * seen.shape[1]:
        return points, gradients
    _, singular, axes = np.linalg.svd(seen - seen.mean(axis=0), full_matrices=False)
    widths = np.maximum(singular / np.sqrt(len(seen)), 1e-9)
    return (points - seen.mean(axis=0)) @ (axes.T / widths @ axes), gradients @ (axes.T * widths @ axes)
