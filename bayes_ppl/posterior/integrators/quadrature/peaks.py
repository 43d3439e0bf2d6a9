"""Finding every peak of a density, and its width, from nothing but batches of values."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from math import prod

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.posterior.integrators.base import LogDensityFunction
from bayes_ppl.posterior.integrators.newton import Peak, distances, heights_at
from bayes_ppl.posterior.integrators.quadrature.climbing import (
    NEGLIGIBLE,
    climb,
    has_valley,
    merge,
    paths_between,
    rises_to,
)
from bayes_ppl.posterior.integrators.quadrature.density import Density
from bayes_ppl.posterior.integrators.quadrature.scan import Line, scan

# A sample of the rows ranks peaks only roughly, so it keeps those with a log share this far down.
_UNRANKED = 200
# By dimension: how many random points are tried at first, and how many of them climb.
_SCATTERED, _CLIMBERS = {1: 256, 2: 256, 3: 384}, {1: 1, 2: 8, 3: 12}
# The surroundings of this many peaks are searched for more. Beyond that the lattice itself finds them.
_MOST_SEARCHED = 16
# A line with more maxima than this is too rough for a sample of the rows to search.
_MANY_MAXIMA = 8
# The most starts that climb at once.
_MOST_CLIMBERS = 1500
# A scan that leaves more than this share of the prior unresolved cannot rule out a hidden peak.
_MOST_UNRESOLVED = 0.01
# A scatter that cannot cover a rough density is repeated, at most so often, until so many agree on the top.
_MOST_SCATTERS, _AGREEING = 12, 3
# Work is counted in numbers computed. A point of even the cheapest density costs as much as this many.
_OVERHEAD = 100


@dataclass(frozen=True)
class PeakSearch:
    """Where to look for the peaks of a density, and how hard. Points are in free coordinates."""

    density: Density
    start: Array
    #: Draws from the prior, or from a stand-in for it; and places where a narrow peak may be. NaN is none.
    draws: Array
    landmarks: Array
    #: How many numbers one point takes.
    cost: int
    negligible: float = NEGLIGIBLE

    def peaks(self, sketch: LogDensityFunction | None = None) -> list[Peak]:
        """The peaks that matter, heaviest first; none if no point of positive density was found.

        A ``sketch`` is the same model on a sample of its rows: cheap to search, and with much the same peaks.
        """
        # A sample may be improper, or miss the support, where the whole is not.
        with suppress(NotConjugateError):
            if sketch:
                density = replace(self.density, log_density=sketch)
                found, is_rough = replace(self, density=density, cost=1000, negligible=_UNRANKED)._run()
                # Among many peaks, a faint signal may stand out only with all the rows.
                if found and not is_rough:
                    starts, frames = np.array([x.centre for x in found]), np.array([x.frame for x in found])
                    if peaks := climb(self.density, starts, frames, [], NEGLIGIBLE):
                        return peaks
        return self._run()[0]

    def _run(self) -> tuple[list[Peak], bool]:
        """The peaks, and whether some line through the density has many maxima."""
        self = replace(self, density=self.density.within_sound_limits(self.start))
        d = len(self.start)
        peaks = self._climb(self._first_starts(), np.eye(d), [])
        if not peaks:
            return [], False
        # A scalar may be rough only while another is small or large, as a location is under a narrow width.
        corners = list(self._sorted[[len(self.draws) // 10, -len(self.draws) // 10]]) if d > 1 else []
        peaks, lines = self._scan_until_settled(peaks, corners)
        roughest = [max(lines[axis::d], key=lambda line: len(line.maxima)) for axis in range(d)]
        if d > 1 and any(len(line.maxima) > 1 for line in roughest):
            peaks = self._scatter(roughest, peaks)
        searched: list[Peak] = []
        while len(searched) < _MOST_SEARCHED and (fresh := [x for x in peaks if x not in searched]):
            searched.append(fresh[0])
            peaks = self._climb(*self._starts_around(fresh[0], peaks), peaks)
        return peaks, any(len(line.maxima) > _MANY_MAXIMA for line in roughest)

    def _climb(self, starts: Array, frames: Array, known: list[Peak]) -> list[Peak]:
        return climb(self.density, starts, frames, known, self.negligible)

    def _affordable(self, work: float, least: int, most: int) -> int:
        """How many points take about ``work`` numbers, within limits."""
        return int(np.clip(work / (self.cost + _OVERHEAD), least, most))

    def _thinned(self, count: int) -> int:
        """Fewer points, down to a quarter, for a density that takes tens of thousands of numbers each."""
        return self._affordable(count * 5000, count // 4, count)

    def _first_starts(self) -> Array:
        """The local maxima of a wide scan along each axis, and the best of some random points."""
        d, rng, ranges = len(self.start), np.random.default_rng(0), self.density.ranges
        even = np.linspace(-1, 1, self._thinned(128) | 1)
        lines = np.tile(self.start, (d, len(even), 1))
        for axis, span in enumerate(ranges):
            # These reach a factor of 5e9 in a bounded scalar, and 6e9 on the real line.
            lines[axis, :, axis] += np.sinh(3.8 * even) if span.bounds else np.sinh(24 * even) / 2
        climbers = max(1, self._thinned(_CLIMBERS[d]))
        scattered = self.draws[: _SCATTERED[d] // _CLIMBERS[d] * climbers].copy()
        # Data may pull the posterior far from the prior, so half of the points lie up to 1,000 units away.
        far = scattered[: len(scattered) // 2 * (d > 1)]
        sizes = np.where([span.bounds for span in ranges], 6, 1000) ** rng.random((len(far), 1))
        far[:] = self.start + rng.standard_normal(far.shape) * sizes
        maxima, values = _maxima(self.density, lines, scattered)
        # The best of each group climbs, for the best overall would crowd on one slope.
        groups = np.arange(len(scattered)).reshape(climbers, -1)
        chosen = scattered[groups[np.arange(climbers), values[groups].argmax(axis=1)]]
        return np.concatenate([[self.start], maxima, chosen]) if d > 1 else np.concatenate([maxima, chosen])

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.draws, axis=0)

    @cached_property
    def _places(self) -> list[Array]:
        """Where the scan of each axis begins: at quantiles of the prior, in its tails and at landmarks."""
        count = self._affordable(1e5, 256, 1024) if len(self.start) == 1 else self._thinned(64)
        ranks = np.linspace(0, len(self.draws) - 1, count).astype(int)
        places = []
        for draws, marks in zip(self._sorted.T, self.landmarks.T, strict=True):
            # Under a Normal prior the tails end at seven standard deviations.
            beyond = np.linspace(0.125, 1, 8)[:, None] * (draws[[0, -1]] - draws[len(draws) // 2])
            tails = (draws[[0, -1]] + beyond).ravel()
            places.append(np.concatenate([draws[ranks], tails, marks[np.isfinite(marks)]]))
        return places

    def _scan_until_settled(self, peaks: list[Peak], others: list[Array]) -> tuple[list[Peak], list[Line]]:
        """Climb from the maxima of lines through the highest peak, until that finds no higher one."""
        lines: list[Line] = []
        d, budget = len(self.start), self._affordable(1e8, 4096, 2**17)
        for _ in range(6):
            best = max(peaks, key=lambda peak: peak.height)
            new = scan(self.density, [best.centre, *others], self._places, budget)
            lines, others = lines + new, []
            top = max(best.height, *(line.heights.max() for line in new))
            starts, frames = [], []
            for line in new:
                # A lone maximum below the best peak is just the slope of that peak.
                is_plain = len(line.maxima) == 1 and line.heights.max() <= best.height
                points, gaps = line.starts(8, 0 if is_plain else _MOST_CLIMBERS // len(new), top)
                starts.append(points)
                frames.append(_frames_along(line.axis, gaps, best))
            peaks = self._climb(np.concatenate(starts), np.concatenate(frames), peaks)
            if d == 1 or max(peak.height for peak in peaks) < best.height + 1:
                break
        for line in new[:d]:
            intervals = np.searchsorted(line.places[1:-1], self.draws[:, line.axis])
            if len(line.places) >= budget and line.unresolved[intervals].mean() > _MOST_UNRESOLVED:
                raise self.density.refusal(
                    f"the density varies too quickly with {self.density.names[line.axis]!r} for "
                    f"{len(line.places):,} points to rule out a hidden peak. A narrower prior would help"
                )
        return peaks, lines

    def _scatter(self, lines: list[Line], peaks: list[Peak]) -> list[Peak]:
        """Climb from random points that are as dense along each axis as its line has maxima."""
        rng, d = np.random.default_rng(2), len(lines)
        needed = 2 * prod(max(6, 3 * len(line.maxima)) for line in lines)
        count = min(needed, self._affordable(1e7, 2000, 40_000))
        tops = []
        for done in range(1, _MOST_SCATTERS + 1):
            best = max(peaks, key=lambda peak: peak.height)
            points, gaps = np.empty((2, count, d))
            for line in lines:
                inner = np.clip(line.places, *self._sorted[[0, -1], line.axis])
                chosen = rng.choice(np.flatnonzero(np.diff(inner) > 0), count)
                gaps[:, line.axis] = np.diff(inner)[chosen]
                points[:, line.axis] = inner[chosen] + gaps[:, line.axis] * rng.random(count)
                if len(line.maxima) <= 1:
                    points[::2, line.axis] = best.centre[line.axis]
            heights = heights_at(self.density, points)
            # Half of the points take their smooth scalars from the best peak.
            # The two halves are ranked apart, as the one that borrows from the best peak would always win.
            chosen = np.concatenate([half + 2 * np.argsort(-heights[half::2])[:12] for half in (0, 1)])
            starts, frames = points[chosen], gaps[chosen, :, None] * np.eye(d)
            if done * count >= needed:
                return self._scan_until_settled(self._climb(starts, frames, peaks), [])[0]
            if found := climb(self.density, starts, frames, [], self.negligible, may_refuse=False):
                found = self._scan_until_settled(found, [])[0]
                tops.append(max(peak.height for peak in found))
                peaks = merge(self.density, peaks, found, self.negligible)
            if sum(top > max(peak.height for peak in peaks) - 3 for top in tops) >= _AGREEING:
                return peaks
        raise self.density.refusal(
            "the density is so rough that independent searches end on different peaks. "
            "Narrower priors would help"
        )

    def _starts_around(self, peak: Peak, peaks: list[Peak]) -> tuple[Array, Array]:
        """Places that may lead to another peak: bumps on lines through this one, and its mirror images."""
        d, density = len(peak.centre), self.density
        axes = np.diag(peak.sds)
        directions = axes if d == 1 else np.concatenate([axes, peak.frame.T])
        # The basin of a peak a tenth as wide as this one spans a fifth of its distance, so steps are short.
        marks = np.linspace(-1, 1, self._thinned(800 if d == 1 else 160) | 1)
        # A bounded scalar moves by a factor of exp(20) at most.
        limit = np.where([span.bounds for span in density.ranges], 20, np.inf)
        longest = (limit / np.abs(directions)).min(axis=1, keepdims=True)
        lengths = np.clip(8 * np.sinh(6 * marks + 5 * marks**5), -longest, longest)
        lines = peak.centre + lengths[..., None] * directions[:, None, :]
        # Sign and label switching are the common causes of a second peak.
        flipped = peak.centre * np.array(list(product([1, -1], repeat=d)))
        mirrors = np.concatenate([flipped[:, order] for order in permutations(range(d))])
        paths = paths_between(mirrors, peak.centre)
        maxima, values = _maxima(density, lines, paths.reshape(-1, d))
        starts = np.concatenate([maxima, mirrors[has_valley(values.reshape(paths.shape[:2]))]])
        is_apart = distances(peaks, starts).min(axis=0) > 2
        starts = np.concatenate([starts[is_apart], self._surprises(peak, limit)])
        crossed, frames = self._crossings(peak, peaks)
        return np.vstack([starts, crossed]), np.vstack([np.tile(peak.frame, (len(starts), 1, 1)), frames])

    def _crossings(self, peak: Peak, peaks: list[Peak]) -> tuple[Array, Array]:
        """This peak with one coordinate taken from another, since independent scalars' peaks combine."""
        d, others = len(peak.centre), [other for other in peaks[:_MOST_SEARCHED] if other is not peak]
        if d == 1 or not others:
            return np.empty((0, d)), np.empty((0, d, d))
        masks = np.eye(d, dtype=bool)
        points = np.concatenate([np.where(masks, other.centre, peak.centre) for other in others])
        widths = np.concatenate([np.where(masks, other.widths, peak.widths) for other in others])
        log_masses = heights_at(self.density, points) + np.log(widths).sum(axis=1)
        kept = log_masses > peaks[0].log_mass - 2 * self.negligible
        return points[kept], widths[kept, :, None] * np.eye(d)

    def _surprises(self, peak: Peak, limit: Array) -> Array:
        """Scattered points that lie far above this peak's own Gaussian, and so may be on another's slope."""
        d, rng = len(peak.centre), np.random.default_rng(1)
        if d == 1:
            return np.empty((0, d))
        directions = rng.standard_normal((self._thinned(250 * d), d)) @ peak.frame.T
        farthest = np.clip(2 * peak.distance(np.zeros(d)), 100, 1e4)
        offsets = directions * 5 * (farthest / 5) ** np.sqrt(rng.random((len(directions), 1)))
        points = peak.centre + offsets[(np.abs(offsets) < limit).all(axis=1)]
        # Each point's fall, as a share of the Gaussian's.
        falls = (peak.height - heights_at(self.density, points)) / (peak.distance(points) ** 2 / 2)
        points = points[np.argsort(falls)[: min(np.sum(falls < 0.95), 8)]]
        if not len(points):
            return points
        # A heavy tail is a surprise too, but from it the way to the peak is all uphill.
        return points[~rises_to(self.density, points, peak.centre)][:4]


