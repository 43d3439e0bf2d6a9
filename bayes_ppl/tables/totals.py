"""The row of totals that a spreadsheet often ends with, which would count all the data twice."""

from contextlib import suppress

import numpy as np
import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.tables.columns import plain_name
from bayes_ppl.tables.numeric import numbers

_WORDS = {
    "total",
    "totals",
    "grandtotal",
    "sum",
    "all",
    "gesamt",
    "summe",
    "합계",
    "총계",
    "총합계",
    "계",
    "전체",
}


def without_totals(path: PathLike, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the last row if it is called a total and its numbers are the sums of their columns."""
    last = table.iloc[-1] if len(table) > 2 else pd.Series()
    labelled = [name for name, cell in last.items() if plain_name(cell).rstrip(":") in _WORDS]
    if not labelled:
        return table
    sums = []
    for name in table.columns.drop(labelled):
        with suppress(InputError):  # A column of text.
            values = numbers(table, name, missing=True)
            if values[-1] and not np.isnan(values[-1]):
                sums.append(np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-6, atol=0))
    if any(sums) and not all(sums):
        raise InputError(f"Row {table.index[-1]} of {path} looks like a row of totals. Delete or rename it.")
    return table.iloc[:-1] if any(sums) else table
