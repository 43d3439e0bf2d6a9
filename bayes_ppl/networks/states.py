"""Matching what users write to a node's states. States are labels, never positions."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.errors import unknown_name
from bayes_ppl.networks.nodes import State
from bayes_ppl.tables.labels import UNKNOWN, Labels

# pandas saves a column of whole numbers this way as soon as it has a gap.
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0")


def find_state(states: Sequence[State], value: object) -> int:
    """The position of the state that equals ``value`` or is spelled like it, or else ``UNKNOWN``."""
    if not isinstance(value, Hashable):
        return UNKNOWN
    labels = Labels(states)
    position = labels.position(value)
    if position == UNKNOWN and isinstance(value, str) and (whole := _WHOLE_NUMBER.fullmatch(value)):
        return labels.position(whole[1])
    return position


def state_index(name: str, states: Sequence[State], value: object) -> int:
    """As ``find_state``, but a value that is no state is an error that lists the near matches."""
    if isinstance(value, str | int) and value in states:
        return states.index(value)
    position = find_state(states, value)
    if position == UNKNOWN:
        raise unknown_name(f"state of {name!r}:", plain_label(value), states)
    return position


def plain_label(label: object) -> Any:
    """A NumPy scalar as the Python value that it prints as."""
    return label.item() if isinstance(label, np.generic) else label


def is_empty(value: Any) -> bool:
    """Whether a cell or a piece of evidence is blank, ``None``, NaN or the like."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True
