import warnings
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork
from bayes_ppl.errors import InputError
from bayes_ppl.networks.discovery import best_graph
from bayes_ppl.networks.discovery.equivalence import undecided_edges
from models.sprinkler import network as sprinkler
from tests.networks.discovery.graphs import all_dags, as_table, draw_rows, log_weights

discover = BayesianNetwork.discover
ROWS = sprinkler.simulate(3000, random_seed=1)
ALARM = Path(__file__).resolve().parents[4] / "shared" / "networks" / "alarm.bif.gz"


def skeleton(edges):
    return set(map(frozenset, edges))


def edges_of(graph):
    return list(map(tuple, np.argwhere(graph).tolist()))


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_long_table_shows_edges_that_its_sample_does_not(monkeypatch, gaps):
    monkeypatch.setattr(best_graph, "_SAMPLE", 10)
    rows = ROWS.mask(np.random.default_rng(1).random(ROWS.shape) < gaps)
    rows["rare"] = ["a", "b", *[None if gaps else "a"] * (len(rows) - 2)]
    found = [edge for edge in discover(rows, random_seed=1).edges if "rare" not in edge]
    assert skeleton(found) == skeleton(sprinkler.edges)


def test_undecided_edges_are_those_that_differ_among_equivalent_graphs():
    classes = defaultdict(list)
    for graph in all_dags(4):
        joined = graph + graph.T
        pairs = [(a, b, v) for v in range(4) for a, b in combinations(np.flatnonzero(graph[:, v]), 2)]
        classes[joined.tobytes(), *(pair for pair in pairs if not joined[pair[:2]])].append(graph)
    assert len(classes) == 185
    for members in classes.values():
        for graph in members:
            edges = edges_of(graph)
            for given in [(), *combinations(edges, 1), *combinations(edges, 2)]:
                rivals = [other for other in members if all(other[edge] for edge in given)]
                expected = [edge for edge in edges if not all(other[edge] for other in rivals)]
                assert undecided_edges(edges, given) == expected


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_the_best_of_all_graphs_that_meet_the_constraints(seed):
    rng, graphs, states = np.random.default_rng(seed), all_dags(4), [2, 3, 2, 3]
    codes, options = draw_rows(rng.choice(graphs), states, 300, rng), {}
    weights = log_weights(codes, states, 1 / 4)
    if seed % 2:
        options = {"required": [(3, 1)], "forbidden": [(0, 2)], "max_parents": 2}
        weights[
            (graphs[:, 3, 1] == 0) | (graphs[:, 0, 2] == 1) | (graphs.sum(axis=1) > 2).any(axis=1)
        ] = -np.inf
    found = sorted(discover(as_table(codes, states), random_seed=1, **options).edges)
    assert weights[list(map(edges_of, graphs)).index(found)] == pytest.approx(weights.max(), abs=1e-6)


def test_a_small_table_gives_one_skeleton_whatever_the_seed():
    rows = sprinkler.simulate(1500, random_seed=1)
    rows["depth"] = np.random.default_rng(1).normal(3 + 2 * (rows["wet"] == "yes"), 0.5).round(2)
    expected = skeleton([*sprinkler.edges, ("wet", "depth")])
    for seed in range(100):
        assert skeleton(BayesianNetwork.discover(rows, random_seed=seed).edges) == expected


def test_a_collider_is_decided_and_a_fork_is_not():
    net = discover(ROWS, random_seed=1)
    assert skeleton(net.edges) == skeleton(sprinkler.edges)
    assert set(net.edges) - set(net.undecided_edges) == {("sprinkler", "wet"), ("rain", "wet")}
    assert "4 edges (2 of undecided direction)" in repr(net)
    assert_allclose(net.counts("wet"), BayesianNetwork.learn(net.edges, ROWS).counts("wet"))


@pytest.mark.parametrize("given", [{"required": [("rain", "cloudy")]}, {"forbidden": [("cloudy", "rain")]}])
def test_a_given_direction_decides_what_follows_from_it(given):
    net = discover(ROWS, random_seed=1, **given)
    assert {("rain", "cloudy"), ("cloudy", "sprinkler")} <= set(net.edges)
    assert not net.undecided_edges


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "net", "xdsl", "nc"])
def test_undecided_edges_outlast_updates_and_files(suffix, tmp_path):
    net = discover(ROWS, random_seed=1)
    net.update(ROWS).fit(ROWS).write(tmp_path / f"net.{suffix}")
    assert sorted(BayesianNetwork.read(tmp_path / f"net.{suffix}").undecided_edges) == sorted(
        net.undecided_edges
    )


