"""What a column holds (labels, codes, measurements or identifiers), and so which states it gets.

All is decided from how often each value occurs in the whole table, so chunks change nothing.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import pairwise
from numbers import Number
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.coding import factorized, require_columns
from bayes_ppl.networks.learning.binning import equal_bins
from bayes_ppl.networks.nodes import State
from bayes_ppl.networks.states import bins_of, is_empty, parse_interval
from bayes_ppl.tables import as_frame, fold, numbers
from bayes_ppl.tables.chunks import Source
from bayes_ppl.tables.columns import Table

# Whole numbers from 0 to this are codes, such as ratings, months or hours.
_LARGEST_CODE = 24
# So are this many distinct whole numbers, or fractions, if they repeat.
_FEW_WHOLE_NUMBERS, _FEW_FRACTIONS = 20, 10
# A column with up to this many labels is never taken for identifiers.
_FEW_LABELS = 20
# Whole numbers that never repeat are identifiers if chance would have given this many equal pairs.
_EXPECTED_TIES = 10

_NUMBER = re.compile(r"\s*[-+\u2212]?(\d[\d.,'\u2019\s]*|[.,]\d+)([eE][-+]?\d+)?\s*")
_WITH_UNIT = re.compile(r"[-+]?[$€£¥₩]\s*-?\d[\d.,]*|[-+]?\d[\d.,]*\s*[%$€£°a-zA-Z]{1,3}")
_LEADING_ZERO = re.compile(r"\s*0\d")
_ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


class _Values(NamedTuple):
    """The distinct values in one chunk of a column, and how often each occurs."""

    distinct: pd.Index
    repeats: Array
    is_categorical: bool
    n_rows: int


def states_in(
    source: Source, names: list[str], bin_counts: Mapping[str, int], default_count: int | None
) -> tuple[dict[str, tuple[State, ...]], int]:
    """The states of some columns, and the number of rows. Those in ``bin_counts`` are always binned."""
    found, states = fold(source, partial(_count_values, names, False)), {}
    for name in names:
        chunks, count = [values[name] for values in found], bin_counts.get(name)
        measured = _as_numbers(name, source, chunks, is_asked=count is not None)
        if measured is not None and (count or not _are_codes(*measured)):
            if not count:
                _refuse_serial_numbers(name, *measured)
            states[name] = equal_bins(*measured, count or default_count)
        else:
            states[name] = _labels(name, chunks, are_codes=measured is not None)
    return states, sum(values[names[0]].n_rows for values in found)


def number_share(labels: Iterable[object]) -> float:
    """The share of some labels that are written as numbers. Any like 007 makes them all codes."""
    listed = [label for label in labels if not is_empty(label)]
    if any(isinstance(label, str) and _LEADING_ZERO.match(label) for label in listed):
        return 0.0
    written = sum(isinstance(label, Number | str) and bool(_NUMBER.fullmatch(str(label))) for label in listed)
    return written / max(1, len(listed))


def _count_values(names: list[str], as_numbers: bool, table: Table) -> list[dict[str, _Values]]:
    """The values of each column. A list of one, since lists add."""
    frame, counted = as_frame(table), {}
    for name, column in require_columns(names, frame).items():
        cells = frame[column]
        # Floats are taken as they are, since ``numbers`` would refuse an infinite one.
        if as_numbers and cells.dtype.kind != "f":
            cells = pd.Series(numbers(frame, column, missing=True))
        which, distinct = factorized(cells)
        repeats = np.bincount(which[which >= 0], minlength=len(distinct))
        counted[name] = _Values(pd.Index(distinct), repeats, cells.dtype == "category", len(frame))
    return [counted]


def _as_numbers(
    name: str, source: Source, chunks: list[_Values], is_asked: bool
) -> tuple[Array, Array] | None:
    """The sorted finite values of a column of numbers, and how often each occurs; None for labels."""
    if not is_asked and any(chunk.is_categorical for chunk in chunks):
        return None
    if any(len(chunk.distinct) and chunk.distinct.dtype.kind not in "iuf" for chunk in chunks):
        labels = {label for chunk in chunks for label in chunk.distinct.tolist()}
        if not is_asked and (len(labels) <= _FEW_FRACTIONS or number_share(labels) <= 0.5):
            return None
        try:
            chunks = [values[name] for values in fold(source, partial(_count_values, [name], True))]
        except InputError as error:
            if not is_asked and len(labels) <= _FEW_LABELS:  # Such as 0 to 11, and "12+".
                return None
            raise InputError(
                f"{error} The column needs numbers to be binned. If that text marks a gap, make the cell "
                "empty (--missing in the command); if it holds labels, make it categorical."
            ) from None
    values, which = np.unique(
        np.concatenate([chunk.distinct.to_numpy(float) for chunk in chunks]), return_inverse=True
    )
    repeats = np.bincount(which, np.concatenate([chunk.repeats for chunk in chunks]))
    is_kept = np.isfinite(values) & (repeats > 0)
    return (values[is_kept], repeats[is_kept]) if is_kept.any() else None


def _are_codes(values: Array, repeats: Array) -> bool:
    is_whole = not (values % 1).any()
    few = min(_FEW_WHOLE_NUMBERS if is_whole else _FEW_FRACTIONS, max(2, repeats.sum() / 2))
    return len(values) <= few or (is_whole and values[0] >= 0 and values[-1] <= _LARGEST_CODE)


def _refuse_serial_numbers(name: str, values: Array, repeats: Array) -> None:
    if (values % 1).any() or len(values) <= _FEW_LABELS:
        return
    expected_ties = math.comb(len(values), 2) / (values[-1] - values[0] + 1)
    if _ID_NAME.search(str(name)) or (repeats.max() == 1 and expected_ties >= _EXPECTED_TIES):
        raise InputError(
            f"The column {name!r} looks like identifiers: it has {len(values):,} different whole numbers in "
            f"{repeats.sum():,.0f} rows. Leave it out or, if they are measurements, name it in bins."
        )


def _labels(name: str, chunks: list[_Values], are_codes: bool) -> tuple[State, ...]:
    """The labels, sorted unless they are the categories of every chunk."""
    repeats: Counter[State] = Counter()
    for chunk in chunks:
        for label, count in zip(chunk.distinct.tolist(), chunk.repeats.tolist(), strict=True):
            if not is_empty(label):
                repeats[label.strip() if isinstance(label, str) else label] += count
    labels, n_used = _tidied(list(repeats)), len(+repeats)
    if not labels:
        raise InputError(f"The column of {name!r} is empty. Leave it out, or declare it with states=.")
    if len(bins := sorted(bins_of(labels).values())) == len(labels):
        for first, second in pairwise(bins):
            if first.overlaps(second):
                raise InputError(f"The bins {first} and {second} of {name!r} overlap. Cut all rows alike.")
    elif not are_codes and n_used > max(_FEW_LABELS, repeats.total() / 2):
        raise InputError(
            f"The column {name!r} looks like identifiers, dates or free text: it has {n_used:,} different "
            f"values in {repeats.total():,} rows, such as {str(labels[0])[:40]!r}. Leave it out."
        )
    elif n_used > _FEW_LABELS and not chunks[0].is_categorical:
        with_unit = [label for label in labels if _WITH_UNIT.fullmatch(str(label))]
        if len(with_unit) > n_used / 2:
            raise InputError(
                f"The column {name!r} holds numbers with a unit, such as {with_unit[0]!r}. Remove the unit "
                "to have them binned or, if they are labels, make the column categorical."
            )
    first_chunk = chunks[0].distinct
    if all(chunk.is_categorical and chunk.distinct.equals(first_chunk) for chunk in chunks):
        return tuple(labels)
    return tuple(bins if len(bins) == len(labels) else sorted(labels, key=_natural_order))


def _tidied(labels: list[State]) -> list[State]:
    """Undo what storage does: a gap turns whole numbers into floats, and a text file intervals into text."""
    if all(isinstance(label, int | float) and float(label).is_integer() for label in labels):
        return [int(label) if isinstance(label, float) else label for label in labels]
    intervals = [parse_interval(label) if isinstance(label, str) else None for label in labels]
    return labels if None in intervals else list(dict.fromkeys(intervals))


def _natural_order(label: object) -> tuple[float, str]:
    text = str(label)
    return (float(text) if text.removeprefix("-").replace(".", "", 1).isdecimal() else math.inf), text
