"""The record of one node, and the checks that make a set of them a Bayesian network."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name

# Published tables are rounded to two or three digits; a larger gap is a mistake.
SUM_TOLERANCE = 0.01 + 1e-9
#: The most bytes of tables for one job, unless a network sets another limit.
MEMORY_LIMIT = 2 * 2**30

type State = Hashable
#: One variable or several.
type Names = str | Iterable[str]
type Nodes = Mapping[str, Node]


class TableError(InputError):
    """A row of one node's table is not a distribution."""

    #: The node, so that a reader can add where the file declares it.
    name: str


@dataclass(frozen=True, eq=False)
class Node:
    """A variable and its distribution given its parents.

    Examples
    --------
    >>> garden.nodes["rain"]
    Node(name='rain', states=('yes', 'no'), parents=(), table=array([0.2, 0.8]))
    """

    name: str
    states: tuple[State, ...]
    parents: tuple[str, ...]
    #: Axes are ``(*parents, self)``, so the last axis sums to one.
    table: Array


class TableLayout:
    """The cells of all tables as one vector: each table flattened, in the order of the nodes."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        sizes = [node.table.size for node in nodes.values()]
        self.size = sum(sizes)
        self.starts = dict(zip(nodes, accumulate(sizes, initial=0), strict=False))
        self._row_lengths = np.concatenate(
            [np.full(node.table.size // len(node.states), len(node.states)) for node in nodes.values()]
        )
        self._row_starts = self._row_lengths.cumsum() - self._row_lengths

    def tables(self) -> Array:
        """The nodes' own tables."""
        return np.concatenate([node.table.ravel() for node in self.nodes.values()])

    def part(self, values: Array, name: str) -> Array:
        """One node's part of the last axis, shaped like its table."""
        start, table = self.starts[name], self.nodes[name].table
        return values[..., start : start + table.size].reshape(values.shape[:-1] + table.shape)

    def split(self, values: Array) -> dict[str, Array]:
        """Every node's ``part``."""
        return {name: self.part(values, name) for name in self.nodes}

    def row_sums(self, values: Array) -> Array:
        """For each cell, the sum over the states of its node, with the parents as they are."""
        return np.add.reduceat(values, self._row_starts, axis=-1).repeat(self._row_lengths, axis=-1)

    def other_sums(self, values: Array) -> Array:
        """As ``row_sums`` without the cell itself; nothing is subtracted, so a small sum stays precise."""
        sums = np.zeros(values.shape)
        for rows in self.rows_by_length:
            sums[..., rows[:, 1:]] = values[..., rows[:, :-1]].cumsum(axis=-1)
            sums[..., rows[:, -2::-1]] += values[..., rows[:, :0:-1]].cumsum(axis=-1)
        return sums

    def normalised(self, counts: Array) -> Array:
        """The probabilities that counts give; a row without any is uniform."""
        filled = np.where(self.row_sums(counts) > 0, counts, 1.0)
        return filled / self.row_sums(filled)

    @cached_property
    def rows_by_length(self) -> list[Array]:
        """The cells of all rows of each length, as a matrix."""
        lengths = np.unique(self._row_lengths)
        return [self._row_starts[self._row_lengths == length, None] + np.arange(length) for length in lengths]


def validated(nodes: Iterable[Node]) -> dict[str, Node]:
    """Check nodes as a network, and return them by name with normalised, read-only tables.

    A table row of NaN stands for a row that was never given.
    """
    listed = list(nodes)
    if not listed:
        raise InputError("A network needs at least one node.")
    _require_distinct([node.name for node in listed], "The network", "node")
    by_name = {node.name: node for node in listed}
    for node in listed:
        _check_structure(node, by_name)
    topological_order(by_name)
    return {
        node.name: Node(node.name, tuple(node.states), tuple(node.parents), _normalised(node, by_name))
        for node in listed
    }


def find_node(nodes: Nodes, name: str) -> Node:
    """Look a node up, listing near matches if there is none."""
    try:
        return nodes[name]
    except (KeyError, TypeError):
        raise unknown_name("variable", name, nodes) from None


