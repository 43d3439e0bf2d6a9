"""The mode of one element's draws, with its Monte Carlo error.

Continuous draws are cut into slices of equal mass. Minus the log of a slice's width is then the log density
plus noise of known, constant variance. As a function of the mass p below a point, nearly any density is
p^a (1 - p)^b times something smooth, whether its tails are heavy, light or cut off. Least squares fits that
form in the widest window around the peak where it is adequate.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from bayes_ppl.arrays import Array

# Windows reach down to these fractions of the peak's height, widest first.
WINDOW_LEVELS = (0.0, 0.4, 0.6, 0.75)
SIGNIFICANT = 3.0  # Standard errors.
# Enough slices to fit five weights, and enough independent draws in each for its log width to be Normal.
FEWEST_SLICES = 8
MOST_SLICES = 100
DRAWS_PER_SLICE = 15
# Whole numbers are treated as continuous if the commonest holds less than this share of the draws.
SMOOTH_BELOW = 0.08
# The prior odds of a smooth peak against a corner, and the mass at each end in which a peak is not placed.
SMOOTH_PRIOR, OUTERMOST = 0.3, 0.03
# The places in a window at which the fitted curve is evaluated.
GRID = np.linspace(0, 1, 201)
# Fixed deviates carry the fit's uncertainty to its peak, so that the error is reproducible.
DEVIATES = np.random.default_rng(0).standard_normal((5, 64))


class Mode(NamedTuple):
    value: float
    error: float


NO_MODE = Mode(np.nan, np.nan)


def discrete_mode(ordered: Array, ess: float) -> Mode:
    """The most frequent value. Its error is the spread of the values that could have come first."""
    values, firsts, counts = np.unique(ordered, return_index=True, return_counts=True)
    if counts.max() < len(ordered) * SMOOTH_BELOW:
        # No single count stands out of its noise, so spread each value over its unit and use the shape.
        spread = (np.arange(len(ordered)) - np.repeat(firsts, counts) + 0.5) / np.repeat(counts, counts)
        value, error = continuous_mode(ordered + spread - 0.5, ess, -np.inf, np.inf)
        return Mode(np.rint(value) + 0, np.hypot(error, value - np.rint(value)))
    top = counts.argmax()
    lead = (counts[top] - counts) / np.sqrt((counts[top] + counts) * len(ordered) / ess)
    rivals = lead < SIGNIFICANT
    between = slice(rivals.argmax(), len(rivals) - rivals[::-1].argmax())
    step = 1 if len(values) < 3 else np.diff(values).min()
    has_valley = (lead[between] > 2 * SIGNIFICANT).any() or (np.diff(values[between]) > step).any()
    if len(values) > 1 and (has_valley or rivals.all()):
        return NO_MODE
    variance = np.average((values - values[top]) ** 2, weights=np.exp(-(lead**2) / 2) * rivals)
    return Mode(values[top], np.sqrt(variance))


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
    fits, windows = [], []
    # Beside another peak, skip the widest window: the valley between them would bend the fit.
    for level in WINDOW_LEVELS[int(len(smooth[basin]) < n_slices) :]:
        high = basin.start + np.flatnonzero(np.exp(smooth[basin] - smooth.max()) >= level)
        start = max(0, min(high[0], high[-1] + 1 - FEWEST_SLICES))
        windows.append(slice(start, max(high[-1] + 1, start + FEWEST_SLICES)))
        fits.append(_fit_peak(heights, windows[-1], noise))
        if len(fits) > 1 and fits[-2].is_adequate:
            break
    chosen, narrower = fits[-2:]
    if np.isnan(chosen.mass):
        return NO_MODE
    value = _quantile(ordered, chosen.mass)
    for mass, bound, inner in ((0, lower, cuts[2]), (1, upper, cuts[-3])):
        if chosen.mass == mass and abs(bound - value) <= abs(inner - value):
            value = bound
    # Where the narrower window disagrees by more than its own noise, the excess is the curve's bias.
    rivals = _quantile(ordered, narrower.plausible)
    bias = max(0, (rivals.mean() - value) ** 2 - rivals.var())
    variance = np.mean((_quantile(ordered, chosen.plausible) - value) ** 2) + bias
    # A smooth curve puts a lopsided corner on its gentler side, and the draws may not tell the two apart.
    corners, squares = _fit_corners(heights, windows[-2], noise)
    evidence = np.exp((min(chosen.squares, squares.min()) - np.append(squares, chosen.squares)) / 2)
    weights = evidence[:-1] / (evidence[:-1].sum() + evidence[-1] * SMOOTH_PRIOR * len(corners))
    variance += weights @ (_quantile(ordered, corners) - value) ** 2
    # The slices are too wide to place a peak among the outermost draws.
    if not OUTERMOST < chosen.mass < 1 - OUTERMOST:
        variance = max(
            variance, (_quantile(ordered, np.clip(chosen.mass, OUTERMOST, 1 - OUTERMOST)) - value) ** 2
        )
    return Mode(value, np.sqrt(variance))


def _quantile(ordered: Array, mass: Array | float) -> Any:
    return ordered[np.rint(np.multiply(mass, len(ordered) - 1)).astype(int)]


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
        is_u_shaped = min(heights[0], heights[-1]) >= side[rival] - noise
        if is_u_shaped or side[rival] > heights[top] - SIGNIFICANT * np.sqrt(2) * noise:
            return None
        reach.append(valley + 1)
    return slice(top + 1 - reach[0], top + reach[1])


class _Peak(NamedTuple):
    """Places are given as the mass below them: 0 or 1 for an end, NaN if both ends are as high as any."""

    mass: float
    plausible: Array
    is_adequate: bool
    squares: float


def _fit_peak(heights: Array, window: slice, noise: float) -> _Peak:
    cuts = np.arange(window.start, window.stop + 1) / len(heights)
    at_ends = np.array([cuts[0] == 0, cuts[-1] == 1])
    # The factors p^a and (1 - p)^b make the fit noisy, so each is kept only near its end and if significant.
    powers = np.array([cuts[0], 1 - cuts[-1]]) < (cuts[-1] - cuts[0]) / 2
    weights, root, misfit = _least_squares(_slice_basis(cuts, powers), heights[window], noise)
    if (faint := (np.abs(weights) < SIGNIFICANT * np.linalg.norm(root, axis=1))[3:] & at_ends[powers]).any():
        powers[powers] = ~faint
        weights, root, misfit = _least_squares(_slice_basis(cuts, powers), heights[window], noise)
    margin = (cuts[1] - cuts[0]) / 4
    grid = cuts[0] + margin + GRID * (cuts[-1] - cuts[0] - 2 * margin)
    basis = _basis(grid, np.log([grid, 1 - grid])[powers])
    curve = basis @ weights
    top = curve.argmax()
    plausible = grid[(curve[:, None] + basis @ root @ DEVIATES[: len(weights)]).argmax(axis=0)]
    drop_errors = np.linalg.norm((basis[top] - basis[[0, -1]]) @ root, axis=1)
    low, high = (curve[top] - curve[[0, -1]] <= SIGNIFICANT * drop_errors) & at_ends
    mass = np.nan if low and high else 0 if low else 1 if high else grid[top]
    residuals = (heights[window] - _slice_basis(cuts, powers) @ weights) / noise
    # Two for each parameter beyond a corner's three, as in Akaike's criterion.
    return _Peak(mass, plausible, misfit < SIGNIFICANT, residuals @ residuals + 2 * (len(weights) - 3))


def _fit_corners(heights: Array, window: slice, noise: float) -> tuple[Array, Array]:
    """Places for a corner between a power of p and one of 1 - p, and the squared residuals of each."""
    cuts = np.arange(window.start, window.stop + 1) / len(heights)
    corners = cuts[1:-1]
    logs = _slice_basis(cuts, np.array([True, True]))[:, 3:].T
    sides = np.minimum(logs - np.log([corners, 1 - corners]).T[..., None], 0)
    sides -= sides.mean(axis=2, keepdims=True)
    centred = (heights[window] - heights[window].mean()) / noise
    slopes = np.linalg.solve(sides @ sides.swapaxes(1, 2), sides @ centred[:, None])
    squares = ((centred - (slopes * sides).sum(axis=1)) ** 2).sum(axis=1)
    return corners, np.where((slopes > 0).all(axis=(1, 2)), squares, np.inf)


def _basis(masses: Array, logs: Array) -> Array:
    return np.hstack([np.vander(masses - 0.5, 3), logs.T])


def _slice_basis(cuts: Array, powers: Array) -> Array:
    """The basis for whole slices. A log is averaged over each, since it is steep in the outermost."""
    tails = np.array([cuts, 1 - cuts])[powers]
    return _basis((cuts[1:] + cuts[:-1]) / 2, np.diff(xlogy(tails, tails)) / np.diff(tails) - 1)


def _least_squares(basis: Array, heights: Array, noise: float) -> tuple[Array, Array, float]:
    """The weights, a root of their covariance, and the lack of fit in standard errors."""
    left, singular, right = np.linalg.svd(basis, full_matrices=False)
    inverse = right.T / singular
    weights = inverse @ (left.T @ heights)
    residuals = (heights - basis @ weights) / noise
    # A wrong shape leaves runs of residuals of one sign, which sums over a few slices bring out.
    starts = np.arange(FEWEST_SLICES) * len(residuals) // FEWEST_SLICES
    runs = np.add.reduceat(residuals, starts) ** 2 / np.diff(starts, append=len(residuals))
    spare = FEWEST_SLICES - len(weights)
    return weights, noise * inverse, (runs.sum() - spare) / np.sqrt(2 * spare)
