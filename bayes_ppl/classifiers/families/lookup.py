"""Row sums of terms that are worked out once for each distinct cell, then looked up."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.matrices import stored, with_stored


def sum_rows(table: Array, codes: Any) -> Array:
    """Add up ``table[code]`` over each row's stored codes; (entries, classes) gives (classes, rows)."""
    n_rows, flat = codes.shape[0], stored(codes).ravel()
    starts = (
        codes.indptr if sparse.issparse(codes) else np.arange(n_rows + 1, dtype=flat.dtype) * codes.shape[1]
    )
    return (sparse.csr_array((np.ones(len(flat)), flat, starts), shape=(n_rows, len(table))) @ table).T


def sum_count_terms(term: Callable[[Array, Array], Array], counts: Any) -> Array:
    """Add up ``term(columns, counts)``, of shape (classes, cells), over each row's stored counts."""
    cells, n_columns = stored(counts), counts.shape[1]
    columns = counts.indices if sparse.issparse(counts) else np.arange(n_columns)
    codes, distinct = _number_counts(cells)
    codes, pairs = _number_integers(codes * n_columns + columns)
    return sum_rows(term(pairs % n_columns, distinct[pairs // n_columns]).T, with_stored(counts, codes))


def _number_counts(cells: Array) -> tuple[Array, Array]:
    if (largest := cells.max(initial=0)) <= cells.size:
        whole = cells.astype(np.intp, order="C")
        if np.array_equal(whole, cells):
            return whole, np.arange(largest + 1)
    codes, distinct = pd.factorize(cells.ravel())
    return codes.reshape(cells.shape), distinct


def _number_integers(keys: Array) -> tuple[Array, Array]:
    """Codes and distinct values, by direct addressing if the keys are dense enough, or else by hashing."""
    if (size := keys.max(initial=0) + 1) > 32 * keys.size:
        codes, distinct = pd.factorize(keys.ravel())
        return codes.reshape(keys.shape), distinct
    present = np.zeros(size, bool)
    present[keys] = True
    distinct = np.flatnonzero(present)
    code_of = np.empty(size, np.int32)
    code_of[distinct] = np.arange(len(distinct))
    return code_of[keys], distinct
