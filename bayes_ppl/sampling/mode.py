"""The mode of one element's draws, with its Monte Carlo error.

Continuous draws are cut into slices of equal mass. The log of a slice's width is then minus the log
density plus noise of known, constant variance, whatever the tails are like. Around the peak, least squares
fits a low-order curve to those values, in the widest window where that curve is adequate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_ppl.arrays import Array

# Windows reach down to these fractions of the peak's height, widest first.
WINDOW_LEVELS = (0.1, 0.3, 0.5, 0.7)
SIGNIFICANT = 3.0
FEWEST_SLICES = 8
MOST_SLICES = 100
DRAWS_PER_SLICE = 15
GRID = np.linspace(0, 1, 201)
# Fixed deviates carry the fit's uncertainty to its peak, so that the error is reproducible.
DEVIATES = np.random.default_rng(0).standard_normal((5, 64))


class Mode(NamedTuple):
    value: float
    error: float


NO_MODE = Mode(np.nan, np.nan)


def discrete_mode(ordered: Array, ess: float) -> Mode:
    """The most frequent value. Its error is the spread of the values that could have come first."""
    values, counts = np.unique(ordered, return_counts=True)
    top = counts.argmax()
    lead = (counts[top] - counts) / np.sqrt((counts[top] + counts) * len(ordered) / ess)
    rivals = lead < SIGNIFICANT
    between = slice(rivals.argmax(), len(rivals) - rivals[::-1].argmax())
    has_valley = (lead[between] > 2 * SIGNIFICANT).any() or (np.diff(values[between]) > 1).any()
    if len(values) > 1 and (has_valley or rivals.all()):
        return NO_MODE
    spread = np.average((values - values[top]) ** 2, weights=np.exp(-(lead**2) / 2) * rivals)
    return Mode(values[top], np.sqrt(spread))


def continuous_mode(ordered: Array, ess: float, lower: float, upper: float) -> Mode:
    """The highest point of the density of sorted draws; NaN if it is flat, U-shaped or has rival peaks."""
    n_slices = int(np.clip(ess / DRAWS_PER_SLICE, FEWEST_SLICES, MOST_SLICES))
    cuts = ordered[np.linspace(0, len(ordered) - 1, n_slices + 1).round().astype(int)]
    widths = np.diff(cuts)
    heights = -np.log(np.maximum(widths, np.abs(np.spacing(cuts[1:]))))
    noise = np.sqrt(n_slices / ess)
    span = max(1, n_slices // 12) | 1
    smooth = np.convolve(np.pad(heights, span // 2, mode="symmetric"), np.ones(span) / span, mode="valid")
    basin = _main_basin(smooth, noise / np.sqrt(span))
    if basin is None:
        return NO_MODE
    if not widths[basin].all():
        # Draws pile up on one number, as they do next to a pole at floating-point resolution.
        return Mode(cuts[basin][widths[basin].argmin()], 0.0)
    for level in WINDOW_LEVELS:
        high = basin.start + np.flatnonzero(smooth[basin] >= smooth.max() + np.log(level))
        start = max(0, min(high[0], high[-1] + 1 - FEWEST_SLICES))
        stop = max(high[-1] + 1, start + FEWEST_SLICES)
        window = _Window(cuts[start : stop + 1], heights[start:stop], noise, (start == 0, stop == n_slices))
        mode, adequate = window.find_peak(lower, upper)
        if adequate:
            break
    return mode


def _main_basin(heights: Array, noise: float) -> slice | None:
    """The slices around the highest peak up to the valleys beside it, or None if no peak stands alone."""
    top = int(heights.argmax())
    reach = []
    for side in (heights[top::-1], heights[top:]):
        risen = side - np.minimum.accumulate(side) > 2 * SIGNIFICANT * noise
        if not risen.any():
            reach.append(len(side))
            continue
        valley = int(side[: risen.argmax()].argmin())
        rival = valley + int(side[valley:].argmax())
        at_both_ends = rival >= len(heights) - 3
        if at_both_ends or side[rival] > heights[top] - SIGNIFICANT * np.sqrt(2) * noise:
            return None
        reach.append(valley + 1)
    return slice(top + 1 - reach[0], top + reach[1])


@dataclass(frozen=True)
class _Window:
    """Consecutive slices. ``outermost`` says whether they include the lowest and the highest draw."""

    cuts: Array
    heights: Array
    noise: float
    outermost: tuple[bool, bool]

    def find_peak(self, lower: float, upper: float) -> tuple[Mode, bool]:
        """The mode, and whether the curve fits."""
        origin, length = self.cuts[0], self.cuts[-1] - self.cuts[0]
        scaled = (self.cuts - origin) / length
        centres = (scaled[1:] + scaled[:-1]) / 2
        bounds = (np.array([lower, upper]) - origin) / length
        poles = [bound for bound in bounds if -0.5 < bound < 1.5]
        weights, root, misfit = self._fit(centres, poles)
        # A power of the distance to a bound stays only where it shows: without it the fit is far steadier.
        powers = np.abs(weights / np.linalg.norm(root, axis=1))[len(weights) - len(poles) :]
        if (powers < SIGNIFICANT).any():
            poles = [pole for pole, power in zip(poles, powers, strict=True) if power >= SIGNIFICANT]
            weights, root, misfit = self._fit(centres, poles)
        grid = centres[0] + GRID * (centres[-1] - centres[0])
        basis = _basis(grid, poles)
        curve = basis @ weights
        top = curve.argmax()
        peaks = grid[(curve[:, None] + basis @ root @ DEVIATES[: len(weights)]).argmax(axis=0)]
        drop_errors = np.linalg.norm((basis[top] - basis[[0, -1]]) @ root, axis=1)
        level_with_end = (curve[top] - curve[[0, -1]] <= SIGNIFICANT * drop_errors) & self.outermost
        if level_with_end.all():
            return NO_MODE, misfit < SIGNIFICANT
        value = origin + length * grid[top]
        for side in np.flatnonzero(level_with_end):
            value = self._end(side, (lower, upper)[side])
        error = np.sqrt(np.mean((origin + length * peaks - value) ** 2))
        return Mode(value, error), misfit < SIGNIFICANT

    def _fit(self, centres: Array, poles: list[float]) -> tuple[Array, Array, float]:
        """Weights of the basis, a root of their covariance, and the lack of fit in standard errors."""
        basis = _basis(centres, poles)
        left, singular, right = np.linalg.svd(basis, full_matrices=False)
        inverse = right.T / np.maximum(singular, 1e-12)
        weights = inverse @ (left.T @ self.heights)
        residuals = (self.heights - basis @ weights) / self.noise
        # A wrong shape leaves runs of residuals of one sign, which sums over a few slices bring out.
        starts = np.linspace(0, len(residuals), FEWEST_SLICES, endpoint=False).astype(int)
        runs = np.add.reduceat(residuals, starts) ** 2 / np.diff(starts, append=len(residuals))
        spare = FEWEST_SLICES - len(weights)
        return weights, self.noise * inverse, (runs.sum() - spare) / np.sqrt(2 * spare)

    def _end(self, side: int, bound: float) -> float:
        """The bound if the draws reach it, else the outermost draw."""
        outer, inner = (self.cuts[-1], self.cuts[-3]) if side else (self.cuts[0], self.cuts[2])
        return bound if abs(bound - outer) <= abs(inner - outer) else outer


def _basis(points: Array, poles: list[float]) -> Array:
    """A cubic, or a quadratic plus the log of the distance to each bound."""
    polynomial = np.vander(2 * points - 1, 3 if poles else 4)
    distances = np.maximum(np.abs(points[:, None] - poles), np.finfo(float).tiny)
    return np.hstack([polynomial, np.log(distances)])
