"""Rows of totals and subtotals, which would count the data twice.

A total has two signs: its label says so, and its numbers are the sums of other rows. A row with both is left
out. A row with one is refused if that sign is strong, and otherwise kept. Each is reported.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.tables.header import SAMPLE_ROWS, is_all_names
from bayes_ppl.tables.numeric import numbers

_TOTAL = (
    "(grand|sub|sous|zwischen)?[ -]?(tota+l(s|e|t|es)?|sum|summe|summa|suma|(ins)?gesamt(summe)?"
    "|(gesamt|teil)ergebnis|eindtotaal|razem|celkem|toplam|yhteensä|összesen|итого?|всего"
    "|총?합계|[총소]계|[合総小][計计]|[总總][计計]|المجموع|कुल)( (general|général|geral|complessivo|result))?"
)
# Spaces are listed, since pandas leaves a pattern with \s to Python, which is 30 times slower than Arrow.
_MARK = "[\t-\r \u00a0\u2000-\u200a\u202f\u3000:.*()\\[\\]_-]"
# A label that is a word for a total and nothing else.
_TOTAL_LABEL = f"{_MARK}*({_TOTAL}){_MARK}*"
# "North Total" and "All" may be totals, but so may "Total Recall" be a film.
_POSSIBLE_LABEL = (
    f"({_TOTAL_LABEL}{_MARK}.*|.*{_MARK}{_TOTAL_LABEL}|.+(합계|소계|요약|集計|汇总|ergebnis)"
    "|all|overall|전체|계)"
)
# Sums match by chance about once in their product, so above this they are no accident.
_BEYOND_CHANCE = 1000
_ROUNDING = 1e-6  # By this share a printed sum may be off.
# A report with subtotals is written to be read, so it is short. Larger tables need some other sign.
_REPORT_ROWS = 2000
_FEW_WORDS = 200  # Python matches this many before Arrow has compiled the pattern.


def without_totals(
    path: PathLike,
    table: pd.DataFrame,
    drop_doubtful: bool = False,
    advice: str = "Say what to do with such rows: --totals drop or --totals keep (totals= in read_table).",
) -> pd.DataFrame:
    """Leave out the totals. A doubtful row is an error unless ``drop_doubtful``."""
    called = _has_label(table, _TOTAL_LABEL)
    possible = _has_label(table, _POSSIBLE_LABEL) & ~called
    ends = _ends_with_own_label(table, ~called)
    has_sign = ends or called.any() or possible.any()
    if not (has_sign or len(table) <= _REPORT_ROWS) or not (values := _numbers(table)).size:
        return table
    labelled = called | possible
    matches, of_several = _sums_of_runs(values, labelled)
    # Possible labels are believed only together, as one of many could match by chance.
    if not (_mostly(matches, values)[labelled].all() and of_several[labelled].any()):
        labelled, matches = called.copy(), _sums_of_runs(values, called)[0]
    doubts = dict.fromkeys(
        np.flatnonzero(labelled & ~matches.any(axis=1)).tolist(),
        "is labelled as a total, but is no sum of other rows",
    )
    rest = np.flatnonzero(~labelled & values.any(axis=1))
    for row in rest[_subtotals(values[rest])].tolist():
        doubts[row], labelled[row] = "holds the sums of the rows next to it, as subtotals do", True
    kept = possible & ~labelled
    for row in (row for row in ends if not labelled[row]):
        others = np.delete(values, [row, *np.flatnonzero(labelled)], axis=0)
        match = _equal(others.sum(axis=0), values[row]) & (np.count_nonzero(others, axis=0) > 1)
        is_average = (others <= values[row]).any(axis=0) & (others >= values[row]).any(axis=0)
        if _mostly(match, values[row]) and (match | is_average | (values[row] == 0)).all():
            # Two rows often add up to a third in small examples: 100, 200, 300.
            if len(others) > 2 and _is_beyond_chance(values[row, match]):
                doubts[row], labelled[row] = "holds the sums of the other rows, as a total would", True
            labelled[row] |= possible[row]
            kept[row] = not labelled[row]
    if doubts and not drop_doubtful:
        row, problem = min(doubts.items())
        raise InputError(f"In {path}, {_describe(table.iloc[[row]])} {problem}. {advice}")
    for rows, verdict in ((labelled, "left out as totals"), (kept, "kept as data, but may be totals")):
        if rows.any():
            warnings.warn(f"In {path}, {verdict}: {_describe(table[rows])}.", stacklevel=3)
    return table[~labelled]


def frame_without_totals(table: pd.DataFrame, declared: Iterable[object] = ()) -> pd.DataFrame:
    """The same rule for a DataFrame with a label that suggests a total, unless that label is ``declared``."""
    if "row_numbers" in table.attrs:  # read_table has seen it.
        return table
    text = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    text += [table.iloc[:, position] for position, dtype in enumerate(table.dtypes) if dtype.kind in "OU"]
    searches: dict[str, slice | Array] = {_TOTAL_LABEL: slice(None), _POSSIBLE_LABEL: slice(None)}
    if len(table) > _REPORT_ROWS:  # Searching all its text would take longer than fitting it.
        searches = {_TOTAL_LABEL: np.r_[: _REPORT_ROWS // 2, -_REPORT_ROWS // 2 : 0], "all": np.r_[-1]}
    found = {
        str(word)
        for cells, (pattern, rows) in product(text, searches.items())
        if cells.dtype.kind in "OU"
        for word in cells.array[rows][_matches(cells.array[rows], pattern)]
    }
    if not found or found <= set(map(str, declared)):
        return table
    flat = table.reset_index(drop=pd.api.types.is_numeric_dtype(table.index), allow_duplicates=True)
    kept = without_totals("the table", flat, advice="Drop such rows, or rename those that are data.")
    return table.iloc[kept.index]


def _matches(cells: ExtensionArray, pattern: str) -> Array:
    """Which cells match. A word that a whole column holds, as after a filter, marks no row."""
    try:
        codes, words = cells.astype("str").factorize(use_na_sentinel=False)
    except UnicodeError:  # Arrow takes no binary cells, such as a database's identifiers.
        codes, words = pd.array([str(x).encode(errors="replace").decode() for x in cells], "str").factorize()
    if len(words) >= _FEW_WORDS:
        found = pd.Index(words).str.fullmatch(pattern, case=False, na=False)
    else:
        found = np.array([bool(re.fullmatch(pattern, str(x), re.IGNORECASE)) for x in words.tolist()], bool)
    return found[codes] & (len(words) > 1 or len(cells) == 1)


def _has_label(table: pd.DataFrame, pattern: str) -> Array:
    found = [_matches(cells.array, pattern) for _, cells in table.items() if cells.dtype.kind in "OU"]
    return np.any([np.zeros(len(table), bool), *found], axis=0)


def _ends_with_own_label(table: pd.DataFrame, among: Array) -> list[int]:
    """The first and the last row, if it has a word or a gap that no other row has in that column."""
    rows = np.flatnonzero(among & table.notna().any(axis=1).to_numpy())

    def is_own(cells: pd.Series, row: int) -> bool:
        if pd.isna(cell := cells.iloc[row]) is True:
            return cells.iloc[rows].isna().sum() == 1
        return isinstance(cell, str) and is_all_names([cell]) and (cells == cell).sum() == 1

    ends = rows[[0, -1]].tolist() if len(rows) > 2 else []
    return [row for row in ends if any(is_own(cells, row) for _, cells in table.items())]


def _numbers(table: pd.DataFrame) -> Array:
    """The columns of numbers, with zero for a gap."""
    table = table.loc[:, table.columns != ""]
    table, found = table.set_axis(range(table.shape[1]), axis=1), []
    for position in table:
        for whole in (True, False):  # Being a count can settle what the mark in 1,200 means.
            with suppress(InputError, UnicodeError):
                numbers(table.head(SAMPLE_ROWS), position, missing=True, whole=whole)  # Text fails quickly.
                found.append(np.nan_to_num(numbers(table, position, missing=True, whole=whole)))
                break
    return np.array(found, float).T


def _sums_of_runs(values: Array, is_total: Array) -> tuple[Array, Array]:
    """Which cells are sums of the data rows above or below them, as far as another total or the table's end.

    Also gives those of them that differ from the cells next to them, and so are sums of several rows.
    """
    rows, matches = np.flatnonzero(is_total), np.zeros(values.shape, bool)
    running = np.cumsum(values * ~is_total[:, None], axis=0)
    for position, (own, sums) in enumerate(zip(values[rows].T, running.T, strict=True)):
        stops = np.sort([0, *sums[rows], sums[-1]])
        matches[rows, position] = _equal(sums[-1], own)
        for sign in (-1, 1):
            after = np.searchsorted(stops, sums[rows] + sign * own).clip(1, len(stops) - 1)
            matches[rows, position] |= _equal(sign * (stops[[after - 1, after]] - sums[rows]), own).any(
                axis=0
            )
    padded = np.pad(values * ~is_total[:, None], ((1, 1), (0, 0)))
    return matches, matches & (values != padded[:-2]) & (values != padded[2:])


def _subtotals(values: Array) -> list[int]:
    """The rows of sums, if the table falls into runs of rows that each end, or each begin, with theirs."""
    rows = np.arange(len(values))
    # A grand total at either end belongs to no run.
    for order in (rows, rows[1:], rows[::-1], rows[-2::-1]):
        found, adds, has_several = [], np.ones(values.shape[1], bool), False
        while len(run := values[order[:_REPORT_ROWS]]) > 1:
            # The same two or more columns must add up in every run.
            matches = adds & np.isclose(run[:-1].cumsum(axis=0), run[1:], rtol=_ROUNDING, atol=0)
            ends = np.flatnonzero((matches.sum(axis=1) > 1) & (matches * run[1:]).any(axis=1)) + 1
            if not ends.size:
                break
            found.append(int(order[ends[-1]]))
            order, adds, has_several = (
                order[ends[-1] + 1 :],
                matches[ends[-1] - 1],
                has_several or ends[-1] > 1,
            )
        sums = values[found][:, adds]
        # Every row is a candidate here, so the sums must multiply to more: 10,000.
        if len(order) < 2 <= len(found) and has_several and _is_beyond_chance(abs(sums[sums != 0]) ** 0.75):
            return found
    return []


def _is_beyond_chance(sums: Array) -> bool:
    return np.log(np.abs(sums)).sum() > np.log(_BEYOND_CHANCE)


def _equal(sums: Array, values: Array) -> Array:
    return np.isclose(sums, values, rtol=_ROUNDING, atol=0) & (values != 0)


def _mostly(matches: Array, values: Array) -> Array:
    """Whether at least half of a row's numbers match, or two. The rest may be rates or averages."""
    return matches.sum(axis=-1) >= np.clip(np.count_nonzero(values, axis=-1) / 2, 1, 2)


def _describe(rows: pd.DataFrame, most: int = 5) -> str:
    """The first few rows, each by its number and its first word."""
    words = (
        (
            number,
            next((f" ({cell!r})" for cell in cells if isinstance(cell, str) and is_all_names([cell])), ""),
        )
        for number, *cells in rows.head(most).itertuples(name=None)
    )
    more = f" and {len(rows) - most:,} more" if len(rows) > most else ""
    return ", ".join(f"row {number}{word}" for number, word in words) + more
