"""Finding every peak of a density, and its width, from nothing but batches of values."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.quadrature.density import Density, LogDensity

MAX_PEAKS = 24
_MAX_STEPS = 80
# A peak with a log share of the variance this far down is dropped. A sample of the rows ranks peaks only roughly.
_NEGLIGIBLE, _UNRANKED = 25, 200
# Multiples of the Newton step that are tried at once.
_STRIDES = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16, 256])
_WAY = np.array([0, 1e-5, 1e-3, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9])
# How many scattered points are tried, and how many of them climb, by dimension.
_SCATTERED, _CLIMBERS = {1: 0, 2: 192, 3: 384}, {1: 0, 2: 8, 3: 12}


@dataclass(frozen=True, eq=False)
class Peak:
    """A local maximum. The columns of ``frame`` span one standard deviation of the fitted Gaussian."""

    centre: Array
    frame: Array
    height: float

    @property
    def log_mass(self) -> float:
        """Laplace's approximation, but for a constant."""
        return self.height + np.linalg.slogdet(self.frame)[1]

    def distance(self, u: Array) -> Array:
        """How many standard deviations away points lie."""
        return np.linalg.norm((u - self.centre) @ np.linalg.inv(self.frame).T, axis=-1)

    def log_importance(self, main: "Peak") -> float:
        """The log of this peak's share of the variance, roughly, beside the heaviest one."""
        return self.log_mass - main.log_mass + 2 * np.log1p(main.distance(self.centre))


def find_peaks(density: Density, start: Array, sketch: LogDensity | None = None) -> list[Peak]:
    """The peaks that matter, heaviest first; none if no point of positive density was found.

    A ``sketch`` is the same model on a sample of its rows: cheap to search, with its peaks in about the same places.
    """
    # A sample may be improper, or miss the support, where the whole is not.
    with suppress(NotConjugateError):
        if sketch and (rough := _search(replace(density, log_density=sketch), start, _UNRANKED)):
            starts, frames = (
                np.array([peak.centre for peak in rough]),
                np.array([peak.frame for peak in rough]),
            )
            if peaks := _climb(density, starts, frames, [], _NEGLIGIBLE):
                return peaks
    return _search(density, start, _NEGLIGIBLE)


def _search(density: Density, start: Array, negligible: float) -> list[Peak]:
    peaks = _climb(density, _first_starts(density, start), np.eye(len(start)), [], negligible)
    searched: list[Peak] = []
    while fresh := [peak for peak in peaks if peak not in searched]:
        if len(searched) >= MAX_PEAKS:
            raise density.refusal(f"the posterior has more than {MAX_PEAKS} peaks")
        searched.append(fresh[0])
        peaks = _climb(density, _starts_around(density, fresh[0]), fresh[0].frame, peaks, negligible)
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
    # The basin of a peak a tenth as wide as this one spans a fifth of its distance, so the steps must be short.
    marks = np.linspace(-1, 1, 801 if d == 1 else 161)
    limit = np.where([span.bounds for span in density.ranges], 20, np.inf)
    longest = (limit / np.abs(directions)).min(axis=1, keepdims=True)
    lengths = np.clip(8 * np.sinh(6 * marks + 5 * marks**5), -longest, longest)
    lines = peak.centre + lengths[..., None] * directions[:, None, :]
    # Sign and label switching are the common causes of a second peak.
    flipped = peak.centre * np.array(list(product([1, -1], repeat=d)))
    mirrors = np.concatenate([flipped[:, order] for order in permutations(range(d))])
    paths = _paths(mirrors, peak.centre)
    maxima, values = _scan(density, lines, paths.reshape(-1, d))
    starts = np.concatenate([maxima, mirrors[_has_valley(values.reshape(paths.shape[:2]))]])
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
    falls = (peak.height - _heights(density, points)) / (peak.distance(points) ** 2 / 2)
    points = points[np.argsort(falls)[: min(np.sum(falls < 0.95), 8)]]
    if not len(points):
        return points
    # A heavy tail is a surprise too, but from it the way to the peak is all uphill.
    paths = _heights(
        density, points[:, None] + np.linspace(0, 1, 24)[:, None] ** 2 * (peak.centre - points)[:, None]
    )
    return points[(np.diff(paths) < -1e-3).any(axis=1)][:4]


