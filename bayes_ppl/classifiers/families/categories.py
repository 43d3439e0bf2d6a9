"""Categorical cells as numbered (column, category) pairs."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import dense

type Pair = tuple[Hashable, Hashable]


@dataclass(frozen=True)
class CategoryCodes:
    """The cell at ``[row, column]`` is ``pairs[codes[row, column]]``. A gap is the category None."""

    codes: Array
    #: May list pairs that no cell holds.
    pairs: list[Pair]
    #: The pairs that a categorical dtype lists, which exist whether or not they were seen.
    declared: list[slice]


def encode(features: Features) -> CategoryCodes:
    """Number the categories of each column."""
    if features.is_matrix and len(features) and (cells := _encode_small_integers(features)):
        return cells
    codes = np.empty((len(features), len(features.names)), np.int32, order="F")
    pairs: list[Pair] = []
    declared = []
    for position, (name, column) in enumerate(zip(features.names, features.columns(), strict=True)):
        first = len(pairs) + 1
        local, categories = _factorize(column)
        np.add(local, first, out=codes[:, position], dtype=np.int32)
        pairs += [(name, category) for category in [None, *categories]]
        if isinstance(column.dtype, pd.CategoricalDtype):
            declared.append(slice(first, len(pairs)))
    return CategoryCodes(np.ascontiguousarray(codes), pairs, declared)


def _factorize(column: Any) -> tuple[Array, list[Hashable]]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.codes, column.dtype.categories.tolist()
    codes, categories = pd.factorize(column)
    return codes, categories.tolist()


def _encode_small_integers(features: Features) -> CategoryCodes | None:
    """Whole numbers in a narrow range are their own codes, which spares hashing them."""
    values = dense(features.data)
    low, high = values.min().item(), values.max().item()
    if not (high - low < max(32, len(values) // 16) and max(-low, high) < 2**30):
        return None
    codes = values.astype(np.int32, order="C")
    if values.dtype.kind == "f" and not np.array_equal(codes, values):
        return None
    categories = np.arange(int(low), int(high) + 1).astype(values.dtype).tolist()
    codes += np.arange(values.shape[1], dtype=np.int32) * len(categories) - int(low)
    return CategoryCodes(codes, list(product(features.names, categories)), [])
