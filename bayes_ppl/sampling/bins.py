"""Bins that stay inside the support. Draws come sorted, one row for each element."""

import numpy as np
from numpy.typing import ArrayLike
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError

type Bounds = tuple[ArrayLike | None, ArrayLike | None]

SUPPORT_ATTRS = ("support_lower", "support_upper")
MOST_BINS = 100
# Equal bins reach this many interquartile ranges past the quartiles; the outer two take what lies beyond.
REACH = 5


def support_of(variable: DataArray, ordered: Array, given: Bounds | None) -> tuple[Array, Array]:
    """Each element's bounds: as given, else as recorded in the trace, else 0 and 1 where the draws allow."""
    least, most = ordered[:, 0], ordered[:, -1]
    if given is not None:
        lower, upper = (
            np.broadcast_to(default if bound is None else bound, variable.shape[2:]).ravel()
            for bound, default in zip(given, (-np.inf, np.inf), strict=True)
        )
        if (least < lower).any() or (most > upper).any():
            raise InputError(f"Draws of {variable.name!r} lie outside the support {given!r}.")
        return lower, upper
    recorded = [np.ravel(variable.attrs.get(key, ())) for key in SUPPORT_ATTRS]
    # Attributes outlive slicing and arithmetic, so they count only while they still fit the draws.
    if all(bound.size in (1, len(ordered)) for bound in recorded):
        lower, upper = (np.broadcast_to(bound, len(ordered)) for bound in recorded)
        if (least >= lower).all() and (most <= upper).all():
            return lower, upper
    upper = np.select([(least >= 0) & (most <= 1), most <= 0], [1, 0], np.inf)
    return np.where(least >= 0, 0, -np.inf), upper


def default_bins(ordered: Array, discrete: bool) -> int:
    """Rice's rule, or enough for a bin on each whole number."""
    if discrete:
        return MOST_BINS
    return min(MOST_BINS, int(np.ceil(2 * ordered.shape[1] ** (1 / 3))))


def bin_edges(ordered: Array, bins: int, lower: Array, upper: Array, discrete: bool) -> Array:
    """Edges that hold every draw, the same number for each element."""
    least, most = ordered[:, 0], ordered[:, -1]
    first, third = ordered[:, ordered.shape[1] // 4], ordered[:, 3 * ordered.shape[1] // 4]
    start, stop = _core(ordered, REACH * (third - first) + (bins if discrete else 0), first, third)
    if discrete:
        steps = np.ceil((stop - start + 1) / bins)
        bins = int(np.ceil((stop - start + 1) / steps).max())
        start = np.maximum(np.minimum(start, upper + 1 - bins * steps), np.minimum(lower, start))
        edges = start[:, None] - 0.5 + steps[:, None] * np.arange(bins + 1)
        least, most = least - 0.5, most + 0.5
    else:
        # Draws that are all but equal still need edges that floating point can tell apart.
        lack = np.maximum(4 * bins * np.abs(np.spacing(np.where(stop == 0, 1, stop))) - (stop - start), 0)
        lack = np.where(stop - start > 4 * bins * np.abs(np.spacing(stop)), 0, lack)
        start, stop = np.maximum(start - lack, lower), np.minimum(stop + lack, upper)
        step = (stop - start) / bins
        start = np.where(start - step <= lower, lower, start)
        stop = np.where(stop + step >= upper, upper, stop)
        edges = np.linspace(start, stop, bins + 1, axis=1)
    edges[:, 0] = np.minimum(edges[:, 0], least)
    edges[:, -1] = np.maximum(edges[:, -1], most)
    return edges


def _core(ordered: Array, reach: Array, first: Array, third: Array) -> tuple[Array, Array]:
    """The range of the draws without far outliers, which are never more than 5% on a side."""
    tail = ordered.shape[1] // 20
    start = np.minimum(first - reach, ordered[:, tail])
    stop = np.maximum(third + reach, ordered[:, -1 - tail])
    return np.maximum(start, ordered[:, 0]), np.minimum(stop, ordered[:, -1])


def count_in_bins(ordered: Array, edges: Array) -> Array:
    """Count as ``np.histogram`` does: only the last bin holds its upper edge."""
    below = np.array([row.searchsorted(cuts[:-1]) for row, cuts in zip(ordered, edges, strict=True)])
    return np.diff(below, append=ordered.shape[1])