def complete_draws(density: Density, start: Array, draws: Array) -> Array:
    """Free coordinates of prior draws, with a stand-in wherever one is missing or outside the box."""
    rng, free = np.random.default_rng(3), density.inside(draws)
    for axis, span in enumerate(density.ranges):
        gaps = np.isnan(free[:, axis])
        if gaps.mean() < 0.9:
            free[gaps, axis] = rng.choice(free[~gaps, axis], gaps.sum())
        elif span.bounds == 2:
            free[gaps, axis] = special.logit(rng.random(gaps.sum()))
        else:
            free[gaps, axis] = start[axis] + rng.standard_normal(gaps.sum()) * (2 if span.bounds else 10)
    return free


def _frames_along(axis: int, gaps: Array, peak: Peak) -> Array:
    """Frames as wide as a peak's, but for one axis."""
    widths = np.tile(peak.widths, (len(gaps), 1))
    widths[:, axis] = gaps
    return widths[:, :, None] * np.eye(len(peak.centre))


def _maxima(density: Density, lines: Array, others: Array) -> tuple[Array, Array]:
    """The 48 highest local maxima along ``lines`` (line, place, axis), and the values at ``others``."""
    points = lines.reshape(-1, lines.shape[-1])
    # Lines that were clipped repeat their last point.
    is_new = np.append(True, np.diff(points, axis=0).any(axis=1))
    values = heights_at(density, np.concatenate([points[is_new], others]))
    values = np.append(values[np.cumsum(is_new) - 1], values[is_new.sum() :])
    along = np.pad(values[: len(points)].reshape(lines.shape[:2]), [(0, 0), (1, 1)], constant_values=-np.inf)
    middle = along[:, 1:-1]
    tops = np.flatnonzero((middle > along[:, :-2]) & (middle >= along[:, 2:]))
    return points[tops[np.argsort(-values[tops])[:48]]], values[len(points) :]