def _paths(starts: Array, ends: Array) -> Array:
    """Points on the straight way from each start to its end, closest together near the start."""
    return starts[:, None] + _WAY[:, None] * (ends - starts)[:, None]


def _has_valley(heights: Array) -> Array:
    """Which paths dip below their start."""
    return heights[:, 1:].min(axis=1) < heights[:, 0] - 1e-3


def _scan(density: Density, lines: Array, others: Array) -> tuple[Array, Array]:
    """The highest local maxima along ``lines`` (line, place, axis), and the values at ``others``."""
    points = lines.reshape(-1, lines.shape[-1])
    # Lines that were clipped repeat their last point.
    is_new = np.append(True, np.diff(points, axis=0).any(axis=1))
    values = _heights(density, np.concatenate([points[is_new], others]))
    values = np.append(values[np.cumsum(is_new) - 1], values[is_new.sum() :])
    along = np.pad(values[: len(points)].reshape(lines.shape[:2]), [(0, 0), (1, 1)], constant_values=-np.inf)
    middle = along[:, 1:-1]
    tops = np.flatnonzero((middle > along[:, :-2]) & (middle >= along[:, 2:]))
    return points[tops[np.argsort(-values[tops])[: 2 * MAX_PEAKS]]], values[len(points) :]


def _heights(density: Density, points: Array) -> Array:
    values = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return np.where(np.isfinite(values), values, -np.inf)


def _climb(density: Density, starts: Array, frame: Array, known: list[Peak], negligible: float) -> list[Peak]:
    """Take all starts uphill together, and return the peaks that matter among theirs and the known."""
    if not len(starts):
        return known
    heights = _heights(density, starts)
    frames = np.broadcast_to(frame, (*starts.shape, starts.shape[1]))
    centres, frames, heights = (x[heights > -np.inf] for x in (starts, frames, heights))
    stalls = np.zeros(len(centres))
    peaks = list(known)
    for step in range(_MAX_STEPS):
        if not len(centres):
            break
        before = heights
        centres, frames, heights, fitted = _newton_step(density, centres, frames, heights, stalls)
        stalls = np.where(heights - before < 0.02, stalls + 1, 0)
        collapsed = _is_collapsed(frames)
        if not peaks:
            best = heights.argmax()
            density.require_decay(centres[[best]])
            if collapsed[best] and stalls[best] > 1:
                raise density.ridge_error()
        done = (fitted & (stalls > 0)) | (stalls > 12)
        if step == _MAX_STEPS - 1:
            done |= heights > max((peak.height for peak in peaks), default=-np.inf)
        for i in sorted(np.flatnonzero(done & ~collapsed), key=lambda i: -heights[i]):
            found = Peak(centres[i], frames[i], heights[i])
            if not any(_is_same(found, peak) for peak in peaks):
                peaks.append(found)
        for peak in peaks:
            done |= (peak.distance(centres) < 1) & (heights <= peak.height + 0.1)
            # At its present pace this climber will never matter.
            done |= (step > 8) & (peak.height - heights > 200 + _MAX_STEPS * (heights - before))
        centres, frames, heights, stalls = (x[~done] for x in (centres, frames, heights, stalls))
    peaks = sorted(
        _summits(density, peaks, known) if len(peaks) > len(known) else peaks, key=lambda peak: -peak.log_mass
    )
    return [peak for peak in peaks if peak.log_importance(peaks[0]) > -negligible]


def _is_collapsed(frames: Array) -> Array:
    """Which frames are so much longer than wide that floating point cannot tell them from a line."""
    unit = np.nan_to_num(frames / np.linalg.norm(frames, axis=2, keepdims=True), posinf=0, neginf=0)
    return np.linalg.svd(unit, compute_uv=False)[:, -1] < 1e-12


