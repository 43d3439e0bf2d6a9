"""Matching what users write to a node's states. States are labels, never positions."""

from collections.abc import Sequence

import numpy as np

from bayes_ppl.errors import unknown_name
from bayes_ppl.networks.nodes import State


def state_index(name: str, states: Sequence[State], value: object) -> int:
    """The position of the state that equals ``value``, or else of the only one spelled like it.

    Files and command lines hold ``"1"`` and ``"TRUE"`` where a DataFrame holds ``1.0`` and ``True``.
    """
    if np.ndim(value) == 0 or isinstance(value, tuple):
        if value in states:
            return states.index(value)
        spelling = _spelling(value)
        alike = [index for index, state in enumerate(states) if _spelling(state) == spelling]
        if len(alike) == 1:
            return alike[0]
    raise unknown_name(
        f"state of {name!r}:", value.item() if isinstance(value, np.generic) else value, states
    )


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    return str(value).strip().casefold()
