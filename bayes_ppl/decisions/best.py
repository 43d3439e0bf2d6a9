"""Which of many independent Beta or Gamma variables is the largest, by quadrature.

Item i is best with probability ``∫ f_i ∏_{j≠i} F_j``. The integral is swept from the top down in
Chebyshev panels of adaptive width. The CDFs are the running integrals of the densities, so no
incomplete beta function is called, and the sweep ends where the maximum can no longer lie, which
is usually before most items have begun to matter.
"""

import numpy as np
from numpy.polynomial import chebyshev

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.conjugate.distributions.peaks import Peaks, from_scale
from bayes_ppl.errors import BayesPPLError

_TOLERANCE = 1e-10  # On a panel's error, summed over the items.
_RESOLUTION = 1e-12  # Smaller results are rounding noise, and become zero.
_UNSEEN_DROP = 3  # A peak is missed if the log density at every node lies this far below it.

# A panel's nodes, and the matrices that take values there to a Chebyshev series and to its integrals.
_POINTS = chebyshev.chebpts2(33)
_DEPTHS = (_POINTS + 1) / 2
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, 32)).T
_TO_RUNNING_INTEGRAL = (
    chebyshev.chebint(_TO_SERIES, lbnd=-1, axis=1) @ chebyshev.chebvander(_POINTS, 33).T / 2
)
_WEIGHTS = _TO_RUNNING_INTEGRAL[:, -1]


def compare(items: Beta | Gamma, copies: Array, lower_is_better: bool) -> tuple[Array, Array]:
    """Each item's probability of being best, and its expected shortfall from the best.

    ``copies`` says how many items share each distribution; the results are for one of them.
    """
    sign = -1 if lower_is_better else 1
    means = sign * items.mean()
    lead = means.max()
    peaks = Peaks.of(items, sign)
    ceilings = peaks.reach(+1)
    order = np.argsort(-ceilings)
    peaks, ceilings, copies = peaks[order], ceilings[order], copies[order]

    wins, above, gain = np.zeros(len(order)), np.zeros(len(order)), 0.0
    top, floor = ceilings[0], peaks.reach(-1).max()
    width = (top - floor) / 4
    while top > floor and _all_below(above, copies) > _RESOLUTION / 100:
        bottom = max(top - width, floor)
        width, live = top - bottom, slice(np.count_nonzero(ceilings >= bottom))
        mass, shares, error = _panel(peaks[live], copies[live], above[live], top, width)
        value = sign * from_scale(items, sign * (top - width * _DEPTHS))
        surplus = (copies[live] @ shares) * (value - lead) / abs(lead)
        error += float(_roughness(surplus))
        if error < _TOLERANCE:
            wins[order[live]] += shares @ _WEIGHTS
            above[live] += mass
            gain += surplus @ _WEIGHTS
            top, width = bottom, width * (2 if error < _TOLERANCE / 1000 else 1)
        elif (width := width / 2) < np.spacing(abs(top)):
            raise BayesPPLError("The posteriors are too narrow to compare in floating-point arithmetic.")
    loss = (gain if gain > _RESOLUTION else 0) * abs(lead) + (lead - means)
    return np.select([wins < _RESOLUTION, wins > 1 - _RESOLUTION], [0, 1], wins), loss


def _panel(peaks: Peaks, copies: Array, above: Array, top: float, width: float) -> tuple[Array, Array, float]:
    """Each item's mass in a panel, its density of winning at the nodes, and the error of both.

    Densities are per unit of the panel's width. ``above`` is each item's mass above the panel.
    """
    start = top - peaks.center
    drop = peaks.drop(start - width * _DEPTHS)
    density = np.exp(peaks.log_height - drop) * width
    running = density @ _TO_RUNNING_INTEGRAL
    log_cdf = _log_below(above[:, None] + running)
    shares = density * np.exp(copies @ log_cdf - log_cdf)
    # The nodes include both ends, so only a peak that lies wholly between two can go unseen.
    holds_peak = (start[:, 0] > 0) & (start[:, 0] < width)
    unseen = (drop[holds_peak].min(axis=1) > _UNSEEN_DROP).any()
    error = float(copies @ (_roughness(density) + _roughness(shares)))
    return running[:, -1], shares, np.inf if unseen else error


def _log_below(above: Array) -> Array:
    return np.log1p(-np.clip(above, 0, 1 - 2e-16))


def _all_below(above: Array, copies: Array) -> float:
    return float(np.exp(copies @ _log_below(above)))


def _roughness(values: Array) -> Array:
    """The size of the last Chebyshev coefficients, which bounds what the nodes fail to resolve."""
    return np.abs(values @ _TO_SERIES[:, -3:]).sum(axis=-1)
