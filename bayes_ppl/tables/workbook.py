"""Tables in xlsx workbooks."""

import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.files import PathLike
from bayes_ppl.tables.columns import find_column
from bayes_ppl.tables.header import SAMPLE_ROWS, find_header, header_position, named_table
from bayes_ppl.tables.text import check_size

type Sheet = list[Sequence[Any]]


def read_workbook(path: PathLike, sheet: str | None, header_row: int | None) -> pd.DataFrame:
    """The table on the named sheet, or else on the only sheet that has one."""
    name = _choose_sheet(path, _read_sheets(path, max_rows=SAMPLE_ROWS), sheet)
    cells = _read_sheets(path, only=name)[name]
    while cells and all(cell is None for cell in cells[-1]):  # Rows that are only formatted.
        cells.pop()
    rows = _as_text(cells[: SAMPLE_ROWS + max(header_row or 0, 0)])
    header = header_position(path, rows, header_row)
    table = named_table(_as_grid(cells).map(_tidy), rows[header], header)
    if table.isna().any(axis=None):
        _refuse_uncomputed(path, cells, _read_sheets(path, only=name, formulas=True)[name])
    table.attrs["delimiter"] = "\t"  # Like a tab, a workbook says nothing of the decimal mark in its text.
    return table


def _read_sheets(
    path: PathLike, *, only: str | None = None, max_rows: int | None = None, formulas: bool = False
) -> dict[str, Sheet]:
    """The cells by sheet. pandas would turn errors such as #DIV/0! into empty cells."""
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # They are about styles and extensions.
            closing(load_workbook(path, read_only=True, data_only=not formulas)) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if only in (None, sheet.title)]
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
            return {
                sheet.title: list(sheet.iter_rows(max_row=max_rows, values_only=True)) for sheet in sheets
            }
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}.") from error


def _choose_sheet(path: PathLike, sheets: dict[str, Sheet], wanted: str | None) -> str:
    if wanted is not None:
        if (name := find_column(sheets, wanted)) is None:
            raise unknown_name("sheet", wanted, sheets)
        return str(name)
    texts = {name: _as_text(cells) for name, cells in sheets.items()}
    used = [name for name, rows in texts.items() if any(map(any, rows))]
    tables = [name for name in used if find_header(texts[name]) is not None] or used
    if len(tables) > 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, tables))}. Choose one with --sheet.")
    if not tables:
        raise InputError(f"{path} is empty.")
    return tables[0]


def _refuse_uncomputed(path: PathLike, cells: Sheet, formulas: Sheet) -> None:
    """A script can write a formula without its value, which then looks like an empty cell."""
    is_formula = _as_grid(formulas).map(lambda cell: str(cell).startswith("="))
    is_empty = _as_grid(cells).reindex_like(is_formula).isna()
    # A formula that gives "" is stored the same way, but then other formulas have values.
    if is_formula.any(axis=None) and not (is_formula & ~is_empty).any(axis=None):
        raise InputError(
            f"Row {is_formula.any(axis=1).idxmax() + 1} of {path} has a formula with no stored value. "
            "Open the file in a spreadsheet program and save it again."
        )


def _as_grid(cells: Sheet) -> pd.DataFrame:
    width = max(map(len, cells))
    return pd.DataFrame([[*row, *[None] * (width - len(row))] for row in cells], dtype=object)


def _tidy(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell).strip() or None if isinstance(cell, str) else cell


def _as_text(cells: Sheet) -> list[list[str]]:
    return [["" if cell is None else str(_tidy(cell) or cell) for cell in row] for row in cells]
