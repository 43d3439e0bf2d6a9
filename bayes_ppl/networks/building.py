"""Nodes from states, parents and tables in the forms that a person writes, new or as changes to others."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.networks.elimination.passes import require_room
from bayes_ppl.networks.nodes import Names, Node, Nodes, State
from bayes_ppl.networks.noisy import NoisyMax, NoisyOr
from bayes_ppl.networks.states import by_state, plain_label, state_index

type TableForm = Mapping[Any, Any] | pd.DataFrame | ArrayLike | Callable[..., Any] | NoisyOr | NoisyMax
#: The states of each of a node's parents, in order, and then its own.
type _Family = dict[str, tuple[State, ...]]

# Building and checking a table holds four copies of it.
_BYTES_PER_ENTRY = 4 * 8


def build_nodes(
    states: Mapping[str, Sequence[State] | None],
    parents: Mapping[str, Names],
    tables: Mapping[str, TableForm],
    old: Nodes,
    memory_limit: float,
) -> list[Node]:
    """The ``old`` nodes, if any, with these changes. States of ``None`` remove one; missing rows are NaN."""
    labels = {name: node.states for name, node in old.items()}
    for name, listed in states.items():
        if listed is not None or not old:
            labels[name] = state_tuple(name, listed)
        elif labels.pop(name, None) is None:
            raise unknown_name("variable", name, old)
    for name in (*parents, *tables):
        if name not in labels:
            raise unknown_name("variable", name, labels)
    families = {
        name: _family(name, parents.get(name), tables.get(name), old.get(name), labels) for name in labels
    }
    shapes = {name: [len(own) for own in family.values()] for name, family in families.items()}
    new_entries = sum(math.prod(shapes[name]) for name in tables)
    require_room(_BYTES_PER_ENTRY * new_entries, memory_limit, "Give the largest table fewer parents.")
    nodes = []
    for name, family in families.items():
        table = _carried_over(old[name], old, family) if name in old else None
        if name in tables:
            table = _table(name, family, tables[name], table)
        elif table is None:
            cause = "needs a new table, as its states or parents change" if name in old else "has no table"
            raise InputError(f"Node {name!r} {cause}.")
        nodes.append(Node(name, labels[name], tuple(family)[:-1], table))
    return nodes


def state_tuple(name: str, states: Iterable[State] | None) -> tuple[State, ...]:
    """A node's declared states, in order."""
    if states is None or isinstance(states, str | set | frozenset) or not np.iterable(states):
        raise InputError(f"The states of {name!r} must be a list of labels, got {states!r}.")
    return tuple(map(plain_label, states))


def _family(
    name: str, parents: Names | None, form: TableForm | None, old: Node | None, labels: _Family
) -> _Family:
    if parents is None:
        parents = old.parents if old else ()
        if isinstance(form, NoisyOr | NoisyMax) and set(form.causes) != set(parents):
            parents = list(form.causes)
    members = [*([parents] if isinstance(parents, str) else parents), name]
    for position, member in enumerate(members):
        if member not in labels:
            raise unknown_name(f"parent of {name!r}:", member, labels)
        if member in members[:position]:
            problem = "itself as a parent" if member == name else f"the parent {member!r} more than once"
            raise InputError(f"Node {name!r} lists {problem}.")
    return {member: labels[member] for member in members}


def _carried_over(node: Node, old: Nodes, family: _Family) -> Array | None:
    """A node's old table laid out for its new family, with NaN for new states of a parent, if it can be."""
    members = [*node.parents, node.name]
    if set(members) != set(family):
        return None
    table = node.table.transpose([members.index(member) for member in family])
    for axis, (member, states) in enumerate(family.items()):
        before = {state: position for position, state in enumerate(old[member].states)}
        sources = np.array([before.get(state, -1) for state in states], int)
        if _is_renaming(old[member].states, states):
            continue
        if member == node.name and set(states) != set(before):
            return None
        table = table.take(sources, axis)
        np.moveaxis(table, axis, 0)[sources < 0] = np.nan
    return table


def _is_renaming(before: Sequence[State], after: Sequence[State]) -> bool:
    """Whether each state stays, or gets a new name in its place. A bin with other edges is another state."""
    return len(before) == len(after) and all(
        old == new
        or (new not in before and not (isinstance(old, pd.Interval) and isinstance(new, pd.Interval)))
        for old, new in zip(before, after, strict=True)
    )


