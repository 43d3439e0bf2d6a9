"""A query planned once, for hot loops."""

import math
from collections.abc import Mapping

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.networks.elimination.workload import MANY_USES
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, Case, EvidencePattern, read_case
from bayes_ppl.networks.nodes import Node, State
from bayes_ppl.networks.queries import run_case
from bayes_ppl.networks.states import state_index


class PreparedQuery:
    """Call it with a state for each observed variable to get the target's probabilities, in state order.

    Several targets give one axis each. Threads may share it.

    Examples
    --------
    >>> ask = garden.prepare("rain", observed="grass")
    >>> ask({"grass": "wet"}).round(2), ask({"grass": None}).round(2)
    (array([0.69, 0.31]), array([0.2, 0.8]))
    """

    def __init__(
        self,
        engine: Engine,
        targets: tuple[str, ...],
        observed: tuple[str, ...],
        do: tuple[tuple[str, int], ...],
    ) -> None:
        nodes = engine.nodes
        self._engine, self._targets, self._pattern = engine, targets, EvidencePattern(observed, do=do)
        self._shape = tuple(len(nodes[name].states) for name in targets)
        self._positions = [(name, _Positions(nodes[name])) for name in observed]
        self._passes = engine.joint(self._pattern, targets, MANY_USES)

    def __call__(self, evidence: Mapping[str, State]) -> Array:
        try:
            codes = [positions[evidence[name]] for name, positions in self._positions]
        except (KeyError, TypeError, IndexError):
            return self._answer_or_explain(evidence)
        if len(evidence) != len(codes):
            return self._answer_or_explain(evidence)
        case = np.array([codes], CODE)
        answer = self._passes.run_one(case)
        if answer[0] == -math.inf:
            raise Case(self._pattern, case).impossible(self._engine.nodes)
        return answer[1:] if len(self._shape) == 1 else answer[1:].reshape(self._shape)

    def __repr__(self) -> str:
        return f"PreparedQuery(targets={list(self._targets)}, observed={list(self._pattern.observed)})"

    def _answer_or_explain(self, evidence: Mapping[str, State]) -> Array:
        """Explain a mistake, or answer evidence that has a gap or a list of states."""
        nodes, observed = self._engine.nodes, self._pattern.observed
        case = read_case(nodes, evidence)
        named = dict({} if evidence is None else evidence)
        for name in named:
            if name not in observed:
                raise unknown_name("observed variable of this prepared query:", name, observed)
        for name in observed:
            if name not in named:
                raise InputError(f"The evidence leaves out {name!r}. Give it as None if it was not observed.")
        positions = case.positions()
        pattern = EvidencePattern((), observed, self._pattern.do, case.pattern.soft)
        codes = np.array([[positions.get(name, len(nodes[name].states)) for name in observed]], CODE)
        passes = self._engine.joint(pattern, self._targets, MANY_USES)
        return run_case(self._engine, passes, Case(pattern, codes))[1:].reshape(self._shape)


class _Positions(dict[State, int]):
    """The position of each state; another spelling, or a number in a bin, takes a longer look."""

    def __init__(self, node: Node) -> None:
        super().__init__((state, position) for position, state in enumerate(node.states))
        self.node = node

    def __missing__(self, value: State) -> int:
        return state_index(self.node.name, self.node.states, value)
