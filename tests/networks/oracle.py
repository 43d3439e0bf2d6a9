"""Random small networks, and their answers by enumerating the whole joint distribution."""

import numpy as np

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import Node


def random_network(rng, n_nodes=6, zeros=0.3):
    """Nodes of one to four states, declared out of order, with a share of zeros in their tables."""
    nodes = []
    for number in range(n_nodes):
        parents = [nodes[k] for k in rng.permutation(number)[: rng.integers(4)]]
        n_states = rng.choice([1, 2, 2, 2, 3, 3, 4])
        table = rng.uniform(0.05, 1, [*(len(parent.states) for parent in parents), n_states])
        table *= (rng.random(table.shape) >= zeros) | (table == table.max(axis=-1, keepdims=True))
        states = tuple(f"s{k}" for k in range(n_states))
        table /= table.sum(axis=-1, keepdims=True)
        nodes.append(Node(f"v{number}", states, tuple(parent.name for parent in parents), table))
    return BayesianNetwork.from_nodes(nodes[k] for k in rng.permutation(n_nodes))


def random_states(rng, network, count):
    """States of some variables, possible or not."""
    return {
        str(name): str(rng.choice(network.nodes[name].states))
        for name in rng.permutation(list(network.nodes))[:count]
    }


def random_question(seed):
    """A network, the keywords of a query with every kind of evidence, and some targets."""
    rng = np.random.default_rng(seed)
    network = random_network(rng, n_nodes=rng.integers(1, 9))
    given = {"evidence": random_states(rng, network, rng.integers(4))}
    if seed % 2:
        given["do"] = random_states(rng, network, rng.integers(3))
    if seed % 3 == 0:
        names = random_states(rng, network, 2)
        given["soft_evidence"] = {n: rng.choice([0, 0.3, 1, 7], len(network.nodes[n].states)) for n in names}
    if seed % 5 == 0:
        for name in random_states(rng, network, 2):
            given["evidence"][name] = rng.choice(network.nodes[name].states, 2).tolist()
    return network, given, list(random_states(rng, network, rng.integers(1, 4)))


def enumerate_joint(network, evidence=None, soft_evidence=None, do=None, tables=None):
    """The probability of every joint state together with the evidence; an axis for each node."""
    names, do = list(network.nodes), do or {}
    grids = dict(zip(names, np.indices([len(node.states) for node in network.nodes.values()]), strict=True))
    joint = np.ones(grids[names[0]].shape)
    for name, node in network.nodes.items():
        if name not in do:
            table = node.table if tables is None else tables[name]
            joint *= table[tuple(grids[member] for member in (*node.parents, name))]
    for name, state in [*(evidence or {}).items(), *do.items()]:
        allowed = [
            network.nodes[name].states.index(s) for s in (state if isinstance(state, list) else [state])
        ]
        joint *= np.isin(grids[name], allowed)
    for name, likelihoods in (soft_evidence or {}).items():
        joint *= np.asarray(likelihoods)[grids[name]]
    return joint


def margin(network, joint, targets):
    """The distribution of ``targets``, an axis for each."""
    kept = [list(network.nodes).index(name) for name in targets]
    return np.einsum(joint, range(joint.ndim), kept) / joint.sum()


def filled_cells(row):
    """A row of a table as evidence."""
    return row.dropna().to_dict()


def with_gaps(table, share, rng):
    """The table with a share of its cells emptied at random."""
    return table.mask(rng.random(table.shape) < share)


def root_with_children(likelihoods):
    """A uniform root, and for each pair a child that is "on" with those probabilities."""
    nodes = [Node("root", ("a", "b"), (), np.array([0.5, 0.5]))]
    for number, (first, second) in enumerate(likelihoods):
        table = np.array([[first, 1 - first], [second, 1 - second]])
        nodes.append(Node(f"c{number:05}", ("on", "off"), ("root",), table))
    return BayesianNetwork.from_nodes(nodes), {node.name: "on" for node in nodes[1:]}
