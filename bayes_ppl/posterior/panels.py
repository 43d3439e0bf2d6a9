"""The arrays behind the picture of a posterior."""

from collections.abc import Sequence

import numpy as np

from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.plotting.marginals import COLOURS, Panel

_CURVE_POINTS = 160
# A curve ends at these quantiles, or sooner where a long tail would leave no room for the bulk.
_SHOWN = (0.001, 0.25, 0.5, 0.75, 0.999)
_MOST_QUARTILE_RANGES = 3


def panel_of(name: str, marginal: Distribution, labels: Sequence[str], interval: Interval) -> Panel:
    """What to draw of one variable, whose elements have these labels."""
    least, first, medians, third, most = np.reshape(marginal.quantile(_SHOWN), (len(labels), -1)).T
    ends = (marginal.hdi if interval.kind == "hdi" else marginal.eti)(interval.prob).reshape(-1, 2).T
    panel = Panel(name, [x.removeprefix(f"{name}[").removesuffix("]") for x in labels], medians, ends)
    if len(labels) > len(COLOURS):
        return panel
    is_discrete = hasattr(marginal, "pmf")
    reach = np.where(is_discrete | (third == first), np.inf, _MOST_QUARTILE_RANGES * (third - first))
    start, stop = np.maximum(least, first - reach), np.minimum(most, third + reach)
    points = np.linspace(np.fmin(start, ends[0]), np.fmax(stop, ends[1]), _CURVE_POINTS)
    points = np.rint(points) if is_discrete else points
    density = getattr(marginal, "pmf", marginal.pdf)(points.reshape(-1, *marginal.shape))
    return panel._replace(points=points, density=density.reshape(points.shape), discrete=is_discrete)
