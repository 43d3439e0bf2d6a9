"""The multinomial family's sum over words, compiled. Small inputs never load this module."""

import math

import numpy as np
from numba import njit

from bayes_ppl.arrays import Array

# Up to this count, multiplying out a rising factorial is quicker than two gamma functions.
_SHORT = 16


@njit(nogil=True, cache=True)
def sum_log_rising(starts: Array, words: Array, counts: Array, a: Array, out: Array) -> None:
    """Add to ``out`` (rows, classes) the sums of ``log_rising(a[word, class], count)`` over sparse rows."""
    products = np.ones(a.shape[1])
    for row in range(len(out)):
        for cell in range(starts[row], starts[row + 1]):
            word, count = words[cell], counts[cell]
            for k in range(len(products)):
                start = a[word, k]
                if count == 1:
                    products[k] *= start
                elif count <= _SHORT and count == math.floor(count) and start < 1e12:
                    for step in range(int(count)):
                        products[k] *= start + step
                else:
                    out[row, k] += math.lgamma(start + count) - math.lgamma(start)
                if not 1e-20 < products[k] < 1e100:
                    out[row, k] += math.log(products[k])
                    products[k] = 1.0
        for k in range(len(products)):
            out[row, k] += math.log(products[k])
            products[k] = 1.0
