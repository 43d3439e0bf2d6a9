"""A network's nodes together with the plans made for it so far."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.networks.elimination.passes import Passes
from bayes_ppl.networks.elimination.workload import FEW_USES, Workload
from bayes_ppl.networks.evidence import CODE, Case, EvidencePattern
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.nodes import Nodes, TableLayout
from bayes_ppl.networks.states import bins_of

# The most plans that a network keeps.
_MOST_KEPT = 128
# Below this many multiplications, a pass over the whole network is quicker than planning a smaller one.
_SMALL_NETWORK = 300_000
# In such a pass a node costs about this many multiplications, whatever the size of its table.
_NODE_COST = 500
# That plan must leave room for others, so the memory limit needs this many bytes for each multiplication.
_BYTES_PER_MULTIPLICATION = 1000


class Engine:
    """Makes each plan once, and keeps the latest ones while they fit in the memory limit together."""

    def __init__(self, nodes: Nodes, memory_limit: float) -> None:
        self.nodes, self.memory_limit = nodes, memory_limit
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.Lock()
        self._first_pattern: EvidencePattern | None = None

    def __reduce__(self) -> tuple[type, tuple[Nodes, float]]:
        return Engine, (self.nodes, self.memory_limit)

    def remember[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """``make()``, or what it gave for this key before."""
        value = self._kept.get(key)
        if value is None:
            value = make()
            with self._lock:
                self._kept[key] = value
                while len(self._kept) > _MOST_KEPT or (len(self._kept) > 1 and self._is_full()):
                    del self._kept[next(iter(self._kept))]
        return value

    def joint(self, pattern: EvidencePattern, targets: tuple[str, ...], uses: int = FEW_USES) -> Passes:
        """Passes for the probability of a case and the joint distribution of ``targets``."""

        def make() -> Passes:
            factors = factors_for(self.nodes, pattern, targets)
            return Passes(factors.plan(targets, Workload(uses)), factors.tables, self.memory_limit)

        return self.remember(("joint", pattern, targets, uses), make)

    def marginals(self, pattern: EvidencePattern) -> Passes:
        """Passes for the distribution of each node that is not always observed, in the order declared."""

        def make() -> Passes:
            factors = factors_for(self.nodes, pattern, prune=False)
            # Planning for more uses delays the first answer, and hardly speeds up a backward pass.
            return Passes(factors.plan_marginals(Workload(uses=1)), factors.tables, self.memory_limit)

        return self.remember(("marginals", pattern), make)

    def traced(self, pattern: EvidencePattern) -> Passes:
        """Passes that complete a case. Their store begins with the table of every node."""

        def make() -> Passes:
            factors = factors_for(self.nodes, pattern, prune=False)
            plan = factors.plan((), Workload(FEW_USES, constant=False, traced=True))
            return Passes(plan, factors.tables, self.memory_limit)

        return self.remember(("traced", pattern), make)

    def generalised_unless_first(self, case: Case) -> Case:
        """Most networks are asked about one set of observed variables, whose own plan is quicker to make."""
        self._first_pattern = self._first_pattern or case.pattern
        return case if case.pattern == self._first_pattern else self.generalised(case)

    def generalised(self, case: Case) -> Case:
        """In a small network, the case with every node optional, so that one plan serves any evidence."""
        if case.pattern.do or case.pattern.soft or not self._is_small:
            return case
        codes = self.n_states[None].copy()
        codes[0, [self.numbers[name] for name in case.pattern.observed]] = case.codes[0]
        return Case(EvidencePattern(optional=tuple(self.nodes)), codes)

    def state_labels(self, targets: tuple[str, ...]) -> pd.Index:
        """The states of one target, or every combination of those of several."""

        def make() -> pd.Index:
            levels = [pd.Index(self.nodes[name].states, name=name, tupleize_cols=False) for name in targets]
            return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)

        # A copy, because the names of an index can be changed in place.
        return self.remember(("labels", targets), make).copy()

    @cached_property
    def all_states(self) -> pd.MultiIndex:
        """Every ``(variable, state)``, in the order declared."""
        levels: list[dict[Hashable, int]] = [self.numbers, {}]  # type: ignore[list-item]
        states = [state for node in self.nodes.values() for state in node.states]
        codes = [levels[1].setdefault(state, len(levels[1])) for state in states]
        return pd.MultiIndex(
            [_level(list(level)) for level in levels],
            [np.repeat(np.arange(len(self.nodes)), self.n_states), codes],
            names=["variable", "state"],
            verify_integrity=False,
        )

    @cached_property
    def first_states(self) -> np.ndarray:
        """Where each node's states begin in ``all_states``."""
        return self.n_states.cumsum() - self.n_states

    @cached_property
    def layout(self) -> TableLayout:
        """Where each table lies in the vector of all cells."""
        return TableLayout(self.nodes)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The position of each node in the order declared."""
        return {name: number for number, name in enumerate(self.nodes)}

    @cached_property
    def n_states(self) -> np.ndarray:
        """How many states each node has, which is also the code of a gap."""
        return np.array([len(node.states) for node in self.nodes.values()], dtype=CODE)

    @cached_property
    def _is_small(self) -> bool:
        most = min(_SMALL_NETWORK, self.memory_limit / _BYTES_PER_MULTIPLICATION)
        if sum(node.table.size + _NODE_COST for node in self.nodes.values()) > most:
            return False
        factors = factors_for(self.nodes, EvidencePattern(), prune=False)
        return factors.plan((), Workload(1, constant=False)).multiplications() <= most

    def _is_full(self) -> bool:
        return sum(getattr(value, "nbytes", 0) for value in self._kept.values()) > self.memory_limit


def _level(labels: list[Hashable]) -> pd.Index:
    """The bins of different variables overlap, which pandas allows only among plain objects."""
    return pd.Index(labels, object if bins_of(labels) else None, tupleize_cols=False)
