"""Marginals that are hard to hold to the tolerance, against brute-force grids."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from benchmarks import peaks


@pytest.mark.parametrize("seed", [30105, 30185, 40011, 94018, 95017, 96067, 96115])
def test_a_marginal_meets_the_tolerance_with_room_to_spare(seed):
    assert peaks.judge(seed)["error"] < 5e-7


def test_a_slope_whose_far_tail_makes_the_curve_a_step():
    """The rows of the slope need finer cells along the midpoint's axis, and not along their own."""
    x, y = np.linspace(-3, 3, 9), np.array([1, 0, 2, 6, 11, 16, 18, 19, 20])
    with pm.Model():
        lapse, slope, middle = pm.Beta("lapse", 1, 15), pm.LogNormal("slope"), pm.Normal("middle")
        pm.Binomial("y", 20, lapse / 2 + (1 - lapse) * pm.math.sigmoid(slope * (x - middle)), observed=y)
        found = bp.exact()["slope"].cdf(1.5)
    points, weights = np.polynomial.legendre.leggauss(50)
    lapses, middles = 0.3 * (1 + points)[:, None, None], np.linspace(-1.5, 1.5, 151)[:, None]

    def mass(first, last):
        logs, total = first + (last - first) * (1 + points) / 2, 0
        for log, weight in zip(logs, weights * (last - first), strict=True):
            p = lapses / 2 + (1 - lapses) * special.expit(np.exp(log) * (x - middles))
            density = (p**y * (1 - p) ** (20 - y)).prod(axis=-1) @ stats.norm.pdf(middles[:, 0])
            total += weight * stats.norm.pdf(log) * (density * (1 - lapses.ravel()) ** 14) @ weights
        return total

    below = mass(-1.5, np.log(1.5))
    assert found == pytest.approx(below / (below + mass(np.log(1.5), 4)), abs=1e-6)
