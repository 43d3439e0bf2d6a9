"""Reading CSV, TSV, Parquet and xlsx files as people save them."""

from pathlib import Path

import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.tables.delimited import read_delimited
from bayes_ppl.tables.text import read_text
from bayes_ppl.tables.totals import without_totals
from bayes_ppl.tables.workbook import read_workbook


def read_table(
    path: PathLike,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    """Read a table, indexed by the row numbers that a spreadsheet would show.

    The cells of a text file stay text, so labels such as NA and 007 survive; only an empty cell is
    missing. ``numbers`` and ``counts`` convert a column once it is known to hold numbers.
    ``keep_empty_rows`` keeps the rows of empty cells, though not the blank lines of a text file.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', got {decimal!r}.")
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"Cannot read {suffix} files. Save {path} as xlsx, CSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path)
    elif suffix in (".xlsx", ".xlsm"):
        table = read_workbook(path, sheet, header_row)
    else:
        table = read_delimited(path, read_text(path, encoding), delimiter, header_row, keep_empty_rows)
    if not keep_empty_rows:
        table = table.dropna(how="all")
    table.attrs["decimal"] = decimal
    return without_totals(path, table.infer_objects())


def _read_parquet(path: PathLike) -> pd.DataFrame:
    try:
        table = pd.read_parquet(Path(path).absolute())  # Absolute, so that pandas takes nothing for a URL.
    except ValueError as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from error
    table = table.reset_index([name for name in table.index.names if name and name not in table])
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
