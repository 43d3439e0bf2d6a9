"""The Gaussian family's sum over columns, compiled. Small inputs never load this module."""

import numpy as np
from numba import njit, types

from bayes_ppl.arrays import Array

_TILE = 128
# A product of this many factors overflows only for rows that are absurdly far out.
_RUN = 32

_MATRIX = types.Array(types.float64, 2, "A", readonly=True)


@njit(types.void(*[_MATRIX] * 6, types.boolean, types.float64[:, :]), nogil=True, cache=True)
def sum_log_densities(
    values: Array,
    origin: Array,
    slope: Array,
    shift: Array,
    peak: Array,
    power: Array,
    heavy_tails: bool,
    out: Array,
) -> None:
    """Fill ``out`` (classes, rows) with the row sums of ``Curves.terms``. Overflow leaves inf or NaN.

    Logarithms would dominate the time. Neighbouring columns with one ``power``, as all have unless
    training values were missing, share one: that of the product of their ``1 + t``. The product is
    held as its excess over 1, which keeps its digits when every ``t`` is tiny.
    """
    n_rows, n_columns = values.shape
    tile, excess, total = np.empty((n_columns, _TILE)), np.zeros(_TILE), np.zeros(_TILE)
    for start in range(0, n_rows, _TILE):
        length = min(_TILE, n_rows - start)
        for i in range(length):
            for j in range(n_columns):
                tile[j, i] = values[start + i, j]
        for k in range(len(out)):
            for j in range(n_columns):
                zero, scale, offset, height = origin[k, j], slope[k, j], shift[k, j], peak[k, j]
                for i in range(length):
                    z = (tile[j, i] - zero) * scale - offset
                    t = z * z if z == z else 0.0
                    total[i] += height if z == z else 0.0
                    excess[i] += t + t * excess[i] if heavy_tails else t
                if j + 1 == n_columns or (j + 1) % _RUN == 0 or power[k, j + 1] != power[k, j]:
                    for i in range(length):
                        total[i] -= power[k, j] * (np.log1p(excess[i]) if heavy_tails else excess[i])
                        excess[i] = 0.0
            for i in range(length):
                out[k, start + i] = total[i]
                total[i] = 0.0
