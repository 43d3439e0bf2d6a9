"""Scanning a density along lines, with more points wherever it is rough."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.newton import heights_at
from bayes_ppl.posterior.integrators.quadrature.density import Density

# A jump never looks smooth, so the splitting of intervals stops after this many rounds.
_MOST_ROUNDS = 14
# A sign of roughness condemns this many intervals to either side, since noise can look smooth by chance.
_MARGIN = 6
# Smaller bends in the log density are ignored.
_FLAT = 1e-3
# In log units: a peak this far below another holds no mass, and nor does a tail of the prior this far down.
_FAR_BELOW = 45


@dataclass(frozen=True)
class Line:
    """The log density at sorted ``places`` of one coordinate, with the others as in ``through``."""

    through: Array
    axis: int
    places: Array
    heights: Array
    #: Lower heights are reached only far out in the prior's tails, where roughness is left alone.
    floor: float = -np.inf

    def points(self, places: Array) -> Array:
        """The points of the line at some places."""
        points = np.tile(self.through, (len(places), 1))
        points[:, self.axis] = places
        return points

    @cached_property
    def _bulges(self) -> Array:
        """How far each inner height lies above the chord between its neighbours; zero if by too little."""
        gaps, v = np.diff(self.places), self.heights
        bulges = v[1:-1] - (v[:-2] * gaps[1:] + v[2:] * gaps[:-1]) / (gaps[:-1] + gaps[1:])
        return np.where(np.isfinite(bulges) & (np.abs(bulges) > _FLAT + 1e-9 * np.abs(v[1:-1])), bulges, 0)

    @cached_property
    def unresolved(self) -> Array:
        """The intervals near a place where the line bends the opposite way from both its neighbours.

        A wave with four or more points to a period never does that. One with fewer looks like noise.
        """
        signs = np.sign(self._bulges)
        zigzag = (signs[1:-1] * signs[:-2] < 0) & (signs[1:-1] * signs[2:] < 0)
        zigzag &= self.heights[2:-2] > self.floor
        return np.convolve(np.pad(zigzag, 2), np.ones(2 * _MARGIN))[_MARGIN:-_MARGIN] > 0

    def splits(self, rng: np.random.Generator) -> Array:
        """A new place in each unresolved interval that is not already short beside those around it."""
        if not self.unresolved.any():
            return self.places[:0]
        gaps = np.diff(self.places)
        longest = sliding_window_view(np.pad(gaps, 2), 5).max(axis=1)
        chosen = np.flatnonzero(self.unresolved & (gaps > 0.4 * longest))
        # Uneven places keep a fast wave from passing for a slow one.
        return self.places[chosen] + gaps[chosen] * rng.uniform(0.4, 0.6, len(chosen))

    def extended(self, places: Array, heights: Array) -> "Line":
        """The line with further places."""
        places, first = np.unique(np.append(self.places, places), return_index=True)
        return replace(self, places=places, heights=np.append(self.heights, heights)[first])

    @cached_property
    def maxima(self) -> Array:
        """The positions of the local maxima that stand out from rounding, highest first."""
        v = self.heights
        tops = 1 + np.flatnonzero((v[1:-1] > v[:-2]) & (v[1:-1] >= v[2:]))
        if len(tops) > 1:
            valleys = np.minimum.reduceat(v, np.append(0, tops))
            tops = tops[v[tops] - np.maximum(valleys[:-1], valleys[1:]) > _FLAT + 1e-9 * np.abs(v[tops])]
        return tops[np.argsort(-v[tops])]

    def starts(self, least: int, most: int, top: float) -> tuple[Array, Array]:
        """The ``least`` highest maxima and others that may lead up to ``top``, and the spacing at each."""
        tops = self.maxima
        hopeful = self.heights[tops] + 2 * self._bulges[tops - 1] > top - _FAR_BELOW
        tops = tops[hopeful | (np.arange(len(tops)) < least)][:most]
        gaps = np.diff(self.places)
        return self.points(self.places[tops]), (gaps[tops - 1] + gaps[tops]) / 2


def scan(density: Density, throughs: Sequence[Array], places: Sequence[Array], budget: int) -> list[Line]:
    """Scan along each axis through each point, from that axis's ``places`` up to ``budget`` of them."""
    rng = np.random.default_rng(0)
    lines = [Line(x, axis, np.empty(0), np.empty(0)) for x in throughs for axis in range(len(places))]
    wanted = [np.append(places[line.axis], line.through[line.axis]) for line in lines]
    for done in range(_MOST_ROUNDS):
        points = np.concatenate([line.points(new) for line, new in zip(lines, wanted, strict=True)])
        if not len(points):
            break
        heights = np.split(heights_at(density, points), np.cumsum([len(new) for new in wanted]))
        for i, new in enumerate(wanted):
            lines[i] = lines[i].extended(new, heights[i]) if len(new) else lines[i]
            if not done:
                lines[i] = replace(lines[i], floor=np.sort(heights[i])[len(new) // 4] - _FAR_BELOW)
        wanted = [line.splits(rng) if len(line.places) < budget else line.places[:0] for line in lines]
    return lines
