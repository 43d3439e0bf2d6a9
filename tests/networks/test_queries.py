"""Published answers, and the inputs on which pgmpy alone goes wrong."""

import math
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork, ImpossibleEvidenceError
from bayes_ppl.networks.nodes import Node
from models.asia import network as asia
from models.sprinkler import network as sprinkler
from tests.networks.oracle import root_with_children


def every_route(network, target, evidence):
    """The target's distribution by each method that gives it."""
    table = pd.DataFrame([evidence] * 20)
    yield network.query(target, evidence).to_numpy()
    yield network.marginals(evidence)[target].to_numpy()
    yield network.prepare(target, list(evidence))(evidence)
    yield network.predict_proba(table, target).to_numpy()[-1]


def test_explaining_away():
    steps = sprinkler.explaining_away("sprinkler", {"wet": "yes", "rain": "yes"})
    assert steps.index.tolist() == ["(none)", "wet=yes", "wet=yes, rain=yes"]
    assert_allclose(steps["on"], [0.3, 0.4298, 0.1945], atol=5e-5)
    assert_allclose(
        sprinkler.explaining_away("sprinkler", [{"wet": "yes", "rain": "yes"}]), steps.iloc[[0, 2]]
    )


def test_pgmpy_answers_an_ordinary_query(monkeypatch):
    from bayes_ppl.networks.pgmpy_bridge import VariableElimination

    calls, original = [], VariableElimination.query
    monkeypatch.setattr(VariableElimination, "query", lambda *a, **k: calls.append(a) or original(*a, **k))
    assert asia.query("lung", {"xray": "yes"})["yes"] == pytest.approx(0.4887, abs=5e-5)
    asia.query(["lung", "tub"], {"xray": "yes"}, soft_evidence={"dysp": [2, 1]}, do={"smoke": "no"})
    assert len(calls) == 2
    asia.explaining_away("lung", {"xray": "yes", "tub": "yes"})
    assert len(calls) == 5


@pytest.mark.parametrize("target", ["smoke", "asia", "xray", "bronc", "lung"])
def test_impossible_evidence_in_any_part_of_the_graph(target):
    with pytest.raises(ImpossibleEvidenceError, match="either=no, lung=yes"):
        asia.query(target, {"either": "no", "lung": "yes"})


@pytest.mark.parametrize(
    ("count", "likelihoods"),
    [(381, (0.1, 0.2)), (1000, (0.1, 0.2)), (280, (0.05, 0.5)), (100, (0.001, 0.999))],
)
def test_many_observed_children(count, likelihoods):
    network, evidence = root_with_children([likelihoods] * count)
    odds = count * math.log(likelihoods[1] / likelihoods[0])
    for route, (first, second) in enumerate(every_route(network, "root", evidence)):
        # A batch may round a share below 1e-180 to zero, when the evidence itself is not that small.
        if first > 0 or (route, count) != (3, 280):
            assert math.log(second / first) == pytest.approx(odds, rel=1e-12)
    assert network.log_evidence(evidence) == pytest.approx(count * math.log(likelihoods[1]) - math.log(2))
    assert network.most_probable(evidence) == {"root": "b"}


def test_a_state_pushed_below_any_float_comes_back():
    network, evidence = root_with_children([(1e-6, 0.9)] * 70 + [(0.9, 1e-6)] * 70 + [(0.3, 0.1)])
    for answer in every_route(network, "root", evidence):
        assert_allclose(answer, [0.75, 0.25], 1e-10)
    assert network.most_probable(evidence) == {"root": "a"}


def test_a_state_pushed_below_any_float_is_all_that_remains():
    network, evidence = root_with_children([(1e-6, 0.9)] * 70 + [(0.5, 0)])
    for answer in every_route(network, "root", evidence):
        assert answer.tolist() == [1, 0]
    assert network.log_evidence(evidence) == pytest.approx(70 * math.log(1e-6) + math.log(0.25))


