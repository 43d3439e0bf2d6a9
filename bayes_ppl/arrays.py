"""Type aliases and small array routines shared across the package."""

import os
from collections.abc import Iterable, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_ppl.errors import InputError

type Array = NDArray[Any]
type Seed = int | np.random.Generator | None

#: The numbers in the largest array of a batch: few enough for the cache, enough to hide Python's overhead.
BATCH_VALUES = 2**18


def batches(count: int, width: int, values: int = BATCH_VALUES) -> Iterator[slice]:
    """Runs of ``count`` rows that hold about ``values`` numbers, when each row holds ``width``."""
    rows = max(1, values // max(width, 1))
    return (slice(first, min(first + rows, count)) for first in range(0, count, rows))


def require_memory(count: int, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse ``count`` draws of variables of these shapes if they could not be held."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else np.inf
    needed = 8 * count * sum(map(prod, shapes.values()))
    if needed > memory:
        largest = max(shapes, key=lambda name: prod(shapes[name]))
        raise InputError(
            f"{count:,} draws of {largest!r} and the rest need {needed / 1e9:,.0f} GB, "
            "more than this machine has. Take fewer, or choose what to keep with var_names=."
        )


def distinct_rows(columns: Iterable[Array], n_rows: int, most: float = np.inf) -> tuple[Array, Array]:
    """Number the distinct rows of some columns, in order of appearance.

    Returns each row's number, and the position of one row with each number. Once there are more than
    ``most``, the remaining columns are ignored.
    """
    import pandas as pd

    keys, room = np.zeros(n_rows, np.int64), min(n_rows, 1)
    for column in columns:
        if column.dtype.kind in "iub" and n_rows and column.min() >= 0 and column.max() < 2**20:
            codes, size = column.astype(np.int64, copy=False), int(column.max()) + 1
        else:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            size = len(distinct)
        keys, room = keys * size + codes, room * size
        # Hashing is the costly step, so it waits until the next column could overflow the keys.
        if room > min(most, 2**62 // max(n_rows, 2**20)):
            keys, distinct = pd.factorize(keys)
            if (room := len(distinct)) > most:
                break
    # A hash table no larger than needed stays in the cache.
    numbers, distinct = pd.factorize(keys, size_hint=min(room, n_rows))
    example = np.empty(len(distinct), np.intp)
    example[numbers] = np.arange(n_rows)
    return numbers, example
