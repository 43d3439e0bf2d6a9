"""The arrays behind the picture of a check."""

import numpy as np
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.plotting.overlay import Layer, Panel
from bayes_ppl.sampling.draws import SUPPORT_ATTRS, by_element, labels_of
from bayes_ppl.sampling.histogram import Histogram, histogram
from bayes_ppl.sampling.summary import interval_of

CURVE_POINTS = 240


def panels_of(
    variable: DataArray,
    marginal: Distribution | None,
    modes: Array,
    elements: Array,
    verdicts: list[str],
    interval: Interval,
) -> list[Panel]:
    """A panel for each of the chosen elements of one variable. ``modes`` are the marginal's."""
    if not len(elements):
        return []
    labels = labels_of(variable)
    values = by_element(variable)[..., elements].astype(float)
    bounds = interval_of(values, interval)
    binned = [_histogram(variable, element, values[..., i]) for i, element in enumerate(elements)]
    sampled = [
        Layer(h.edges, h.density, float(h.mode), bound) for h, bound in zip(binned, bounds, strict=True)
    ]
    views = np.array([h.view for h in binned])
    exact: list[Layer | None] = [None] * len(elements)
    if marginal is not None:
        views, points, density = _curves(marginal, elements, views)
        ends = (marginal.hdi if interval.kind == "hdi" else marginal.eti)(interval.prob).reshape(-1, 2)
        exact = [
            Layer(points[:, e], density[:, e], modes[e], ends[e], hasattr(marginal, "pmf")) for e in elements
        ]
    return [
        Panel(f"{labels[element]}: {verdicts[element]}", views[i], sampled[i], exact[i])
        for i, element in enumerate(elements)
    ]


def _histogram(variable: DataArray, element: int, values: Array) -> Histogram:
    recorded = {key: np.ravel(variable.attrs[key]) for key in SUPPORT_ATTRS if key in variable.attrs}
    support = {key: bound[min(element, len(bound) - 1)] for key, bound in recorded.items()}
    # Infinite draws join the outer bins.
    values = np.clip(values, -1e300, 1e300)
    return histogram({"draws": DataArray(values, dims=("chain", "draw"), attrs=support)})


def _curves(marginal: Distribution, elements: Array, views: Array) -> tuple[Array, Array, Array]:
    """Views widened to hold the exact bulk, and each element's density across its view."""
    column = (-1, *[1] * len(marginal.shape))
    quantiles = marginal.ppf(np.reshape([0.002, 0.25, 0.75, 0.998], column)).reshape(4, -1)
    least, first, third, most = np.clip(quantiles, -1e300, 1e300)
    reach = 3 * (third - first)
    bulk = np.array([np.maximum(least, first - reach), np.minimum(most, third + reach)])
    start, stop = bulk.copy()
    start[elements] = np.minimum(start[elements], views[:, 0])
    stop[elements] = np.maximum(stop[elements], views[:, 1])
    # Half the points go to the bulk, in case the draws are far wider or far away.
    grids = [np.linspace(a, b, CURVE_POINTS // 2) for a, b in (bulk, (start, stop))]
    points = np.sort(np.vstack(grids), axis=0).reshape(-1, *marginal.shape)
    if hasattr(marginal, "pmf"):
        points = marginal.ppf(marginal.cdf(points))
    density = getattr(marginal, "pmf", marginal.pdf)(points).reshape(len(points), -1)
    return np.column_stack([start, stop])[elements], points.reshape(density.shape), density
