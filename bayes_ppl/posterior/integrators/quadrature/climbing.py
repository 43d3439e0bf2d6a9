"""Climbing from many starts at once to the peaks above them, using no derivatives."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.newton import Peak, distances, heights_at, newton_step
from bayes_ppl.posterior.integrators.quadrature.density import Density

#: A peak is dropped if the log of its share of the variance is this far down.
NEGLIGIBLE = 25
# The longest climb.
_MAX_STEPS = 80
# A step that gains less log density than this has stalled, and so many of them in a row end a climb.
_STALLED, _MOST_STALLS = 0.02, 12
# The shares of the way between two points at which a valley is looked for.
_WAY = np.array([0, 1e-5, 1e-3, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9])


def climb(
    density: Density,
    starts: Array,
    frame: Array,
    known: list[Peak],
    negligible: float,
    may_refuse: bool = True,
) -> list[Peak]:
    """Take all starts uphill together, and return the peaks that matter among theirs and the known.

    With no known peak, and if it ``may_refuse``, a best climber that runs away shows an improper density.
    """
    frame = np.broadcast_to(frame, (*starts.shape, starts.shape[1]))
    if known:
        # A scan passes through the known peaks themselves.
        is_new = distances(known, starts).min(axis=0) > 1e-9
        starts, frame = starts[is_new], frame[is_new]
    if not len(starts):
        return known
    heights = heights_at(density, starts)
    centres, frames, heights = (x[heights > -np.inf] for x in (starts, frame, heights))
    stalls = np.zeros(len(centres))
    peaks = list(known)
    for step in range(_MAX_STEPS):
        if not len(centres):
            break
        before = heights
        centres, frames, heights, fitted = newton_step(density, centres, frames, heights, stalls)
        stalls = np.where(heights - before < _STALLED, stalls + 1, 0)
        collapsed = _is_collapsed(frames)
        if may_refuse and not peaks:
            best = heights.argmax()
            density.require_decay(centres[[best]])
            if collapsed[best] and stalls[best] > 1:
                raise density.ridge_error()
        done = (fitted & (stalls > 0)) | (stalls > _MOST_STALLS)
        if step == _MAX_STEPS - 1:
            done |= heights > max((peak.height for peak in peaks), default=-np.inf)
        for i in sorted(np.flatnonzero(done & ~collapsed), key=lambda i: -heights[i]):
            found = Peak(centres[i], frames[i], heights[i])
            if not _is_among(found, peaks):
                peaks.append(found)
        if peaks:
            tops = np.array([peak.height for peak in peaks])
            # A climber that is within a standard deviation of a higher peak has arrived.
            done |= ((distances(peaks, centres) < 1) & (heights <= tops[:, None] + 0.1)).any(axis=0)
            # At its present pace this climber will never matter.
            done |= (step > 5) & (tops.max() - heights > 4 * negligible + _MAX_STEPS * (heights - before))
            if step % 3 == 2 and not done.all():
                nearest = distances(peaks, centres).argmin(axis=0)
                ends = np.array([peak.centre for peak in peaks])[nearest]
                done[~done] = rises_to(density, centres[~done], ends[~done])
        centres, frames, heights, stalls = (x[~done] for x in (centres, frames, heights, stalls))
    return merge(density, known, peaks[len(known) :], negligible)


def merge(density: Density, known: list[Peak], found: list[Peak], negligible: float) -> list[Peak]:
    """The distinct peaks that matter, heaviest first."""
    found = [peak for peak in found if not _is_among(peak, known)]
    peaks = sorted(_summits(density, known, found) if found else known, key=lambda peak: -peak.log_mass)
    return [peak for peak in peaks if peak.log_importance(peaks[0]) > -negligible]


def _is_collapsed(frames: Array) -> Array:
    """Which frames are so much longer than wide that floating point cannot tell them from a line."""
    unit = np.nan_to_num(frames / np.linalg.norm(frames, axis=2, keepdims=True), posinf=0, neginf=0)
    return np.linalg.svd(unit, compute_uv=False)[:, -1] < 1e-12


def _summits(density: Density, known: list[Peak], found: list[Peak]) -> list[Peak]:
    """Drop climbers that stalled on a slope: those that reach a higher peak nearby without a dip."""
    peaks = known + found
    centres, is_new = np.array([peak.centre for peak in peaks]), np.arange(len(peaks)) >= len(known)
    # On a plateau the peak that was there first stays.
    ranks = np.argsort(np.argsort([peak.height for peak in peaks] - 0.1 * is_new))
    apart = np.where((ranks[:, None] < ranks) & (is_new[:, None] | is_new), distances(peaks, centres), np.inf)
    nearest = np.argsort(apart, axis=1)[:, :4]
    lower, column = np.nonzero(np.isfinite(np.take_along_axis(apart, nearest, axis=1)))
    if not len(lower):
        return peaks
    paths = paths_between(centres[lower], centres[nearest[lower, column]])
    slopes = set(lower[~has_valley(heights_at(density, paths))])
    return [peak for i, peak in enumerate(peaks) if i not in slopes]


def _is_among(peak: Peak, others: Sequence[Peak]) -> bool:
    """Whether the peak and one of the others lie within 1.5 standard deviations of each other."""
    near = peak.distance(np.array([other.centre for other in others]).reshape(-1, len(peak.centre))) < 1.5
    return any(others[i].distance(peak.centre) < 1.5 for i in np.flatnonzero(near).tolist())


def paths_between(starts: Array, ends: Array) -> Array:
    """Points on the straight way from each start to its end, closest together near the start."""
    return starts[:, None] + _WAY[:, None] * (ends - starts)[:, None]


def rises_to(density: Density, starts: Array, ends: Array) -> Array:
    """From which starts the straight way to the end is all uphill."""
    # The places crowd at the start, where a narrow peak would fall away, and at the end, for a distant start.
    way = special.expit(np.linspace(-12, 6, 25))[:, None]
    heights = heights_at(density, starts[:, None] + way * (ends - starts)[:, None])
    return ~(np.diff(heights) < -1e-3).any(axis=1)


def has_valley(heights: Array) -> Array:
    """Which paths dip below their start."""
    return heights[:, 1:].min(axis=1) < heights[:, 0] - 1e-3
