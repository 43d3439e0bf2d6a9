"""The loops over cells that NumPy cannot do quickly, compiled by Numba."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from bayes_ppl.arrays import Array

#: Below this many terms NumPy takes a millisecond or so, and loading Numba would not pay.
KERNEL_TERMS = 120_000

_TILE = 128  # Rows that are transposed at a time, so that the loops over them are vectorised.
_RUN = 32  # A product of this many factors overflows only for rows that are absurdly far out.

# A float's bits, less the last 46, number the piece that it lies in: there are 64 between powers of two.
_PIECE_BITS = 46
_FIRST_PIECE, _END_PIECE = (np.array([2.0**-10, 2.0**30]).view(np.int64) >> _PIECE_BITS).tolist()


@cache
def compiled[F: Callable](kernel: F) -> F:
    """One of this module's functions as machine code, which runs beside other threads."""
    from numba import njit

    return njit(nogil=True, cache=True)(kernel)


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


@cache
def log_gamma_pieces() -> Array:
    """Each piece's centre and six Taylor coefficients of ``log Γ``, which sum faster than ``lgamma``."""
    centres = ((2 * np.arange(_FIRST_PIECE, _END_PIECE) + 1) << (_PIECE_BITS - 1)).view(float)
    higher = [special.zeta(order, centres) * (-1) ** order / order for order in range(2, 6)]
    return np.column_stack([centres, special.gammaln(centres), special.digamma(centres), *higher])


def sum_log_rising(
    starts: Array,
    words: Array,
    counts: Array,
    a: Array,
    table: Array,
    offsets: Array,
    pieces: Array,
    out: Array,
) -> bool:
    """Add to ``out`` (rows, classes + 1) each sparse row's sums of ``log_rising(a, count)``, and its length.

    ``table[offsets[word] + count]`` holds the terms for a word's likely counts, after ``log Γ(a)`` in the
    place of count 0. Other counts, such as tf-idf weights, are worked out from the ``pieces``, to 1e-13.
    Returns False, unfinished, if a row stores some word twice.
    """

    def log_gamma(z: float) -> float:
        piece = np.uint64((np.float64(z).view(np.int64) >> _PIECE_BITS) - _FIRST_PIECE)
        if piece >= np.uint64(len(pieces)):
            return math.lgamma(z)
        step, value = z - pieces[piece, 0], pieces[piece, 6]
        for column in range(5, 0, -1):
            value = value * step + pieces[piece, column]
        return value

    last_row = np.full(len(a), -1, np.int32)
    places = np.empty(len(a), np.uint64)
    for row in range(len(out)):
        found, length = 0, 0.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            word, count = np.uint64(words[cell]), counts[cell]
            if last_row[word] == row:
                return False
            last_row[word] = row
            length += count
            first = offsets[word]
            if 1 <= count < offsets[word + np.uint64(1)] - first and count == int(count):
                places[found] = first + int(count)
                found += 1
            elif count:
                for k in range(a.shape[1]):
                    out[row, k] += log_gamma(a[word, k] + count) - table[first, k]
        for k in range(a.shape[1]):
            total = 0.0
            for i in range(found):
                total += table[places[i], k]
            out[row, k] += total
        out[row, -1] = length
    return True
