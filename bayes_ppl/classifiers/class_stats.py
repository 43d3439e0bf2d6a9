"""Sufficient statistics by class that add, even when each side has classes or categories of its own."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import compress
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.features import FeatureNames
from bayes_ppl.classifiers.targets import sorted_classes


@dataclass(frozen=True, eq=False)
class ClassStats:
    """Statistics with a row for each class and a column for each key."""

    classes: Array
    #: Column names, or (column name, category) pairs.
    keys: FeatureNames
    #: An array, or a record of arrays. Zero stands for no rows, unless a field names its
    #: own ``empty`` value.
    values: Any

    def __add__(self, other: "ClassStats") -> "ClassStats":
        same_classes = self.classes is other.classes
        classes = self.classes if same_classes else sorted_classes(self.classes, other.classes)
        keys = self.keys if self.keys == other.keys else tuple(dict.fromkeys([*self.keys, *other.keys]))
        mine, theirs = (stats.widened(classes, keys).values for stats in (self, other))
        return ClassStats(classes, keys, mine + theirs)

    def widened(self, classes: Array, keys: FeatureNames) -> "ClassStats":
        """The same statistics among more classes and keys."""
        if len(classes) == len(self.classes) and keys == self.keys:
            return ClassStats(classes, keys, self.values)
        rows = np.searchsorted(classes, self.classes.astype(classes.dtype))
        columns = _positions(self.keys, keys)

        def widen(array: Array, empty: float) -> Array:
            wide = np.full((len(classes), len(keys))[-array.ndim :], empty)
            wide[np.ix_(*(rows, columns)[-array.ndim :])] = array
            return wide

        return ClassStats(classes, keys, _on_arrays(widen, self.values))

    def where(self, keep: Array) -> "ClassStats":
        """The keys that ``keep`` marks."""
        if keep.all():
            return self
        keys = tuple(compress(self.keys, keep.tolist()))
        return ClassStats(
            self.classes, keys, _on_arrays(lambda array, _: array.compress(keep, -1), self.values)
        )


def _positions(some: FeatureNames, keys: FeatureNames) -> Array:
    if keys[: len(some)] == some:
        return np.arange(len(some))
    position_of = dict(zip(keys, range(len(keys)), strict=True))
    return np.fromiter(map(position_of.__getitem__, some), np.intp, len(some))


def _on_arrays(change: Callable[[Array, float], Array], values: Any, empty: float = 0.0) -> Any:
    if isinstance(values, np.ndarray):
        return change(values, empty)
    parts = [(getattr(values, field.name), field.metadata.get("empty", 0.0)) for field in fields(values)]
    return type(values)(*(_on_arrays(change, *part) for part in parts))