def _summits(density: Density, peaks: list[Peak], known: list[Peak]) -> list[Peak]:
    """Drop climbers that stalled on a slope: those from which a higher peak is reached without a dip."""
    # On a plateau the peak that was there first stays.
    pairs = list(combinations(sorted(peaks, key=lambda peak: peak.height + 0.1 * (peak in known)), 2))
    if not pairs:
        return peaks
    lower, higher = (np.array([peak.centre for peak in side]) for side in zip(*pairs, strict=True))
    apart = _has_valley(_heights(density, _paths(lower, higher)))
    slopes = {low for (low, _), is_apart in zip(pairs, apart, strict=True) if not is_apart}
    return [peak for peak in peaks if peak not in slopes]


def _is_same(one: Peak, other: Peak) -> bool:
    return bool(max(one.distance(other.centre), other.distance(one.centre)) < 1.5)


def _newton_step(
    density: Density, centres: Array, frames: Array, heights: Array, stalls: Array
) -> tuple[Array, Array, Array, Array]:
    """Fit a parabola over each frame, search along its Newton step, and resize the frame to its width.

    Differences over a whole standard deviation, unlike derivatives, are untroubled by kinks and rounding.
    Also returns which frames already had about the right size.
    """
    count, d = centres.shape
    around = centres[:, None] + _stencil(d) @ frames.mT
    values = _heights(density, around)
    # Far from any peak the values are so large that a fall of one is lost in rounding.
    unit = np.maximum(1, 1e-10 * np.abs(heights))[:, None]
    slope, curvature = _differences((values - heights[:, None]) / unit, d)
    bends, turns = np.linalg.eigh(curvature)
    bends = np.maximum(np.abs(bends), 1e-4)
    turned = frames @ turns
    newton = (turned @ ((turns.mT @ slope[..., None]) / bends[..., None]))[..., 0]
    ahead = centres[:, None] + _STRIDES[:, None] * newton[:, None]
    points = np.concatenate([centres[:, None], around, ahead], axis=1)
    values = np.concatenate([heights[:, None], values, _heights(density, ahead)], axis=1)
    best = np.arange(count), values.argmax(axis=1)
    # Resizing ever more gently ends the swinging between a wall and a plateau.
    power = -0.5 / np.maximum(1, stalls[:, None] / 2)
    resized = turned * (np.minimum(bends, 1e6) ** power)[:, None, :]
    return points[best], resized, values[best], (np.abs(np.log(bends)) < 0.7).all(axis=1)


@cache
def _stencil(d: int) -> Array:
    """A step along each axis and each pair of axes, then the opposite steps."""
    eye = np.eye(d)
    forward = np.array([*eye, *((eye[i] + eye[j]) / np.sqrt(2) for i, j in combinations(range(d), 2))])
    return np.concatenate([forward, -forward])


def _differences(changes: Array, d: int) -> tuple[Array, Array]:
    """The gradient and the negated Hessian, from the changes in height over the stencil."""
    forward, backward = np.split(np.maximum(changes, -1e300), 2, axis=1)
    # Beside a cut in the support, the open side alone gives the width.
    blocked = np.minimum(forward, backward) <= -1e300
    open_side = np.maximum(forward, backward)
    bend = np.where(blocked, np.where(open_side <= -1e300, 16, 2 * np.abs(open_side)), -forward - backward)
    slope = np.where(blocked, 0, (forward - backward) / 2)[:, :d]
    curvature = bend[:, :d, None] * np.eye(d)
    for k, (i, j) in enumerate(combinations(range(d), 2)):
        cross = bend[:, d + k] - (bend[:, i] + bend[:, j]) / 2
        largest = np.sqrt(np.abs(bend[:, i])) * np.sqrt(np.abs(bend[:, j]))
        curvature[:, i, j] = curvature[:, j, i] = np.clip(cross, -largest, largest)
    return slope, curvature
