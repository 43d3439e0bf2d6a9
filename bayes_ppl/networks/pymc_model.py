"""A network as a PyMC model that PyMC's default sampler gets right."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks import queries
from bayes_ppl.networks.arc_reversal import ReversalTooLargeError, reversed_ancestors
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, as_hard_evidence
from bayes_ppl.networks.mixing_check import is_function, mixes_poorly
from bayes_ppl.networks.nodes import Node, Nodes, by_variable, topological_order

# One-at-a-time sampling takes time quadratic in the nodes, so more than this go straight into a block.
_MAX_SINGLE_NODES = 100

type _Values = dict[str, Any]


def to_pymc(engine: Engine, case: Case, *, block: bool | None = None) -> pm.Model:
    """The network given a case, with a variable for each node that holds its state's position.

    Nodes are ``pm.Categorical``, or ``pm.Deterministic`` where their parents fix them. If PyMC's default
    sampler would stick on that model, all are sampled as one block; ``block`` overrides the choice.
    """
    _require_pymc_names(engine.nodes)
    queries.log_evidence(engine, case)  # Raises if the evidence is impossible.
    nodes, observed = as_hard_evidence(engine.nodes, case)
    if block is None:
        block = len(nodes) - len(observed) > _MAX_SINGLE_NODES or mixes_poorly(
            nodes, observed, by_variable(engine.nodes, queries.marginals(engine, case).to_numpy())
        )
    # model=None keeps the variables out of a model that the caller may have open.
    with pm.Model(model=None) as model:
        add_hidden = _add_block if block and len(observed) < len(nodes) else _add_single_nodes
        values = add_hidden(nodes, observed)
        for name, position in observed.items():
            pm.Categorical(str(name), p=_row(nodes[name].table, nodes[name], values), observed=position)
    return model


def _require_pymc_names(nodes: Nodes) -> None:
    for name in map(str, nodes):
        if not name or "/" in name or "::" in name or name.endswith(":") or name in ("chain", "draw"):
            raise InputError(f"PyMC cannot hold a variable named {name!r}; rename the node.")


def _row(table: Array, node: Node, values: _Values) -> Any:
    return pt.as_tensor(table)[tuple(values[parent] for parent in node.parents)]


def _unobserved(nodes: Nodes, known: Mapping[str, Any]) -> list[Node]:
    return [nodes[name] for name in topological_order(nodes) if name not in known]


def _add_single_nodes(nodes: Nodes, observed: Mapping[str, int]) -> _Values:
    values: _Values = dict(observed)
    for node in _unobserved(nodes, observed):
        if is_function(node, observed):
            values[node.name] = pm.Deterministic(
                str(node.name), _row(node.table.argmax(axis=-1), node, values)
            )
        else:
            values[node.name] = pm.Categorical(str(node.name), p=_row(node.table, node, values))
    return values


def _add_block(nodes: Nodes, observed: Mapping[str, int]) -> _Values:
    """Make every node a function of uniform noise, so that all move together and none can be trapped.

    The ancestors of the evidence are proposed from reversed tables. A potential swaps those for the
    network's own, so the posterior is still defined by the network's tables alone.
    """
    try:
        proposals = reversed_ancestors(nodes, observed)
    except ReversalTooLargeError as error:
        raise InputError(
            f"PyMC's default sampler cannot be trusted on this network one node at a time. {error} "
            "Use query or marginals, or pass block=False and choose a sampler yourself."
        ) from None
    others = _unobserved(nodes, {**observed, **{node.name: node for node in proposals}})
    noise = pm.Uniform("block::noise", shape=len(proposals) + len(others))
    values: _Values = dict(observed)
    for index, node in enumerate([*proposals, *others]):
        cumulative = _row(node.table.cumsum(axis=-1), node, values)
        values[node.name] = pm.Deterministic(
            str(node.name), (cumulative < noise[index] * cumulative[-1]).sum()
        )
    if proposals:
        weights = [_log_entry(nodes[node.name], values) - _log_entry(node, values) for node in proposals]
        pm.Potential("block::weight", pt.sum(weights))
    return values


def _log_entry(node: Node, values: _Values) -> Any:
    return pt.log(_row(node.table, node, values)[values[node.name]])
