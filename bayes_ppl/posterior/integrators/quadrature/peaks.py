"""Finding every peak of a density, and its width, from nothing but batches of values."""

from contextlib import suppress
from dataclasses import replace
from itertools import permutations, product

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import LogDensityFunction
from bayes_ppl.posterior.integrators.quadrature.climbing import (
    Peak,
    climb,
    has_valley,
    heights_at,
    paths_between,
)
from bayes_ppl.posterior.integrators.quadrature.density import Density

MAX_PEAKS = 24
# A peak with a log share of the variance this far down is dropped. A sample of rows ranks them only roughly.
_NEGLIGIBLE, _UNRANKED = 25, 200
# How many scattered points are tried, and how many of them climb, by dimension.
_SCATTERED, _CLIMBERS = {1: 0, 2: 192, 3: 384}, {1: 0, 2: 8, 3: 12}


def find_peaks(density: Density, start: Array, sketch: LogDensityFunction | None = None) -> list[Peak]:
    """The peaks that matter, heaviest first; none if no point of positive density was found.

    A ``sketch`` is the same model on a sample of its rows: cheap to search, and with much the same peaks.
    """
    # A sample may be improper, or miss the support, where the whole is not.
    with suppress(NotConjugateError):
        if sketch and (rough := _search(replace(density, log_density=sketch), start, _UNRANKED)):
            starts, frames = (
                np.array([peak.centre for peak in rough]),
                np.array([peak.frame for peak in rough]),
            )
            if peaks := climb(density, starts, frames, [], _NEGLIGIBLE):
                return peaks
    return _search(density, start, _NEGLIGIBLE)


def _search(density: Density, start: Array, negligible: float) -> list[Peak]:
    density = density.within_sound_limits(start)
    peaks = climb(density, _first_starts(density, start), np.eye(len(start)), [], negligible)
    searched: list[Peak] = []
    while fresh := [peak for peak in peaks if peak not in searched]:
        if len(searched) >= MAX_PEAKS:
            raise density.refusal(f"the posterior has more than {MAX_PEAKS} peaks")
        searched.append(fresh[0])
        peaks = climb(density, _starts_around(density, fresh[0]), fresh[0].frame, peaks, negligible)
    return peaks


def _first_starts(density: Density, start: Array) -> Array:
    """The local maxima of a wide scan along each axis, and the best of some scattered points."""
    d = len(start)
    lines = np.tile(start, (d, 129, 1))
    for axis, span in enumerate(density.ranges):
        even = np.linspace(-1, 1, 129)
        lines[axis, :, axis] += np.sinh(3.8 * even) if span.bounds else np.sinh(24 * even) / 2
    rng = np.random.default_rng(0)
    largest = np.where([span.bounds for span in density.ranges], 6, 1000)
    sizes = largest ** rng.random((_SCATTERED[d], 1))
    scattered = start + rng.standard_normal((_SCATTERED[d], d)) * sizes
    maxima, values = _scan(density, lines, scattered)
    # The best of each group, for the best overall would crowd on one slope.
    groups = np.arange(len(scattered)).reshape(_CLIMBERS[d], -1) if d > 1 else np.empty((0, 1), int)
    chosen = groups[np.arange(len(groups)), values[groups].argmax(axis=1)]
    return np.concatenate([[start], maxima, scattered[chosen]]) if d > 1 else maxima


def _starts_around(density: Density, peak: Peak) -> Array:
    """Places that may lead to another peak: bumps on lines through this one, and its mirror images."""
    d = len(peak.centre)
    axes = np.diag(np.linalg.norm(peak.frame, axis=1))
    directions = axes if d == 1 else np.concatenate([axes, peak.frame.T])
    # The basin of a peak a tenth as wide as this one spans a fifth of its distance, so steps are short.
    marks = np.linspace(-1, 1, 801 if d == 1 else 161)
    limit = np.where([span.bounds for span in density.ranges], 20, np.inf)
    longest = (limit / np.abs(directions)).min(axis=1, keepdims=True)
    lengths = np.clip(8 * np.sinh(6 * marks + 5 * marks**5), -longest, longest)
    lines = peak.centre + lengths[..., None] * directions[:, None, :]
    # Sign and label switching are the common causes of a second peak.
    flipped = peak.centre * np.array(list(product([1, -1], repeat=d)))
    mirrors = np.concatenate([flipped[:, order] for order in permutations(range(d))])
    paths = paths_between(mirrors, peak.centre)
    maxima, values = _scan(density, lines, paths.reshape(-1, d))
    starts = np.concatenate([maxima, mirrors[has_valley(values.reshape(paths.shape[:2]))]])
    return np.concatenate([starts[peak.distance(starts) > 2], _surprises(density, peak, limit)])


def _surprises(density: Density, peak: Peak, limit: Array) -> Array:
    """Scattered points that lie far above this peak's own Gaussian, and so may be on another's slope."""
    d, rng = len(peak.centre), np.random.default_rng(1)
    if d == 1:
        return np.empty((0, d))
    directions = rng.standard_normal((250 * d, d)) @ peak.frame.T
    farthest = np.clip(2 * peak.distance(np.zeros(d)), 100, 1e4)
    offsets = directions * 5 * (farthest / 5) ** np.sqrt(rng.random((len(directions), 1)))
    points = peak.centre + offsets[(np.abs(offsets) < limit).all(axis=1)]
    falls = (peak.height - heights_at(density, points)) / (peak.distance(points) ** 2 / 2)
    points = points[np.argsort(falls)[: min(np.sum(falls < 0.95), 8)]]
    if not len(points):
        return points
    # A heavy tail is a surprise too, but from it the way to the peak is all uphill.
    paths = heights_at(
        density, points[:, None] + np.linspace(0, 1, 24)[:, None] ** 2 * (peak.centre - points)[:, None]
    )
    return points[(np.diff(paths) < -1e-3).any(axis=1)][:4]


def _scan(density: Density, lines: Array, others: Array) -> tuple[Array, Array]:
    """The highest local maxima along ``lines`` (line, place, axis), and the values at ``others``."""
    points = lines.reshape(-1, lines.shape[-1])
    # Lines that were clipped repeat their last point.
    is_new = np.append(True, np.diff(points, axis=0).any(axis=1))
    values = heights_at(density, np.concatenate([points[is_new], others]))
    values = np.append(values[np.cumsum(is_new) - 1], values[is_new.sum() :])
    along = np.pad(values[: len(points)].reshape(lines.shape[:2]), [(0, 0), (1, 1)], constant_values=-np.inf)
    middle = along[:, 1:-1]
    tops = np.flatnonzero((middle > along[:, :-2]) & (middle >= along[:, 2:]))
    return points[tops[np.argsort(-values[tops])[: 2 * MAX_PEAKS]]], values[len(points) :]
