"""Finding cuts, jumps and kinks that lie across one axis, so that the box can be split there."""

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.integrators.quadrature.patch import Patch

# The points of the first scan, and of each closer look. More breaks than the last are taken for noise.
_SCAN, _ZOOM, _MAX_BREAKS = 400, 68, 12
# In log units below the peak: how far the scan reaches, how deep a break still counts, and where values are
# cut off so that the end of the support is a finite jump.
_REACH, _DEEPEST, _FLOOR = 20, 22, 60


def find_breaks(patch: Patch, axis: int) -> list[float]:
    """The values of one scalar at which the log density is not smooth, where it holds mass."""
    span, lattice = patch.density.ranges[axis], patch.lattice
    through = patch.chart.free(lattice.points[lattice.weights.argmax()])
    # A line through the peak alone could mistake a slanted break for one across this axis, so
    # a second one runs a fraction of a standard deviation aside.
    sds = patch.chart.peak.sds
    aside = through + 0.37 * sds * np.min(patch.chart.peak.widths / sds)
    extent = lattice.points[lattice.below_peak < _REACH, axis]
    # The margins differ so that no place falls on the peak itself.
    z = np.linspace(extent.min() - 0.81, extent.max() + 0.83, max(_SCAN, int(4 * np.ptp(extent))))
    chart = patch.chart
    places = np.clip(chart.centre[axis] + chart.matrix[axis, axis] * chart.warps[axis].value(z), *span.reach)
    values = _along(patch, through, axis, places)
    floor = values.max() - _FLOOR
    # Beside a bound, rounding makes steps of its own.
    is_remote, has_mass = span.is_remote(places), values > values.max() - _DEEPEST
    spikes = _spikes(np.maximum(values, floor))
    spikes = [i for i in spikes if has_mass[i : i + 5].any() and not is_remote[i : i + 5].any()]
    found = []
    for i in spikes if len(spikes) <= _MAX_BREAKS else []:
        bracket = places[i], places[i + 4]
        place = _pin_down(patch, through, axis, bracket, floor)
        if place is None:
            continue
        if len(through) == 1 or place == _pin_down(patch, aside, axis, bracket, floor):
            found.append(place)
    return found


def _along(patch: Patch, through: Array, axis: int, places: Array) -> Array:
    points = np.tile(through, (len(places), 1))
    points[:, axis] = places
    return np.nan_to_num(patch.density(points), nan=-1e300, neginf=-1e300)


def _spikes(values: Array) -> list[int]:
    """Where the fourth difference stands far above those a few places to either side."""
    size = np.abs(np.diff(values, 4))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(size, 7, mode="edge"), 15)
    flanks = np.maximum(windows[:, :3].max(axis=1), windows[:, -3:].max(axis=1))
    rounding = 1e-9 + 100 * np.spacing(np.abs(values).max())
    return np.flatnonzero((windows.argmax(axis=1) == 7) & (size > 8 * flanks + rounding)).tolist()


def _pin_down(
    patch: Patch, through: Array, axis: int, bracket: tuple[float, float], floor: float
) -> float | None:
    """Zoom in on a spike until rounding hides it; None if it turns out to be smooth."""
    low, high = bracket
    for _ in range(14):
        margin = (high - low) / 8
        places = np.linspace(low - margin, high + margin, _ZOOM)
        values = np.maximum(_along(patch, through, axis, places), floor - 1000)
        size = np.abs(np.diff(values, 4))
        top = size.argmax()
        if size[top] <= 20 * np.median(size) + 100 * np.spacing(np.abs(values).max()):
            break
        low, high = places[top], places[top + 4]
    rounding = 1e3 * patch.density.rounding(through)[axis]
    if high - low > max(1e-4 * (bracket[1] - bracket[0]), rounding):
        return None
    # Where the density turns unknown, as by overflow, it has not ended.
    sides = np.tile(through, (2, 1))
    sides[:, axis] = low - 10 * rounding, high + 10 * rounding
    if np.isnan(patch.density(sides)).any():
        return None
    return _roundest(*patch.density.ranges[axis].bounded(np.array([low, high])))


def _roundest(low: float, high: float) -> float:
    """The number between the two with the fewest digits, which is usually the one the model states."""
    if low <= 0 <= high:
        return 0.0
    candidates = (float(f"{(low + high) / 2:.{digits}e}") for digits in range(17))
    return next(value for value in candidates if low <= value <= high)
