"""From the columns of a table to totals by item."""

import re
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.row_stats import group_sum
from bayes_ppl.errors import InputError
from bayes_ppl.tables import (
    Source,
    Table,
    as_frame,
    cell_error,
    column,
    counts,
    find_column,
    fold,
    is_chunked,
    numbers,
)
from bayes_ppl.tables.totals import frame_without_totals

# What one review says. A success and a failure are the positions of their columns in the totals.
_MISSING, _SUCCESS, _FAILURE, _UNKNOWN = range(-1, 3)
_GAPS = dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null"], _MISSING)
_OUTCOMES = (
    _GAPS | dict.fromkeys(["1", "true", "yes"], _SUCCESS) | dict.fromkeys(["0", "false", "no"], _FAILURE)
)
_PARTNERS = {
    "successes": ("failures", "trials", "success_value"),
    "events": ("exposure",),
    "stars": ("levels",),
}


@dataclass(frozen=True, eq=False)
class ItemTotals:
    """Totals, a row an item in order of first appearance."""

    labels: pd.Index
    totals: Array
    #: Rows of single reviews whose outcome was empty.
    n_missing: int

    def __add__(self, other: "ItemTotals") -> "ItemTotals":
        first, second = self.labels, other.labels
        joined = first.append(second)
        if first.dtype != second.dtype and joined.tolist() != [*first, *second]:
            joined = pd.Index(
                [*first, *second], object, name=first.name
            )  # As floats, large integers would merge.
        which, labels = _factorize(joined)
        totals = group_sum(np.vstack([self.totals, other.totals]), which, len(labels))
        return ItemTotals(labels, totals, self.n_missing + other.n_missing)


