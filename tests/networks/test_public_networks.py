"""The public networks against pyAgrum and pgmpy, with ten observed leaves."""

import numpy as np
import pandas as pd
import pyagrum as gum
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import ancestral_set
from bayes_ppl.networks.pgmpy_bridge import VariableElimination
from benchmarks.networks import agrum_network

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pyagrum")

NAMES = "alarm andes asia cancer child diabetes hepar2 insurance link munin pathfinder sachs water".split()


@pytest.mark.parametrize("name", NAMES)
def test_answers_match_the_peers(shared, name):
    network, rng = BayesianNetwork.read(shared / "networks" / f"{name}.bif.gz"), np.random.default_rng(0)
    nodes, parents = network.nodes, {parent for parent, _ in network.edges}
    observed = rng.permutation([node for node in nodes if node not in parents])[:10].tolist()
    target = str(rng.choice(sorted(ancestral_set(nodes, observed) - set(observed))))
    table = network.simulate(20, random_seed=rng)[observed]
    evidence = table.iloc[0].to_dict()

    expected = VariableElimination(network.to_pgmpy()).query([target], evidence, show_progress=False).values
    assert_allclose(network.query(target, evidence), expected, atol=1e-10)
    assert_allclose(network.predict_proba(table, target).iloc[0], expected, atol=1e-10)

    peer_network = agrum_network(nodes)
    checked = [str(node) for node in rng.permutation(list(nodes))[: 40 if len(nodes) < 100 else 4]]
    marginals = network.marginals(evidence)
    for node in checked:
        peer = gum.LazyPropagation(peer_network)
        peer.setEvidence({key: nodes[key].states.index(state) for key, state in evidence.items()})
        peer.addTarget(node)
        assert_allclose(marginals[node], peer.posterior(node).toarray(), atol=1e-10)
    assert network.log_evidence(evidence) == pytest.approx(np.log(peer.evidenceProbability()), abs=1e-10)


@pytest.mark.parametrize("name", ["alarm", "insurance", "hepar2"])
def test_most_probable_is_as_probable_as_pyagrums(shared, name):
    network = BayesianNetwork.read(shared / "networks" / f"{name}.bif.gz")
    parents = {parent for parent, _ in network.edges}
    evidence = network.simulate(1, random_seed=1).iloc[0].drop(parents)[:5].to_dict()
    peer_network = agrum_network(network.nodes)
    peer = gum.LazyPropagation(peer_network)
    peer.setEvidence({key: network.nodes[key].states.index(state) for key, state in evidence.items()})
    theirs = {key: network.nodes[key].states[int(state)] for key, state in peer.mpe().todict().items()}
    scores = network.score_samples(pd.DataFrame([network.most_probable(evidence) | evidence, theirs]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-10)
