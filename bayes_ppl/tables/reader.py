"""Reading CSV, TSV, Parquet and xlsx files as people save them."""

from pathlib import Path

import numpy as np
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
    totals: str | None = None,
    keep_empty_rows: bool = False,
) -> pd.DataFrame:
    r"""Read a CSV, TSV, Parquet or xlsx file. An option is needed only when an error asks for it.

    Parameters
    ----------
    path : str or Path
        The file. Text may be gzipped.
    encoding : str, optional
        For text that is not UTF-8 and has no byte-order mark, such as "cp949".
    delimiter : str, optional
        The character between cells, or "tab".
    decimal : {".", ","}, optional
        The decimal mark.
    header_row : int, optional
        The row of column names, counted from 1.
    sheet : str, optional
        The sheet of a workbook.
    totals : {"keep", "drop"}, optional
        Keep every row, or leave out all that look like totals. By default a row that is labelled as a total
        and adds up is left out with a warning, and a doubtful one is an error.
    keep_empty_rows : bool
        Keep the rows of empty cells, though not the blank lines of a text file.

    Returns
    -------
    DataFrame
        Indexed by the file's row names. Without any, ``attrs["row_numbers"]`` is true and the index holds
        the numbers that a spreadsheet shows. The cells of a text file stay text, so that labels such as
        NA and 007 survive; the functions that take a table convert the columns that they use.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "reviews.csv").write_text(";good;bad\nB;90;10\nA;2;8\n")
    ...     read_table(Path(folder, "reviews.csv"))
      good bad
    B   90  10
    A    2   8
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', got {decimal!r}.")
    if totals not in (None, "keep", "drop"):
        raise InputError(f"totals must be 'keep' or 'drop', got {totals!r}.")
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".zip"):
        raise InputError(f"Cannot read {suffix} files. Save {path} as xlsx, CSV or Parquet.")
    is_workbook = suffix in (".xlsx", ".xlsm")
    if suffix in (".parquet", ".pq"):
        table = _read_parquet(path)
    elif is_workbook:
        table = read_workbook(path, sheet, header_row)
    else:
        table = read_delimited(path, read_text(path, encoding), delimiter, header_row, keep_empty_rows)
    table.attrs["decimal"] = decimal
    named = np.flatnonzero(table.columns != "")
    if not len(named):
        raise InputError(f"{path} has no columns.")
    if totals != "keep":
        table = without_totals(path, table.infer_objects(), drop_doubtful=totals == "drop")
    # In text, a cell beyond the last name means that the row's other cells may have moved.
    if not is_workbook and (is_long := table.iloc[:, named[-1] + 1 :].notna().any(axis=1)).any():
        raise InputError(
            f"Row {is_long.idxmax()} of {path} has more cells than there are column names. "
            "Quote cells that hold the delimiter, or set --header-row or --delimiter."
        )
    body, margin = table.iloc[:, named].infer_objects(), table.iloc[:, : named[0]]
    if not keep_empty_rows:
        body = body.dropna(how="all")
    row_names = _row_names(margin, body.index)
    body.attrs["row_numbers"] = row_names is None
    return body if row_names is None else body.set_axis(row_names)


def _row_names(margin: pd.DataFrame, rows: pd.Index) -> pd.Index | None:
    """The names of ``rows`` from the unnamed columns at a table's left, unless those only count the rows."""
    levels = []
    for _, cells in margin.items():
        names = cells.dropna().infer_objects()
        if names.dtype.kind in "iuf":  # As text, a name cannot be mistaken for a row's number.
            names = names.astype(str).str.removesuffix(".0")
        only_counts = any(
            names.equals(pd.Series(range(first, first + len(names)), names.index).astype(str))
            for first in (0, 1)
            if len(names) and names.iloc[0] == str(first)
        )
        if len(names) and not only_counts:
            levels.append(pd.Index(names.reindex(rows)).rename(None))
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else next(iter(levels), None)


def _read_parquet(path: PathLike) -> pd.DataFrame:
    """The table with its index among its columns, as a CSV file would hold it."""
    try:
        table = pd.read_parquet(Path(path).absolute())  # Absolute, so that pandas takes nothing for a URL.
    except ValueError as error:
        raise InputError(f"{path} is not a Parquet file: {error}") from error
    table = table.reset_index([name for name in table.index.names if name and name not in table])
    if not any(table.index.names) and not table.index.equals(pd.RangeIndex(len(table))):
        table = table.reset_index(names=[""] * table.index.nlevels, allow_duplicates=True)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
