"""What names the rows of a table: a column called after a dim, the index, or a column of known labels."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.data_variables import DataVariable, ModelAxis
from bayes_ppl.model.data.columns import Columns
from bayes_ppl.tables import Table, as_table, cell_error, find_column
from bayes_ppl.tables.labels import Labels
from bayes_ppl.tables.totals import frame_without_totals


def tidy(source: Table, variables: Mapping[str, DataVariable]) -> Table:
    """The table without totals, with its named index among its columns, and a single record as one row."""
    if isinstance(source, np.ndarray | pd.Series | list | tuple):
        wanted = ", ".join(f"{x.name!r}: ..." for x in variables.values() if x.is_observation)
        raise InputError(
            f"The data must say which pm.Data they fill, and a bare {type(source).__name__} does not. "
            f"Pass a DataFrame, or a mapping such as {{{wanted}}}."
        )
    table = as_table(source)
    if isinstance(table, pd.DataFrame):
        axes = (axis for x in variables.values() for axis in (*x.axes, x.picks_from) if axis)
        table = frame_without_totals(table, (label for axis in axes for label in axis.labels or ()))
        index = table.index
    else:
        has_rows = any(axis.outcomes for variable in variables.values() for axis in variable.axes)
        if has_rows and all(np.isscalar(entry) or entry is None for entry in table.values()):
            return {key: [entry] for key, entry in table.items()}
        table = {key: _as_series(entry) for key, entry in table.items()}
        indexes = [entry.index for entry in table.values() if isinstance(entry, pd.Series)]
        is_shared = bool(indexes) and all(other.equals(indexes[0]) for other in indexes)
        index = indexes[0] if is_shared else pd.RangeIndex(0)
    names = [name for name in index.names if name is not None and find_column(table.keys(), name) is None]
    return with_columns(table, {name: pd.Series(index.get_level_values(name), index) for name in names})


def with_columns(table: Table, added: Mapping[Hashable, pd.Series | list[Hashable]]) -> Table:
    """The table with more columns; the user's own is left as it is."""
    if not added:
        return table
    extended = table.copy(deep=False) if isinstance(table, pd.DataFrame) else dict(table)
    for name, cells in added.items():
        extended[name] = cells
    return extended


def find_labels(table: Table, axis: ModelAxis, columns: Mapping[str, Columns]) -> pd.Series | None:
    """The table's labels along an axis, if it has any."""
    along = [found for found in columns.values() if found.variable.axes[:1] == (axis,)]
    elsewhere = {key for found in columns.values() if found not in along for key in found.keys}
    indexed = _indexed_entry(along)
    key = label_column(table, axis)
    lengths = {
        x.shape[k] for x in columns.values() for k, other in enumerate(x.variable.axes) if other is axis
    }
    is_named = key is not None and key not in elsewhere and np.shape(table[key]) == (*lengths,)
    named = pd.Series(table[key], name=key) if is_named else None
    # Beside a setting for each group, a column named after the groups may be that of the rows.
    if not (along and axis.labels_matter and axis.dims) or (is_named and axis.outcomes):
        return named
    known = Labels(axis.labels or ())
    levels = [] if indexed is None else list(_index_levels(indexed, axis, known))
    if is_named:
        return next((cells for cells in levels if (known.positions(cells) >= 0).all()), named)
    spare = [cells for cells in _spare_text(table, columns) if len(cells) in lengths and cells.is_unique]
    found = [cells for cells in (*levels, *spare) if (known.positions(cells) >= 0).any()]
    if any(not np.array_equal(known.positions(cells), known.positions(found[0])) for cells in found[1:]):
        raise InputError(f"Several columns hold labels of {axis.name}. Name the right one {axis.dims[0]!r}.")
    takes_labels = bool(axis.parameters and axis.outcomes) or not axis.is_numbered
    return found[0] if found else levels[0] if len(levels) == 1 and takes_labels else None


def label_column(table: Table, axis: ModelAxis) -> Hashable | None:
    """The column that is named after one of an axis' dims."""
    found = (find_column(table.keys(), dim) for dim in axis.dims)
    return next((key for key in found if key is not None), None)


