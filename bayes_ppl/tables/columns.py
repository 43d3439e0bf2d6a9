"""Finding a column by name, and naming a cell in an error."""

import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name

type Table = pd.DataFrame | Mapping[Any, Any]


def plain_name(name: object) -> str:
    """A name without its case, spaces, hyphens and underscores."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold()
    return "".join(folded.replace("_", " ").replace("-", " ").split())


def find_column(names: Iterable[Hashable], name: Hashable) -> Hashable | None:
    """The one of ``names`` (or of a table's columns) that is ``name``, or is but for case and spacing."""
    known = list(names)
    matches = [other for other in known if other == name]
    if not matches:
        wanted = plain_name(name)
        matches = [other for other in known if plain_name(other) == wanted]
    if len(matches) > 1:
        raise InputError(f"More than one column could be {name!r}: {', '.join(map(repr, matches))}.")
    return matches[0] if matches else None


def column(table: Table, name: Hashable) -> Any:
    """The column called ``name``, whatever its case and spacing."""
    found = find_column(table.keys(), name)
    if found is None:
        raise unknown_name("column", name, table.keys())
    return table[found]


def as_frame(table: Table) -> pd.DataFrame:
    """A DataFrame as it is, or a mapping of columns as a DataFrame."""
    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, Mapping):
        raise InputError(f"Expected a DataFrame or a mapping of columns, got {type(table).__name__}.")
    try:
        return pd.DataFrame(dict(table))
    except ValueError as error:
        raise InputError(f"The columns do not form a table: {error}.") from error


def cell_error(table: Table, name: Hashable, bad: Array, problem: str) -> InputError:
    """The error for the first cell that ``bad`` marks: "Row 3, column 'x': -4 <problem>."

    A row goes by its index label, which in a file is its name or else the number that a spreadsheet shows.
    """
    cells = column(table, name)
    position: tuple[Any, ...] = np.unravel_index(np.argmax(bad), np.shape(bad))
    if isinstance(cells, pd.Series):
        row, value, name = cells.index[position[0]], cells.iloc[position[0]], cells.name or name
    else:
        cells = np.atleast_1d(cells)
        position = position[: cells.ndim] or (0,)
        row, value = position[0], cells[position]
    if np.ndim(value) == 0 and pd.isna(value):
        shown = "an empty cell"
    else:
        shown = repr(str(value)) if isinstance(value, str) else str(value)
    if isinstance(row, str) and row.isdigit():
        row = f"named {row!r}"  # Not to be taken for the row's number.
    others = np.count_nonzero(bad) - 1
    more = f" ({others:,} more like it.)" if others else ""
    return InputError(f"Row {row}, column {name!r}: {shown} {problem}.{more}")
