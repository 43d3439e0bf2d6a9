"""Reading CSV, TSV, Parquet and xlsx files as people save them."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd

from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.files import PathLike
from bayes_ppl.tables.columns import find_column
from bayes_ppl.tables.header import SAMPLE_ROWS, Rows, find_header, first_filled
from bayes_ppl.tables.text import read_text

_DELIMITERS = "\t;,|"


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table, indexed by the row numbers that a spreadsheet would show.

    The cells of a text file stay text, so labels such as NA and 007 survive; only an empty cell is
    missing. ``numbers`` and ``counts`` convert a column once it is known to hold numbers.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', got {decimal!r}.")
    suffix = Path(path).suffix.lower()
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path)
    elif suffix in (".xlsx", ".xlsm"):
        table = _read_workbook(path, sheet, header_row)
    elif suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"Cannot read {suffix} files. Save {path} as xlsx, CSV or Parquet.")
    else:
        table = _read_delimited(path, read_text(path, encoding), delimiter, header_row)
    table.attrs["decimal"] = decimal
    return table


def _read_parquet(path: PathLike) -> pd.DataFrame:
    try:
        table = pd.read_parquet(Path(path).absolute())
    except ValueError as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from error
    table = table.reset_index([name for name in table.index.names if name and name not in table])
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _read_workbook(path: PathLike, sheet: str | None, header_row: int | None) -> pd.DataFrame:
    try:
        sheets = pd.read_excel(
            Path(path).absolute(), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (BadZipFile, KeyError, ParseError, ValueError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}") from error
    if sheet is not None:
        if (name := find_column(sheets, sheet)) is None:
            raise unknown_name("sheet", sheet, sheets)
        sheets = {name: sheets[name]}
    used = {name: grid for name, grid in sheets.items() if grid.size}
    if len(used) > 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, used))}. Choose one with --sheet.")
    grid = next(iter(used.values()), pd.DataFrame())
    grid = grid.map(lambda cell: cell.strip() if isinstance(cell, str) else cell).astype(object)
    rows = grid.head(max(SAMPLE_ROWS, header_row or 0)).fillna("").astype(str).to_numpy().tolist()
    header = _header_position(path, rows, header_row)
    return _name_columns(path, rows[header], grid.iloc[header + 1 :], header)


def _read_delimited(path: PathLike, text: str, delimiter: str | None, header_row: int | None) -> pd.DataFrame:
    if stated := re.match(r"sep=(.)\r?\n", text):  # Excel's own hint, which it does not show as a row.
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    delimiter = {"tab": "\t", r"\t": "\t"}.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"The delimiter must be one character or 'tab', got {delimiter!r}.")
    try:
        delimiter = delimiter or max(_DELIMITERS, key=lambda mark: _regular_rows(text, mark))
        rows = list(_records(text, delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is not a well-formed table: {error}.") from error
    header = _header_position(path, rows, header_row)
    table = _name_columns(path, rows[header], pd.DataFrame(rows[header + 1 :], dtype="str"), header)
    table.attrs["delimiter"] = delimiter
    return table


def _records(text: str, delimiter: str) -> "csv.Reader":
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _regular_rows(text: str, delimiter: str) -> int:
    """How many of the first rows have as many cells as the header, when split at ``delimiter``."""
    rows = list(islice(_records(text[:1_000_000], delimiter), SAMPLE_ROWS))
    header = find_header(rows)
    return 0 if header is None else sum(len(row) == len(rows[header]) for row in rows[header:])


def _header_position(path: PathLike, rows: Rows, header_row: int | None) -> int:
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{path} is empty.")
    if header_row is None:
        found = find_header(rows[:SAMPLE_ROWS])
        return first_filled(rows[:SAMPLE_ROWS]) if found is None else found
    if not 1 <= header_row <= len(rows):
        raise InputError(f"{path} has no row {header_row} to take column names from.")
    return header_row - 1


def _name_columns(path: PathLike, names: Rows | list[str], body: pd.DataFrame, header: int) -> pd.DataFrame:
    """Name the columns, number the rows, and drop those that are empty."""
    body = body.reindex(columns=range(max(len(names), body.shape[1])))
    body = body.apply(lambda cells: cells.str.strip() if cells.dtype == "str" else cells)
    body = body.set_axis(pd.RangeIndex(header + 2, header + 2 + len(body))).mask(lambda cells: cells == "")
    body = body.dropna(how="all").infer_objects()
    named = {position: str(name).strip() for position, name in enumerate(names) if str(name).strip()}
    stray = body.iloc[:, max(named, default=-1) + 1 :].notna().any(axis=1)
    if stray.any():
        raise InputError(
            f"Row {stray.idxmax()} of {path} has more cells than row {header + 1} has column names. Quote "
            "cells that hold the delimiter, or set --header-row or --delimiter."
        )
    return body[list(named)].set_axis(list(named.values()), axis=1)
