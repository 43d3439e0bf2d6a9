"""A network as a PyMC model that PyMC's default sampler gets right."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.labels import state_index
from bayes_ppl.networks.nodes import (
    Node,
    Nodes,
    State,
    ancestral_set,
    by_variable,
    find_node,
    topological_order,
)
from bayes_ppl.networks.traps import Block, Rehearsal, is_function

if TYPE_CHECKING:
    from bayes_ppl.networks.network import BayesianNetwork

# Above this many nodes, those that no evidence depends on are simulated without a first rehearsal.
_MAX_PLAIN_NODES = 100


def to_pymc(
    network: "BayesianNetwork", evidence: Mapping[str, State] | None = None, *, check: bool = True
) -> pm.Model:
    """The network given ``evidence``, with a variable for each node that holds its state's position.

    With ``check``, nodes on which the default sampler would stick are simulated forward or sampled as a
    block; if that is not enough, the network is refused.
    """
    nodes, evidence = network.nodes, {} if evidence is None else dict(evidence)
    _require_pymc_names(nodes)
    observed = _positions(nodes, evidence)
    start = _default_start(nodes, observed)
    if not all(node.table[_cell(node, start)] > 0 for node in nodes.values()):
        start = observed | _positions(nodes, network.most_probable(evidence))
    if check:
        exact = by_variable(nodes, network.marginals(evidence).to_numpy())
        blocks = _safe_blocks(nodes, observed, start, exact)
    else:
        blocks = Rehearsal(nodes, observed, start).single_nodes
    return _model(nodes, observed, start, blocks)


def _require_pymc_names(nodes: Nodes) -> None:
    for name in map(str, nodes):
        if not name or "/" in name or "::" in name or name.endswith(":") or name in ("chain", "draw"):
            raise InputError(f"PyMC cannot hold a variable named {name!r}; rename the node.")


def _positions(nodes: Nodes, states: Mapping[str, State]) -> dict[str, int]:
    return {name: state_index(name, find_node(nodes, name).states, state) for name, state in states.items()}


def _cell(node: Node, values: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(values[name] for name in (*node.parents, node.name))


def _default_start(nodes: Nodes, observed: Mapping[str, int]) -> dict[str, int]:
    """Where PyMC starts: each node in its likeliest state given its parents."""
    start = dict(observed)
    for name in topological_order(nodes):
        start.setdefault(name, _likeliest(nodes[name], start))
    return start


def _likeliest(node: Node, values: Mapping[str, int]) -> int:
    return int(node.table[tuple(values[parent] for parent in node.parents)].argmax())


def _safe_blocks(
    nodes: Nodes, observed: Mapping[str, int], start: Mapping[str, int], exact: Mapping[str, Array]
) -> list[Block]:
    """What PyMC is to sample, as close to one node at a time as gives the right answer."""
    ancestors = ancestral_set(nodes, observed)
    if len(ancestors) < len(nodes) <= _MAX_PLAIN_NODES:
        whole = Rehearsal(nodes, observed, start)
        if not whole.stuck(whole.single_nodes, exact):
            return whole.single_nodes
    rehearsal = Rehearsal({name: nodes[name] for name in nodes if name in ancestors}, observed, start)
    blocks, stuck = rehearsal.regroup(rehearsal.stuck(rehearsal.single_nodes, exact), exact)
    if stuck:
        raise InputError(
            f"With this evidence PyMC's default sampler would stick at {', '.join(map(repr, stuck))} and "
            "give wrong probabilities, even with nodes grouped into blocks. Use query or marginals, "
            "or pass check=False and choose a sampler yourself."
        )
    return blocks


def _model(
    nodes: Nodes, observed: Mapping[str, int], start: Mapping[str, int], blocks: list[Block]
) -> pm.Model:
    owner = {name: block for block in blocks for name in block.names}
    values: dict[str, Any] = dict(observed)
    joint_states: dict[Block, Any] = {}
    # model=None keeps the variables out of a model that the caller may have open.
    with pm.Model(model=None) as model:
        for name in topological_order(nodes):
            node, label = nodes[name], str(name)
            given = tuple(values[parent] for parent in node.parents)
            if name in observed:
                pm.Categorical(label, p=_rows(node.table, given), observed=observed[name])
            elif is_function(node, observed):
                values[name] = pm.Deterministic(label, _rows(node.table.argmax(axis=-1), given))
            elif name not in owner:
                values[name] = _simulated(label, _rows(node.table.cumsum(axis=-1), given))
            elif len((block := owner[name]).names) == 1:
                # An initial value bars some of PyMC's model transformations, so it is set only if needed.
                initial = None if start[name] == _likeliest(node, start) else start[name]
                values[name] = pm.Categorical(label, p=_rows(node.table, given), initval=initial)
            else:
                if block not in joint_states:
                    joint_states[block] = _joint_state(block, start)
                values[name] = pm.Deterministic(label, joint_states[block][block.names.index(name)])
                pm.Potential(f"{label}::table", pt.log(_rows(node.table, _cell(node, values))))
    return model


def _rows(table: Array, given: tuple[Any, ...]) -> Any:
    return pt.as_tensor(table)[given]


def _simulated(label: str, cumulative: Any) -> Any:
    """A node as a function of its parents and of uniform noise, which no move can trap."""
    noise = pm.Uniform(f"{label}::noise")
    return pm.Deterministic(label, (cumulative < noise * cumulative[-1]).sum())


def _joint_state(block: Block, start: Mapping[str, int]) -> Any:
    """One variable for a block's settings. Its prior is flat; the members' tables enter as potentials."""
    size = len(block.settings)
    label = f"{'+'.join(map(str, block.names))}::block"
    choice = pm.Categorical(label, p=np.full(size, 1 / size), initval=block.position(start))
    return pt.as_tensor(block.settings)[choice]
