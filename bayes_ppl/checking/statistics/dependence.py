"""Dependence between parameters: correlations of their scores, and of the sizes of their scores.

Sizes show what plain correlation misses, such as a mean whose spread grows with sigma. All pairs are screened
by one matrix product; the most suspect then get their own Monte Carlo errors.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.checking.statistics.significance import (
    LEVEL,
    SHARES,
    SUSPECT_Z,
    Finding,
    JointFinding,
    against,
    corrected,
    degrees_of_freedom,
    p_value,
)
from bayes_ppl.sampling.convergence import effective_size

MOST_ELEMENTS = 1200  # That are paired.
SUSPECTS = 40  # Pairs that get a test of their own.
# Many weak correlations add up to a strong one between the halves of a variable at least this long.
HALVED_FROM = 6
# Binning blurs a correlation by this much, which matters only when it is all but perfect.
BLUR = 2e-4


class _Feature(NamedTuple):
    """The summed scores of some elements of a variable, or the size of one element's score."""

    variable: str
    elements: slice
    is_size: bool = False


def compare_dependence(
    scores: Mapping[str, Array],
    reference: Mapping[str, Array],
    rows: Mapping[str, range],
    labels: Sequence[str],
    ess_bulk: Array,
    chains: int,
    inexactness: float,
) -> list[JointFinding]:
    """Test the most suspect pairs. Correlations come before those of sizes, which a wrong one distorts too.

    ``scores`` are by (element, draw), chain after chain. ``reference`` holds those of independent reference
    draws; the elements of a variable that it lacks are independent of everything. ``rows`` are each
    variable's positions in ``labels`` and ``ess_bulk``. ``inexactness`` is the variance of the reference's
    own means, in squared sds.
    """
    # With the coupled variables first, their features are a leading block.
    features = _features(
        {name: len(scores[name]) for name in sorted(scores, key=lambda x: x not in reference)}
    )
    sampled = _standardised(features, scores)
    exact = _standardised([feature for feature in features if feature.variable in reference], reference)
    spans = [rows[feature.variable][feature.elements] for feature in features]
    ess = np.array([ess_bulk[span.start : span.stop].min() for span in spans])
    start, stop = np.array([(span.start, span.stop) for span in spans]).T
    comparable = np.triu((start[:, None] >= stop) | (start >= stop[:, None]))  # They share no element.

    def name(i: int) -> str:
        variable, elements, is_size = features[i]
        if len(spans[i]) > 1:
            return f"the {'second' if elements.start else 'first'} half of {variable}"
        return "the spread of " * is_size + labels[start[i]]

    count, tests = int(comparable.sum()), []
    for i, j in _suspects(sampled, exact, ess, comparable):
        found, expected, z, uncorrected = _compare_pair(sampled, exact, [i, j], chains, ess, inexactness)
        p, text = float(corrected(uncorrected, SHARES["dependence"], count)), ""
        if p < LEVEL:
            correlation = against(round(found, 4), round(expected, 4), digits=2)
            text = f"the dependence between {name(i)} and {name(j)} is wrong (correlation {correlation})"
        order = features[i].is_size + features[j].is_size, p
        tests.append((order, ([*spans[i], *spans[j]], Finding("dependence", float(z), p, text))))
    return [test for _, test in sorted(tests, key=lambda test: test[0])]


def equal_cap(lengths: Sequence[int], most: int) -> int:
    """The length to which the longest variables must be cut for all to hold at most ``most`` elements."""
    cap = max(lengths)
    while cap > 1 and np.minimum(lengths, cap).sum() > most:
        cap = int(cap * 0.95)
    return cap


def _features(sizes: Mapping[str, int]) -> list[_Feature]:
    """Past ``MOST_ELEMENTS``, the longest variables are thinned evenly."""
    cap = equal_cap(list(sizes.values()), MOST_ELEMENTS)
    features = []
    for name, size in sizes.items():
        for element in np.linspace(0, size - 1, min(size, cap)).round().astype(int):
            features += [_Feature(name, slice(element, element + 1), is_size) for is_size in (False, True)]
        if size >= HALVED_FROM:
            features += [_Feature(name, slice(size // 2)), _Feature(name, slice(size // 2, size))]
    return features


def _standardised(features: Sequence[_Feature], scores: Mapping[str, Array]) -> Array:
    """By (feature, draw). A constant feature is NaN."""
    if not features:
        return np.empty((0, 1), dtype=np.float32)
    rows = np.empty((len(features), scores[features[0].variable].shape[1]), dtype=np.float32)
    for row, feature in zip(rows, features, strict=True):
        total = scores[feature.variable][feature.elements].sum(axis=0)
        row[:] = np.abs(total) if feature.is_size else total
    rows -= rows.mean(axis=1, dtype=float, keepdims=True).astype(np.float32)
    spread = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float) / rows.shape[1])
    rows /= np.where(spread > 1e-4, spread, np.nan).astype(np.float32)[:, None]
    return rows


def _suspects(sampled: Array, exact: Array, ess: Array, comparable: Array) -> list[tuple[int, int]]:
    found = sampled @ sampled.T / sampled.shape[1]
    expected = np.zeros_like(found)
    expected[: len(exact), : len(exact)] = exact @ exact.T / exact.shape[1]
    weight = np.sqrt(np.minimum(ess, sampled.shape[1]), dtype=np.float32)
    # A correlation r is estimated to about (1 - r²) / √ESS.
    gap = np.abs(found - expected) / (1.001 - np.minimum(found**2, expected**2))
    gap *= np.maximum.outer(weight, weight)
    usable = np.flatnonzero(comparable & ~np.isnan(gap))
    if len(usable) > SUSPECTS:
        usable = usable[np.argpartition(-gap.ravel()[usable], SUSPECTS)[:SUSPECTS]]
    return [divmod(int(position), len(gap)) for position in usable]


def _compare_pair(
    sampled: Array, exact: Array, rows: list[int], chains: int, ess_bulk: Array, inexactness: float
) -> tuple[float, float, Array, Array]:
    """The sampled and exact correlations, their difference in Monte Carlo errors, and its p-value."""
    found, influence = _correlation(*sampled[rows].astype(float))
    expected, variance, reference_error = 0.0, 1.0, 0.0
    if max(rows) < len(exact):
        expected, exact_influence = _correlation(*exact[rows].astype(float))
        variance, reference_error = exact_influence.var(), 1 / exact.shape[1] + inexactness
    # Products have long tails. Taking the larger variance keeps a few large ones from raising an alarm.
    variance = max(variance, influence.var())
    ess = np.minimum(len(influence), 3 * ess_bulk[rows].max())
    if abs(found - expected) > SUSPECT_Z * np.sqrt(variance / ess):
        ess = np.minimum(ess, effective_size(influence.reshape(chains, -1)))
    z = (found - expected) / np.sqrt(variance * (1 / ess + reference_error) + BLUR**2)
    return found, expected, z, p_value(z, degrees_of_freedom(ess))


def _correlation(first: Array, second: Array) -> tuple[float, Array]:
    """Of standardised series, with each draw's influence on it."""
    product = first * second
    correlation = float(product.mean())
    return correlation, product - correlation * (first**2 + second**2) / 2
