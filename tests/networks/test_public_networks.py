"""The public networks against pyAgrum and pgmpy, with ten observed leaves."""

import math

import numpy as np
import pyagrum as gum
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import ancestral_set
from bayes_ppl.networks.pgmpy_bridge import VariableElimination
from benchmarks.networks import agrum_network

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pyagrum")

SMALL = ["alarm", "asia", "cancer", "child", "hepar2", "insurance", "sachs"]
LARGE = ["andes", "diabetes", "link", "munin", "pathfinder", "water"]


@pytest.mark.parametrize("name", SMALL + LARGE)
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
    checked = [str(node) for node in rng.permutation(list(nodes))[: 40 if name in SMALL else 4]]
    marginals = network.marginals(evidence)
    for node in checked:
        peer = gum.LazyPropagation(peer_network)
        peer.setEvidence({key: nodes[key].states.index(state) for key, state in evidence.items()})
        peer.addTarget(node)
        assert_allclose(marginals[node], peer.posterior(node).toarray(), atol=1e-10)
    assert network.log_evidence(evidence) == pytest.approx(np.log(peer.evidenceProbability()), abs=1e-10)


@pytest.mark.parametrize("name", ["alarm", "insurance", "hepar2"])
def test_most_probable_against_maximising_pgmpys_factors(shared, name):
    network = BayesianNetwork.read(shared / "networks" / f"{name}.bif.gz")
    evidence = network.simulate(1, random_seed=1).iloc[0, :5].to_dict()
    factors = [cpd.to_factor() for cpd in network.to_pgmpy().cpds]
    for factor in factors:
        factor.reduce([item for item in evidence.items() if item[0] in factor.variables])
    while scopes := [set(factor.variables) for factor in factors if factor.variables]:
        variable = min(
            sorted(set().union(*scopes)), key=lambda v: len(set().union(*(s for s in scopes if v in s)))
        )
        product = math.prod(factor for factor in factors if variable in factor.variables)
        factors = [factor for factor in factors if variable not in factor.variables]
        factors.append(product.maximize([variable], inplace=False))
    best = network.log_evidence(network.most_probable(evidence) | evidence)
    assert best == pytest.approx(sum(np.log(factor.values) for factor in factors), abs=1e-10)
