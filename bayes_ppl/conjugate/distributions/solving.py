"""One-dimensional searches, run for every element of a distribution at once."""

from collections.abc import Callable

import numpy as np

from bayes_ppl.arrays import Array

type Curve = Callable[[Array], Array]

_TINY = np.finfo(float).tiny
# The search for a peak tries about so many places at once, and ends at this share of its bracket.
_TRIALS, _PEAK_RESOLUTION = 512, 2e-7


def invert_tail(
    tail: Curve, density: Curve, prob: Array, guess: Array, support: tuple[Array, Array], rising: bool
) -> Array:
    """Solve ``tail(x) = prob`` by Newton's method on the log scale, bisecting where that stalls.

    ``rising`` is true for a CDF and false for a survival function. A right guess costs one step.
    """
    prob, x, lower, upper = np.broadcast_arrays(prob, guess, *support)
    sign = 1 if rising else -1
    ends = np.where((prob == 0) == rising, lower, upper)
    solvable = (prob > 0) & (prob < 1)
    x = np.where(np.isfinite(x), np.clip(x, lower, upper), _midpoint(lower, upper))
    active, previous = solvable, np.full(x.shape, np.inf)
    with np.errstate(all="ignore"):
        tolerance = 1e-11 * np.minimum(1, (1 - prob) / prob) + 4e-16
        for _ in range(200):
            mass = tail(x)
            error = sign * np.log(mass / prob)
            solvable = solvable & ~(np.isnan(mass) & active)
            lower, upper = np.where(error < 0, x, lower), np.where(error < 0, upper, x)
            resolution = np.maximum(np.spacing(np.abs(x)), _TINY)
            # Once Newton's steps stop helping this near the root, what is left is the tail's own noise.
            stalled = np.abs(error) >= previous / 2
            active = active & (np.abs(error) > tolerance * np.where(stalled, 1000, 1))
            closed = active & (upper - lower <= resolution)
            x, active = np.where(closed, upper, x), active & ~closed
            if not active.any():
                break
            step = np.sign(error) * np.maximum(np.abs(error) * mass / density(x), resolution)
            stepped = _step_within(x, -step, support)
            trusted = (lower < stepped) & (stepped < upper) & ~stalled
            previous = np.where(trusted, np.abs(error), np.inf)
            x = np.where(active, np.where(trusted, stepped, _midpoint(lower, upper)), x)
    return np.where(solvable, x, np.where((prob == 0) | (prob == 1), ends, np.nan))[()]


def _step_within(x: Array, step: Array, support: tuple[Array, Array]) -> Array:
    """Take a step in the log of the distance to the nearer edge, since tails there are power laws."""
    lower, upper = support
    edge = np.where(x - lower < upper - x, lower, upper)
    growth = step / (x - edge)
    stepped = np.where(np.abs(growth) > 1e-3, edge + (x - edge) * np.exp(growth), x + step)
    margin = np.maximum(np.abs(edge - np.nextafter(edge, x)), _TINY)
    return np.where(stepped == edge, edge + np.sign(x - edge) * margin, stepped)


def _midpoint(lower: Array, upper: Array) -> Array:
    """The middle float by rank, so that 64 halvings resolve any bracket, however wide."""
    low, high = (np.where(x < 0, -1, 1) * np.asarray(np.abs(x), float).view(np.int64) for x in (lower, upper))
    middle = low // 2 + high // 2 + (low & high & 1)
    return np.sign(middle) * np.asarray(np.abs(middle)).view(float)


def find_crossing(curve: Curve, lower: Array, upper: Array, tolerance: float) -> Array:
    """Where a rising ``curve`` crosses zero, or the end of the bracket nearest to doing so."""
    from scipy.optimize.elementwise import find_root

    trial = np.array(lower, float)

    def at(x: Array, position: Array) -> Array:
        # SciPy passes only the unfinished elements, but a curve takes them all.
        trial.flat[position] = x
        return np.clip(np.ravel(curve(trial))[position], -1e6, 1e6)

    positions = np.arange(trial.size).reshape(trial.shape)
    found = find_root(at, (lower, upper), args=(positions,), tolerances={"xatol": tolerance})
    return np.where(found.status == -1, np.where(found.f_bracket[0] > 0, lower, upper), found.x)


def find_peak(curve: Curve, lower: Array, upper: Array) -> Array:
    """The highest point of ``curve`` within a bracket, by golden-section search.

    With few elements a call costs more than its values, so later steps try a row of places instead of one.
    The first steps do not, so that which of two near peaks is found does not depend on the other elements.
    """
    golden, count = (3 - np.sqrt(5)) / 2, min(_TRIALS // max(np.size(lower), 1), 64)
    best = upper - golden * (upper - lower)
    height, resolution = curve(best), _PEAK_RESOLUTION * (upper - lower)
    for step in range(32):
        if not np.any(upper - lower > resolution):
            break
        shares = np.linspace(0, 1, count + 2) if count > 1 and step > 5 else np.array([0, golden, 1])
        is_leftward = best - lower > upper - best
        near, far = np.where(is_leftward, [upper, lower], [lower, upper])
        path = np.concatenate([[near], best + np.multiply.outer(shares, far - best)])
        heights = np.concatenate([[height], curve(path[2:-1])])
        top = np.where(np.isnan(heights), -np.inf, heights).argmax(axis=0)[None]
        before, best, after = (np.take_along_axis(path, top + shift, axis=0)[0] for shift in range(3))
        height, lower, upper = np.fmax.reduce(heights), np.minimum(before, after), np.maximum(before, after)
    return best
