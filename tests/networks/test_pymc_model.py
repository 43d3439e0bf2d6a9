import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from bayes_ppl.networks import arc_reversal
from bayes_ppl.networks.nodes import Node
from models.asia import network as asia
from models.sprinkler import network as sprinkler


def binary(**tables):
    """A network from ``name=(parents, P(state 1) for each of their states)``."""
    return bp.BayesianNetwork.from_nodes(
        Node(name, (0, 1), tuple(parents), np.stack([1 - np.array(ones), ones], axis=-1))
        for name, (parents, ones) in tables.items()
    )


PARITY = binary(a=("", 0.6), b=("", 0.3), odd=("ab", [[0, 1], [1, 0]]), lamp=(["odd"], [0.001, 0.999]))
TRAPS = {
    "observed parity": (PARITY, {"odd": 1}),
    "parity seen through a good sensor": (PARITY, {"lamp": 1}),
    "a near copy": (binary(a=("", 0.5), b=("a", [1e-6, 1 - 1e-6])), {}),
    "a hub, with no small entry": (
        binary(a=("", 0.5), **{f"c{i}": ("a", [0.1, 0.9]) for i in range(20)}),
        {},
    ),
    "a rare state behind zeros": (binary(a=("", 1e-4), b=("a", [0, 1 - 1e-9])), {}),
    "an impossible starting point": (asia, {"either": "yes"}),
}


def assert_matches_elimination(draws, network, evidence, effective_size):
    for (name, state), expected in network.marginals(evidence).drop(list(evidence)).items():
        share = np.mean(np.asarray(draws[name]) == network.nodes[name].states.index(state))
        error = np.sqrt(expected * (1 - expected) / effective_size)
        assert abs(share - expected) <= 4 * error + 2 / effective_size, name


def test_the_default_sampler_crosses_asias_deterministic_node():
    evidence = {"xray": "yes"}
    model = asia.to_pymc(evidence)
    assert [variable.name for variable in model.deterministics] == ["either"]
    trace = pm.sample(4000, tune=100, chains=1, model=model, random_seed=1, progressbar=False)
    assert float((trace.posterior["lung"] == 0).mean()) == pytest.approx(0.4887, abs=0.06)
    assert_matches_elimination(trace.posterior, asia, evidence, effective_size=400)


def test_the_default_sampler_moves_a_block():
    network, evidence = TRAPS["observed parity"]
    trace = bp.sample(network.to_pymc(evidence), chains=2, tune=200, random_seed=1)
    assert_matches_elimination(trace.posterior, network, evidence, effective_size=1000)


@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_is_found_and_its_block_has_the_posterior(trap):
    network, evidence = TRAPS[trap]
    model = network.to_pymc(evidence)
    assert [variable.name for variable in model.free_RVs] == ["block::noise"]
    # In the window of the noise, every point is equally probable.
    states = model.replace_rvs_by_values(model.deterministics)
    at = model.compile_fn(states, inputs=model.value_vars, mode="FAST_COMPILE")
    points = np.random.default_rng(0).logistic(size=(200, len(states)))
    draws = np.transpose([at({"block::noise_interval__": point}) for point in points])
    by_name = dict(zip((variable.name for variable in model.deterministics), draws, strict=True))
    assert_matches_elimination(by_name, network, evidence, effective_size=200)


@pytest.mark.parametrize("block", [True, False])
def test_prior_draws_follow_the_network_without_its_evidence(block):
    model = sprinkler.to_pymc({"sprinkler": "on", "rain": "yes"}, block=block)
    draws = pm.draw([model[name] for name in sprinkler.nodes], 400, random_seed=0, mode="FAST_COMPILE")
    assert_matches_elimination(dict(zip(sprinkler.nodes, draws, strict=True)), sprinkler, {}, 400)


def test_a_blocks_density_is_the_probability_of_the_evidence_everywhere():
    evidence = {"xray": "yes", "dysp": "no", "smoke": "yes"}
    logp = asia.to_pymc(evidence, block=True).compile_logp(jacobian=False, mode="FAST_COMPILE")
    for noise in 4 * np.random.default_rng(0).normal(size=(20, 5)):
        assert logp({"block::noise_interval__": noise}) == pytest.approx(asia.log_evidence(evidence))


def test_the_plain_model_is_the_joint_distribution_and_leaves_an_open_model_alone():
    with pm.Model() as outer:
        model = sprinkler.to_pymc({"wet": "yes"})
    logp = model.compile_logp(mode="FAST_COMPILE")({"cloudy": 0, "sprinkler": 1, "rain": 0})
    assert logp == pytest.approx(np.log(0.5 * 0.9 * 0.8 * 0.9))
    assert not outer.named_vars


def test_a_list_of_states_rules_the_others_out():
    model = bp.BayesianNetwork({"n": [1, 2, 3]}, {}, {"n": [0.2, 0.3, 0.5]}).to_pymc({"n": [2, 3]})
    logp = model.compile_logp(mode="FAST_COMPILE")
    assert np.exp([logp({"n": position}) for position in range(3)]) == pytest.approx([0, 0.3, 0.5])


def test_what_cannot_be_sampled_is_refused(monkeypatch):
    with pytest.raises(bp.ImpossibleEvidenceError):
        asia.to_pymc({"either": "no", "lung": "yes"}, block=False)
    with pytest.raises(ValueError, match="named 'km/h'"):
        binary(**{"km/h": ("", 0.5)}).to_pymc()
    monkeypatch.setattr(arc_reversal, "MAX_ENTRIES", 3)
    with pytest.raises(ValueError, match=r"'[ab]', '[ab]' jointly"):
        PARITY.to_pymc({"odd": 1})
    assert len(PARITY.to_pymc({"odd": 1}, block=False).free_RVs) == 3
