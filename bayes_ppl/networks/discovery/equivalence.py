"""The edges that point the other way in some graph that fits every table just as well."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Container, Hashable
from itertools import combinations


def undecided_edges[V: Hashable](
    edges: Collection[tuple[V, V]], given: Collection[tuple[V, V]] = ()
) -> list[tuple[V, V]]:
    """The edges of a DAG that are undirected in its equivalence class, once those in ``given`` are fixed.

    Two parents that are not joined decide their edges, and Meek's four rules draw the consequences.
    """
    joined: dict[V, set[V]] = defaultdict(set)
    parents: dict[V, set[V]] = defaultdict(set)
    for parent, child in edges:
        joined[parent].add(child)
        joined[child].add(parent)
        parents[child].add(parent)
    decided: dict[V, set[V]] = defaultdict(set)  # The parents of each variable by decided edges.
    for parent, child in edges:
        if (parent, child) in given or parents[child] - joined[parent] - {parent}:
            decided[child].add(parent)

    def follows(parent: V, child: V) -> bool:
        """Whether the other direction would make a cycle, or a new pair of parents that are not joined."""
        beside = decided[child] & joined[parent]
        return bool(
            decided[parent] - joined[child]
            or any(parent in decided[other] for other in beside)
            or any(a not in joined[b] and not {a, b} <= parents[parent] for a, b in combinations(beside, 2))
            or any((decided[other] & joined[parent]) - joined[child] for other in beside)
        )

    undecided = [(parent, child) for parent, child in edges if parent not in decided[child]]
    while found := {edge for edge in undecided if follows(*edge)}:
        for parent, child in found:
            decided[child].add(parent)
        undecided = [edge for edge in undecided if edge not in found]
    return undecided


def warn_if_undecided(undecided: Collection[tuple[str, str]], intervened: Container[str]) -> None:
    """Warn of an intervention whose effect hangs on a direction that the data did not decide."""
    for parent, child in undecided:
        if parent in intervened or child in intervened:
            warnings.warn(
                f"The data could not decide whether {parent!r} -> {child!r} or the reverse, and this "
                "intervention depends on it. Give discover the direction that you know, with required=.",
                stacklevel=4,  # The caller of the network's method.
            )
            return