def test_a_chain_of_5000_nodes():
    step, count = np.array([[0.9, 0.1], [0.2, 0.8]]), 5000
    nodes = [Node("x0", (0, 1), (), np.array([0.5, 0.5]))]
    network = BayesianNetwork.from_nodes(
        nodes + [Node(f"x{k}", (0, 1), (f"x{k - 1}",), step) for k in range(1, count)]
    )
    evidence = {f"x{k}": k // 2 % 2 for k in range(0, count, 2)}
    twice = step @ step
    expected = math.log(0.5) + 1250 * math.log(twice[0, 1]) + 1249 * math.log(twice[1, 0])
    assert network.log_evidence(evidence) == pytest.approx(expected, rel=1e-12)
    between = step[0] * step[:, 1] / twice[0, 1]
    assert_allclose(network.query("x2001", evidence), between)
    assert_allclose(network.marginals(evidence)["x2001"], between)
    assert_allclose(network.query(f"x{count - 1}"), [2 / 3, 1 / 3])


def test_most_probable_heeds_evidence():
    copy = {0: [0.99, 0.01], 1: [0.01, 0.99]}
    network = BayesianNetwork({"A": [0, 1], "B": [0, 1]}, {"B": ["A"]}, {"A": [0.9, 0.1], "B": copy})
    assert network.most_probable({"B": 1}) == {"A": 1}


def test_the_most_probable_state_of_one_variable_is_not_its_part_of_the_whole():
    states = {"a": ["x", "y"], "b": ["u", "v"]}
    network = BayesianNetwork(states, {"b": "a"}, {"a": [0.4, 0.6], "b": {"x": [1, 0], "y": [0.5, 0.5]}})
    assert network.most_probable()["a"] == "x"
    assert network.most_probable(variables="a") == {"a": "y"}


def test_too_many_variables_for_a_joint_table_have_a_most_probable_state():
    network, _ = root_with_children([(0.7, 0.1)] * 60)
    children = list(network.nodes)[1:]
    assert set(network.most_probable({"root": "a"}, variables=children).values()) == {"on"}


def test_simulation_given_evidence_too_rare_to_wait_for():
    network, evidence = root_with_children([(1e-6, 0.9)] * 70 + [(0.9, 1e-6)] * 70 + [(0.3, 0.1)])
    cases = network.simulate(4000, evidence=evidence, random_seed=0)
    assert (cases["root"] == "a").mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize("several", [list, tuple, set, np.array, pd.Index])
def test_a_list_of_states_is_evidence_in_every_call(several):
    tables = {"n": [0.2, 0.3, 0.5], "odd": {1: [1, 0], 2: [0, 1], 3: [1, 0]}}
    network = BayesianNetwork({"n": [1, 2, 3], "odd": [True, False]}, {"odd": "n"}, tables)
    evidence = {"n": several([1, 2])}
    assert_allclose(network.prepare("odd", "n")(evidence), [0.4, 0.6])
    assert_allclose(network.explaining_away("odd", evidence).iloc[-1], [0.4, 0.6])
    with pytest.raises(ImpossibleEvidenceError, match=r"odd=False, n among \(1, 3\)"):
        network.marginals({"n": several([1, 3]), "odd": False})


def test_equal_factors_both_count(shared):
    network = BayesianNetwork.read(shared / "cases" / "networks" / "twin_sensors.bif")
    for answer in every_route(network, "R", {"T1": "0", "T2": "0", "E": "0"}):
        assert answer[0] == pytest.approx(0.64)


def test_do_together_with_evidence():
    assert sprinkler.query("wet", {"rain": "yes"}, do={"sprinkler": "on"})["yes"] == pytest.approx(0.99)
    assert sprinkler.query("cloudy", do={"sprinkler": "on"})["yes"] == pytest.approx(0.5)


def test_states_are_labels_never_positions():
    states = {"n": [1, 2, 3], "flag": [True, False], "digit": ["1", "0"]}
    network = BayesianNetwork(states, {}, {"n": [0.2, 0.3, 0.5], "flag": [0.1, 0.9], "digit": [0.4, 0.6]})
    for ask in (
        network.marginals,
        network.most_probable,
        network.prepare("flag", "n"),
        lambda e: network.query("flag", e),
    ):
        with pytest.raises(ValueError, match="Unknown state of 'n': 0"):
            ask({"n": 0})
    assert math.exp(network.log_evidence({"n": 1, "flag": 0, "digit": 0})) == pytest.approx(0.2 * 0.9 * 0.6)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_is_no_state_that_is_spelled_like_it(gap):
    states = {"pain": ["none", "NaN", "<NA>"], "ill": [0, 1]}
    network = BayesianNetwork(states, {"ill": "pain"}, {"pain": [0.2, 0.3, 0.5], "ill": np.eye(2)[[0, 0, 1]]})
    assert_allclose(network.query("ill", {"pain": gap}), [0.5, 0.5])
    assert_allclose(network.prepare("ill", "pain")({"pain": gap}), [0.5, 0.5])


def test_soft_evidence_has_any_scale_and_leaves_no_trace():
    before = sprinkler.query("rain")
    soft = sprinkler.query("rain", soft_evidence={"rain": {"no": 10, "yes": 30}})
    assert_allclose(soft, [0.75, 0.25])
    assert_allclose(sprinkler.query("rain", soft_evidence={"rain": [3e-300, 1e-300]}), soft)
    assert sprinkler.query("rain").equals(before)
    assert len(sprinkler.marginals()) == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "rian"}, "Did you mean 'rain'"),
        ({"target": []}, "at least one target"),
        ({"target": ["rain", "rain"]}, "named twice"),
        ({"evidence": {"wet": "yess"}}, "Did you mean 'yes'"),
        ({"evidence": {"wet": ["yes", "damp"]}}, "Unknown state"),
        ({"evidence": {"wet": []}}, "lists no state"),
        ({"do": {"wet": ["yes"]}}, "Unknown state"),
        ({"evidence": ["wet"]}, "must be a mapping"),
        ({"do": {"sprinkler": None}}, "Unknown state"),
        ({"soft_evidence": {"wet": [1, -1]}}, "not negative"),
        ({"soft_evidence": {"wet": [1]}}, "needs 2 likelihoods"),
    ],
)
def test_bad_questions(arguments, message):
    with pytest.raises(ValueError, match=message):
        sprinkler.query(**{"target": "rain"} | arguments)


