"""Finding the column names among the first rows of a sheet, below any title."""

import re
from collections.abc import Sequence
from statistics import median_low

type Rows = Sequence[Sequence[str]]

SAMPLE_ROWS = 200

_NUMBER = re.compile(r"[+\-\u2212]?[\d.,' ]+([eE][+-]?\d+)?")


def find_header(rows: Rows) -> int | None:
    """The position of the first row that names two or more columns and is as full as the rows below."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for position, row in enumerate(rows):
        if not filled[position] or not any(_is_name(cell) for cell in row) or row[0].startswith("# "):
            continue
        below = [count for count in filled[position + 1 :] if count]
        # pandas and R leave the column of row labels unnamed.
        width = filled[position] + (not row[0].strip())
        if width >= max(2, median_low(below or [0])) and not _is_title(rows, filled, position):
            return position
    return None


def first_filled(rows: Rows) -> int:
    """The position of the name of a single column: the last text before its numbers, else the first row."""
    used = [(position, "".join(row)) for position, row in enumerate(rows) if "".join(row).strip()]
    if len(used) > 2 and used[1][0] > used[0][0] + 1 and _is_name(used[1][1]) and not _is_name(used[2][1]):
        return used[1][0]
    return used[0][0] if used else 0


def _is_name(cell: str) -> bool:
    return bool(cell.strip()) and not _NUMBER.fullmatch(cell.strip())


def _is_title(rows: Rows, filled: list[int], position: int) -> bool:
    """Whether a gap and a wider row of names follow."""
    gap = next((at for at in range(position, len(rows)) if not filled[at]), len(rows))
    after = next((at for at in range(gap, len(rows)) if filled[at]), None)
    if after is None or filled[after] <= max(filled[position:gap]) + (not rows[position][0].strip()):
        return False
    return all(_is_name(cell) for cell in rows[after] if cell.strip())
