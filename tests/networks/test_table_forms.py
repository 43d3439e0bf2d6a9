"""Every way to write a table, and to revise a network."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayes_ppl import BayesianNetwork, NoisyMax, NoisyOr
from models.asia import network as asia
from models.sprinkler import network as sprinkler
from tests.networks.oracle import random_network

FORMS = {
    "frame": lambda frame, node: frame,
    "shuffled frame": lambda frame, node: (frame.swaplevel() if len(node.parents) > 1 else frame).iloc[
        ::-1, ::-1
    ],
    "transposed frame": lambda frame, node: frame.T,
    "parents as columns": lambda frame, node: frame.reset_index() if node.parents else frame,
    "rows": lambda frame, node: frame.to_numpy().tolist(),
    "axes": lambda frame, node: node.table,
    "function in order": lambda frame, node: lambda *states: node.table[tuple(int(s[1]) for s in states)],
    "function by name": lambda frame, node: (
        lambda **at: node.table[tuple(int(at[p][1]) for p in node.parents)]
    ),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", FORMS)
def test_a_table_comes_back_from_each_form(form, seed):
    network = random_network(np.random.default_rng(seed))
    nodes = network.nodes.items()
    again = BayesianNetwork(
        {name: node.states for name, node in nodes},
        {name: node.parents for name, node in nodes},
        {name: FORMS[form](network.table(name), node) for name, node in nodes},
    )
    for name, node in nodes:
        assert_array_equal(again.nodes[name].table, node.table)


def test_a_function_gets_its_parents_by_name_and_may_return_a_state():
    network = sprinkler.replace(tables={"wet": lambda rain, sprinkler: "no" if sprinkler == "on" else rain})
    assert network.table("wet")["yes"].tolist() == [0, 0, 1, 0]
    with pytest.raises(ValueError, match="its parents are"):
        sprinkler.replace(tables={"wet": lambda rain, other: "yes"})


def test_a_default_row_fills_the_rest_and_without_one_the_old_rows_stay():
    rows = {("off", "no"): [0.2, 0.8]}
    assert sprinkler.replace(tables={"wet": {...: [1, 0]} | rows}).table("wet")["yes"].tolist() == [
        1,
        1,
        1,
        0.2,
    ]
    assert sprinkler.replace(tables={"wet": rows}).table("wet")["yes"].tolist() == [0.99, 0.9, 0.9, 0.2]
    assert sprinkler.table("wet")["yes"].tolist() == [0.99, 0.9, 0.9, 0]


def with_causes(cause_states, effect_states, table, parents=None):
    states = {f"c{k}": own for k, own in enumerate(cause_states)}
    tables = {name: np.ones(len(own)) / len(own) for name, own in states.items()}
    return BayesianNetwork(states | {"e": effect_states}, parents, tables | {"e": table})


@pytest.mark.parametrize(
    ("present", "absent", "option"),
    [("yes", "no", None), (True, False, None), (1, 0, None), ("bad", "ok", "ok")],
)
@pytest.mark.parametrize("order", [1, -1])
def test_noisy_or_by_its_definition(present, absent, option, order):
    chances, states = [0.1, 0.2, 0.3, 0.6, 1], [present, absent][::order]
    noisy = NoisyOr({f"c{k}": chance for k, chance in enumerate(chances)}, leak=0.05, absent=option)
    table = with_causes([states] * 5, states[::-1], noisy).table("e")
    for row, probability in table[absent].items():
        assert probability == pytest.approx(
            0.95 * np.prod(1 - np.array(chances), where=np.equal(row, present))
        )


def test_noisy_or_with_a_graded_cause_and_a_tiny_leak():
    noisy = NoisyOr({"c0": {"old": 0.5, "worn": 0.2}}, leak=1e-20)
    table = with_causes([["new", "worn", "old"]], ["no", "yes"], noisy).table("e")
    assert_allclose(table["yes"], [1e-20, 0.2, 0.5], 1e-12)


@pytest.mark.parametrize("order", [1, -1])
def test_noisy_max_against_enumerating_what_each_cause_proposes(order):
    rng, grades = np.random.default_rng(0), ["none", "mild", "bad", "dire"]
    rows = rng.dirichlet(np.ones(4), (2, 3))
    rows[:, 0], leak = [1, 0, 0, 0], [0.9, 0.1, 0, 0]
    causes = {f"c{k}": {state: rows[k, state, ::order] for state in (1, 2)} for k in (1, 0)}
    network = with_causes(
        [range(3)] * 2, grades[::order], NoisyMax(causes, {"mild": 0.1}), {"e": ["c0", "c1"]}
    )
    expected = np.zeros((3, 3, 4))
    for a, b, c in product(range(4), repeat=3):
        expected[..., max(a, b, c)] += np.outer(rows[0, :, a], rows[1, :, b]) * leak[c]
    assert_allclose(network.table("e")[grades], expected.reshape(9, 4), 1e-12)


@pytest.mark.parametrize(
    ("cause", "effect", "table", "message"),
    [
        ("ny", ["yes", "no"], NoisyOr({"c0": 0.5}), "states .* of 'c0' means that it is absent"),
        ([0, 1], "ny", NoisyOr({"c0": 0.5}), "Say so with absent="),
        ([0, 1, 2], [0, 1], NoisyOr({"c0": 0.5}), "must say which act"),
        ([0, 1], [0, 1, 2], NoisyOr({"c0": 0.5}), "Use NoisyMax"),
        ([0, 1], [0, 1], NoisyOr({"c0": 50}), "'c0' needs a probability"),
        ([0, 1], [0, 1], NoisyOr({"c0": 0.5}, leak=-1), "the leak needs a probability"),
        ([0, 1], [0, 1], NoisyOr({"c00": 0.5}), "Did you mean 'c0'"),
        ([0, 1], [1, 0, 2], NoisyMax({"c0": {1: {2: 0.5}}}), "first or last"),
        ([0, 1], [0, 1, 2], NoisyMax({"c0": {1: {1: 0.7, 2: 0.7}}}), "c0=1 is no distribution"),
        ([0, 1], [0, 1, 2], NoisyMax({"c0": [0, 0.5, 0.5]}), "must map the states of 'c0'"),
    ],
)
def test_noisy_mistakes(cause, effect, table, message):
    with pytest.raises(ValueError, match=message):
        with_causes([list(cause)], list(effect), table)


def test_a_table_past_the_memory_limit_is_refused():
    with pytest.raises(ValueError, match="fewer parents"):
        with_causes([[0, 1]] * 40, [0, 1], NoisyOr({f"c{k}": 0.5 for k in range(40)}))


def test_reordering_and_renaming_change_no_answer():
    revised = sprinkler.replace(
        states={"rain": ["no", "yes"], "sprinkler": ["running", "off"]},
        parents={"wet": ["rain", "sprinkler"]},
    )
    assert revised.query("sprinkler", {"wet": "yes", "rain": "yes"})["running"] == pytest.approx(
        0.1945, abs=5e-5
    )
    assert revised.query("wet", {"sprinkler": "off", "rain": "no"})["yes"] == 0


def test_adding_and_removing_variables_edges_and_states():
    scanned = asia.replace({"scan": ["yes", "no"], "xray": None}, tables={"scan": NoisyOr({"lung": 0.9})})
    assert scanned.query("scan")["yes"] == pytest.approx(0.055 * 0.9)
    assert "xray" not in scanned.nodes
    assert asia.replace(parents={"lung": []}, tables={"lung": [0.3, 0.7]}).d_separated("lung", "smoke")
    rows = {"smoke": [0.3, 0.2, 0.5], "lung": {"once": [0.05, 0.95]}, "bronc": {"once": [0.4, 0.6]}}
    assert asia.replace({"smoke": ["yes", "once", "no"]}, tables=rows).table("lung")["yes"].tolist() == [
        0.1,
        0.05,
        0.01,
    ]


def test_a_revised_network_keeps_its_memory_limit_and_has_no_counts():
    fitted = asia.fit(asia.simulate(10, random_seed=0))
    fitted.memory_limit = 10**6
    revised = fitted.replace(tables={"smoke": [0.1, 0.9]})
    assert revised.memory_limit == 10**6
    with pytest.raises(ValueError, match="Call fit first"):
        revised.query_posterior("lung")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parents": {"wet": ["rain"]}}, "'wet' needs a new table"),
        ({"states": {"wet": ["yes", "damp", "no"]}}, "'wet' needs a new table"),
        ({"states": {"wet": ["no", "damp"]}}, "'wet' needs a new table"),
        (
            {"states": {"cloudy": ["yes", "no", "fog"]}, "tables": {"cloudy": [1, 0, 0]}},
            "cloudy=fog are missing",
        ),
        ({"states": {"rain": None}}, "parent of 'wet'"),
        ({"states": {"rian": None}}, "Did you mean 'rain'"),
        ({"states": {"mud": [0, 1]}}, "'mud' has no table"),
        ({"parents": {"cloudy": "wet"}, "tables": {"cloudy": {...: [1, 0]}}}, "cycle"),
        (
            {"parents": {"wet": ["rain", "sprinkler"]}, "tables": {"wet": NoisyOr({"rain": 1})}},
            "The causes of",
        ),
        ({"parents": {"wet": ["rain", "cloudy"]}, "tables": {"wet": sprinkler.table("wet")}}, "go by"),
    ],
)
def test_revisions_that_leave_something_unsaid(changes, message):
    with pytest.raises(ValueError, match=message):
        sprinkler.replace(**changes)
