"""What is given in a query: observations, likelihoods and interventions, checked and numbered."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImpossibleEvidenceError, InputError, abridged
from bayes_ppl.networks.nodes import Names, Node, Nodes, State, find_names, find_node, intervened
from bayes_ppl.networks.states import by_state, find_states, is_empty, state_index

type Evidence = Mapping[str, State | Collection[State]] | None
type Interventions = Mapping[str, State] | None
type SoftEvidence = Mapping[str, Mapping[State, float] | Sequence[float]] | None

#: The type of a state's position. A gap is coded as the position after the last state.
CODE = np.int32


class EvidencePattern(NamedTuple):
    """Which variables are given, and how: all that a plan depends on. A case adds a code for each column."""

    #: Observed in every case.
    observed: tuple[str, ...] = ()
    #: Observed in some cases.
    optional: tuple[str, ...] = ()
    #: Names and the positions of the states that they are held at.
    do: tuple[tuple[str, int], ...] = ()
    #: Names and their likelihoods, scaled to a largest value of one.
    soft: tuple[tuple[str, tuple[float, ...]], ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.observed + self.optional


class Case(NamedTuple):
    """One case, as a batch of one row."""

    pattern: EvidencePattern
    codes: Array
    #: The logarithm of what the likelihoods were divided by.
    log_scale: float = 0.0

    def positions(self) -> dict[str, int]:
        """The position of each observed state."""
        return dict(zip(self.pattern.observed, self.codes[0].tolist(), strict=False))

    def impossible(self, nodes: Nodes) -> ImpossibleEvidenceError:
        """The error to raise if this case has probability zero."""
        held = dict(self.pattern.do)
        given = sorted(zip(self.pattern.columns, self.codes[0], strict=True), key=lambda pair: str(pair[0]))
        parts = [
            ("do({}={})" if name in held else "{}={}").format(name, nodes[name].states[code])
            for name, code in given
            if code < len(nodes[name].states)
        ]
        for name, likelihoods in self.pattern.soft:
            allowed = [state for state, value in zip(nodes[name].states, likelihoods, strict=True) if value]
            parts.append(f"{name} among ({abridged(allowed)})")
        return ImpossibleEvidenceError(f"The evidence has probability zero: {abridged(parts)}.")


def read_case(
    nodes: Nodes, evidence: Evidence, soft_evidence: SoftEvidence = None, do: Interventions = None
) -> Case:
    """Check and number one case. A value of ``None`` or NaN in ``evidence`` is no observation.

    A list of states becomes soft evidence, with a likelihood of one for each and zero for the others.
    """
    seen, soft, log_scale = {}, [], 0.0
    for name, value in _items("evidence", evidence):
        node = find_node(nodes, name)
        if _is_several(node, value):
            soft.append((name, _allowing(node, value)))
        elif not is_empty(value) or find_states(node.states, [value])[0] >= 0:
            seen[name] = state_index(name, node.states, value)
    held = read_interventions(nodes, do)
    for name, position in held:
        if seen.setdefault(name, position) != position:
            raise ImpossibleEvidenceError(f"{name!r} is observed in another state than do holds it at.")
    for name, values in _items("soft_evidence", soft_evidence):
        likelihoods = _likelihoods(find_node(nodes, name), values)
        soft.append((name, tuple(likelihoods / likelihoods.max())))
        log_scale += math.log(likelihoods.max())
    observed = tuple(sorted(seen, key=str))
    codes = np.array([[seen[name] for name in observed]], dtype=CODE)
    return Case(EvidencePattern(observed, (), held, tuple(soft)), codes, log_scale)


def as_hard_evidence(nodes: Nodes, case: Case) -> tuple[Nodes, dict[str, int]]:
    """The nodes after any intervention, and the observed positions; soft evidence is an observed child."""
    nodes, observed = dict(intervened(nodes, case.pattern.do)), case.positions()
    for parent, likelihoods in case.pattern.soft:
        name = f"{parent}::evidence"
        while name in nodes:
            name += "_"
        table = np.column_stack([np.subtract(1, likelihoods), likelihoods])
        nodes[name], observed[name] = Node(name, (False, True), (parent,), table), 1
    return nodes, observed


def read_interventions(nodes: Nodes, do: Interventions) -> tuple[tuple[str, int], ...]:
    """Check and number the states that ``do`` sets."""
    return tuple(
        (name, state_index(name, find_node(nodes, name).states, value)) for name, value in _items("do", do)
    )


def read_names(nodes: Nodes, names: Names, kind: str) -> tuple[str, ...]:
    """One variable's name or several, checked."""
    listed = tuple(find_names(nodes, names))
    if len(set(listed)) < len(listed):
        raise InputError(f"A variable is named twice in {kind}: {list(listed)}.")
    return listed


def read_targets(nodes: Nodes, target: Names) -> tuple[str, ...]:
    """The one or more variables asked about."""
    targets = read_names(nodes, target, "the targets")
    if not targets:
        raise InputError("Name at least one target.")
    return targets


def whole_number(name: str, value: object, least: int = 1) -> int:
    """A count that the user gave, checked."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, got {value!r}.")
    return int(value)


def _items(argument: str, mapping: Any) -> Iterable[tuple[str, Any]]:
    if mapping is None:
        return ()
    if not hasattr(mapping, "items") or isinstance(mapping, pd.DataFrame):
        raise InputError(f"{argument} must be a mapping by variable name, got {type(mapping).__name__}.")
    return mapping.items()


def _is_several(node: Node, value: Any) -> bool:
    if isinstance(value, str | Mapping) or (isinstance(value, tuple | frozenset) and value in node.states):
        return False
    return pd.api.types.is_list_like(value)


def _allowing(node: Node, states: Iterable[State]) -> tuple[float, ...]:
    allowed = {state_index(node.name, node.states, state) for state in states}
    if not allowed:
        raise InputError(f"The evidence on {node.name!r} lists no state. Give None if it was not observed.")
    return tuple(float(position in allowed) for position in range(len(node.states)))


def _likelihoods(node: Node, values: Any) -> Array:
    likelihoods = by_state(node.name, node.states, values, "likelihoods")
    if not (np.isfinite(likelihoods).all() and likelihoods.min() >= 0):
        raise InputError(
            f"The likelihoods of {node.name!r} must be finite and not negative, got {likelihoods.tolist()}."
        )
    if not likelihoods.any():
        raise ImpossibleEvidenceError(f"The likelihoods of {node.name!r} are zero for every state.")
    return likelihoods