@dataclass(frozen=True)
class DataColumns:
    """Where a table keeps its data. The fields are the arguments of ``rank``."""

    label: Hashable = None
    successes: Hashable = None
    failures: Hashable = None
    trials: Hashable = None
    success_value: object = None
    events: Hashable = None
    exposure: Hashable = None
    stars: Hashable | Sequence[Hashable] = None
    levels: Sequence[float] | None = None

    def __post_init__(self) -> None:
        given = {name for name, value in vars(self).items() if value is not None} - {"label"}
        if len(given & _PARTNERS.keys()) != 1:
            raise InputError("Name the data with exactly one of successes, events and stars.")
        partners = sorted(given - {self.kind})
        if len(partners) > 1 or not set(partners) <= set(_PARTNERS[self.kind]):
            allowed = " or ".join(_PARTNERS[self.kind])
            raise InputError(f"{self.kind} goes with {allowed}, but got {' and '.join(partners)}.")

    @property
    def kind(self) -> str:
        """One of "successes", "events" and "stars"."""
        return next(kind for kind in _PARTNERS if getattr(self, kind) is not None)

    @property
    def star_columns(self) -> list[Hashable]:
        """One column of ratings, or a column of counts for each level."""
        names: Any = self.stars
        return list(names) if pd.api.types.is_list_like(names) else [names]

    def star_levels(self) -> Array:
        """The worth of each level of rating."""
        width = len(self.star_columns)
        if isinstance(self.stars, Mapping | Set) or (
            self.levels is None and _numbered_out_of_order(self.star_columns)
        ):
            raise InputError(
                f"List the columns of stars from the lowest rating up, or give levels; got {self.stars}."
            )
        default = range(1, 6 if width == 1 else width + 1)
        levels = numbers({"levels": list(default if self.levels is None else self.levels)}, "levels")
        if len(set(levels)) < max(len(levels), 2) or width not in (1, len(levels)):
            raise InputError(
                f"levels must be two or more different numbers, one for each column of counts; "
                f"got {levels.tolist()} for {self.star_columns}."
            )
        return levels.astype(float)

    def add_up(self, source: Source) -> ItemTotals:
        """Add up the rows of each item, in one pass."""
        if self.label is None and is_chunked(source):
            raise InputError("Name the column of labels with label=, as each chunk has an index of its own.")
        items = fold(source, self._add_up_chunk)
        if not len(items.labels):
            raise InputError("The table has no rows, so there is nothing to rank.")
        if self.success_value is not None and not items.totals[:, 0].any():
            raise InputError(f"No row of the column {self.successes!r} holds {self.success_value!r}.")
        return items

    def _add_up_chunk(self, chunk: Table) -> ItemTotals:
        table = frame_without_totals(as_frame(chunk))
        which, labels = self._items(table)
        if (parts := self._amounts(table)) is not None:
            return ItemTotals(
                labels, np.stack([group_sum(part, which, len(labels)) for part in parts], axis=1), 0
            )
        if self.kind == "stars":
            level, width = self._star_level(table), len(self.star_levels())
        else:
            level, width = self._outcome_level(table), 2
        # A missing outcome is counted in a column of its own, before the first level.
        cells = which * (width + 1) + (level - _MISSING)
        totals = np.bincount(cells, minlength=len(labels) * (width + 1)).reshape(-1, width + 1)
        return ItemTotals(labels, totals[:, 1:].astype(float), int(totals[:, 0].sum()))

    def _items(self, table: pd.DataFrame) -> tuple[Array, pd.Index]:
        """The position of each row's item, and the items' labels."""
        in_index = self.label == table.index.name and find_column(table, self.label) is None
        labels = table.index.to_flat_index() if self.label is None or in_index else column(table, self.label)
        which, found = _factorize(pd.Index(labels, copy=False))
        if (which < 0).any():
            name = found.name or "index"
            raise cell_error({name: pd.Series(labels.array, table.index)}, name, which < 0, "names no item")
        return which, found

    def _amounts(self, table: pd.DataFrame) -> list[Array] | None:
        """The columns to add up, or None if each row is one review."""
        if self.kind == "events":
            return self._events(table)
        if self.trials is not None:
            successes, trials = counts(table, self.successes), counts(table, self.trials)
            if (excess := successes > trials).any():
                problem = f"is more than the {trials[excess][0]:.0f} trials in {self.trials!r}"
                raise cell_error(table, self.successes, excess, problem)
            return [successes, trials - successes]
        names = self.star_columns if self.failures is None else [self.successes, self.failures]
        if len(names) == 1:
            return None
        if len({column(table, name).name for name in names}) < len(names):
            raise InputError(f"The columns of counts must differ, got {names}.")
        return [counts(table, name) for name in names]

    def _events(self, table: pd.DataFrame) -> list[Array]:
        events = counts(table, self.events)
        exposure = np.ones(len(table)) if self.exposure is None else numbers(table, self.exposure)
        if (bad := (exposure < 0) | ((exposure == 0) & (events > 0))).any():
            raise cell_error(table, self.exposure, bad, "must be positive, or zero in a row without events")
        return [events, exposure]

    def _star_level(self, table: pd.DataFrame) -> Array:
        name, levels = self.star_columns[0], self.star_levels()
        ratings = numbers(table, name, missing=True)
        level = pd.Index(levels).get_indexer(ratings)
        if (bad := (level < 0) & ~np.isnan(ratings)).any():
            listed = ", ".join(f"{level:g}" for level in levels)
            raise cell_error(
                table, name, bad, f"is not one of the levels {listed}. Give your scale as levels"
            )
        return level

    def _outcome_level(self, table: pd.DataFrame) -> Array:
        which, entries = pd.factorize(column(table, self.successes))
        known, otherwise = _OUTCOMES, _UNKNOWN
        if self.success_value is not None:
            known, otherwise = _GAPS | {_word(self.success_value): _SUCCESS}, _FAILURE
        # An empty cell has position -1, and so takes the last level.
        level = np.array([*(known.get(_word(entry), otherwise) for entry in entries), _MISSING])[which]
        if (bad := level == _UNKNOWN).any():
            problem = (
                "is not 1/0, true/false or yes/no. For counts, name the column of failures or trials too; "
                "for other words, give the success value"
            )
            raise cell_error(table, self.successes, bad, problem)
        return level


def _numbered_out_of_order(names: list[Hashable]) -> bool:
    found = [re.findall(r"[0-9]+", str(name)) for name in names]
    firsts = [int(digits[0]) for digits in found if digits]
    return len(firsts) == len(names) and firsts != sorted(firsts)


def _word(entry: object) -> str:
    """An entry as text, the same however a reader typed its column."""
    return str(entry).strip().casefold().removesuffix(".0")


def _factorize(labels: pd.Index) -> tuple[Array, pd.Index]:
    which, found = labels.factorize()
    if isinstance(found, pd.CategoricalIndex):
        found = found.astype(found.categories.dtype)
    if found.dtype == object and found.map(str).has_duplicates:
        # A spreadsheet, or a reader of chunks, can give 7 in one row and "7" in another.
        return _factorize(labels.map(str, na_action="ignore"))
    return which, found.rename(labels.name)
