"""The tables whose product is the probability of a case, with their axes numbered for a plan."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.elimination.plan import Axes, Plan, add_backward_pass, forward_plan
from bayes_ppl.networks.elimination.workload import Workload
from bayes_ppl.networks.evidence import EvidencePattern
from bayes_ppl.networks.nodes import Node, Nodes, ancestral_set, intervened


class Factors(NamedTuple):
    """The tables of ``nodes``, in order, then those that bring in optional and soft evidence."""

    nodes: list[Node]
    tables: list[Array]
    sources: list[Axes]
    sizes: list[int]
    n_columns: int
    #: The axis of each node: a case column if it is always observed, else a variable.
    axis: dict[str, int]

    def plan(self, targets: Iterable[str], workload: Workload) -> Plan:
        """The forward pass for the joint distribution of ``targets``."""
        kept = tuple(self.axis[name] for name in targets)
        return forward_plan(self.tables, self.sources, self.sizes, self.n_columns, kept, workload)

    def plan_marginals(self, workload: Workload) -> Plan:
        """The forward and backward pass for the distribution of each unobserved node."""
        plan = self.plan((), workload)
        add_backward_pass(plan, [(self.axis[name],) for name in self.unobserved()])
        return plan

    def unobserved(self) -> list[str]:
        """The nodes that are variables of the plan, in the order declared."""
        return [name for name, axis in self.axis.items() if axis >= self.n_columns]

    def variables(self, source: int) -> Axes:
        """The axes of a table that no case fixes."""
        return tuple(axis for axis in self.sources[source] if axis >= self.n_columns)

    def sliced(self, source: int, table: Array, codes: Array) -> Array:
        """The part of ``table`` that a case selects; its last axes are those of the given source."""
        return table[
            ..., *(codes[axis] if axis < self.n_columns else slice(None) for axis in self.sources[source])
        ]

    def split(self, targets: Iterable[str]) -> tuple[Self, Self]:
        """The tables linked to a target through unobserved variables, and all the others."""
        holders = defaultdict(list)
        for source in range(len(self.sources)):
            for variable in self.variables(source):
                holders[variable].append(source)
        linked, pending = set(), [self.axis[name] for name in targets]
        while pending:
            for source in holders.pop(pending.pop(), ()):
                linked.add(source)
                pending += self.variables(source)
        others = set(range(len(self.sources))) - linked
        return self._only(sorted(linked)), self._only(sorted(others))

    def _only(self, chosen: list[int]) -> Self:
        return self._replace(
            nodes=[self.nodes[k] for k in chosen if k < len(self.nodes)],
            tables=[self.tables[k] for k in chosen],
            sources=[self.sources[k] for k in chosen],
        )


def factors_for(
    nodes: Nodes, pattern: EvidencePattern, targets: Iterable[str] = (), *, prune: bool = True
) -> Factors:
    """The factors of a query. Unless told not to, leaves out the nodes below all that is given or asked.

    Such nodes sum to one. Nodes merely independent of the targets stay, for they can make a case impossible.
    """
    nodes = intervened(nodes, pattern.do)
    needed = ancestral_set(nodes, [*targets, *pattern.columns, *dict(pattern.soft)]) if prune else nodes
    kept = [node for name, node in nodes.items() if name in needed]
    sliced = set(pattern.observed).difference(targets)
    axis = {name: column for column, name in enumerate(pattern.columns) if name in sliced}
    sizes = [len(nodes[name].states) + (name not in sliced) for name in pattern.columns]
    for node in kept:
        if node.name not in sliced:
            axis[node.name] = len(sizes)
            sizes.append(len(node.states))
    tables = [node.table for node in kept]
    sources = [tuple(axis[name] for name in (*node.parents, node.name)) for node in kept]
    for column, name in enumerate(pattern.columns):
        if name not in sliced:
            tables.append(_indicator(len(nodes[name].states)))
            sources.append((column, axis[name]))
    for name, likelihoods in pattern.soft:
        tables.append(np.array(likelihoods))
        sources.append((axis[name],))
    return Factors(kept, tables, sources, sizes, len(pattern.columns), axis)


def _indicator(n_states: int) -> Array:
    """The likelihood of each state for each code, so that one plan serves every pattern of gaps."""
    table = np.eye(n_states + 1, n_states)
    table[-1] = 1
    return table
