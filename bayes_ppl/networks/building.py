"""Nodes from named states and rows, as a person writes them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.networks.nodes import Node, State
from bayes_ppl.networks.states import by_state, plain_label, state_index


def build_nodes(
    states: Mapping[str, Sequence[State]], parents: Mapping[str, Sequence[str]], tables: Mapping[str, Any]
) -> list[Node]:
    """Lay each table out by its parents' states. Rows that are not given stay NaN."""
    for name in (*parents, *tables):
        if name not in states:
            raise unknown_name("variable", name, states)
    labels = {name: state_tuple(name, listed) for name, listed in states.items()}
    nodes = []
    for name in labels:
        listed = parents.get(name, ())
        own_parents = (listed,) if isinstance(listed, str) else tuple(listed)
        for parent in own_parents:
            if parent not in labels:
                raise unknown_name(f"parent of {name!r}:", parent, labels)
        if name not in tables:
            raise InputError(f"Node {name!r} has no table.")
        nodes.append(Node(name, labels[name], own_parents, _table(name, own_parents, labels, tables[name])))
    return nodes


def state_tuple(name: str, states: Sequence[State]) -> tuple[State, ...]:
    """A node's declared states, in order."""
    if isinstance(states, str | set | frozenset) or not np.iterable(states):
        raise InputError(f"The states of {name!r} must be a list of labels, got {states!r}.")
    return tuple(map(plain_label, states))


def _table(name: str, parents: tuple[str, ...], states: Mapping[str, tuple[State, ...]], rows: Any) -> Array:
    if not parents:
        return by_state(name, states[name], rows, "probabilities")
    if not isinstance(rows, Mapping):
        raise InputError(f"The table of {name!r} must map each state of its parents {parents} to a row.")
    table = np.full([len(states[member]) for member in (*parents, name)], np.nan)
    for key, row in rows.items():
        given = key if isinstance(key, tuple) else (key,)
        if len(given) != len(parents):
            raise InputError(f"The row {key!r} of {name!r} must name one state for each of {parents}.")
        try:
            position = tuple(
                state_index(p, states[p], state) for p, state in zip(parents, given, strict=True)
            )
            if not np.isnan(table[position]).all():
                raise InputError("It is given twice.")
            table[position] = by_state(name, states[name], row, "probabilities")
        except InputError as error:
            raise type(error)(f"Row {key!r} of {name!r}: {error}") from None
    return table
