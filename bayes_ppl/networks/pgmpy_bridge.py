"""To and from pgmpy's networks, and pgmpy's variable elimination on the part of a query that matters."""

import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from opt_einsum import contract_path

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.elimination.kernels import SMALL_TOTAL, TINY
from bayes_ppl.networks.elimination.passes import Passes
from bayes_ppl.networks.elimination.workload import FEW_USES, Workload
from bayes_ppl.networks.factors import Factors
from bayes_ppl.networks.nodes import Node, Nodes
from bayes_ppl.networks.states import plain_label

# pgmpy warns of its own deprecated modules and of notebook widgets; no user can act on either.
with warnings.catch_warnings(action="ignore"):
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

# pgmpy orders a query anew on every call, which takes seconds with more tables than this.
_MOST_TABLES = 500
# Its order is greedy, and can be far worse than the plan's: past this much work, the plan answers.
_MOST_MULTIPLICATIONS = 1e8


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
    """pgmpy's ``VariableElimination`` over the tables that bear on the targets, with the guards it lacks.

    Handing it bare tables, with positions for states, avoids its faults with labels, interventions and
    likelihoods, saves it pruning the network on each call, and gets back a joint that is not normalised.
    """

    def __init__(self, factors: Factors, targets: tuple[str, ...], memory_limit: float) -> None:
        self.targets = [factors.axis[name] for name in targets]
        linked, others = factors.split(targets)
        self.columns = {axis for axes in linked.sources for axis in axes if axis < factors.n_columns}
        self.inference, self.others = None, None
        if len(linked.tables) > _MOST_TABLES or not _is_affordable(linked, self.targets, memory_limit):
            return
        model = DiscreteMarkovNetwork()
        for axes, table in zip(linked.sources, linked.tables, strict=True):
            model.add_nodes_from(axes)
            model.add_edges_from(combinations(axes, 2))
            model.factors.append(DiscreteFactor(list(axes), table.shape, table))
        self.inference = VariableElimination(model)
        # The other tables cancel from the answer, unless they make the evidence impossible.
        if not all(table.all() for table in others.tables):
            self.others = Passes(others.plan((), Workload(FEW_USES)), others.tables, memory_limit)

    def query(self, codes: Array) -> Array | None:
        """The flattened distribution of the targets; ``None`` where pgmpy is too costly or may be wrong."""
        if self.inference is None or (self.others and self.others.run_one(codes)[0] == -np.inf):
            return None
        positions = codes[0].tolist()
        evidence = {column: positions[column] for column in self.columns}
        joint = self.inference.query(self.targets, evidence, show_progress=False).values.ravel()
        total = joint.sum()
        return joint / total if total >= SMALL_TOTAL or joint.min() >= TINY else None


def _is_affordable(factors: Factors, targets: list[int], memory_limit: float) -> bool:
    """Whether the contraction that pgmpy will choose is of a size to allow."""
    operands: list[Any] = []
    for number, table in enumerate(factors.tables):
        operands += factors.sliced(number, table, np.zeros(factors.n_columns, int)), factors.variables(number)
    _, path = contract_path(*operands, targets, optimize="greedy")
    # A product holds two operands, transposed copies of them, and its result.
    return path.opt_cost <= _MOST_MULTIPLICATIONS and 5 * 8 * path.largest_intermediate <= memory_limit
