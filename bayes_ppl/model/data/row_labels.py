"""What names the rows of a table: a column called after a dim, or the index."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.model.data.cells import Cells
from bayes_ppl.model.data.slots import Axis
from bayes_ppl.tables import Table, as_table, cell_error, find_column
from bayes_ppl.tables.labels import Labels


def tidy(source: Any, row_axes: Sequence[Axis]) -> Table:
    """The table with whatever its index says among its columns, and a single record as one row."""
    table = as_table(source)
    if isinstance(table, pd.DataFrame):
        index = table.index
    elif row_axes and all(np.isscalar(entry) or entry is None for entry in table.values()):
        return {key: [entry] for key, entry in table.items()}
    else:
        index = _shared_index(table)
    levels = {name: index.get_level_values(name) for name in index.names if name is not None}
    added = {name: level for name, level in levels.items() if find_column(table.keys(), name) is None}
    for axis in row_axes:
        lacks_labels = axis.parameters and axis.dims and label_column({**table, **added}, axis) is None
        if lacks_labels and index.inferred_type in ("string", "categorical"):
            added[axis.dims[0]] = index
    if not added:
        return table
    table = table.copy(deep=False) if isinstance(table, pd.DataFrame) else dict(table)
    for name, level in added.items():
        table[name] = pd.Series(level, index)
    return table


def _shared_index(table: Table) -> pd.Index:
    """The index of a mapping's Series. They are paired by position, so their orders must not differ."""
    indexes = {key: entry.index for key, entry in table.items() if isinstance(entry, pd.Series)}
    first = next(iter(indexes.values()), pd.RangeIndex(0))
    others = {key: index for key, index in indexes.items() if not index.equals(first)}
    for key, index in others.items():
        if len(index) == len(first) and index.isin(first).all():
            raise InputError(
                f"The rows of {key!r} are in another order than the other columns'. Pass a DataFrame."
            )
    return pd.RangeIndex(0) if others else first


def label_column(table: Table, axis: Axis) -> Hashable | None:
    """The column that is named after one of an axis' dims."""
    found = (find_column(table.keys(), dim) for dim in axis.dims)
    return next((key for key in found if key is not None), None)


def known_order(axis: Axis, table: Table, key: Hashable) -> Array | None:
    """The row of each of the model's labels, if the table has just those."""
    labels = pd.Series(table[key])
    if (bad := labels.isna() | labels.duplicated()).any():
        raise cell_error(
            table, key, bad.to_numpy(), f"is no new label, and {axis.name} takes one row for each"
        )
    positions = Labels(axis.labels or ()).positions(labels)
    if np.array_equal(np.sort(positions), np.arange(axis.length)):
        return np.argsort(positions)
    if axis.labels is not None and (axis.has_fixed_labels or not axis.outcomes):
        raise cell_error(table, key, positions < 0, f"is not a label of {axis.name}")
    return None


def has_spare_text(table: Table, cells: dict[str, Cells], axis: Axis) -> bool:
    """Whether an unused column might name the rows, so that the model's own labels cannot be trusted."""
    used = {key for found in cells.values() for key in found.keys}
    spare = [pd.Series(table[key]) for key in table if key not in used]
    is_text = (
        pd.api.types.infer_dtype(cells) in ("string", "categorical") and cells.is_unique for cells in spare
    )
    return bool(axis.outcomes) and not axis.has_fixed_labels and any(is_text)
