"""Matching the cells of a column to known labels."""

import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array

# The positions of an empty cell and of one that holds no known label.
EMPTY, UNKNOWN = -1, -2


class Labels:
    """Finds labels by value, or else by spelling: a file holds "7" where a model holds 7.

    Text is compared as text, so "007" is not the label "7".
    """

    def __init__(self, labels: Sequence[Hashable]) -> None:
        self.labels = tuple(labels)
        self._by_value = {label: position for position, label in enumerate(labels)}
        self._by_spelling: dict[str, int] = {}
        for position, label in enumerate(labels):
            spelling = _spelling(label)
            self._by_spelling[spelling] = UNKNOWN if spelling in self._by_spelling else position
        self._first = _start_of_run(self.labels)

    @cached_property
    def has_numbers(self) -> bool:
        """Whether some label could be mistaken for a position."""
        return any(
            isinstance(label, Number | np.bool_) or _spelling(label).isdigit() for label in self.labels
        )

    def positions(self, cells: Any) -> Array:
        """The position of each cell's label, or ``EMPTY`` or ``UNKNOWN``."""
        if isinstance(getattr(cells, "dtype", None), pd.CategoricalDtype):
            categorical = pd.Categorical(cells)
            codes, distinct = categorical.codes, categorical.categories
        elif (run := self._positions_in_run(cells)) is not None:
            return run
        else:
            flat = cells if isinstance(cells, pd.Series) else np.asarray(cells, dtype=object).ravel()
            codes, distinct = pd.factorize(flat)
        found = np.array([*map(self.position, distinct), EMPTY], dtype=np.int64)
        return found.take(codes).reshape(np.shape(cells))

    def position(self, cell: Hashable) -> int:
        """The position of one label, or ``UNKNOWN``."""
        if cell in self._by_value:
            return self._by_value[cell]
        if (spelling := _spelling(cell)) in self._by_spelling:
            return self._by_spelling[spelling]
        if isinstance(cell, str) and self.labels and isinstance(self.labels[0], datetime):
            with suppress(ValueError):
                return self._by_value.get(datetime.fromisoformat(cell), UNKNOWN)
        if isinstance(cell, str):
            with suppress(InvalidOperation, TypeError):
                return self._by_value.get(Decimal(cell), UNKNOWN)
        return UNKNOWN

    def _positions_in_run(self, cells: Any) -> Array | None:
        """Labels such as 0, 1, 2 or 2020, 2021 need no hashing."""
        dtype = getattr(cells, "dtype", None)
        if self._first is None or not isinstance(dtype, np.dtype) or dtype.kind != "i" or not cells.size:
            return None
        values = np.asarray(cells)
        if values.min() < self._first or values.max() >= self._first + len(self.labels):
            return None
        values = values.astype(np.int64, copy=False)
        return values - self._first if self._first else values


def _spelling(label: object) -> str:
    if isinstance(label, float | np.floating) and label.is_integer():
        label = int(label)
    return unicodedata.normalize("NFC", str(label)).strip().casefold()


def _start_of_run(labels: tuple[Hashable, ...]) -> int | None:
    if not labels or not isinstance(first := labels[0], int | np.integer):
        return None
    return int(first) if labels == tuple(range(first, first + len(labels))) else None
