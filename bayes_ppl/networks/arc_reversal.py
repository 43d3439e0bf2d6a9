"""Arc reversal: turning edges around so that a posterior can be simulated forward. Needs NumPy alone."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImpossibleEvidenceError, InputError
from bayes_ppl.networks.elimination.ordering import elimination_order
from bayes_ppl.networks.nodes import Node, Nodes, ancestral_set

#: The most entries of all the new tables together, unless a memory limit is given.
MAX_ENTRIES = 5_000_000
# Making a table, or drawing from it, holds four copies.
_BYTES_PER_ENTRY = 4 * 8

type _Scope = tuple[str, ...]


class ReversalTooLargeError(InputError):
    """The reversed tables would be too large."""


def reversed_ancestors(
    nodes: Nodes, observed: Mapping[str, int], first: Sequence[str] = (), memory_limit: float | None = None
) -> list[Node]:
    """New nodes for the unobserved ancestors of the evidence, parents first, whose product is the posterior.

    Eliminating a variable leaves its distribution given those eliminated after it. The unobserved nodes
    in ``first`` are taken in with their ancestors and lead the list, so they form a network of their own.
    """
    ancestors = ancestral_set(nodes, [*observed, *first])
    factors = [_log_factor(node, observed) for node in nodes.values() if node.name in ancestors]
    most = MAX_ENTRIES if memory_limit is None else memory_limit // _BYTES_PER_ENTRY
    families = _families(nodes, [scope for scope, _ in factors], first, most)
    # A table waits under the first of its variables to be eliminated, and a constant under None.
    turn = {name: place for place, name in enumerate(families)}
    waiting = defaultdict(list)
    for scope, table in factors:
        waiting[min(scope, key=turn.__getitem__, default=None)].append((scope, table))
    found = []
    for name, family in families.items():
        joint = sum((_on_axes_of(scope, table, family) for scope, table in waiting.pop(name)), np.zeros(()))
        total = np.logaddexp.reduce(joint, axis=-1)
        parents = family[:-1]
        waiting[min(parents, key=turn.__getitem__, default=None)].append((parents, total))
        # A row of zeros belongs to parents' states that are never drawn.
        table = np.exp(joint - np.where(total > -np.inf, total, 0)[..., None])
        found.append(Node(name, nodes[name].states, parents, table))
    if any(constant == -np.inf for _, constant in waiting[None]):
        raise ImpossibleEvidenceError("The evidence has probability zero.")
    return found[::-1]


def _log_factor(node: Node, observed: Mapping[str, int]) -> tuple[_Scope, Array]:
    family = (*node.parents, node.name)
    with np.errstate(divide="ignore"):
        table = np.log(node.table[tuple(observed.get(name, slice(None)) for name in family)])
    return tuple(name for name in family if name not in observed), table


def _families(nodes: Nodes, scopes: Sequence[_Scope], last: Sequence[str], most: float) -> dict[str, _Scope]:
    """Each variable after its new parents, in the order of elimination; refused if they are too large."""
    names, axis = list(nodes), {name: position for position, name in enumerate(nodes)}
    sizes = [len(node.states) for node in nodes.values()]
    groups, kept = [[axis[name] for name in scope] for scope in scopes], [axis[name] for name in last]
    linked = defaultdict(set)
    for group in groups:
        for variable in group:
            linked[variable].update(group)

    def order() -> Iterator[int]:
        yield from elimination_order(groups, sizes, kept)
        # By this point, the loop below has linked the kept variables through all the others.
        yield from elimination_order([(one, other) for one in kept for other in linked[one]], sizes, ())

    families, entries = {}, 0
    for variable in order():
        parents = linked.pop(variable) - {variable}
        for parent in parents:
            linked[parent].update(parents)
            linked[parent].discard(variable)
        family = families[names[variable]] = tuple(names[member] for member in (*sorted(parents), variable))
        entries += sizes[variable] * prod(sizes[parent] for parent in parents)
        if entries > most:
            raise ReversalTooLargeError(
                f"Treating {', '.join(map(repr, family))} jointly needs over {most:,.0f} table entries, "
                "which is too much memory."
            )
    return families


def _on_axes_of(scope: _Scope, table: Array, family: _Scope) -> Array:
    """A view of the table with one axis for each member of ``family``."""
    expanded = table.reshape(table.shape + (1,) * (len(family) - len(scope)))
    return np.moveaxis(expanded, range(len(scope)), [family.index(name) for name in scope])
