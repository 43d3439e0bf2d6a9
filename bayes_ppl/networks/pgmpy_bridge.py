"""To and from pgmpy's networks, and pgmpy's variable elimination on the part of a query that matters."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from opt_einsum import contract_path
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.evidence import Given
from bayes_ppl.networks.labels import plain_label
from bayes_ppl.networks.nodes import Node, Nodes, ancestral_set, intervened

# pgmpy orders a query anew on every call, which takes seconds with more tables than this.
_MOST_TABLES = 500
# Its order is greedy, and can be far worse than the plan's: past this much work, the plan answers.
_MOST_MULTIPLICATIONS = 1e9


def to_pgmpy(nodes: Nodes) -> DiscreteBayesianNetwork:
    """A pgmpy network with copies of the tables."""
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(nodes)
    # The nodes are known to be acyclic, and pgmpy would search for a cycle at every edge.
    nx.DiGraph.add_edges_from(
        model, [(parent, node.name) for node in nodes.values() for parent in node.parents]
    )
    model.cpds = [
        TabularCPD(
            node.name,
            len(node.states),
            node.table.reshape(-1, len(node.states)).T.copy(),
            evidence=list(node.parents) or None,
            evidence_card=list(node.table.shape[:-1]) or None,
            state_names={name: list(nodes[name].states) for name in (node.name, *node.parents)},
        )
        for node in nodes.values()
    ]
    return model


def from_pgmpy(model: Any) -> list[Node]:
    """The nodes of a pgmpy network."""
    if not isinstance(model, DiscreteBayesianNetwork):
        raise InputError(f"Expected a pgmpy DiscreteBayesianNetwork, got {type(model).__name__}.")
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    for name in model.nodes:
        if name not in cpds:
            raise InputError(f"Node {name!r} has no table. To learn tables, use BayesianNetwork.learn.")
        if set(cpds[name].variables[1:]) != set(model.predecessors(name)):
            raise InputError(
                f"The table of {name!r} is given {cpds[name].variables[1:]}, "
                f"but its edges come from {list(model.predecessors(name))}."
            )
    return [_node(cpds[name], cpds) for name in model.nodes]


def _node(cpd: TabularCPD, cpds: Mapping[str, TabularCPD]) -> Node:
    name, *parents = cpd.variables
    table = np.moveaxis(np.asarray(cpd.values), 0, -1)
    for axis, parent in enumerate(parents):
        # Each of pgmpy's tables has its own list of a parent's states, perhaps in another order.
        declared, used = list(cpds[parent].state_names[parent]), list(cpd.state_names[parent])
        if set(declared) != set(used):
            raise InputError(
                f"The table of {name!r} gives {parent!r} the states {used}, but it has {declared}."
            )
        table = table.take([used.index(state) for state in declared], axis)
    return Node(name, tuple(map(plain_label, cpd.state_names[name])), tuple(parents), table)


class Elimination:
    """pgmpy's ``VariableElimination`` over the tables that bear on the targets.

    Handing it bare tables, with positions for states, avoids its faults with labels, interventions and
    likelihoods, and saves it pruning the network on each call. It does not notice impossible evidence
    or underflow: the caller must rule those out.
    """

    def __init__(self, nodes: Nodes, given: Given, targets: tuple[str, ...], memory_limit: float) -> None:
        tables = _relevant_tables(intervened(nodes, given.do), given, targets)
        self.targets = list(targets)
        self.observed = set(given.observed).intersection(name for scope, _ in tables for name in scope)
        self.is_usable = (
            len(tables) <= _MOST_TABLES
            and self.observed.isdisjoint(targets)
            and self._is_affordable(tables, memory_limit)
        )
        if self.is_usable:
            model = DiscreteMarkovNetwork()
            for scope, table in tables:
                model.add_nodes_from(scope)
                model.add_edges_from(combinations(scope, 2))
                model.factors.append(DiscreteFactor(list(scope), table.shape, table))
            self.inference = VariableElimination(model)

    def query(self, positions: Mapping[str, int]) -> Array:
        """The joint distribution of the targets, flattened."""
        evidence = {name: positions[name] for name in self.observed}
        joint = self.inference.query(self.targets, evidence, show_progress=False).values.ravel()
        return joint / joint.sum()

    def _is_affordable(self, tables: list[tuple[tuple[str, ...], Array]], memory_limit: float) -> bool:
        labels: dict[str, int] = {}
        operands: list[Any] = []
        for scope, table in tables:
            operands.append(table[tuple(0 if name in self.observed else slice(None) for name in scope)])
            operands.append(
                [labels.setdefault(name, len(labels)) for name in scope if name not in self.observed]
            )
        if not labels.keys() >= set(self.targets):
            return False
        _, path = contract_path(*operands, [labels[name] for name in self.targets], optimize="greedy")
        # A product holds two operands, transposed copies of them, and its result.
        return path.opt_cost <= _MOST_MULTIPLICATIONS and 5 * 8 * path.largest_intermediate <= memory_limit


def _relevant_tables(
    nodes: Nodes, given: Given, targets: tuple[str, ...]
) -> list[tuple[tuple[str, ...], Array]]:
    """The tables linked to a target through unobserved variables."""
    needed = ancestral_set(nodes, [*targets, *given.observed, *dict(given.soft)])
    tables = [((*node.parents, name), node.table) for name, node in nodes.items() if name in needed]
    tables += [((name,), np.array(likelihoods)) for name, likelihoods in given.soft]
    observed, links = set(given.observed), nx.utils.UnionFind()
    for scope, _ in tables:
        links.union(*(name for name in scope if name not in observed))
    linked = {links[name] for name in targets}
    return [(scope, table) for scope, table in tables if any(links[name] in linked for name in scope)]
