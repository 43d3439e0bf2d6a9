"""Noisy-OR and noisy-MAX: tables in which each parent acts on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.nodes import SUM_TOLERANCE, State
from bayes_ppl.networks.states import by_state, state_index

type _Row = Mapping[State, float] | Sequence[float]
type _Family = Mapping[str, tuple[State, ...]]

# The spellings by which a state is known to mean that nothing is there.
_ABSENT = frozenset({"no", "none", "false", "absent", "off", "0"})


@dataclass(frozen=True)
class NoisyOr:
    """The table of a two-state effect that any one of its causes can bring about.

    The effect stays absent with probability ``(1 - leak)`` times ``(1 - p)`` for each cause that is present.

    Parameters
    ----------
    causes : mapping
        For each parent, the probability ``p`` that it brings the effect about when it is present. Give a
        mapping by the parent's states to say which of them act; a parent of over two states needs one.
    leak : float
        The probability of the effect when no cause is present.
    absent : label, optional
        The state that means "not there", in the effect and in the parents that have it. It is needed
        unless that state is spelled no, none, false, absent, off or 0.

    Examples
    --------
    >>> net = bp.BayesianNetwork(
    ...     states=dict.fromkeys(["cold", "flu", "fever"], ["yes", "no"]),
    ...     tables={
    ...         "cold": [0.1, 0.9],
    ...         "flu": [0.02, 0.98],
    ...         "fever": bp.NoisyOr({"cold": 0.4, "flu": 0.8}, leak=0.01),
    ...     },
    ... )
    >>> net.table("fever")["yes"].round(4).tolist()
    [0.8812, 0.406, 0.802, 0.01]
    """

    causes: Mapping[str, float | Mapping[State, float]]
    leak: float = 0.0
    absent: State | None = None

    def _table(self, name: str, family: _Family) -> Array:
        _require_causes(name, family, self.causes)
        if len(family[name]) != 2:
            raise InputError(f"A noisy-OR has two states, but {name!r} has {family[name]}. Use NoisyMax.")
        absent, effects = _absent_position(name, family[name], self.absent, is_effect=True), []
        for parent in list(family)[:-1]:
            states, given = family[parent], self.causes[parent]
            if not hasattr(given, "keys"):
                if len(states) != 2:
                    raise InputError(
                        f"{parent!r} has the states {states}, so a noisy-OR must say which act, "
                        f"as in {{{parent!r}: {{{states[-1]!r}: {given!r}}}}}."
                    )
                given = {states[1 - _absent_position(parent, states, self.absent)]: given}
            chances = by_state(parent, states, given, "probabilities", absent=0)
            effects.append(np.array([_chance(name, repr(parent), chance) for chance in chances.tolist()]))
        table = noisy_max_table(effects, _chance(name, "the leak", self.leak))
        return table if absent else table[..., ::-1]


@dataclass(frozen=True)
class NoisyMax:
    """The table of a graded effect: each cause brings about a grade on its own, and the strongest counts.

    The effect's states must be listed in order of strength, with the absent one first or last.

    Parameters
    ----------
    causes : mapping
        For each parent, a mapping from those of its states that act to the distribution of the grade that
        this alone brings about: a list in state order, or a mapping in which the absent state may be left
        out to take the remainder.
    leak : list or mapping, optional
        The distribution of the grade when no cause acts. By default the effect is then absent.
    absent : label, optional
        The effect's weakest state. It is needed unless that is spelled no, none, false, absent, off or 0.

    Examples
    --------
    >>> fever = bp.NoisyMax({"flu": {"yes": {"mild": 0.3, "high": 0.5}}}, leak={"mild": 0.1})
    >>> net = bp.BayesianNetwork(
    ...     states={"flu": ["yes", "no"], "fever": ["none", "mild", "high"]},
    ...     tables={"flu": [0.02, 0.98], "fever": fever},
    ... )
    >>> net.table("fever").loc["yes"].round(2).tolist()
    [0.18, 0.32, 0.5]
    """

    causes: Mapping[str, Mapping[State, _Row]]
    leak: _Row | None = None
    absent: State | None = None

    def _table(self, name: str, family: _Family) -> Array:
        _require_causes(name, family, self.causes)
        states = family[name]
        absent = _absent_position(name, states, self.absent, is_effect=True)
        if absent not in (0, len(states) - 1):
            raise InputError(
                f"List the states of {name!r} by strength, with {states[absent]!r} first or last."
            )
        strongest_first, effects = slice(None, None, 1 if absent else -1), []
        for parent in list(family)[:-1]:
            given = self.causes[parent]
            if not hasattr(given, "items"):
                raise InputError(f"The noisy-MAX of {name!r} must map the states of {parent!r} to rows.")
            rows = np.eye(len(states))[[absent] * len(family[parent])]
            for state, row in given.items():
                grades = _grades(name, states, absent, f"{parent}={state}", row)
                rows[state_index(parent, family[parent], state)] = grades
            effects.append(rows[:, strongest_first])
        leak = _grades(name, states, absent, "the leak", {} if self.leak is None else self.leak)
        return noisy_max_table(effects, leak[strongest_first])[..., strongest_first]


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


def _require_causes(name: str, family: _Family, causes: Mapping[str, object]) -> None:
    if set(causes) != set(family) - {name}:
        raise InputError(
            f"The causes of {name!r} are {list(causes)}, but its parents are {list(family)[:-1]}."
        )


def _absent_position(name: str, states: Sequence[State], absent: State, *, is_effect: bool = False) -> int:
    if absent is not None and (is_effect or absent in states):
        return state_index(name, states, absent)
    known = [position for position, state in enumerate(states) if str(state).casefold() in _ABSENT]
    if len(known) != 1:
        remedy = "absent=" if is_effect else f"a mapping, as in {{{name!r}: {{{states[0]!r}: 0.5}}}}"
        raise InputError(
            f"Which of the states {states} of {name!r} means that it is absent? Say so with {remedy}."
        )
    return known[0]


def _chance(name: str, source: str, value: object) -> Array:
    """The probabilities that the effect is present and absent."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"In the noisy-OR of {name!r}, {source} needs a probability, got {value!r}.")
    return np.array([float(value), 1 - float(value)])


def _grades(name: str, states: Sequence[State], absent: int, source: str, row: _Row) -> Array:
    grades = by_state(name, states, row, "probabilities", absent=0)
    if hasattr(row, "keys") and absent not in [state_index(name, states, state) for state in dict(row)]:
        grades[absent] = max(0, 1 - grades.sum())
    if not (grades.min() >= 0 and abs(grades.sum() - 1) <= SUM_TOLERANCE):
        raise InputError(f"In the noisy-MAX of {name!r}, the row of {source} is no distribution: {row!r}.")
    return grades / grades.sum()
