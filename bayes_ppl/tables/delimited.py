"""Tables in text, with commas, semicolons, tabs or bars between the cells."""

import csv
import io
import re
import unicodedata
from itertools import islice

import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.tables.header import SAMPLE_ROWS, find_header, header_position, named_table

_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 2**22


def read_delimited(
    path: PathLike, text: str, delimiter: str | None, header_row: int | None, skip_blank_lines: bool
) -> pd.DataFrame:
    """Split text into a table of text. Without ``skip_blank_lines``, such a line is a row of empty cells."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("```"):  # Copied from Markdown. Blank lines keep the row numbers.
        text = re.sub(r"(?m)^```\w*$", "", text)
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's own hint, which it does not show as a row.
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    if delimiter in ("tab", r"\t"):
        delimiter = "\t"
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise InputError(f"The delimiter must be one character or 'tab', got {delimiter!r}.")
    try:
        delimiter = delimiter or max(_DELIMITERS, key=lambda mark: _count_regular_rows(text, mark))
        rows = _first_rows(text, delimiter, SAMPLE_ROWS + max(header_row or 0, 0))
        header = header_position(path, rows, header_row)
        grid = _split(text, delimiter, width=max(map(len, rows)))
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(f"{path} has a quote left open, or a row with too many cells ({cause}).") from error
    table = named_table(grid, rows[header], header)
    _refuse_long_rows(path, grid, rows[header], header)
    if skip_blank_lines and table.isna().all(axis=1).any():
        records = csv.reader(io.StringIO(text), delimiter=delimiter)
        blank = [
            number
            for number, row in enumerate(records, 1)
            if len(row) < 2 and row != [""] and not "".join(row).strip()
        ]
        table = table.drop(blank, errors="ignore")
    table.attrs["delimiter"] = delimiter
    return table


def _first_rows(text: str, delimiter: str, count: int) -> list[list[str]]:
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS])
    return list(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), count))


def _count_regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows have as many cells as the header, when split at ``delimiter``."""
    rows = _first_rows(text, delimiter, SAMPLE_ROWS)
    header = find_header(rows)
    return 0 if header is None else sum(len(row) == len(rows[header]) for row in rows[header:])


def _split(text: str, delimiter: str, width: int) -> pd.DataFrame:
    grid = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        header=None,
        names=range(width),
        dtype="str",
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    )
    grid = grid.apply(lambda cells: cells.str.strip())
    return grid.mask(grid == "")


def _refuse_long_rows(path: PathLike, grid: pd.DataFrame, names: list[str], header: int) -> None:
    """A cell beyond the last name means that the row's other cells may have moved."""
    last = max(position for position, name in enumerate(names) if name.strip())
    is_long = grid.iloc[header + 1 :, last + 1 :].notna().any(axis=1)
    if is_long.any():
        raise InputError(
            f"Row {is_long.idxmax() + 1} of {path} has more cells than row {header + 1} has column names. "
            "Quote cells that hold the delimiter, or set --header-row or --delimiter."
        )
