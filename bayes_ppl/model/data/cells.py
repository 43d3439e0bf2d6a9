"""The cells of a table that fill one ``pm.Data``, and their conversion."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.model.data.slots import Axis, Slot
from bayes_ppl.tables import Table, cell_error, find_column, numbers
from bayes_ppl.tables.labels import EMPTY, UNKNOWN, Labels


@dataclass
class Cells:
    """One entry of a table, or the columns that together make a matrix."""

    table: Table
    columns: list[Hashable]
    keys: list[Hashable]  # What they use of the user's table, which may hold ``table`` as one entry.
    shape: tuple[int, ...]
    has_gaps: bool = False

    def read(self, slot: Slot, labels: Labels | None, *, may_be_empty: bool | Array) -> Array:
        """The values, with NaN for the empty cells that are allowed: all, none, or those of some rows."""
        parts = [
            _read_column(self.table, key, slot, labels, may_be_empty is not False) for key in self.columns
        ]
        values = parts[0] if len(parts) == 1 else np.column_stack(parts)
        if not self.shape:
            if (bad := (values != values.flat[0]) & ~np.isnan(values)).any():
                raise self.error(bad, f"differs from the first row, but {slot.name!r} is a single number")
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


def find_cells(table: Table, slot: Slot) -> Cells | None:
    """The entry named after a ``pm.Data``, or for a matrix the columns named by its second dim's labels."""
    ndim = len(slot.axes)
    key = find_column(table.keys(), slot.name)
    if key is None and "::" in slot.name:  # PyMC puts a named model's name first.
        key = find_column(table.keys(), slot.name.rpartition("::")[2])
    if key is None:
        return _labelled_columns(table, slot) if ndim == 2 and slot.axes[0].outcomes else None
    entry = table[key]
    if isinstance(entry, pd.DataFrame) and ndim == 2 and (found := _labelled_columns(entry, slot)):
        return Cells(entry, found.columns, [key], found.shape)
    if ndim > 1 and isinstance(entry, pd.Series) and entry.dtype == object:  # A list in each cell.
        entry = entry.tolist()
        table = {key: entry}
    try:
        shape = np.shape(entry)
    except ValueError as error:
        raise InputError(f"The rows of {key!r} differ in length.") from error
    if ndim == 0 and len(shape) == 1 and shape[0]:
        if slot.outcomes and shape[0] > 1:
            raise InputError(
                f"{slot.name!r} is a single observation in the model, but has {shape[0]} rows here."
            )
        shape = ()
    if len(shape) != ndim:
        raise InputError(
            f"{slot.name!r} has {ndim} axes in the model, but {len(shape)} here. Give a matrix in a mapping, "
            "or as columns named by the labels of its second dim."
        )
    return Cells(table, [key], [key], shape)


def _labelled_columns(table: Table, slot: Slot) -> Cells | None:
    labels = slot.axes[1].labels or ()
    keys = [find_column(table.keys(), label) for label in labels]
    if all(key is None for key in keys):
        return None
    if None in keys:
        raise InputError(
            f"{slot.name!r} needs a column for each label of {slot.axes[1].name}; "
            f"there is none for {labels[keys.index(None)]!r}."
        )
    lengths = {np.shape(table[key]) for key in keys}
    if len(lengths) > 1 or len(shape := lengths.pop()) != 1:
        raise InputError(f"The columns of {slot.name!r} differ in length.")
    return Cells(table, keys, keys, (*shape, len(keys)))


def _read_column(table: Table, key: Hashable, slot: Slot, labels: Labels | None, missing: bool) -> Array:
    if labels and slot.picks_from and not _are_positions(table[key], labels):
        return _read_labels(table, key, slot.picks_from, labels, missing)
    values = numbers(table, key, missing=missing, whole=slot.is_cast_to_integer)
    if slot.dtype.kind != "f" or slot.is_cast_to_integer:
        _check_whole(table, key, slot, values)
    return values


def _are_positions(cells: Any, labels: Labels) -> bool:
    """Whole numbers are positions only where no label could be written as one."""
    if labels.has_numbers:
        return False
    if pd.api.types.is_numeric_dtype(getattr(cells, "dtype", object)):
        return True
    sample = cells.head(100) if isinstance(cells, pd.Series) else np.ravel(np.asarray(cells, object))[:100]
    found = Labels(range(len(labels.labels))).positions(sample)
    return bool((found > UNKNOWN).all() and (found > EMPTY).any())


def _read_labels(table: Table, key: Hashable, axis: Axis, labels: Labels, missing: bool) -> Array:
    positions = labels.positions(table[key])
    if positions.min(initial=0) > EMPTY:
        return positions
    if (bad := positions == UNKNOWN if missing else positions < 0).any():
        shown = ", ".join(repr(str(label)) for label in labels.labels[:10]) + ", ..." * (axis.length > 10)
        raise cell_error(table, key, bad, f"is not a label of {axis.name} ({shown})")
    return np.where(positions == EMPTY, np.nan, positions)


def _check_whole(table: Table, key: Hashable, slot: Slot, values: Array) -> None:
    """Refuse what storing or casting would change."""
    if not slot.is_cast_to_integer and values.dtype.kind == "f" and (bad := np.floor(values) < values).any():
        problem = f"is not a whole number, and the model declares {slot.name!r} with integers, not floats"
        raise cell_error(table, key, bad, problem)
    if slot.picks_from:
        low, high, purpose = 0, slot.picks_from.length - 1, f"the positions along {slot.picks_from.name}"
    elif slot.dtype.kind == "b":
        low, high, purpose = 0, 1, f"the booleans that {slot.name!r} holds"
    elif slot.dtype.kind == "f":
        low, high, purpose = -(2**53), 2**53, "the whole numbers that a float holds exactly"
    else:
        low, high, purpose = (
            np.iinfo(slot.dtype).min,
            np.iinfo(slot.dtype).max,
            f"what {slot.name!r} can hold unless it is declared with floats",
        )
    is_inside = values.min(initial=low) >= low and values.max(initial=low) <= high  # NaN leaves it open.
    if not is_inside and (bad := (values < low) | (values > high)).any():
        raise cell_error(table, key, bad, f"is outside {purpose}, {low} to {high}")
