"""What all four formats write about a variable, and how a network is restored from it.

Names and states are respelled where other programs could not read them. The originals, and what no format
has a place for, go as JSON into a property of the variable, named ``bayes_ppl``, that those programs ignore:

- ``name``: the name as written, and the original;
- ``states``: the original of each label that differs from it;
- ``order``: the variable's place in the network, if the format lists variables in another order;
- ``extras``: what holds only as long as nobody edits the network, such as learned counts;
- ``checksum``: of all variables, tables and extras, to tell whether somebody did.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, islice
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.spelling import XML_TEXT, Spelling
from bayes_ppl.networks.nodes import Node, Nodes, State, topological_order, validated

PROPERTY = "bayes_ppl"

type JsonObject = dict[str, Any]
#: For each variable, by name.
type Extras = Mapping[str, JsonObject]

_OUR_PROPERTY = re.compile(rf'\s*({PROPERTY}|state_types)\s*=\s*"(.*)"\s*', re.DOTALL)
# Version 0.1.0 wrote the type of each state in a property of its own.
_STATE_TYPES: dict[str, Callable[[str], State]] = {
    "str": str,
    "bool": {"True": True, "False": False}.__getitem__,
    "int": int,
    "float": float,
}
_PANDAS_TYPES = ("Interval", "Timestamp", "Timedelta")


class Record(NamedTuple):
    """A variable in the words of one format."""

    name: str
    labels: list[str]
    parents: list[str]
    #: Each distribution as numbers between blanks; the last parent varies fastest.
    rows: list[str]
    #: The value of our property, or nothing if the variable needs none.
    property: str
    #: The name for an editor to show, and the column and row at which to show it.
    title: str
    cell: tuple[int, int]


@dataclass(frozen=True)
class Writer:
    """How one format is written."""

    lines: Callable[[Mapping[str, Record]], Iterator[str]]
    names: Spelling
    states: Spelling
    parents_first: bool = False


class Contents(NamedTuple):
    """What a file holds."""

    nodes: dict[str, Node]
    #: None if the file had extras, and has been edited since.
    extras: Extras | None


def as_records(nodes: Nodes, extras: Extras, writer: Writer) -> dict[str, Record]:
    """The variables as ``writer`` needs them, by their written names."""
    words = dict(zip(nodes, writer.names.words(list(nodes)), strict=True))
    written = {
        name: Node(
            words[name],
            tuple(writer.states.words(node.states)),
            tuple(words[parent] for parent in node.parents),
            node.table,
        )
        for name, node in nodes.items()
    }
    cells = _grid_cells(nodes)
    order = sorted(nodes, key=lambda name: cells[name][1]) if writer.parents_first else list(nodes)
    properties = {name: _originals(node, written[name]) for name, node in nodes.items()}
    if order != list(nodes):
        for place, name in enumerate(nodes):
            properties[name]["order"] = place
    if extras:
        checksum = _checksum((written[name], extras.get(name)) for name in nodes)
        for name, values in extras.items():
            properties[name] |= {"extras": values, "checksum": checksum}
    # pyAgrum names variables by their titles, so a title must not be the written name of another.
    texts = zip(nodes, XML_TEXT.words(list(nodes)), strict=True)
    titles = {name: text if text == str(name) else words[name] for name, text in texts}
    rows = _rows_as_text(nodes)
    return {
        words[name]: Record(
            words[name],
            list(map(str, written[name].states)),
            list(written[name].parents),
            rows[name],
            _escaped(properties[name]) if properties[name] else "",
            titles[name],
            cells[name],
        )
        for name in order
    }


def read_property(labels: Iterable[str], properties: Iterable[str]) -> JsonObject:
    """Find ours among a variable's properties, each of the form ``name = "value"``."""
    for match in filter(None, map(_OUR_PROPERTY.fullmatch, properties)):
        try:
            if match[1] != PROPERTY:
                kinds = zip(match[2].split(), labels, strict=True)
                return {"states": {label: _STATE_TYPES[kind](label) for kind, label in kinds}}
            found = json.loads(unquote(match[2].replace("'", '"')))
            if "name" in found:
                written, original = from_json(found["name"])
                found["name"] = {written: original}
            found["states"] = {label: from_json(state) for label, state in found.get("states", {}).items()}
            return found | {"order": float(found.get("order", "inf"))}
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise InputError(
                f"The property {match[1]!r} is damaged. Delete it to read the variable as it is written."
            ) from None
    return {}


