"""Finding the peaks of a density in any number of dimensions, from batches of values alone."""

from collections.abc import Callable

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import LogDensityFunction
from bayes_ppl.posterior.integrators.newton import Peak, heights_at, newton_step

# The longest climb.
_MOST_STEPS = 150
# Differences are taken over this share of a standard deviation, which is far above any rounding.
_DIFFERENCE = 0.3
# Multiples of the quasi-Newton step that are tried at once.
_STRIDES = np.array([2e-3, 0.05, 0.3, 1, 5])
# A peak with this much less log mass than the heaviest is dropped; within the second, it has to be met twice.
_NEGLIGIBLE, _SUBSTANTIAL = 20, 8
# The search gives up after so many starts (fewer in many dimensions), or with so many peaks.
_MOST_STARTS, _MOST_PEAKS = 512, 30


class FinalRefusal(NotConjugateError):
    """A refusal after which no other target is tried."""


def find_peaks(density: LogDensityFunction, centre: Array, starts: Callable[[int], Array]) -> list[Peak]:
    """The peaks that matter, heaviest first. ``starts`` gives that many scattered points.

    A peak that only one start has reached suggests others that none has (Good 1953), so the search goes on.
    """
    d, tried = len(centre), 0
    count = int(np.clip(150 // d, 6, 16))
    visits: dict[Peak, int] = {}
    _climb(density, centre[None], np.eye(d), visits)
    while True:
        frame = max(visits, key=lambda peak: peak.log_mass).frame if visits else np.eye(d)
        # Mirror images stand for the symmetries of signs.
        mirrored = [-peak.centre for peak in visits if not tried]
        _climb(density, np.vstack([starts(count), *mirrored]), frame, visits)
        tried += count
        peaks = sorted(visits, key=lambda peak: -peak.log_mass)
        peaks = [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _NEGLIGIBLE]
        substantial = [peak for peak in peaks if peak.log_mass > peaks[0].log_mass - _SUBSTANTIAL]
        rare = [peak for peak in substantial if visits[peak] < (3 if len(peaks) > 2 else 2)]
        if peaks and not rare and len(peaks) <= _MOST_PEAKS:
            return peaks
        if tried >= _MOST_STARTS / max(1, d / 12) or len(peaks) > _MOST_PEAKS:
            if len(peaks) < 2:
                raise NotConjugateError("no peak was found twice; the posterior may be improper, or a funnel")
            raise FinalRefusal(
                f"the search kept finding new peaks ({len(peaks)} so far), so some may be missing, or the "
                "posterior improper. Ordering interchangeable components, or proper priors, would help"
            )
        count = tried


def _climb(density: LogDensityFunction, points: Array, frame: Array, visits: dict[Peak, int]) -> None:
    """Take all points uphill by BFGS, and count where they arrive.

    Each climber has a frame, the root of its inverse Hessian, along which it takes its differences.
    """
    heights = heights_at(density, points)
    points, heights = points[heights > -np.inf], heights[heights > -np.inf]
    frames = np.broadcast_to(frame, (len(points), *frame.shape))
    moves, slopes_before, stalls = np.zeros_like(points), np.zeros_like(points), np.zeros(len(points))
    for step in range(_MOST_STEPS):
        if not len(points):
            return
        slopes, bends = _differences(density, points, heights, frames)
        is_scaled = (abs(np.log(bends)) < 2).all(axis=1)
        turn = _bfgs(moves, slopes_before - slopes, bends, is_scaled)
        frames, slopes = frames @ turn, np.vecmat(slopes, turn)
        trials = points[:, None] + _STRIDES[:, None] * np.matvec(frames, slopes)[:, None]
        found = heights_at(density, trials)
        best = np.arange(len(points)), found.argmax(axis=1)
        gains = np.maximum(found[best] - heights, 0)
        moves, slopes_before = slopes * (_STRIDES[best[1]] * (gains > 0))[:, None], slopes
        points, heights = np.where(gains[:, None] > 0, trials[best], points), heights + gains
        stalls = np.where(gains < 0.01, stalls + 1, 0)
        stopped = (stalls > np.where(is_scaled, 1, 8)) | (step == _MOST_STEPS - 1)
        done = stopped.copy()
        for i in np.argsort(-heights):
            known = _arrived(points[i], heights[i], visits)
            top = max((peak.height for peak in visits), default=-np.inf)
            if known is None and stopped[i] and heights[i] > top - 10 * _NEGLIGIBLE:
                peak = _summit(density, points[i], heights[i], frames[i])
                known = peak and (_arrived(peak.centre, peak.height, visits) or peak)
            if known is not None:
                visits[known], done[i] = visits.get(known, 0) + 1, True
            # At its present pace this climber will never matter.
            done[i] |= step > 10 and top - heights[i] > 10 * _NEGLIGIBLE + _MOST_STEPS * gains[i]
        points, heights, frames, moves, slopes_before, stalls = (
            x[~done] for x in (points, heights, frames, moves, slopes_before, stalls)
        )


def _arrived(point: Array, height: float, peaks: dict[Peak, int]) -> Peak | None:
    """The known peak within whose bulk a point lies, if any."""
    reach = 1 + np.sqrt(len(point))
    return next((peak for peak in peaks if height < peak.height + 0.5 and peak.distance(point) < reach), None)


def _differences(
    density: LogDensityFunction, points: Array, heights: Array, frames: Array
) -> tuple[Array, Array]:
    """The slope and the size of the curvature along each column of each frame."""
    sides = points[:, None] + np.array([1, -1]).reshape(2, 1, 1, 1) * _DIFFERENCE * frames.mT
    up, down = heights_at(density, sides) - heights[:, None]
    is_open = np.isfinite(up + down)
    bends = np.where(is_open, abs(up + down) / _DIFFERENCE**2, 100)
    return np.where(is_open, up - down, 0) / (2 * _DIFFERENCE), np.clip(bends, 1e-2, 1e6)


def _bfgs(moves: Array, changes: Array, bends: Array, is_scaled: Array) -> Array:
    """The factor by which each frame changes: a BFGS update, or a rescaling while that is far off."""
    eye, products = np.eye(moves.shape[1]), np.vecdot(moves, changes)
    usable = is_scaled & (products > 1e-8)
    along = moves / (np.sqrt(products) * np.linalg.norm(moves, axis=1))[:, None] - changes / products[:, None]
    return np.where(
        usable[:, None, None], eye + moves[:, :, None] * along[:, None], eye / np.sqrt(bends)[:, None]
    )


def _summit(density: LogDensityFunction, point: Array, height: float, frame: Array) -> Peak | None:
    """Newton steps, until the frame has the peak's width. None if it widens without end."""
    centres, frames, heights = point[None], frame[None], np.array([height])
    for step in range(max(3, 60 // len(point))):
        before = heights[0]
        centres, frames, heights, fitted = newton_step(density, centres, frames, heights, np.full(1, step))
        if fitted[0] and heights[0] - before < 0.1:
            break
    is_sound = np.isfinite(frames).all() and np.isfinite(np.linalg.slogdet(frames[0])[1])
    return Peak(centres[0], frames[0], heights[0]) if is_sound else None
