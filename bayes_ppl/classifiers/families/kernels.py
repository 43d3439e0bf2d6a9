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
# Beyond this, the difference of two values of log Γ would be off by more than 1e-8.
_STIRLING = 1e6
_FACTORS = 4  # Multiplied between checks for overflow; also the largest count that is written as factors.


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


def sum_log_rising(starts: Array, words: Array, counts: Array, a: Array, pieces: Array, out: Array) -> bool:
    """Add to ``out`` (rows, classes + 1) each sparse row's sums of ``log_rising(a, count)``, and its length.

    A small count stands for the factors ``a (a + 1) ...``, and many factors share one logarithm, which needs
    ``a`` between 1e-30 and 1e30. Other counts, such as tf-idf weights, are worked out from the ``pieces``.
    Returns False, unfinished, if a row stores some word twice.
    """

    def log_gamma(x: float) -> float:
        piece = np.uint64((np.float64(x).view(np.int64) >> _PIECE_BITS) - _FIRST_PIECE)
        if piece >= np.uint64(len(pieces)):
            return math.lgamma(x)
        step, value = x - pieces[piece, 0], pieces[piece, 6]
        for column in range(5, 0, -1):
            value = value * step + pieces[piece, column]
        return value

    last_row, is_known, at_zero = np.full(len(a), -1, np.int32), np.zeros(len(a), np.bool_), np.empty(a.shape)
    places = np.empty(_FACTORS * np.diff(starts).max(), np.uint64)
    steps = np.empty(len(places))
    for row in range(len(out)):
        found, length = np.uint64(0), 0.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            word, n = np.uint64(words[cell]), counts[cell]
            if last_row[word] == row:
                return False
            last_row[word] = row
            length += n
            if n <= _FACTORS and n == int(n):
                # Spare factors are overwritten later, which is quicker than a loop of unknown length.
                for step in range(_FACTORS):
                    places[found + np.uint64(step)], steps[found + np.uint64(step)] = word, step
                found += np.uint64(int(n))
                continue
            if not is_known[word]:
                is_known[word] = True
                for k in range(a.shape[1]):
                    at_zero[word, k] = log_gamma(a[word, k])
            for k in range(a.shape[1]):
                z = a[word, k]
                if z < _STIRLING:
                    out[row, k] += log_gamma(z + n) - at_zero[word, k]
                else:
                    rest = math.log(z + n) - 1 - 1 / (12 * z * (z + n))
                    out[row, k] += (z - 0.5) * math.log1p(n / z) + n * rest
        whole = found - found % np.uint64(_FACTORS)
        for k in range(a.shape[1]):
            total, product = 0.0, 1.0
            for first in range(np.uint64(0), whole, np.uint64(_FACTORS)):
                run = 1.0
                for step in range(_FACTORS):
                    run *= a[places[first + np.uint64(step)], k] + steps[first + np.uint64(step)]
                product *= run
                if not 1e-150 < product < 1e150:
                    total, product = total + math.log(product), 1.0
            for i in range(whole, found):
                product *= a[places[i], k] + steps[i]
            out[row, k] += total + math.log(product)
        out[row, -1] = length
    return True


def sum_dense_cells(values: Array, codes: Array, weights: Array, n_classes: int) -> tuple[Array, ...]:
    """The arrays of ``number_stats._of_dense``. A loop is vectorised only if it fills few of them."""
    n_columns = values.shape[1]
    count, rough, first, second, nonzero, at_lowest = np.zeros((6, n_classes, n_columns))
    lowest, highest = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    for i in range(len(values)):
        k, weight = np.uint64(codes[i]), weights[i]
        for j in range(n_columns):
            x = values[i, j]
            count[k, j] += weight if x == x else 0.0
            rough[k, j] += weight * x if x == x else 0.0
        for j in range(n_columns):
            x = values[i, j]
            lowest[j], highest[j] = x if x < lowest[j] else lowest[j], x if x > highest[j] else highest[j]
    rough /= np.where(count > 0, count, 1)
    for i in range(len(values)):
        k, weight = np.uint64(codes[i]), weights[i]
        for j in range(n_columns):
            x = values[i, j]
            deviation = x - rough[k, j] if x == x else 0.0
            first[k, j] += weight * deviation
            second[k, j] += weight * deviation**2
        for j in range(n_columns):
            x = values[i, j]
            nonzero[k, j] += weight if abs(x) > 0 else 0.0
            at_lowest[k, j] += weight if x == lowest[j] else 0.0
    return count, rough, first, second, nonzero, at_lowest, lowest, highest


def sum_positive_cells(
    starts: Array, columns: Array, cells: Array, codes: Array, weights: Array, sums: Array, highest: Array
) -> bool:
    """Add a sparse matrix's cells to the powers 0, 1 and 2 to ``sums`` (3, classes, columns).

    Also raises ``highest`` to each column's. Returns False, unfinished, at a cell that is not positive or
    is stored twice.
    """
    last_row = np.full(len(highest), -1, np.int32)
    for row in range(len(codes)):
        k, weight = np.uint64(codes[row]), weights[row]
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, value = np.uint64(columns[cell]), cells[cell]
            if last_row[column] == row or not value > 0:
                return False
            last_row[column], highest[column] = row, max(highest[column], value)
            sums[0, k, column] += weight
            sums[1, k, column] += weight * value
            sums[2, k, column] += weight * value**2
    return True
