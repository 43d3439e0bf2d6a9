"""Columns as numbers, however the numbers were spelled."""

from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.tables.columns import Table, cell_error, column

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"]
_SPACERS = " '\u00a0\u202f\u2009\u2019"
_OTHER_MARK = {".": ",", ",": "."}
# The minus sign, and the full-width signs and digits of East Asian keyboards.
_TO_ASCII = {0x2212: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)}


def numbers(table: Table, name: Hashable, *, missing: bool = False, whole: bool = False) -> Array:
    """A column as finite numbers: int64 if it is stored so, else float64. Do not write to the result.

    With ``missing``, empty cells are NaN and not errors. With ``whole``, fractions are errors.
    """
    cells = column(table, name)
    values = _parse_text(table, name, cells, whole) if _is_text(cells) else _as_array(cells, name)
    if values.dtype.kind in "biu" and values.dtype != np.uint64:
        return values.astype(np.int64, copy=False)
    if values.dtype.kind not in "fu":
        values = _parse_mixture(table, name, whole)
    values = values.astype(np.float64, copy=False)
    bad = np.isinf(values) if missing else ~np.isfinite(values)
    if bad.any():
        raise cell_error(table, name, bad, "is not a finite number")
    if whole and (bad := np.floor(values) < values).any():
        raise cell_error(table, name, bad, "is not a whole number")
    return values


def counts(table: Table, name: Hashable, *, missing: bool = False) -> Array:
    """A column of whole numbers, zero or more; otherwise as ``numbers``."""
    values = numbers(table, name, missing=missing, whole=True)
    if (bad := values < 0).any():
        raise cell_error(table, name, bad, "is negative, and a count cannot be")
    return values


def _is_text(cells: object) -> bool:
    return isinstance(cells, pd.Series) and isinstance(cells.dtype, pd.StringDtype)


def _as_array(cells: Any, name: Hashable) -> Array:
    if isinstance(cells, np.ma.MaskedArray):
        return np.ma.filled(cells.astype(float), np.nan)
    try:
        return np.asarray(cells)
    except ValueError as error:
        raise InputError(f"The rows of {name!r} differ in length.") from error


def _parse_mixture(table: Table, name: Hashable, whole: bool) -> Array:
    """Read cells that may each be a number or text, as in a spreadsheet."""
    cells = column(table, name)
    mixed = pd.Series(np.asarray(cells, dtype=object).ravel(), dtype=object)
    is_number = np.array([isinstance(cell, Real | Decimal | np.bool_) for cell in mixed], dtype=bool)
    values = _parse_text(table, name, mixed.mask(is_number).astype("str"), whole)
    return np.where(is_number, mixed.where(is_number).astype(float), values).reshape(np.shape(cells))


def _parse_text(table: Table, name: Hashable, text: pd.Series, whole: bool) -> Array:
    """Read text with the one decimal mark that fits it."""
    stated = getattr(table, "attrs", {}).get("decimal")
    if (
        stated == "."
        or (not stated and _delimiter(table) == ",")
        or not text.str.contains(".", regex=False).any()
    ):
        with suppress(ValueError):  # Most columns need no closer look.
            return _to_floats(text)
    text = _tidy(text)
    misfits = {mark: _misfits(text, mark) for mark in stated or ".,"}
    marks = [mark for mark, bad in misfits.items() if not bad.any()]
    if not marks:
        bad = min(misfits.values(), key=np.count_nonzero)
        raise cell_error(table, name, bad.reshape(np.shape(column(table, name))), "is not a number")
    mark = marks[0] if len(marks) == 1 else _settle_mark(table, name, text, whole)
    digits = text.str.replace(f"[{_OTHER_MARK[mark]}{_SPACERS}]", "", regex=True)
    return _to_floats(digits.str.replace(",", "."))


def _delimiter(table: Table) -> str:
    return getattr(table, "attrs", {}).get("delimiter", ",")


def _to_floats(text: pd.Series) -> Array:
    return text.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def _tidy(text: pd.Series) -> pd.Series:
    if not text.str.isascii().all():
        text = text.str.translate(_TO_ASCII)
    text = text.str.strip().str.lower().replace({"true": "1", "false": "0"})
    return text.mask(text.isin(_MISSING))


def _misfits(text: pd.Series, mark: str) -> Array:
    """The cells that are not numbers if ``mark`` is the decimal mark."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+"
    number = f"[+-]?(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]+)?"
    return (text.notna() & ~text.str.fullmatch(number)).to_numpy(bool)


def _settle_mark(table: Table, name: Hashable, text: pd.Series, whole: bool) -> str:
    """Choose the decimal mark for a column that either would fit, such as one of 60 and 1,200."""
    marked = text.str.contains("[.,]").to_numpy(bool)
    if not marked.any():
        return "."
    seen = "," if "," in text[marked].iloc[0] else "."
    delimiter = _delimiter(table)
    usual = "," if delimiter == ";" else "."
    if seen == "." and delimiter == ",":
        return usual
    if proven := _mark_proven_elsewhere(table):
        return proven
    # A count has no decimals, unless a program pads every number with them.
    if whole and seen != usual and not text.dropna().str.endswith(seen + "000").all():
        return usual
    # Measurements to three decimals.
    if not whole and seen == usual == "." and marked.sum() == text.count():
        return usual
    problem = (
        f"is ambiguous, as {seen!r} may mark decimals or thousands. "
        "Give the decimal mark with --decimal . or --decimal , (decimal= in read_table)"
    )
    raise cell_error(table, name, marked.reshape(np.shape(column(table, name))), problem)


def _mark_proven_elsewhere(table: Table) -> str | None:
    """The decimal mark, if the table's other columns of numbers fit only one."""
    proven = set()
    for _, cells in table.items():
        if _is_text(cells):
            text = _tidy(cells)
            marks = [mark for mark in ".," if not _misfits(text, mark).any()]
            proven.update(marks if len(marks) == 1 else [])
    return proven.pop() if len(proven) == 1 else None
