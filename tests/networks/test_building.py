import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayes_ppl import BayesianNetwork
from models.sprinkler import network as sprinkler
from tests.networks.oracle import random_network

STATES, PARENTS = {"a": ["x", "y"], "b": ["u", "v"]}, {"b": ["a"]}
TABLES = {"a": [0.3, 0.7], "b": {"x": [0.9, 0.1], "y": [0.2, 0.8]}}


def test_rows_by_name_in_any_order():
    rows = {("y",): {"v": 0.8, "u": 0.2}, "x": [0.9, 0.1]}
    network = BayesianNetwork(STATES, {"b": "a"}, {"a": {"y": 0.7, "x": 0.3}, "b": rows})
    assert_allclose(network.query("b"), [0.41, 0.59])
    assert network.table("b").loc["y", "v"] == 0.8
    assert network.edges == [("a", "b")]
    assert BayesianNetwork(states={"a": ["x"]}, tables={"a": [1]}).edges == []


@pytest.mark.parametrize(
    ("parents", "tables", "message"),
    [
        ({"a": ["b"]}, {"a": {"u": [1, 0], "v": [1, 0]}}, "cycle: a -> b -> a"),
        ({}, {"b": {"x": [0.9, 0.1]}}, "'b' given a=y are missing"),
        ({}, {"b": {"x": [0.9, 0.1], "y": [0.2, 0.78]}}, "'b' given a=y sum to 0.98"),
        ({}, {"a": [1.2, -0.2]}, "'a' must be finite and not negative"),
        ({}, {"a": [1.0]}, "'a' needs 2 probabilities"),
        ({}, {"a": {"x": 1.0}}, "leave out the state 'y'"),
        ({}, {"b": {"x": [1, 0], ("x",): [1, 0]}}, "given twice"),
        ({}, {"b": {"xx": [1, 0]}}, "Row 'xx' of 'b'.*Did you mean 'x'"),
        ({}, {"b": [0.9, 0.1]}, r"shape \(2,\). It needs \(2, 2\)"),
        ({}, {"b": [[0.9, 0.1], [1]]}, "rows of equal length"),
        ({}, {"b": {...: [1]}}, r"Row \.\.\. of 'b'"),
        ({}, {"b": lambda a: 0.3}, "Unknown state of 'b': 0.3"),
        ({}, {"b": lambda a, c: "u"}, r"takes \(a, c\), but its parents are"),
        ({}, {"b": pd.DataFrame([[1, 0], [0, 1]], columns=["u", "v"])}, "Unknown state of 'a': 0"),
        ({}, {"b": pd.DataFrame([[1, 0], [0, 1]], ["x", "x"], ["u", "v"])}, "given twice"),
        ({"b": ["a", "a"]}, {}, "the parent 'a' more than once"),
        ({"b": ["b"]}, {}, "itself as a parent"),
        ({"b": ["aa"]}, {}, "parent of 'b'.*Did you mean 'a'"),
        ({}, {"c": [1]}, "Unknown variable 'c'"),
    ],
)
def test_mistakes_name_the_node(parents, tables, message):
    with pytest.raises(ValueError, match=message):
        BayesianNetwork(STATES, PARENTS | parents, TABLES | tables)


def test_a_rounded_row_is_normalised_once():
    network = BayesianNetwork(STATES, PARENTS, TABLES | {"b": {"x": [0.66, 0.33], "y": [0.2, 0.8]}})
    assert_allclose(network.query("a"), [0.3, 0.7], 1e-15)
    assert_allclose(network.query(["a", "b"]).groupby("a").sum(), [0.3, 0.7], 1e-15)
    again = BayesianNetwork.from_nodes(network.nodes.values())
    assert_array_equal(again.nodes["b"].table, network.nodes["b"].table)


@pytest.mark.parametrize("seed", range(5))
def test_round_trip_through_pgmpy(seed):
    network = random_network(np.random.default_rng(seed))
    model = network.to_pgmpy()
    assert model.check_model()
    for name, node in BayesianNetwork.from_pgmpy(model).nodes.items():
        assert (node.states, node.parents) == (network.nodes[name].states, network.nodes[name].parents)
        assert_array_equal(node.table, network.nodes[name].table)


def test_pgmpy_tables_are_read_by_label():
    model = sprinkler.to_pgmpy()
    wet = model.get_cpds("wet")
    assert wet.get_value(wet="yes", sprinkler="off", rain="no") == 0
    wet.state_names["rain"], wet.values = ["no", "yes"], wet.values[..., ::-1]
    assert_array_equal(BayesianNetwork.from_pgmpy(model).nodes["wet"].table, sprinkler.nodes["wet"].table)
    model.remove_edge("rain", "wet")
    with pytest.raises(ValueError, match="its edges come from"):
        BayesianNetwork.from_pgmpy(model)
    model.cpds = []
    with pytest.raises(ValueError, match="has no table"):
        BayesianNetwork.from_pgmpy(model)


def test_nothing_handed_out_can_change_a_network():
    before = sprinkler.marginals().copy()
    sprinkler.to_pgmpy().get_cpds("cloudy").values[:] = [1, 0]
    for answer in (sprinkler.table("cloudy"), sprinkler.marginals(), sprinkler.query("cloudy")):
        answer.iloc[0] = 9
        answer.index.names = ["changed"] * answer.index.nlevels
    with pytest.raises(ValueError, match="read-only"):
        sprinkler.nodes["cloudy"].table[0] = 1
    assert sprinkler.marginals().equals(before)
    assert sprinkler.marginals().index.names == ["variable", "state"]
    assert sprinkler.query("cloudy").index.name == "cloudy"


def test_copies_answer_alike():
    # Other tests have asked the shared network, which may then use a plan that rounds differently.
    network = BayesianNetwork.from_nodes(sprinkler.nodes.values())
    ask = network.prepare("rain", ["wet"])
    for other in (pickle.loads(pickle.dumps(network)), copy.deepcopy(network)):
        assert other.marginals().equals(network.marginals())
    assert_array_equal(pickle.loads(pickle.dumps(ask))({"wet": "yes"}), ask({"wet": "yes"}))
