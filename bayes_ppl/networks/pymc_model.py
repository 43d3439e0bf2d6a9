"""A network as a PyMC model that PyMC's default sampler gets right."""

import math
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
# The range of a block's noise, as a multiple of the window in which it is sampled.
_WIDTH = 1e15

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
        add_nodes = _add_block if block and len(observed) < len(nodes) else _add_single_nodes
        add_nodes(nodes, observed)
    return model


def _require_pymc_names(nodes: Nodes) -> None:
    for name in map(str, nodes):
        if not name or "/" in name or "::" in name or name.endswith(":") or name in ("chain", "draw"):
            raise InputError(f"PyMC cannot hold a variable named {name!r}; rename the node.")


def _row(table: Array, node: Node, values: _Values) -> Any:
    return pt.as_tensor(table)[tuple(values[parent] for parent in node.parents)]


def _categorical(node: Node, values: _Values, observed: Mapping[str, int]) -> Any:
    return pm.Categorical(str(node.name), p=_row(node.table, node, values), observed=observed.get(node.name))


def _add_single_nodes(nodes: Nodes, observed: Mapping[str, int]) -> None:
    values: _Values = {}
    for name in topological_order(nodes):
        node = nodes[name]
        if is_function(node, observed):
            values[name] = pm.Deterministic(str(name), _row(node.table.argmax(axis=-1), node, values))
        else:
            values[name] = _categorical(node, values, observed)


def _add_block(nodes: Nodes, observed: Mapping[str, int]) -> None:
    """Make every node a function of uniform noise, so that all move together and none can be trapped.

    The noise ranges widely, and picks each state from the network's own tables, so prior draws follow
    the network. Its transform confines samplers to a window that prior draws never hit. There the
    ancestors of the evidence are proposed from reversed tables, which a potential swaps for the network's.
    """
    try:
        proposals = reversed_ancestors(nodes, observed)
    except ReversalTooLargeError as error:
        raise InputError(
            f"PyMC's default sampler cannot be trusted on this network one node at a time. {error} "
            "Use query or marginals, or pass block=False and choose a sampler yourself."
        ) from None
    place = {name: k for k, name in enumerate(name for name in nodes if name not in observed)}
    window = pm.distributions.transforms.Interval(-0.5, 0.5)
    noise = pm.Uniform("block::noise", -_WIDTH / 2, _WIDTH / 2, shape=len(place), default_transform=window)
    in_window = pt.all(abs(noise) <= 0.5)
    uniforms = 0.5 + pt.switch(in_window, noise, noise / _WIDTH)
    proposed: _Values = dict(observed)
    for node in proposals:
        proposed[node.name] = _picked(node, proposed, uniforms[place[node.name]])
    values: _Values = {}
    for name in topological_order(nodes):
        if name in observed:
            values[name] = _categorical(nodes[name], values, observed)
            continue
        state = _picked(nodes[name], values, uniforms[place[name]])
        values[name] = pm.Deterministic(str(name), pt.switch(in_window, proposed.get(name, state), state))
    weights = [_log_entry(nodes[node.name], proposed) - _log_entry(node, proposed) for node in proposals]
    pm.Potential("block::weight", pt.switch(in_window, pt.sum([len(place) * math.log(_WIDTH), *weights]), 0))


def _picked(node: Node, values: _Values, uniform: Any) -> Any:
    """The position of the state that a uniform number picks from the node's row."""
    cumulative = _row(node.table.cumsum(axis=-1), node, values)
    return (cumulative < uniform * cumulative[-1]).sum()


def _log_entry(node: Node, values: _Values) -> Any:
    return pt.log(_row(node.table, node, values)[values[node.name]])
