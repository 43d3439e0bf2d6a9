from itertools import product

import numpy as np
import pytest

from bayes_ppl.errors import ImpossibleEvidenceError
from bayes_ppl.networks.arc_reversal import reversed_ancestors
from bayes_ppl.networks.nodes import Node


def random_nodes(rng):
    sizes, nodes = rng.integers(1, 4, 5), {}
    for name, size in enumerate(sizes):
        parents = [parent for parent in rng.permutation(name).tolist() if rng.random() < 0.6]
        table = rng.dirichlet(np.ones(size), sizes[parents])
        table[table < 0.25] = 0
        nodes[name] = Node(name, tuple(range(size)), tuple(parents), table / table.sum(-1, keepdims=True))
    return nodes


def probability(nodes, setting):
    return np.prod(
        [node.table[tuple(setting[name] for name in (*node.parents, node.name))] for node in nodes]
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_reversed_tables_multiply_to_the_enumerated_posterior(seed):
    rng = np.random.default_rng(seed)
    nodes = random_nodes(rng)
    root, *seen = rng.permutation(5)[:3].tolist()
    observed = {name: rng.choice(nodes[name].states) for name in seen}
    settings = list(product(*([observed[name]] if name in seen else nodes[name].states for name in nodes)))
    joint = np.array([probability(nodes.values(), setting) for setting in settings])
    if not joint.any():
        with pytest.raises(ImpossibleEvidenceError):
            reversed_ancestors(nodes, observed, [root])
        return
    found = {node.name: node for node in reversed_ancestors(nodes, observed, [root])}
    assert (next(iter(found)), found[root].parents) == (root, ())
    hidden = [found.get(name, nodes[name]) for name in nodes if name not in seen]
    np.testing.assert_allclose([probability(hidden, setting) for setting in settings], joint / joint.sum())


def test_much_evidence_does_not_underflow():
    nodes = {"root": Node("root", (0, 1), (), np.array([0.5, 0.5]))}
    nodes |= {k: Node(k, (0, 1), ("root",), np.array([[0.1, 0.9], [0.2, 0.8]])) for k in range(1000)}
    [root] = reversed_ancestors(nodes, dict.fromkeys(range(1000), 0), ["root"])
    assert np.log2(root.table[1] / root.table[0]) == pytest.approx(1000)
