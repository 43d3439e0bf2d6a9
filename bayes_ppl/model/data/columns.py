"""The columns of a table that fill one ``pm.Data``, and their conversion."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.data_variables import DataVariable, ModelAxis
from bayes_ppl.tables import Table, cell_error, find_column, numbers
from bayes_ppl.tables.labels import EMPTY, UNKNOWN, Labels


@dataclass(eq=False)
class Columns:
    """One entry of a table, or the columns that together make a matrix."""

    variable: DataVariable
    table: Table
    columns: list[Hashable]
    keys: list[Hashable]  # What they use of the user's table, which may hold ``table`` as one entry.
    shape: tuple[int, ...]
    has_gaps: bool = False

    def read(self, labels: Labels | None, *, may_be_empty: bool | Array) -> Array:
        """The values, with NaN for the empty cells that are allowed: all, none, or those of some rows."""
        variable = self.variable
        parts = [
            _read_column(self.table, key, variable, labels, may_be_empty is not False) for key in self.columns
        ]
        values = parts[0] if len(parts) == 1 else np.column_stack(parts)
        if not self.shape:
            if (bad := (values != values.flat[0]) & ~np.isnan(values)).any():
                raise self.error(bad, f"differs from the first row, but {variable.name!r} is a single number")
            values = values.flat[0]
        values = np.reshape(values, self.shape)
        if may_be_empty is not False and values.dtype.kind == "f":
            gaps = np.isnan(values)
            self.has_gaps = bool(gaps.any())
            if self.has_gaps and (bad := (gaps.T & ~np.asarray(may_be_empty)).T).any():
                raise self.error(bad, "is not allowed in a row that has an outcome")
        return values

    def error(self, bad: Array, problem: str) -> InputError:
        """The error for the first marked value."""
        if len(self.columns) == 1:
            return cell_error(self.table, self.columns[0], bad, problem)
        position = int(np.argwhere(bad)[0, 1])
        return cell_error(self.table, self.columns[position], bad[:, position], problem)


def find_columns(table: Table, variables: Mapping[str, DataVariable]) -> dict[str, Columns]:
    """The columns of each ``pm.Data`` that the table has."""
    return {name: found for name, variable in variables.items() if (found := _columns_of(table, variable))}


def _columns_of(table: Table, variable: DataVariable) -> Columns | None:
    """The entry named after a ``pm.Data``, or for a matrix the columns named by its second dim's labels."""
    ndim = len(variable.axes)
    key = find_column(table.keys(), variable.name)
    if key is None and "::" in variable.name:  # PyMC puts a named model's name first.
        key = find_column(table.keys(), variable.name.rpartition("::")[2])
    if key is None:
        return _labelled_columns(table, variable) if ndim == 2 and variable.axes[0].outcomes else None
    entry = table[key]
    if isinstance(entry, pd.DataFrame) and ndim == 2 and (found := _labelled_columns(entry, variable)):
        return Columns(variable, entry, found.columns, [key], found.shape)
    if ndim > 1 and isinstance(entry, pd.Series) and entry.dtype == object:  # A list in each cell.
        entry = entry.tolist()
        table = {key: entry}
    try:
        shape = np.shape(entry)
    except ValueError as error:
        raise InputError(f"The rows of {key!r} differ in length.") from error
    if ndim == 0 and len(shape) == 1 and shape[0]:
        if variable.outcomes and shape[0] > 1:
            raise InputError(
                f"{variable.name!r} is a single observation in the model, but has {shape[0]} rows here."
            )
        shape = ()
    if len(shape) != ndim:
        raise InputError(
            f"{variable.name!r} has {ndim} axes in the model, but {len(shape)} here. Give a matrix in a "
            "mapping, or as columns named by the labels of its second dim."
        )
    return Columns(variable, table, [key], [key], shape)


def _labelled_columns(table: Table, variable: DataVariable) -> Columns | None:
    labels = variable.axes[1].labels or ()
    keys = [find_column(table.keys(), label) for label in labels]
    if all(key is None for key in keys):
        return None
    if None in keys:
        raise InputError(
            f"{variable.name!r} needs a column for each label of {variable.axes[1].name}; "
            f"there is none for {labels[keys.index(None)]!r}."
        )
    lengths = {np.shape(table[key]) for key in keys}
    if len(lengths) > 1 or len(shape := lengths.pop()) != 1:
        raise InputError(f"The columns of {variable.name!r} differ in length.")
    return Columns(variable, table, keys, keys, (*shape, len(keys)))


def _read_column(
    table: Table, key: Hashable, variable: DataVariable, labels: Labels | None, missing: bool
) -> Array:
    if labels and variable.picks_from and not _are_positions(table[key], labels):
        return _read_labels(table, key, variable.picks_from, labels, missing)
    values = numbers(table, key, missing=missing, whole=variable.is_cast_to_integer)
    if variable.dtype.kind != "f" or variable.is_cast_to_integer:
        _check_whole(table, key, variable, values)
    return values


def _are_positions(cells: ArrayLike, labels: Labels) -> bool:
    """Whole numbers are positions only where no label could be written as one."""
    if labels.has_numbers:
        return False
    if pd.api.types.is_numeric_dtype(getattr(cells, "dtype", object)):
        return True
    # Text from a file, such as "2": the first hundred cells decide, and the rest are checked when read.
    sample = cells.head(100) if isinstance(cells, pd.Series) else np.ravel(np.asarray(cells, object))[:100]
    found = Labels(range(len(labels.labels))).positions(sample)
    return bool((found > UNKNOWN).all() and (found > EMPTY).any())


def _read_labels(table: Table, key: Hashable, axis: ModelAxis, labels: Labels, missing: bool) -> Array:
    positions = labels.positions(table[key])
    if positions.min(initial=0) > EMPTY:
        return positions
    if (bad := positions == UNKNOWN if missing else positions < 0).any():
        shown = ", ".join(repr(str(label)) for label in labels.labels[:10]) + ", ..." * (axis.length > 10)
        raise cell_error(table, key, bad, f"is not a label of {axis.name} ({shown})")
    return np.where(positions == EMPTY, np.nan, positions)


def _check_whole(table: Table, key: Hashable, variable: DataVariable, values: Array) -> None:
    """Refuse what storing or casting would change."""
    may_be_fractional = values.dtype.kind == "f" and not variable.is_cast_to_integer
    if may_be_fractional and (bad := np.floor(values) < values).any():
        problem = f"is not a whole number, and the model declares {variable.name!r} with integers, not floats"
        raise cell_error(table, key, bad, problem)
    if variable.picks_from:
        axis = variable.picks_from
        low, high, purpose = 0, axis.length - 1, f"the positions along {axis.name}"
    elif variable.dtype.kind == "b":
        low, high, purpose = 0, 1, f"the booleans that {variable.name!r} holds"
    elif variable.dtype.kind == "f":
        low, high, purpose = -(2**53), 2**53, "the whole numbers that a float holds exactly"
    else:
        low, high = np.iinfo(variable.dtype).min, np.iinfo(variable.dtype).max
        purpose = f"what {variable.name!r} can hold unless it is declared with floats"
    is_inside = values.min(initial=low) >= low and values.max(initial=low) <= high  # NaN leaves it open.
    if not is_inside and (bad := (values < low) | (values > high)).any():
        raise cell_error(table, key, bad, f"is outside {purpose}, {low} to {high}")
