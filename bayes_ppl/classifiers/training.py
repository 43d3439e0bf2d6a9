"""From training rows, whole or in chunks, to their sufficient statistics."""

import operator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import BATCH_VALUES, Array
from bayes_ppl.classifiers.choosing import NUMBERS, FamilyChoice, choose_families
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families import FAMILIES
from bayes_ppl.classifiers.features import FeatureNames, Features, comes_in_chunks
from bayes_ppl.classifiers.matrices import map_blocks
from bayes_ppl.classifiers.targets import Targets, sorted_classes
from bayes_ppl.errors import InputError, listed_names
from bayes_ppl.tables import as_frame, column, fold

_ROWS = ("rows",)


@dataclass(frozen=True, eq=False)
class Training:
    """All that is kept of the training rows."""

    names: FeatureNames
    #: The weight of each class.
    rows: ClassStats
    #: By family. A column can be in two, if it was all gaps in a chunk and so looked like numbers.
    by_family: dict[str, ClassStats]

    def __add__(self, other: "Training") -> "Training":
        if self.names != other.names and (odd := set(self.names) ^ set(other.names)):
            listed = listed_names(sorted(odd, key=str))
            raise InputError(f"Every chunk needs the same columns, but only some have {listed}.")
        by_family = self.by_family | other.by_family
        for family in self.by_family.keys() & other.by_family.keys():
            by_family[family] = self.by_family[family] + other.by_family[family]
        _require_one_family(by_family)
        return Training(self.names, self.rows + other.rows, by_family)

    def among(self, classes: Any) -> "Training":
        """With statistics for every class, seen or in ``classes``."""
        every = sorted_classes(self.rows.classes, classes) if len(classes) else self.rows.classes
        by_family = {family: stats.widened(every, stats.keys) for family, stats in self.by_family.items()}
        return Training(self.names, self.rows.widened(every, _ROWS), by_family)


def summarise(
    X: Any, y: Any, sample_weight: Any, choice: FamilyChoice, names: FeatureNames | None
) -> Training:
    """Summarise a table or its chunks in one pass. ``names`` are the columns of earlier batches, if any."""
    if y is None and isinstance(X, list) and X and isinstance(X[0], tuple):
        X = iter(X)
    if not comes_in_chunks(X):
        return _summarise_chunk(X, y, sample_weight, choice, names)
    if hasattr(X, "npartitions"):
        X, y = _as_column(X, y, "(class)")
        X, sample_weight = _as_column(X, sample_weight, "(weight)")
    if not all(value is None or np.isscalar(value) for value in (y, sample_weight)):
        raise InputError(
            "With chunks, y and sample_weight must name columns, as in fit(chunks, y='label'); "
            "or pass a sequence of (X, y) pairs alone."
        )
    return fold(X, partial(_summarise_chunk, y=y, sample_weight=sample_weight, choice=choice, names=names))


def _as_column(frame: Any, values: Any, name: str) -> tuple[Any, Any]:
    """Move a Dask Series into the Dask DataFrame, so that they are partitioned alike."""
    return (frame.assign(**{name: values}), name) if hasattr(values, "npartitions") else (frame, values)


def _summarise_chunk(
    X: Any, y: Any, sample_weight: Any, choice: FamilyChoice, names: FeatureNames | None
) -> Training:
    if y is None and isinstance(X, tuple) and len(X) == 2:
        X, y = X
    if np.isscalar(y):
        X, y = _without_column(X, y)
    if isinstance(sample_weight, str):
        X, sample_weight = _without_column(X, sample_weight)
    features = Features.of(X) if names is None else Features.of(X).matched_to(names)
    if not features.names:
        raise InputError("X has no feature columns.")
    targets = Targets.of(y, sample_weight, len(features))
    by_family = {
        family: _collect(family, features, columns, targets)
        for family, columns in choose_families(features, choice).items()
        if len(targets.classes)
    }
    return Training(features.names, ClassStats(targets.classes, _ROWS, targets.counts()[:, None]), by_family)


def _without_column(table: Any, name: Any) -> tuple[pd.DataFrame, pd.Series]:
    frame = as_frame(table)
    values = column(frame, name)
    return frame.drop(columns=values.name), values


def _collect(family: str, features: Features, columns: FeatureNames, targets: Targets) -> ClassStats:
    kind = FAMILIES["gaussian" if family == NUMBERS else family]

    def of_block(rows: slice) -> ClassStats:
        block, labels = features.take(rows).select(columns), targets.take(rows)
        if labels.weights is not None and not labels.weights.all():
            counted: Array = np.flatnonzero(labels.weights)
            block, labels = block.take(counted), labels.take(counted)
        return kind.collect(block, labels)

    width = features.row_cells(columns, keeps_sparse=family != "categorical")
    cells = len(targets.classes) * len(columns)
    # Adding two blocks' moments takes about ten passes over them, and a block takes many small calls.
    fixed_cells = max(10 * cells, BATCH_VALUES) if kind is FAMILIES["gaussian"] else 2 * cells
    return reduce(operator.add, map_blocks(of_block, len(features), width, fixed_cells))


def _seen(family: str, stats: ClassStats) -> set[Any]:
    """The columns, less those whose family was only a guess, as they held nothing but gaps."""
    if family == "categorical":
        return {name for name, _ in stats.keys}
    return set(
        compress(stats.keys, stats.values.moments.count.any(axis=0)) if family == NUMBERS else stats.keys
    )


def _require_one_family(by_family: dict[str, ClassStats]) -> None:
    for first, second in combinations(by_family, 2):
        if both := _seen(first, by_family[first]) & _seen(second, by_family[second]):
            name = min(both, key=str)
            raise InputError(
                f"Column {name!r} is {first} in some chunks and {second} in others. Read it with one "
                f"dtype, or name its family from the start, as in families={{{name!r}: 'categorical'}}."
            )