def all_pairs(count):
    """Roots with a child for each pair: once the children are observed, one table must hold every root."""
    agree = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.2, 0.8], [0.9, 0.1]]])
    roots = [Node(f"r{k}", (0, 1), (), np.array([0.5, 0.5])) for k in range(count)]
    children = [Node(a.name + b.name, (0, 1), (a.name, b.name), agree) for a, b in combinations(roots, 2)]
    return BayesianNetwork.from_nodes(roots + children), {child.name: 0 for child in children}


def test_a_query_past_the_memory_limit_is_refused_before_allocation():
    network, evidence = all_pairs(34)
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"needs [\d.]+ [GT]iB of tables, but the memory limit is 2 GiB"):
        network.log_evidence(evidence)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


def test_the_memory_limit_is_adjustable():
    network, evidence = all_pairs(16)
    network.memory_limit = 100_000
    for ask in (network.marginals, network.most_probable, lambda e: network.query("r0", e)):
        with pytest.raises(ValueError, match=r"memory limit is 97\.66 KiB"):
            ask(evidence)
    network.memory_limit = 10**8
    assert_allclose(network.query("r0", evidence), [0.5, 0.5])
    with pytest.raises(ValueError, match="positive number of bytes"):
        network.memory_limit = "1GB"


def test_what_fits_only_in_parts_is_answered_in_parts():
    network, evidence = all_pairs(14)
    table = pd.DataFrame([{name: 0} for name in evidence])
    whole = network.marginals({"r0r1": 0}), network.predict_proba(table.assign(r1=1), "r0")
    network.memory_limit = 100_000
    assert_allclose(network.marginals({"r0r1": 0}), whole[0])
    assert_allclose(network.predict_proba(table.assign(r1=1), "r0"), whole[1])
