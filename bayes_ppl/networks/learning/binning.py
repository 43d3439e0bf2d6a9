"""Cutting a column of numbers into bins that cover the whole real line."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError

type Bins = int | Mapping[str, int | Sequence[float]] | None

_MOST_BINS_BY_DEFAULT = 5
# To reach a rounder number, a cut may move past this share of a bin's rows.
_SLACK = 0.05


def read_bins(bins: Bins) -> tuple[int | None, dict[str, int], dict[str, list[float]]]:
    """Check ``bins``: the number for any column, the number for some, and the cut points of others."""
    if not isinstance(bins, Mapping):
        return None if bins is None else _bin_count("bins", bins), {}, {}
    counts = {name: _bin_count(f"The bins of {name!r}", n) for name, n in bins.items() if not np.iterable(n)}
    return None, counts, {name: _cut_points(name, bins[name]) for name in bins if name not in counts}


def bins_at(cuts: Sequence[float]) -> tuple[pd.Interval, ...]:
    """The bins around some cut points. Each holds its upper end, as in ``pd.cut``."""
    return tuple(pd.Interval(low, high) for low, high in pairwise([-math.inf, *cuts, math.inf]))


def equal_bins(values: Array, repeats: Array, n_bins: int | None) -> tuple[pd.Interval, ...]:
    """Bins with about equal numbers of rows, from sorted distinct values and how often each occurs."""
    below, total = repeats.cumsum()[:-1], repeats.sum()  # The rows below each place between two values.
    n_bins = n_bins or min(_MOST_BINS_BY_DEFAULT, max(2, round(total ** (1 / 3) / 2)))
    cuts: list[float] = []
    start, binned = 0, 0
    # Each cut shares out what is left, since one frequent value may fill several bins' worth.
    for bins_left in range(min(n_bins, len(values)), 1, -1):
        if start == len(below):
            break
        share = (total - binned) / bins_left
        misses = np.abs(below[start:] - binned - share)
        near = start + np.flatnonzero(misses <= max(misses.min(), _SLACK * share))
        cuts.append(_roundest(float(values[near[0]]), float(values[near[-1] + 1])))
        start = int(np.searchsorted(values, cuts[-1], side="right"))
        binned = below[start - 1]
    return bins_at(cuts)


def _roundest(low: float, high: float) -> float:
    """A number with few digits, from ``low`` up to but not including ``high``."""
    if low <= 0 < high:
        return 0.0
    middle = low / 2 + high / 2
    rounded = (float(f"{near:.{digits}e}") for digits in range(17) for near in (middle, low))
    return next(number for number in rounded if low <= number < high)


def _bin_count(subject: str, count: object) -> int:
    if not isinstance(count, Integral) or int(count) < 2:
        raise InputError(
            f"{subject} must be a whole number, at least 2, got {count!r}. "
            "Cut points are given by column, as in bins={'age': [18, 65]}."
        )
    return int(count)


def _cut_points(name: str, given: object) -> list[float]:
    try:
        points = np.array(given, dtype=float)
    except (TypeError, ValueError):
        points = np.array(np.nan)
    if points.ndim != 1 or not (points[:-1] < points[1:]).all() or not np.isfinite(points).any():
        raise InputError(
            f"The cut points of {name!r} must be a list of increasing numbers, got {given!r}. "
            "Intervals are given with states=."
        )
    return points[np.isfinite(points)].tolist()
