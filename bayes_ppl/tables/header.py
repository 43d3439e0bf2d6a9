"""Finding the column names among the first rows of a sheet, below any title."""

import re
from collections.abc import Sequence
from statistics import median_low

import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike

type TextRows = Sequence[Sequence[str]]

SAMPLE_ROWS = 200  # The header, the delimiter and the sheet are chosen from this many rows.

_NUMBER = re.compile(r"[+\-\u2212]?[\d.,' ]+([eE][+-]?\d+)?")


def header_position(path: PathLike, rows: TextRows, header_row: int | None) -> int:
    """The position of the column names: as the user says (counting from 1), or as they are found."""
    used = [position for position, row in enumerate(rows) if "".join(row).strip()]
    if not used:
        raise InputError(f"{path} is empty.")
    if header_row is None:
        found = find_header(rows)
        return _name_of_single_column(rows, used) if found is None else found
    if header_row - 1 not in used:
        raise InputError(f"Row {header_row} of {path} holds no column names.")
    return header_row - 1


def below_header(grid: pd.DataFrame, names: Sequence[str], header: int) -> pd.DataFrame:
    """The rows below the header, numbered as a spreadsheet shows them. A column with no name is called ""."""
    padded = [*(name.strip() for name in names), *[""] * (grid.shape[1] - len(names))]
    body = grid.iloc[header + 1 :].set_axis(padded, axis=1)
    return body.set_axis(body.index + 1)


def find_header(rows: TextRows) -> int | None:
    """The position of the first row that names two or more columns and is as full as the rows below."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for position, row in enumerate(rows):
        if not filled[position] or not any(_is_name(cell) for cell in row) or row[0].startswith("# "):
            continue
        below = [count for count in filled[position + 1 :] if count]
        # pandas and R leave the column of row labels unnamed.
        width = filled[position] + (not row[0].strip())
        if width >= max(2, median_low(below or [0])) and not _is_title(rows, filled, position):
            # A header with an unnamed column looks too narrow, so this may be the first row of data.
            has_names_above = position > 0 and filled[position - 1] > 1 and is_all_names(rows[position - 1])
            return position - 1 if has_names_above and _is_data(row, rows[position + 1 :]) else position
    return None


def _name_of_single_column(rows: TextRows, used: list[int]) -> int:
    """The first row, unless it is a title: set off by a gap from a name that numbers follow."""
    if len(used) > 2 and used[1] > used[0] + 1:
        second, third = ("".join(rows[position]) for position in used[1:3])
        if _is_name(second) and not _is_name(third):
            return used[1]
    return used[0]


def _is_name(cell: str) -> bool:
    return bool(cell.strip()) and not _NUMBER.fullmatch(cell.strip())


def is_all_names(row: Sequence[str]) -> bool:
    """Whether no cell of the row is a number."""
    return all(_is_name(cell) for cell in row if cell.strip())


def _is_data(row: Sequence[str], below: TextRows) -> bool:
    """Whether a row holds a number, or a value that its column repeats."""
    repeats = (
        cell.strip() and cell == other for later in below for cell, other in zip(row, later, strict=False)
    )
    return not is_all_names(row) or any(repeats)


def _is_title(rows: TextRows, filled: list[int], position: int) -> bool:
    """Whether a gap and a wider row of names follow."""
    gap = next((at for at in range(position, len(rows)) if not filled[at]), len(rows))
    after = next((at for at in range(gap, len(rows)) if filled[at]), None)
    if after is None or filled[after] <= max(filled[position:gap]) + (not rows[position][0].strip()):
        return False
    return is_all_names(rows[after]) and not _is_data(rows[after], rows[after + 1 :])