def test_an_intervention_warns_where_the_direction_matters():
    net = discover(ROWS, random_seed=1)
    for ask in (
        net.marginals,
        lambda do: net.effect("wet", do),
        lambda do: net.predict(ROWS[["rain"]], "wet", do=do),
    ):
        with pytest.warns(UserWarning, match="could not decide"):
            ask(do={"cloudy": "yes"})
    with warnings.catch_warnings(action="error"):
        net.marginals({"cloudy": "yes"}, do={"wet": "yes"})
    assert net.replace(tables={"wet": net.table("wet")}).undecided_edges == net.undecided_edges


def test_parents_that_matter_only_together_are_found():
    table = pd.DataFrame(np.random.default_rng(1).integers(2, size=(500, 12)))
    table[3] = table[5] ^ table[9]
    assert {name for edge in discover(table, random_seed=1).edges for name in edge} == {3, 5, 9}


@pytest.mark.parametrize("seed", range(5))
def test_copied_and_constant_columns_give_a_tree_and_no_edge(seed):
    table = pd.DataFrame(dict.fromkeys("abcdef", ROWS["rain"])).assign(constant="x")
    net = discover(table, random_seed=seed)
    assert {name for edge in net.edges for name in edge} == set("abcdef")
    assert len(net.edges) == 5


def test_independent_columns_get_hardly_an_edge():
    table = pd.DataFrame(np.random.default_rng(1).integers(3, size=(500, 30)))
    assert len(discover(table, random_seed=1).edges) <= 1


def test_rows_with_gaps_are_used_though_none_is_complete():
    gappy = ROWS.mask(np.arange(len(ROWS))[:, None] % 4 == np.arange(4))
    net = discover(gappy, random_seed=1)
    assert skeleton(net.edges) == skeleton(sprinkler.edges)
    assert "EM on 3,000 incomplete rows" in repr(net)


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_are_mostly_empty_get_their_edges(seed):
    rows = sprinkler.simulate(20_000, random_seed=seed)
    rows.loc[600:, ["rain", "sprinkler"]] = None
    assert skeleton(discover(rows, random_seed=seed).edges) == skeleton(sprinkler.edges)


def test_chunks_and_a_seed_give_the_same_network():
    table = ROWS.assign(depth=np.random.default_rng(1).normal(ROWS["wet"].cat.codes, 0.5))
    whole = discover(table, random_seed=3)
    chunked = discover((table[start : start + 700] for start in range(0, 3000, 700)), random_seed=3)
    assert chunked.edges == whole.edges
    pd.testing.assert_frame_equal(chunked.counts("depth"), whole.counts("depth"))


@pytest.mark.skipif(not ALARM.exists(), reason="needs ../shared/networks")
def test_alarm_is_nearly_recovered():
    alarm = BayesianNetwork.read(ALARM)
    table = alarm.simulate(10_000, random_seed=11).sample(frac=1, axis=1, random_state=1)
    assert len(skeleton(discover(table, random_seed=1).edges) ^ skeleton(alarm.edges)) <= 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("rain", "wett")]}, "Did you mean 'wet'"),
        ({"forbidden": ("rain", "wet")}, "An edge is a pair"),
        ({"required": [("rain", "wet"), ("wet", "rain")]}, "cycle"),
        ({"required": [("rain", "rain")]}, "cycle"),
        ({"required": [("rain", "wet")], "forbidden": [("rain", "wet")]}, "both required and forbidden"),
        ({"required": [("rain", "wet")], "max_parents": 0}, "1 required parents, but max_parents is 0"),
        ({"max_parents": -1}, "max_parents must be"),
        ({"edge_odds": 0}, "edge_odds must be"),
        ({"equivalent_sample_size": np.nan}, "equivalent_sample_size must be"),
        ({"bins": {"depth": 3}}, "Unknown column 'depth'"),
        ({"table": ROWS[:0]}, "no rows"),
        ({"table": ROWS.assign(rain=np.nan)}, "'rain' is empty"),
        ({"table": ROWS.assign(rain=ROWS["rain"].where(ROWS.index < 0))}, "'rain' is empty"),
        ({"table": pd.concat([ROWS, ROWS["wet"]], axis=1)}, "More than one column"),
        ({"table": "rows.csv"}, "Read the file first"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        discover(**{"table": ROWS} | options)
