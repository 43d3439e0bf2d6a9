"""A table of each element's density, so that many values of a mixture cost little more than a few."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, special

from bayes_ppl.arrays import Array, batches
from bayes_ppl.posterior.integrators.base import TOLERANCE
from bayes_ppl.posterior.integrators.components import ComponentSum
from bayes_ppl.progress import with_progress

# The table ends where the density falls below the first of these. Tails under the second are summed in full.
_END, _LEAST_TAIL = 1e-12, 1e-9
# The numbers of places that are tried in turn, and the most numbers in one table.
_SIZES, _MOST_VALUES = (33, 65, 129, 257, 513, 1025), 30_000_000
# The log density is interpolated through this many neighbouring places ...
_ORDER = 8
_OFFSETS = np.arange(_ORDER) - (_ORDER - 1) / 2
_TO_POWERS = np.linalg.inv(np.vander(_OFFSETS))
# ... so halving the spacing divides the error by up to 256, and even places may miss odd ones by this much.
_MISFIT = 30 * TOLERANCE
# A cell also stays rough if its log density is missed by this much.
_TAIL_MISFIT = 1e-3
_GAUSS_POINTS, _GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(4)
# One step of the progress bar takes about this many terms, or a quarter of a second.
_STEP_TERMS = 10**8


class DensityTable:
    """Log densities at even marks. Arrays have the element on their last axis.

    A mark is about one per standard deviation of the narrowest components near their centre, and
    logarithmic further out. That resolves both a heavy tail, and the spike of a scale that may be zero.
    """

    def __init__(self, mixture: ComponentSum) -> None:
        self._mixture, self._range = mixture, mixture.range
        self._centre, self._width = mixture.narrowest
        self._elements = np.arange(len(self._centre))
        self._first, self._last = self._find_ends()
        self._heights = self._log_densities(np.linspace(0, 1, _SIZES[0] // 2 + 1))
        self._trim()
        #: For which elements the table is right.
        self.converged = np.zeros(len(self._elements), bool)
        is_rough = np.ones(self._heights[1:].shape, bool)
        for size in _SIZES:
            is_rough = self._double(size, is_rough)
            if self.converged.all() or 2 * self._heights.size > _MOST_VALUES:
                break
        self._step = (self._last - self._first) / (len(self._heights) - 1)
        masses = self._by_cell(lambda cells: self._mass(cells, np.zeros(cells.shape), 1))
        # Beyond each end the density falls at the rate seen there.
        falls = np.maximum(self._heights[[1, -2]] - self._heights[[0, -1]], self._step / 10)
        tails = np.exp(self._heights[[0, -1]]) * self._step / falls
        self._below = np.cumsum([tails[0], *masses], axis=0)
        self._above = np.cumsum([tails[1], *masses[::-1]], axis=0)[::-1]
        self._total = self._below[-1] + tails[1]
        # A peak that lies between the places leaves mass missing.
        self.converged &= np.abs(self._total - 1) < TOLERANCE / 2
        #: Whether its guesses are good enough to show where every element's mass lies.
        self.holds_mass = bool(np.all(np.abs(self._total - 1) < 1e-3))

    def _free(self, marks: Array) -> Array:
        return self._centre + 2 * self._width * np.sinh(marks / 2)

    def _mark(self, u: Array) -> Array:
        return 2 * np.arcsinh((u - self._centre) / (2 * self._width))

    def _at_marks(self, marks: Array, wanted: Array | bool = True) -> Array:
        """The log density of the mark, at least where it is ``wanted``."""
        weights, u, wanted = (
            self._mixture.weights[:, None],
            self._free(marks).T,
            np.broadcast_to(wanted, marks.shape).T,
        )
        elements, sums = self._elements[wanted.any(axis=1)], np.zeros(u.shape)
        steps = list(batches(len(elements), len(marks) * len(weights), _STEP_TERMS))
        for part in with_progress(steps, "Marginals") if len(steps) > 1 else steps:
            own = wanted[some := elements[part]]
            chosen = some[:, None], np.argsort(~own, axis=1, kind="stable")[:, : own.sum(axis=1).max()]
            sums[chosen] = self._mixture.densities(u[chosen], weights, some)[..., 0]
        return np.log(np.abs(sums.T) * self._width * np.cosh(marks / 2) + _END**2)

    def _log_densities(self, shares: Array, wanted: Array | bool = True) -> Array:
        return self._at_marks(self._first + shares[:, None] * (self._last - self._first), wanted)

    def _find_ends(self) -> Array:
        """Start where Normal components would end, and move outward while there is density."""
        centres, widths = self._mixture.spreads
        kept = np.abs(self._mixture.weights) > _END
        reach = widths[kept] * np.sqrt(2 * np.log(np.abs(self._mixture.weights[kept, None]) / _END) + 4)
        ends = self._mark(
            np.array([(centres[kept] - reach).min(axis=0), (centres[kept] + reach).max(axis=0)])
        )
        for stride in 0.5 * 1.3 ** np.arange(16):
            if not (is_short := self._at_marks(ends) > np.log(_END)).any():
                break
            ends += np.where(is_short, [[-stride], [stride]], 0)
        return ends

    def _trim(self) -> None:
        """Bring the ends in, if that saves a quarter of some element's places."""
        count, is_live = len(self._heights) - 1, self._heights > np.log(_END)
        spare = np.maximum([is_live.argmax(axis=0) - 1, is_live[::-1].argmax(axis=0) - 1], 0) / count
        if spare.sum(axis=0).max(initial=0) >= 0.25:
            length = self._last - self._first
            self._first, self._last = self._first + spare[0] * length, self._last - spare[1] * length
            self._heights = self._log_densities(np.linspace(0, 1, count + 1))

    def _double(self, size: int, is_rough: Array) -> Array:
        """Halve the cells, and see which are still rough. Only the rough ones are summed anew."""
        predicted = self._by_cell(lambda cells: self._interpolate(cells, np.full((1, 1, 1), 0.5))[0])
        actual = np.where(is_rough, self._log_densities(np.linspace(0, 1, size)[1::2], is_rough), predicted)
        misfits = np.abs(np.exp(predicted) - np.exp(actual)) / np.exp(actual).sum(axis=0)
        self.converged = misfits.sum(axis=0) < _MISFIT
        self._heights = np.insert(self._heights, np.arange(1, len(self._heights)), actual, axis=0)
        # Tails hold too little mass to show a misfit, but their logarithms are asked for too.
        is_off = (misfits > _MISFIT / size) | (np.abs(predicted - actual) > _TAIL_MISFIT)
        # One place may fit by chance, so its neighbours must fit as well.
        return (ndimage.maximum_filter1d(is_off, 3, axis=0) & ~self.converged).repeat(2, axis=0)

    def _by_cell(self, function: Callable[[Array], Array]) -> Array:
        cells = np.arange(len(self._heights) - 1)[:, None]
        return np.concatenate(
            [function(cells[rows]) for rows in batches(len(cells), _ORDER * len(self._elements))]
        )

    def _interpolate(self, cells: Array, shares: Array) -> Array:
        """The log density at some ``shares`` of the way across cells; shares have an extra first axis."""
        first = np.clip(cells - _ORDER // 2 + 1, 0, len(self._heights) - _ORDER)
        near = self._heights[np.add.outer(np.arange(_ORDER), first), self._elements]
        places, values = shares + (cells - first + _OFFSETS[0]), 0
        for coefficient in np.tensordot(_TO_POWERS, near, 1):
            values = values * places + coefficient
        return np.asarray(values)

    def _mass(self, cells: Array, start: Array | float, stop: Array | float) -> Array:
        """The mass between two shares of the way across cells."""
        half = (stop - start) / 2
        heights = self._interpolate(cells, start + np.multiply.outer(1 + _GAUSS_POINTS, half))
        return half * self._step * np.tensordot(_GAUSS_WEIGHTS, np.exp(heights), 1)

    def evaluate(self, method: str, x: Array) -> Array:
        """The "cdf", "sf" or "pdf" at values of shape (row, element); NaN where the table cannot tell."""
        u = self._range.free(x)
        marks = self._mark(u)
        is_covered = self.converged & (self._first <= marks) & (marks < self._last)
        places = np.where(is_covered, (marks - self._first) / self._step, 0)
        cells = np.minimum(places.astype(int), len(self._heights) - 2)
        if method == "pdf":
            heights = self._interpolate(cells, (places - cells)[None])[0]
            is_covered &= heights > np.log(_END)
            values = np.exp(heights - self._range.log_slope(u)) / (self._width * np.cosh(marks / 2))
        else:
            if method == "cdf":
                values = self._below[cells, self._elements] + self._mass(cells, 0, places - cells)
            else:
                values = self._above[cells + 1, self._elements] + self._mass(cells, places - cells, 1)
            is_covered &= values > _LEAST_TAIL
        return np.where(is_covered, values / self._total, np.nan)

    def guess(self, scores: Array) -> Array:
        """Nearly the values that have normal scores of shape (row, element)."""
        below = special.ndtr(scores) * self._total
        cells = np.zeros(scores.shape, int)
        for stride in 2 ** np.arange(len(self._heights).bit_length() - 1)[::-1]:
            cells += stride * (self._below[cells + stride, self._elements] <= below)
        low, high = (special.ndtri(self._below[cells + i, self._elements] / self._total) for i in (0, 1))
        shares = np.clip(np.nan_to_num((scores - low) / (high - low)), 0, 1)
        return self._range.bounded(self._free(self._first + (cells + shares) * self._step))