def known_order(axis: ModelAxis, labels: pd.Series) -> Array | None:
    """The row of each of the model's labels, if the table has just those."""
    if (bad := labels.isna() | labels.duplicated()).any():
        raise label_error(labels, bad.to_numpy(), f"is no new label, and {axis.name} takes one row for each")
    positions = Labels(axis.labels or ()).positions(labels)
    if np.array_equal(np.sort(positions), np.arange(axis.length)):
        return np.argsort(positions)
    if axis.labels is not None and (axis.has_fixed_labels or not axis.outcomes):
        raise label_error(labels, positions < 0, f"is not a label of {axis.name}")
    return None


def label_error(labels: pd.Series, bad: Array, problem: str) -> InputError:
    """The error for the first marked label."""
    return cell_error({labels.name: labels}, labels.name, bad, problem)


def has_spare_text(table: Table, columns: Mapping[str, Columns], axis: ModelAxis) -> bool:
    """Whether an unused column might name the rows, so that the model's own labels cannot be trusted."""
    is_open = bool(axis.outcomes) and not axis.has_fixed_labels
    return is_open and any(entry.is_unique for entry in _spare_text(table, columns))


def _index_levels(entry: pd.Series | pd.DataFrame, axis: ModelAxis, known: Labels) -> Iterator[pd.Series]:
    """The levels of an index that hold labels, as opposed to numbering the rows."""
    row_numbers = entry.attrs.get("row_numbers")  # From read_table: whether the file had no row names.
    for level in range(0 if row_numbers else entry.index.nlevels):
        cells = pd.Series(entry.index.get_level_values(level), entry.index, name="index")
        if not pd.api.types.is_numeric_dtype(cells):
            # A filtered frame saved with its index has its old row numbers there, which come back as text.
            are_digits = row_numbers is False and cells.astype(str).str.isdigit().all()
            if not are_digits or (known.has_numbers and not axis.is_numbered):
                yield cells
        elif not (axis.is_numbered or np.array_equal(cells, np.arange(len(cells)))):
            is_known = known.positions(cells) >= 0
            if is_known.all() and len(cells) == axis.length:
                yield cells
            elif is_known.any():
                raise InputError(
                    f"The table's index holds some labels of {axis.name}, but may just number the rows. Name "
                    f"it with rename_axis({axis.dims[0]!r}), or drop it with reset_index(drop=True)."
                )


def _indexed_entry(along: list[Columns]) -> pd.Series | pd.DataFrame | None:
    """The entry whose index labels an axis. Entries are paired by position, so none may conflict."""
    entries = [(found.keys[0], found.table[found.columns[0]]) for found in along]
    indexed = [(key, entry) for key, entry in entries if isinstance(entry, pd.Series | pd.DataFrame)]
    indexed.sort(key=lambda item: pd.api.types.is_numeric_dtype(item[1].index))
    for key, entry in indexed[1:]:
        first_key, first = indexed[0][0], indexed[0][1].index
        if len(entry) == len(first) and not entry.index.equals(first):
            if entry.index.isin(first).all():
                raise InputError(f"The rows of {key!r} are in another order than those of {first_key!r}.")
            if not pd.api.types.is_numeric_dtype(entry.index):
                raise InputError(f"The rows of {key!r} have other labels than those of {first_key!r}.")
    return indexed[0][1] if indexed else None


def _spare_text(table: Table, columns: Mapping[str, Columns]) -> Iterator[pd.Series]:
    """The unused columns of text or dates."""
    used = {key for found in columns.values() for key in found.keys}
    for key in table:
        if key not in used and np.ndim(table[key]) == 1:
            cells = pd.Series(table[key], name=key)
            if pd.api.types.infer_dtype(cells) in ("string", "categorical", "datetime64", "datetime", "date"):
                yield cells


def _as_series(entry: object) -> object:
    return (
        entry.to_series() if isinstance(entry, xr.DataArray) and entry.ndim == 1 and entry.indexes else entry
    )
