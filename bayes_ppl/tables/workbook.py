"""Tables in xlsx workbooks."""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.files import PathLike
from bayes_ppl.tables.columns import find_column
from bayes_ppl.tables.header import SAMPLE_ROWS, below_header, find_header, header_position
from bayes_ppl.tables.text import SIZE_LIMIT, too_large_error

type Sheet = list[Sequence[Any]]

_MERGED_CELLS = re.compile(rb"""mergeCell ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")


def read_workbook(path: PathLike, sheet_name: str | None, header_row: int | None) -> pd.DataFrame:
    """The table on the named sheet, or else on the only visible sheet that has one."""
    with _open_sheets(path, formulas=False) as sheets:
        name = _choose_sheet(path, sheets, sheet_name)
        cells = list(sheets[name].values)
        while cells and all(cell is None for cell in cells[-1]):  # Rows that are only formatted.
            cells.pop()
        rows = _as_text(cells[: SAMPLE_ROWS + max(header_row or 0, 0)])
        header = header_position(path, rows, header_row)
        table = below_header(_as_grid(cells).map(_tidy).astype(object), rows[header], header)
        has_gaps = table.drop(columns="", errors="ignore").isna().any(axis=None)
        _fill_merged_labels(table, sheets[name])
    if has_gaps:
        with _open_sheets(path, formulas=True) as sheets:
            _refuse_uncomputed(path, cells, list(sheets[name].values))
    table.attrs["delimiter"] = "\t"  # Like a tab, a workbook says nothing of the decimal mark in its text.
    return table


@contextmanager
def _open_sheets(path: PathLike, formulas: bool) -> Iterator[dict[str, Any]]:
    """openpyxl's sheets by name. pandas would turn errors such as #DIV/0! into empty cells."""
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > SIZE_LIMIT:
                raise too_large_error(path)
        with (
            warnings.catch_warnings(action="ignore"),  # They are about styles and extensions.
            closing(load_workbook(path, read_only=True, data_only=not formulas)) as book,
        ):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
            yield {sheet.title: sheet for sheet in book.worksheets}
    except InputError:
        raise
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}.") from error


def _choose_sheet(path: PathLike, sheets: dict[str, Any], wanted: str | None) -> str:
    if wanted is not None:
        if (name := find_column(sheets, wanted)) is None:
            raise unknown_name("sheet", wanted, sheets)
        return str(name)
    texts = {
        name: _as_text(list(sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)))
        for name, sheet in sheets.items()
    }
    used = [name for name, rows in texts.items() if any(map(any, rows))]
    used = [name for name in used if sheets[name].sheet_state == "visible"] or used
    tables = [name for name in used if find_header(texts[name]) is not None] or used
    if len(tables) > 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, tables))}. Choose one with --sheet.")
    if not tables:
        raise InputError(f"{path} is empty.")
    return tables[0]


def _fill_merged_labels(table: pd.DataFrame, sheet: Any) -> None:
    """Repeat a label in each row that its merged cell spans.

    A number is repeated only in the first column: elsewhere it may be an amount, which would count twice.
    """
    from openpyxl.utils import range_boundaries

    # In read-only mode openpyxl does not list merged cells, and its other mode takes far more memory.
    with sheet._get_source() as source:
        spans = _MERGED_CELLS.findall(source.read())
    first_column = table.notna().any().to_numpy().argmax()
    for span in spans:
        left, top, _, bottom = range_boundaries(span.decode())
        if top in table.index and left <= table.shape[1]:
            row, position = top - table.index[0], left - 1
            label = table.iat[row, position]
            if position == first_column or not isinstance(label, int | float):
                table.iloc[row : row + 1 + bottom - top, position] = label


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
