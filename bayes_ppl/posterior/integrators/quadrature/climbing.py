"""Climbing from many starts at once to the peaks above them, using no derivatives."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.quadrature.density import Density

_MAX_STEPS = 80
# Multiples of the Newton step that are tried at once.
_STRIDES = np.array([1 / 256, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16, 256])
# The shares of the way between two points at which a valley is looked for.
_WAY = np.array([0, 1e-5, 1e-3, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9])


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


def heights_at(density: Density, points: Array) -> Array:
    """The log density at an array of points, counting the unknown as impossible."""
    values = density(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return np.where(np.isfinite(values), values, -np.inf)


def climb(density: Density, starts: Array, frame: Array, known: list[Peak], negligible: float) -> list[Peak]:
    """Take all starts uphill together, and return the peaks that matter among theirs and the known."""
    if not len(starts):
        return known
    heights = heights_at(density, starts)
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
    apart = has_valley(heights_at(density, paths_between(lower, higher)))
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
    values = heights_at(density, around)
    # Far from any peak the values are so large that a fall of one is lost in rounding.
    unit = np.maximum(1, 1e-10 * np.abs(heights))[:, None]
    slope, curvature = _differences((values - heights[:, None]) / unit, d)
    bends, turns = np.linalg.eigh(curvature)
    bends = np.maximum(np.abs(bends), 1e-4)
    turned = frames @ turns
    newton = (turned @ ((turns.mT @ slope[..., None]) / bends[..., None]))[..., 0]
    ahead = centres[:, None] + _STRIDES[:, None] * newton[:, None]
    points = np.concatenate([centres[:, None], around, ahead], axis=1)
    values = np.concatenate([heights[:, None], values, heights_at(density, ahead)], axis=1)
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


def paths_between(starts: Array, ends: Array) -> Array:
    """Points on the straight way from each start to its end, closest together near the start."""
    return starts[:, None] + _WAY[:, None] * (ends - starts)[:, None]


def has_valley(heights: Array) -> Array:
    """Which paths dip below their start."""
    return heights[:, 1:].min(axis=1) < heights[:, 0] - 1e-3
