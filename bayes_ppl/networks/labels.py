"""Matching what users write to a node's states. States are labels, never positions."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.errors import unknown_name
from bayes_ppl.networks.nodes import State

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")


def find_state(states: Sequence[State], value: object) -> int | None:
    """The position of the state that equals ``value``, or else of the only one spelled like it.

    Files and command lines hold ``"1"`` and ``"TRUE"`` where a DataFrame holds ``1.0`` and ``True``.
    """
    if not isinstance(value, Hashable):
        return None
    positions = {state: position for position, state in enumerate(states)}
    if value in positions:
        return positions[value]
    wanted = spelling(value)
    alike = [position for position, state in enumerate(states) if spelling(state) == wanted]
    return alike[0] if len(alike) == 1 else None


def state_index(name: str, states: Sequence[State], value: object) -> int:
    """As ``find_state``, but a value that is no state is an error that lists the near matches."""
    position = find_state(states, value)
    if position is None:
        raise unknown_name(f"state of {name!r}:", plain_label(value), states)
    return position


def plain_label(label: object) -> object:
    """A NumPy scalar as the Python value that it prints as."""
    return label.item() if isinstance(label, np.generic) else label


def is_empty(value: Any) -> bool:
    """Whether a cell or a piece of evidence is blank, ``None``, NaN or the like."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def spelling(value: object) -> str:
    """A label as text, without its case, outer spaces or a final ``.0``."""
    text = str(value).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