def find_names(nodes: Nodes, names: Names) -> list[str]:
    """One variable's name or several, checked. A tuple may be a name."""
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    listed: Iterable = [names] if is_one or (isinstance(names, Hashable) and names in nodes) else names
    return [find_node(nodes, name).name for name in listed]


def topological_order(nodes: Nodes) -> list[str]:
    """The names, each after its parents."""
    try:
        return list(TopologicalSorter({name: node.parents for name, node in nodes.items()}).static_order())
    except CycleError as error:
        raise InputError(f"The edges form a cycle: {' -> '.join(map(str, error.args[1]))}.") from None


def ancestral_set(nodes: Nodes, names: Iterable[str]) -> set[str]:
    """The given names and all their ancestors."""
    found = set(names)
    pending = list(found)
    while pending:
        for parent in nodes[pending.pop()].parents:
            if parent not in found:
                found.add(parent)
                pending.append(parent)
    return found


def intervened(nodes: Nodes, do: Iterable[tuple[str, int]]) -> Nodes:
    """The nodes with each one in ``do`` cut from its parents and held at the state in that position."""
    held = {}
    for name, position in do:
        states = nodes[name].states
        held[name] = Node(name, states, (), (np.arange(len(states)) == position).astype(float))
    return {**nodes, **held} if held else nodes


def by_variable(nodes: Nodes, values: Array) -> dict[str, Array]:
    """Split an array whose first axis runs over every state of every node, in the order declared."""
    ends = np.cumsum([len(node.states) for node in nodes.values()])
    return dict(zip(nodes, np.split(values, ends[:-1]), strict=True))


def describe_row(nodes: Nodes, node: Node, position: Sequence[int]) -> str:
    """Name one distribution of a table: ``'wet' given sprinkler=on, rain=no``."""
    given = ", ".join(
        f"{parent}={nodes[parent].states[index]}"
        for parent, index in zip(node.parents, position, strict=True)
    )
    return f"{node.name!r} given {given}" if given else repr(node.name)


def _require_distinct(labels: Sequence[Hashable], owner: str, kind: str) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"{owner} lists the {kind} {Counter(labels).most_common(1)[0][0]!r} more than once.")


def _check_structure(node: Node, nodes: Nodes) -> None:
    owner = f"Node {node.name!r}"
    if not len(node.states):
        raise InputError(f"{owner} has no states.")
    _require_distinct(node.states, owner, "state")
    _require_distinct(node.parents, owner, "parent")
    for parent in node.parents:
        if parent not in nodes:
            raise unknown_name(f"parent of {node.name!r}:", parent, nodes)


def _normalised(node: Node, nodes: Nodes) -> Array:
    table = np.array(node.table, dtype=float, order="C")
    shape = tuple(len(nodes[name].states) for name in (*node.parents, node.name))
    if table.shape != shape:
        raise InputError(
            f"The table of {node.name!r} has shape {table.shape}; its parents and states need {shape}."
        )
    sums = table.sum(axis=-1, keepdims=True)
    gap = np.abs(sums - 1)
    if not (gap.max() <= SUM_TOLERANCE and table.min() >= 0):
        valid = (gap <= SUM_TOLERANCE) & (table.min(axis=-1, keepdims=True) >= 0)
        position = tuple(np.argwhere(~valid)[0][:-1])
        error = TableError(_row_fault(table[position], describe_row(nodes, node, position)))
        error.name = node.name
        raise error
    # Rows that are right to rounding stay as they are, so that a file round trip changes no bit.
    np.divide(table, sums, out=table, where=gap > 2 * shape[-1] * sys.float_info.epsilon)
    table.flags.writeable = False
    return table


def _row_fault(row: Array, label: str) -> str:
    if np.isnan(row).all():
        return f"The probabilities of {label} are missing."
    if not (np.isfinite(row).all() and row.min() >= 0):
        return f"The probabilities of {label} must be finite and not negative, got {row.tolist()}."
    return f"The probabilities of {label} sum to {row.sum():.6g}, not 1."
