"""A table of cases as the position of each cell's state."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, UnknownNameError
from bayes_ppl.networks.evidence import CODE, EvidencePattern
from bayes_ppl.networks.nodes import Node, Nodes
from bayes_ppl.networks.states import bins_of, find_bins, find_states, is_empty, not_a_state
from bayes_ppl.tables import cell_error, find_column, numbers
from bayes_ppl.tables.chunks import Source

# The words that ``pd.read_csv`` and ``pd.read_excel`` turn into NaN by default, and that may name a state.
_READ_AS_NAN = frozenset({"None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan"})


def tabulated(source: Source) -> Source:
    """A list of cases, each a mapping of single states, as one table; any other source as it is."""
    first = source[0] if isinstance(source, list | tuple) and source else None
    if isinstance(first, Mapping) and not (first and all(map(pd.api.types.is_list_like, first.values()))):
        names = dict.fromkeys(name for case in source for name in case)
        return pd.DataFrame([names | dict(case) for case in source], dtype=object)
    return source


def match_columns(names: Iterable[str], frame: pd.DataFrame) -> dict[str, Hashable]:
    """The column of each name that has one, forgiving case and spacing, in the order of ``names``."""
    listed, columns = list(names), frame.columns.tolist()
    known, present = set(listed), set(columns)
    # Exact matches are set aside first, for a network may have both an "a" and an "A".
    matched: dict[str, Hashable] = {name: name for name in listed if name in present}
    absent = [name for name in listed if name not in present]
    others = [column for column in columns if column not in known]
    for column in others if absent else ():
        if (name := find_column(absent, column)) is not None:
            matched[name] = find_column(others, name)  # type: ignore[index]
    if len(present) < len(columns):
        for name in matched:
            find_column(columns, name)  # Raises if the table has this column twice.
    return {name: matched[name] for name in listed if name in matched}


def require_columns(names: Collection[str], frame: pd.DataFrame) -> dict[str, Hashable]:
    """As ``match_columns``, for learning, which needs them all."""
    columns = match_columns(names, frame)
    for name in names:
        if name not in columns:
            spare = [str(column) for column in frame.columns if column not in columns.values()]
            near = "".join(f" Is it {column!r}?" for column in get_close_matches(str(name), spare, n=1))
            raise UnknownNameError(
                f"The table has no column {name!r}.{near} To learn a variable that is never observed, "
                "add an empty column."
            )
    return columns


def refuse_misspelt_columns(nodes: Nodes, frame: pd.DataFrame, matched: Mapping[str, Hashable]) -> None:
    """Raise if a column that would be ignored has nearly a node's name, and holds that node's states."""
    used = set(matched.values())
    ignored = [(place, column) for place, column in enumerate(frame.columns.tolist()) if column not in used]
    absent = {str(name).casefold(): node for name, node in nodes.items() if name not in matched}
    for place, column in ignored:
        for near in get_close_matches(str(column).casefold(), absent, cutoff=0.75):
            node = absent[near]
            codes = _cell_codes(node, frame.iloc[:, place])
            if len(codes) and 0 <= codes.min() < len(node.states):
                raise UnknownNameError(
                    f"The column {column!r} is no variable of the network. Did you mean {node.name!r}? "
                    "Rename the column, or drop it."
                )


def encode(nodes: Nodes, frame: pd.DataFrame, columns: Mapping[str, Hashable]) -> Array:
    """The codes, with a row for each of ``columns`` and a column for each case."""
    codes = np.empty((len(columns), len(frame)), CODE)
    for row, (name, column) in zip(codes, columns.items(), strict=True):
        cells = _cells(nodes[name], frame, column)
        row[:] = _cell_codes(nodes[name], cells)
        if row.min(initial=0) < 0:
            raise cell_error(frame, column, row < 0, not_a_state(name, nodes[name].states))
        # read_table, which sets this attribute, keeps every word.
        if "decimal" not in frame.attrs:
            _refuse_lost_states(nodes[name], cells, row)
    return codes


def gaps_in(nodes: Nodes, names: Iterable[str], codes: Array) -> Array:
    """Which of the codes, with a row for each name, are gaps."""
    return codes == np.array([len(nodes[name].states) for name in names], CODE)[:, None]


def as_cases(names: Sequence[str], codes: Array, gaps: Array) -> tuple[EvidencePattern, Array]:
    """The pattern of some codes, with a row for each name, and their transpose in the pattern's order."""
    has_gaps = gaps.any(axis=1)
    observed = np.flatnonzero(~has_gaps).tolist()
    optional = np.flatnonzero(has_gaps & ~gaps.all(axis=1)).tolist()
    pattern = EvidencePattern(tuple(names[k] for k in observed), tuple(names[k] for k in optional))
    return pattern, codes[observed + optional].T


def factorized(cells: pd.Series) -> tuple[Array, ExtensionArray | pd.Index]:
    """Each cell's position among the categories or distinct values, or -1 for a gap; and those values."""
    values = cells.astype(float).array if cells.dtype == np.float16 else cells.array
    if isinstance(values, pd.Categorical):
        return values.codes, values.categories
    try:
        return values.factorize()
    except TypeError as error:
        raise InputError(
            f"The column {cells.name!r} must hold labels or numbers, one state in each cell: {error}."
        ) from None


def _cells(node: Node, frame: pd.DataFrame, column: Hashable) -> pd.Series:
    """A column; for a binned node, text that names no interval is read with the table's decimal mark."""
    cells = frame[column]
    is_binned_text = isinstance(cells.dtype, pd.StringDtype) and len(bins_of(node.states)) == len(node.states)
    if is_binned_text and not cells.str.contains(r"[(\[]").any():
        return pd.Series(numbers(frame, column, missing=True))
    return cells


def _cell_codes(node: Node, cells: pd.Series) -> Array:
    """The code of each cell; negative where it is no state."""
    gap = len(node.states)
    if cells.dtype.kind in "iuf" and len(bins_of(node.states)) == gap:
        floats = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.isnan(floats), gap, find_bins(node.states, floats))
    which, distinct = factorized(cells)
    labels = distinct.tolist()
    found = zip(labels, find_states(node.states, labels).tolist(), strict=True)
    codes = [gap if position < 0 and is_empty(label) else position for label, position in found]
    # pandas marks a gap with -1, which picks the last entry.
    return np.array([*codes, gap], CODE).take(which)


def _refuse_lost_states(node: Node, cells: pd.Series, codes: Array) -> None:
    """Raise if the gaps of a column may be a state, such as "None", that pandas read as NaN."""
    lost = [position for position, state in enumerate(node.states) if state in _READ_AS_NAN]
    if not lost or isinstance(cells.dtype, pd.CategoricalDtype) or np.isin(codes, lost).any():
        return
    if any(isinstance(cell, float) for cell in cells[codes == len(node.states)].unique()):
        state = node.states[lost[0]]
        raise InputError(
            f"The column {cells.name!r} has NaN but never its state {state!r}, which pandas reads as NaN. "
            f"Read the file with keep_default_na=False, or say what is meant: fillna({state!r}) for the "
            "state, fillna('') for not observed."
        )
