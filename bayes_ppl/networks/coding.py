"""A table of cases as the position of each cell's state."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, UnknownNameError
from bayes_ppl.networks.evidence import CODE, abridged, cell_code
from bayes_ppl.networks.nodes import Node, Nodes
from bayes_ppl.tables import cell_error, find_column
from bayes_ppl.tables.chunks import Source


def tabulated(source: Source) -> Source:
    """A list of cases, each a mapping of single states, as one table; any other source as it is."""
    first = source[0] if isinstance(source, list | tuple) and source else None
    if isinstance(first, Mapping) and not any(map(pd.api.types.is_list_like, first.values())):
        return pd.DataFrame(list(source), dtype=object)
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
            find_column(columns, name)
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
    absent = (
        {str(name).casefold(): node for name, node in nodes.items() if name not in matched} if ignored else {}
    )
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
        row[:] = _cell_codes(nodes[name], frame[column])
        if row.min(initial=0) < 0:
            states = abridged([repr(state) for state in nodes[name].states])
            raise cell_error(frame, column, row < 0, f"is not a state of {name!r}, which has {states}")
    return codes


def distinct_rows(cases: Array, n_codes: Iterable[int]) -> tuple[Array, Array]:
    """The distinct rows of ``cases``, and which of them each row is."""
    keys, room = np.zeros(len(cases), np.int64), 1
    for column, count in zip(cases.T, map(int, n_codes), strict=True):
        if room * count >= 2**63:
            keys, room = pd.factorize(keys)[0], len(cases)
        keys *= count
        keys += column
        room *= count
    which, distinct = pd.factorize(keys)
    example = np.empty(len(distinct), np.intp)
    example[which] = np.arange(len(cases))
    return np.ascontiguousarray(cases[example]), which


def _cell_codes(node: Node, cells: pd.Series) -> Array:
    """The code of each cell; -1 where it is no state."""
    values = cells.array
    if isinstance(values, pd.Categorical):
        which, labels = values.codes, values.categories
    else:
        try:
            which, labels = values.factorize()
        except TypeError as error:
            raise InputError(f"The column {cells.name!r} must hold labels: {error}.") from None
    # pandas marks a gap with -1, which picks the last entry.
    codes = [*(_label_code(node, label) for label in labels.tolist()), len(node.states)]
    return np.array(codes, CODE).take(which)


def _label_code(node: Node, label: object) -> int:
    try:
        return cell_code(node, label)
    except UnknownNameError:
        return -1
