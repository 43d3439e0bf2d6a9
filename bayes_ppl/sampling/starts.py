"""Where chains start.

PyMC starts within one unit of the prior's centre. If the data lie at 1e9, tuning ends long before a chain
gets there. So a start that is far off first climbs; any other is left as PyMC chose it. Each chain climbs
on its own, so separate modes still show up in R-hat.
"""

from collections.abc import Callable

import numpy as np

from bayes_ppl.arrays import Array

type ValueAndGradient = Callable[[Array], tuple[float, Array]]

# Tuning covers a distance of this many units by itself.
FAR = 30
# A start whose log density is still below this has a scale that is wrong by orders of magnitude.
HOPELESS = -1e9
# The Hessian costs one gradient for each location, and the cube of their number to solve.
MOST_LOCATIONS = 200
# Either climb gives up after so many steps, and leaves the rest to tuning.
MOST_NEWTON_STEPS = 20
MOST_SIGN_STEPS = 300
# The climb by signs ends when this many steps have gained little.
PATIENCE = 12


def approach(log_density: ValueAndGradient, point: Array, is_location: Array) -> Array:
    """A start from which tuning can reach the posterior. A location is a coordinate with no transform."""
    with np.errstate(all="ignore"):
        if 0 < is_location.sum() <= MOST_LOCATIONS:
            point = _move_locations(log_density, point, np.flatnonzero(is_location))
        if -np.inf < log_density(point)[0] < HOPELESS:
            point = _climb_by_signs(log_density, point)
    return point


def _move_locations(log_density: ValueAndGradient, start: Array, locations: Array) -> Array:
    """Newton's method. Scales stay put, since the joint peak of a hierarchy is in the neck of its funnel."""
    point, height = start, log_density(start)[0]
    for _ in range(MOST_NEWTON_STEPS):
        step = _newton_step(log_density, point, locations)
        if point is start and not np.abs(step).max() > FAR:
            break
        trials = point + step * 2.0 ** np.arange(-10, 2)[:, None]
        heights = np.array([log_density(trial)[0] for trial in trials])
        if not heights.max() - height > len(point):  # Posterior draws differ in height by about that much.
            break
        point, height = trials[heights.argmax()], heights.max()
    return point if np.abs(point - start).max() > FAR else start


def _newton_step(log_density: ValueAndGradient, point: Array, locations: Array) -> Array:
    """Uphill even at a saddle, because each curvature counts by its size."""
    slope = log_density(point)[1][locations]
    hessian = np.nan_to_num(
        [_slope_change(log_density, point, locations, slope, i) for i in range(len(slope))]
    )
    scale = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-100))
    curvatures, directions = np.linalg.eigh(np.nan_to_num((hessian + hessian.T) / 2 * np.outer(scale, scale)))
    step = np.zeros(len(point))
    step[locations] = scale * (directions @ (directions.T @ (scale * slope) / (np.abs(curvatures) + 1e-12)))
    return step


def _slope_change(
    log_density: ValueAndGradient, point: Array, locations: Array, slope: Array, i: int
) -> Array:
    """One row of the Hessian, from the first nudge that is large enough to show above rounding."""
    for nudge in 10.0 ** np.arange(-3, 13, 3):
        nudged = point.copy()
        nudged[locations[i]] += nudge
        change = log_density(nudged)[1][locations] - slope
        if not abs(change[i]) <= 1e-6 * abs(slope[i]):
            break
    return change / nudge


def _climb_by_signs(log_density: ValueAndGradient, point: Array) -> Array:
    """Rprop: each coordinate doubles its step until it overshoots, so its scale does not matter."""
    height, slope = log_density(point)
    steps, heading = np.full(len(point), 0.1), np.sign(slope)
    has_turned = heading == 0
    best, heights = point, [height]
    for _ in range(MOST_SIGN_STEPS):
        height, slope = log_density(point + steps * heading)
        if not np.isfinite(height):
            steps /= 2
            continue
        point = point + steps * heading
        turn = np.sign(slope) * heading
        has_turned |= turn < 0
        steps *= np.where(turn < 0, 0.5, np.where(has_turned, 1 + 0.2 * turn, 2))
        heading = np.where(turn < 0, 0, np.sign(slope))
        best = point if height > heights[-1] else best
        heights.append(max(height, heights[-1]))
        if has_turned.all() and len(heights) > PATIENCE and heights[-1] - heights[-PATIENCE] < len(point):
            break
    return best
