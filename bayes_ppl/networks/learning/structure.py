"""The nodes of a network that is to be learned, from its edges and the labels in the data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.errors import InputError
from bayes_ppl.networks.building import state_tuple
from bayes_ppl.networks.coding import require_columns, tabulated
from bayes_ppl.networks.elimination.passes import require_memory
from bayes_ppl.networks.nodes import Node, State
from bayes_ppl.networks.states import is_empty
from bayes_ppl.tables import as_frame, fold, is_one_shot
from bayes_ppl.tables.chunks import Source
from bayes_ppl.tables.columns import Table

# Learning holds about this many numbers for each cell of a table.
_COPIES = 8


def uniform_nodes(
    edges: Iterable[tuple[str, str]],
    source: Source,
    states: Mapping[str, Sequence[State]],
    memory_limit: float,
) -> list[Node]:
    """A node for each name in ``edges`` or ``states``. States not declared are those in the data."""
    parents: dict[str, list[str]] = {name: [] for name in states}
    for edge in edges:
        if isinstance(edge, str) or not isinstance(edge, Sequence) or len(edge) != 2:
            raise InputError(f"An edge is a pair (parent, child), got {edge!r}.")
        parents.setdefault(edge[0], [])
        parents.setdefault(edge[1], []).append(edge[0])
    labels = {name: state_tuple(name, listed) for name, listed in states.items()}
    if undeclared := [name for name in parents if name not in labels]:
        labels |= _states_in(source, undeclared)
    shapes = {name: [len(labels[member]) for member in (*own, name)] for name, own in parents.items()}
    require_memory(8 * _COPIES * sum(map(math.prod, shapes.values())), memory_limit)
    return [
        Node(name, labels[name], tuple(parents[name]), np.ones(shape) / max(1, shape[-1]))
        for name, shape in shapes.items()
    ]


def _states_in(source: Source, names: list[str]) -> dict[str, tuple[State, ...]]:
    if is_one_shot(source):
        raise InputError(
            f"An iterator is read only once, so declare the states of {names[0]!r} with states=."
        )
    found = fold(tabulated(source), partial(_labels_in, names))
    states = {}
    for name in names:
        chunks = [labels[name] for labels in found]
        distinct = _distinct(label for labels, _ in chunks for label in labels)
        if not distinct:
            raise InputError(f"The column of {name!r} is empty, so declare its states with states=.")
        is_declared = all(chunk == (chunks[0][0], True) for chunk in chunks)
        states[name] = tuple(distinct if is_declared else sorted(distinct, key=_natural_order))
    return states


def _labels_in(names: list[str], table: Table) -> list[dict[str, tuple[list, bool]]]:
    """Each column's labels, and whether they are its categories. A list of one, since lists add."""
    frame = as_frame(table)
    labels = {}
    for name, column in require_columns(names, frame).items():
        cells = frame[column]
        has_categories = isinstance(cells.dtype, pd.CategoricalDtype)
        labels[name] = (cells.cat.categories if has_categories else cells.unique()).tolist(), has_categories
    return [labels]


def _distinct(labels: Iterable[Any]) -> list[Any]:
    """Without gaps and repeats. A gap turns whole numbers into floats, and stray spaces are no new state."""
    tidy = [label.strip() if isinstance(label, str) else label for label in labels if not is_empty(label)]
    if all(isinstance(label, int | float) and float(label).is_integer() for label in tidy):
        tidy = [int(label) if isinstance(label, float) else label for label in tidy]
    return list(dict.fromkeys(tidy))


def _natural_order(label: object) -> tuple[float, str]:
    text = str(label)
    return (float(text) if text.removeprefix("-").replace(".", "", 1).isdecimal() else math.inf), str(label)