def restored(nodes: dict[str, Node], properties: Mapping[str, JsonObject]) -> Contents:
    """The network that was written. A name or label that was changed in an editor stays as it is there."""
    if not any(properties.values()):
        return Contents(nodes, {})
    names = {word: properties[word].get("name", {}).get(word, word) for word in nodes}
    originals = validated(
        Node(
            names[word],
            tuple(properties[word].get("states", {}).get(label, label) for label in nodes[word].states),
            tuple(names[parent] for parent in nodes[word].parents),
            nodes[word].table,
        )
        for word in sorted(nodes, key=lambda word: properties[word].get("order", np.inf))
    )
    extras = {word: found["extras"] for word, found in properties.items() if "extras" in found}
    checksum = _checksum((node, extras.get(word)) for word, node in nodes.items()) if extras else None
    if any(properties[word].get("checksum") != checksum for word in extras):
        return Contents(originals, None)
    return Contents(originals, {names[word]: values for word, values in extras.items()})


def to_json(value: object) -> object:
    """A name or state, or a tuple of them, in the types that JSON has."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return list(map(to_json, value))
    import pandas as pd

    if isinstance(value, pd.Interval):
        return {"Interval": to_json((value.left, value.right, value.closed))}
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return {type(value).__name__: [str(value)]}
    raise InputError(
        f"{value!r} is a {type(value).__name__}. A file keeps names and states that are text, numbers, "
        "booleans, pandas intervals and times, or tuples of these."
    )


def from_json(value: Any) -> Any:
    """The inverse of ``to_json``."""
    if isinstance(value, list):
        return tuple(map(from_json, value))
    if not isinstance(value, dict):
        return value
    import pandas as pd

    [(kind, arguments)] = value.items()
    return {name: getattr(pd, name) for name in _PANDAS_TYPES}[kind](*from_json(arguments))


def _originals(node: Node, written: Node) -> JsonObject:
    found: JsonObject = {}
    if not _is_text(node.name, written.name):
        found["name"] = to_json((written.name, node.name))
    pairs = zip(written.states, node.states, strict=True)
    if states := {label: to_json(state) for label, state in pairs if not _is_text(state, label)}:
        found["states"] = states
    return found


def _is_text(value: object, text: object) -> bool:
    return isinstance(value, str) and value == text


def _escaped(values: JsonObject) -> str:
    """JSON without the blanks, double quotes, semicolons and equals signs at which other readers stop."""
    return quote(json.dumps(values, separators=(",", ":")), safe='"[]{},:+').replace('"', "'")


def _checksum(variables: Iterable[tuple[Node, JsonObject | None]]) -> str:
    digest = hashlib.sha256()
    # Other programs reorder variables, which changes nothing.
    for node, extras in sorted(variables, key=lambda variable: variable[0].name):
        digest.update(json.dumps([node.name, node.states, node.parents, extras]).encode())
        digest.update(node.table.astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def _grid_cells(nodes: Nodes) -> dict[str, tuple[int, int]]:
    """A column and a row for each variable, below its parents. Editors pile up variables that have none."""
    cells: dict[str, tuple[int, int]] = {}
    filled: Counter[int] = Counter()
    for name in topological_order(nodes):
        row = max((cells[parent][1] + 1 for parent in nodes[name].parents), default=0)
        cells[name] = filled[row], row
        filled[row] += 1
    return cells


def _rows_as_text(nodes: Nodes) -> dict[str, list[str]]:
    # Printing numbers is the slow part of writing, and tables repeat few. Bits tell 0.0 from -0.0.
    bits = np.concatenate([node.table.ravel() for node in nodes.values()]).view(np.int64)
    distinct = np.unique(bits)
    printed = np.array(list(map(repr, distinct.view(float).tolist())), object)
    numbers = iter(printed[np.searchsorted(distinct, bits)].tolist())
    return {
        name: list(map(" ".join, batched(islice(numbers, node.table.size), len(node.states))))
        for name, node in nodes.items()
    }
