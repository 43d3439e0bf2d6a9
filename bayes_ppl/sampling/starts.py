"""Where chains start.

PyMC starts within one unit of the prior's centre. If the data lie at 1e9, tuning ends long before a chain
gets there. So a start that is hopelessly far first climbs, by steps that double until they overshoot.
Each chain climbs on its own, so separate modes still show up in R-hat.
"""

from collections.abc import Callable

import numpy as np

from bayes_ppl.arrays import Array

type LogDensity = Callable[[Array], tuple[float, Array]]

STEEP = 1e4
MOST_STEPS = 400
PATIENCE = 12


def approach(log_density: LogDensity, point: Array) -> Array:
    """``point`` itself, unless the density is so steep there that it must be far from the posterior.

    The climb stops near the bulk, short of the peak: a hierarchy's peak lies in the neck of its funnel.
    """
    height, slope = log_density(point)
    if not np.isfinite(height) or max(np.abs(slope).max(), -height) < STEEP:
        return point
    steps, heading = np.full(len(point), 0.1), np.sign(slope)
    has_turned = heading == 0
    best, heights = point, [height]
    for _ in range(MOST_STEPS):
        height, slope = log_density(point + steps * heading)
        if not np.isfinite(height):
            steps /= 2
            continue
        point = point + steps * heading
        turn = np.sign(slope) * heading
        has_turned |= turn < 0
        steps *= np.select([turn < 0, ~has_turned, turn > 0], [0.5, 2, 1.2], 1)
        heading = np.where(turn < 0, 0, np.sign(slope))
        best = point if height > heights[-1] else best
        heights.append(max(height, heights[-1]))
        if has_turned.all() and len(heights) > PATIENCE and heights[-1] - heights[-PATIENCE] < len(point):
            break
    return best