def _table(name: str, family: _Family, form: Any, old_table: Array | None) -> Array:
    if isinstance(form, NoisyOr | NoisyMax):
        return form._table(name, family)
    if isinstance(form, pd.DataFrame):
        return _from_rows(name, family, _rows_of_frame(name, list(family)[:-1], form), old_table)
    if callable(form):
        return _from_rows(name, family, _rows_of_function(name, family, form), None)
    if len(family) == 1 and (hasattr(form, "keys") or not np.iterable(form)):
        return by_state(name, family[name], form, "probabilities")
    if hasattr(form, "keys"):
        return _from_rows(name, family, form.items(), old_table)
    return _from_array(name, family, form)


def _from_rows(name: str, family: _Family, rows: Iterable[tuple[Any, Any]], old_table: Array | None) -> Array:
    """Rows by their parents' states. The others are the row under the key ``...``, or else as they were."""
    parents = tuple(family)[:-1]
    table = np.full([len(states) for states in family.values()], np.nan)
    is_given, others = np.zeros(table.shape[:-1], bool), table if old_table is None else old_table
    for key, row in rows:
        is_one_state = not isinstance(key, tuple) or (len(parents) == 1 and key in family[parents[0]])
        given = (key,) if is_one_state else key
        if key is not ... and len(given) != len(parents):
            raise InputError(f"The row {key!r} of {name!r} must name one state for each of {parents}.")
        try:
            probabilities = by_state(name, family[name], row, "probabilities")
            if key is ...:
                others = probabilities
                continue
            position = tuple(
                state_index(p, family[p], state) for p, state in zip(parents, given, strict=True)
            )
            if is_given[position]:
                raise InputError("It is given twice.")
            table[position], is_given[position] = probabilities, True
        except InputError as error:
            raise type(error)(f"Row {'...' if key is ... else repr(key)} of {name!r}: {error}") from None
    return np.where(is_given[..., None], table, others)


def _rows_of_frame(name: str, parents: list[str], frame: pd.DataFrame) -> Iterable[tuple[Any, Any]]:
    """Parents are index levels or columns, matched by name; levels with other names go in order."""
    if frame.index.names == [name] or (parents and set(frame.columns.names) == set(parents)):
        frame = frame.T
    if parents and set(parents) <= set(frame.columns):
        frame = frame.set_index(parents)
    levels = list(frame.index.names)
    if len(parents) > 1 and len(levels) == len(parents) and set(levels) == set(parents):
        frame = frame.reorder_levels(parents)
    elif parents and any(level in parents and parents.index(level) != k for k, level in enumerate(levels)):
        raise InputError(f"The rows of the table of {name!r} go by {levels}, but its parents are {parents}.")
    if frame.columns.has_duplicates:
        raise InputError(f"The table of {name!r} has a column twice: {frame.columns.tolist()}.")
    keys = frame.index.tolist() if parents else [()] * len(frame)
    return zip(keys, frame.to_dict("records"), strict=True)


def _rows_of_function(name: str, family: _Family, function: Callable[..., Any]) -> Iterable[tuple[Any, Any]]:
    """Call the function on each combination of the parents' states; a state as its result is certain."""
    *parents, _ = family
    by_name = _takes_names(name, parents, function)
    for key in product(*(family[parent] for parent in parents)):
        named = dict(zip(parents, key, strict=True))
        try:
            row = function(**named) if by_name else function(*key)
            if not pd.api.types.is_list_like(row) or (isinstance(row, tuple) and row in family[name]):
                row = np.arange(len(family[name])) == state_index(name, family[name], row)
        except Exception as error:
            error.add_note(
                f"In the function for the table of {name!r}, which gives a row or a state, at {named}."
            )
            raise
        yield key, row


def _takes_names(name: str, parents: list[str], function: Callable[..., Any]) -> bool:
    """Whether to pass the parents by name. If they go in order, none may land under another's name."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Built-ins such as max have none.
        return False
    try:
        signature.bind(**dict.fromkeys(parents))
    except TypeError:
        pass
    else:
        return True
    try:
        arguments = signature.bind(*parents).arguments
    except TypeError:
        arguments = None
    if arguments is None or any(key in parents and key != value for key, value in arguments.items()):
        raise InputError(
            f"The function for the table of {name!r} takes {signature}, but its parents are {parents}."
        )
    return False


def _from_array(name: str, family: _Family, values: Any) -> Array:
    shape = tuple(len(states) for states in family.values())
    as_rows = (math.prod(shape[:-1]), shape[-1])
    try:
        table = np.array(values, float)
    except (TypeError, ValueError):
        raise InputError(f"The table of {name!r} must hold numbers in rows of equal length.") from None
    if table.shape in (shape, as_rows):
        return table.reshape(shape)
    if len(family) == 1:
        return by_state(name, family[name], values, "probabilities")
    raise InputError(
        f"The table of {name!r} has shape {table.shape}. It needs {as_rows}: a row for each combination of "
        f"the states of {list(family)[:-1]}, the last varying fastest, and a column for each of its own."
    )
