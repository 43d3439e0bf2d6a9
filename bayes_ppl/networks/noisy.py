"""The arithmetic of a noisy-MAX table. It needs NumPy alone, so that reading a file starts quickly."""

from collections.abc import Sequence

import numpy as np

from bayes_ppl.arrays import Array


def noisy_max_table(effects: Sequence[Array], leak: Array) -> Array:
    """The table, with axes ``(*parents, self)``, in which the earliest of the proposed states wins.

    Each parent proposes a state from the row of its ``effects`` for its own state, and so does the ``leak``.
    """
    # Sums of products, unlike differences of cumulative probabilities, keep a rare state's precision.
    table = leak
    for rows in effects:
        table = table[..., None, :]
        table = table * (rows + _later(rows)) + _later(table) * rows
    return table


def _later(rows: Array) -> Array:
    """For each state, the probability of a later one."""
    later = np.zeros_like(rows, dtype=float)
    later[..., :-1] = rows[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return later
