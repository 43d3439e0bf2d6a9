"""The nodes of a network that is to be learned, from its edges and the values in the data."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bayes_ppl.errors import InputError, abridged
from bayes_ppl.networks.building import state_tuple
from bayes_ppl.networks.coding import tabulated
from bayes_ppl.networks.elimination.passes import require_room
from bayes_ppl.networks.learning.binning import Bins, bins_at, read_bins
from bayes_ppl.networks.learning.column_states import states_in
from bayes_ppl.networks.nodes import MEMORY_LIMIT, Node, State
from bayes_ppl.tables import is_one_shot
from bayes_ppl.tables.chunks import Source

type Edge = tuple[str, str]
type States = Mapping[str, tuple[State, ...]]

# Learning holds about this many numbers for each cell of a table.
_COPIES = 8
# With more cells than this for each row, nearly all of a table is its prior. Small tables are always taken.
_CELLS_PER_ROW, _SMALL_TABLE = 10, 5000


def nodes_to_learn(
    edges: Iterable[Edge],
    source: Source,
    states: Mapping[str, Sequence[State]],
    bins: Bins,
) -> list[Node]:
    """A node for each name in ``edges``, ``states`` or ``bins``. States not declared come from the data."""
    parents = parents_of(edges, [*states, *(bins if isinstance(bins, Mapping) else ())])
    labels, n_rows = choose_states(list(parents), source, states, bins)
    for child, own in parents.items():
        if n_rows is not None and not states.keys() >= {child, *own}:
            require_rows(child, own, labels, n_rows)
    return uniform_nodes(parents, labels)


def parents_of(edges: Iterable[Edge], names: Iterable[str]) -> dict[str, list[str]]:
    """The parents of each of ``names`` and of each variable in an edge."""
    parents: dict[str, list[str]] = {name: [] for name in names}
    for edge in edges:
        if isinstance(edge, str) or not isinstance(edge, Sequence) or len(edge) != 2:
            raise InputError(f"An edge is a pair (parent, child), got {edge!r}.")
        parents.setdefault(edge[0], [])
        parents.setdefault(edge[1], []).append(edge[0])
    return parents


def choose_states(
    names: list[str], source: Source, states: Mapping[str, Sequence[State]], bins: Bins
) -> tuple[States, int | None]:
    """The states of each variable, and the number of rows if the table had to be read for them."""
    default, counts, cuts = read_bins(bins)
    if both := [name for name in (*counts, *cuts) if name in states]:
        raise InputError(f"{both[0]!r} is in both states and bins; give one of them.")
    labels = {name: state_tuple(name, listed) for name, listed in states.items()}
    labels |= {name: bins_at(points) for name, points in cuts.items()}
    undeclared = [name for name in names if name not in labels]
    if not undeclared:
        return labels, None
    if is_one_shot(source):
        raise InputError(
            f"An iterator is read only once, so declare the states of {undeclared[0]!r} with states=, "
            "or its cut points with bins=."
        )
    found, n_rows = states_in(tabulated(source), undeclared, counts, default)
    return labels | found, n_rows


def most_cells(n_rows: int) -> int:
    """The size of the largest table that is learned from so many rows."""
    return max(_SMALL_TABLE, _CELLS_PER_ROW * n_rows)


def require_rows(child: str, parents: Sequence[str], states: States, n_rows: int) -> None:
    """Refuse a table that is too large for the rows."""
    sizes = {name: len(states[name]) for name in (*parents, child)}
    if parents and math.prod(sizes.values()) > most_cells(n_rows):
        listed = abridged([f"{name!r} has {size:,}" for name, size in sizes.items()])
        raise InputError(
            f"The table of {child!r} would have {math.prod(sizes.values()):,} cells, too many for "
            f"{n_rows:,} rows (states: {listed}). Give it fewer parents, or give them fewer states or bins."
        )


def uniform_nodes(parents: Mapping[str, Sequence[str]], states: States) -> list[Node]:
    """The nodes, with uniform tables."""
    shapes = {name: [len(states[member]) for member in (*own, name)] for name, own in parents.items()}
    require_room(8 * _COPIES * sum(map(math.prod, shapes.values())), MEMORY_LIMIT)
    return [
        Node(name, states[name], tuple(parents[name]), np.ones(shape) / max(1, shape[-1]))
        for name, shape in shapes.items()
    ]
