"""Matching what users write to a node's states. States are labels, never positions.

A state that is a ``pd.Interval`` is a bin, and a number stands for the bin that holds it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, UnknownNameError, abridged, unknown_name
from bayes_ppl.networks.nodes import State
from bayes_ppl.tables.labels import UNKNOWN, Labels

# pandas saves a column of whole numbers this way as soon as it has a gap.
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")
_INTERVAL = re.compile(r"\s*([(\[])([^,]+),([^,]+)([)\]])\s*")
_CLOSED: dict[str, Literal["left", "right", "both", "neither"]] = {
    "(]": "right",
    "[)": "left",
    "[]": "both",
    "()": "neither",
}


def find_states(states: Sequence[State], values: Sequence[object]) -> Array:
    """For each value, the position of the state that equals it, is spelled like it or is its bin.

    It is ``UNKNOWN`` where there is none.
    """
    with suppress(KeyError, TypeError):  # Usually every value is a state as it stands.
        exact = {state: position for position, state in enumerate(states)}
        return np.array([exact[value] for value in values], np.int64)
    labels = Labels(states)
    positions = np.array([_find_label(labels, value) for value in values], np.int64)
    if (unknown := np.flatnonzero(positions < 0)).size and bins_of(states):
        positions[unknown] = find_bins(states, np.array([_as_number(values[k]) for k in unknown.tolist()]))
    return positions


def state_index(name: str, states: Sequence[State], value: object) -> int:
    """As ``find_states`` for one value, but one that is no state is an error that says why."""
    if isinstance(value, str | int) and value in states:
        return states.index(value)
    position = int(find_states(states, [value])[0])
    if position >= 0:
        return position
    if bins_of(states):
        raise UnknownNameError(f"{plain_label(value)!r} {not_a_state(name, states)}.")
    raise unknown_name(f"state of {name!r}:", plain_label(value), states)


def not_a_state(name: str, states: Sequence[State]) -> str:
    """What is wrong with a value that matches no state."""
    if bins_of(states):
        return f"lies in no single bin of {name!r}, which has {abridged(states)}"
    return f"is not a state of {name!r}, which has {abridged([repr(state) for state in states])}"


def bins_of(states: Sequence[State]) -> dict[int, pd.Interval]:
    """The states that are intervals of numbers, by position."""
    return {
        position: state
        for position, state in enumerate(states)
        if isinstance(state, pd.Interval) and pd.api.types.is_number(state.left)
    }


def parse_interval(text: str) -> pd.Interval | None:
    """The interval that prints as this text, if there is one."""
    if bounds := _INTERVAL.fullmatch(text):
        with suppress(ValueError):
            return pd.Interval(float(bounds[2]), float(bounds[3]), _CLOSED[bounds[1] + bounds[4]])
    return None


def find_bins(states: Sequence[State], numbers: Array) -> Array:
    """The position of the bin that holds each float; ``UNKNOWN`` if none does, or several."""
    positions, holders = np.zeros((2, len(numbers)), np.int32)
    for position, interval in bins_of(states).items():
        inside = numbers >= interval.left if interval.closed_left else numbers > interval.left
        inside &= numbers <= interval.right if interval.closed_right else numbers < interval.right
        positions += inside * np.int32(position)
        holders += inside
    return np.where(holders == 1, positions, UNKNOWN)


def by_state(
    name: str, states: Sequence[State], values: Any, kind: str, absent: float | None = None
) -> Array:
    """One number per state, from a sequence in state order or from a mapping or Series by state.

    A state that a mapping leaves out gets ``absent``, or without that is an error.
    """
    if hasattr(values, "keys"):
        placed = {state_index(name, states, state): value for state, value in values.items()}
        if len(placed) < len(values):
            raise InputError(f"The {kind} of {name!r} name a state twice: {list(values.keys())}.")
        left_out = [state for index, state in enumerate(states) if index not in placed]
        if left_out and absent is None:
            raise InputError(f"The {kind} of {name!r} leave out the state {left_out[0]!r}.")
        values = [placed.get(index, absent) for index in range(len(states))]
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The {kind} of {name!r} must be numbers, got {values!r}.") from None
    if numbers.shape != (len(states),):
        raise InputError(f"{name!r} needs {len(states)} {kind}, one for each of {states}, got {values!r}.")
    return numbers


def plain_label(label: object) -> Any:
    """A NumPy scalar as the Python value that it prints as."""
    return label.item() if isinstance(label, np.generic) else label


def is_empty(value: Any) -> bool:
    """Whether a cell or a piece of evidence is blank, ``None``, NaN or the like."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def _find_label(labels: Labels, value: Any) -> int:
    if not pd.api.types.is_hashable(value):
        return UNKNOWN
    position = labels.position(value)
    if position >= 0 and isinstance(labels.labels[position], str) and pd.isna(value) is True:
        return UNKNOWN  # None is a gap, though it is spelled like the state "none".
    if position == UNKNOWN and isinstance(value, str):
        if whole := _WHOLE_NUMBER.fullmatch(value):
            return labels.position(whole[1])
        if (interval := parse_interval(value)) is not None:
            return labels.position(interval)
    return position


def _as_number(value: Any) -> float:
    """A number, or its text, as a float; anything else as NaN."""
    if not isinstance(value, bool | np.bool_):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    return np.nan
