"""Keeping states that are numbers or booleans, in formats whose labels are all text.

A variable with such states gets the property ``state_types = "int int"``, which other programs ignore.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.declarations import LineError
from bayes_ppl.networks.nodes import Node, State

_PROPERTY = re.compile(r'state_types = "([a-z ]*)"')
_PARSERS: dict[str, Callable[[str], State]] = {
    "str": str,
    "bool": {"True": True, "False": False}.__getitem__,
    "int": int,
    "float": float,
}


def labels_and_properties(node: Node) -> tuple[list[str], list[str]]:
    """The node's states as text, and the properties that a reader needs to restore them."""
    if not isinstance(node.name, str):
        raise InputError(f"A network file names variables by text; rename {node.name!r}.")
    states = [state.item() if isinstance(state, np.generic) else state for state in node.states]
    types = [type(state).__name__ for state in states]
    for state, kind in zip(states, types, strict=True):
        if kind not in _PARSERS:
            raise InputError(
                f"The state {state!r} of {node.name!r} is a {kind}; "
                "a network file keeps only text, numbers and booleans."
            )
    labels = [str(state) for state in states]
    if len(set(labels)) < len(labels):
        raise InputError(f"Two of the states {states} of {node.name!r} would be written alike.")
    return labels, [] if set(types) == {"str"} else [f'state_types = "{" ".join(types)}"']


def typed_states(labels: Sequence[str], properties: Iterable[str], line: int) -> Sequence[State]:
    """The states that a variable's labels stand for."""
    for text in properties:
        if match := _PROPERTY.fullmatch(text.strip()):
            try:
                return [_PARSERS[kind](label) for kind, label in zip(match[1].split(), labels, strict=True)]
            except (KeyError, ValueError):
                raise LineError(line, f"The states do not fit the property {match[0]}.") from None
    return labels
