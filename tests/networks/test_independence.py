from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest

from bayes_ppl.errors import InputError
from bayes_ppl.networks.independence import d_separated, explain_independence, markov_blanket
from bayes_ppl.networks.nodes import Node
from models.five_nodes import network as five


def structure(graph):
    return {name: Node(name, (), tuple(graph.predecessors(name)), np.empty(0)) for name in graph}


def random_questions(count, size, density):
    rng = np.random.default_rng(0)
    for _ in range(count):
        graph = nx.DiGraph(pair for pair in combinations(range(size), 2) if rng.random() < density)
        graph.add_nodes_from(range(size))
        first, second, *others = rng.permutation(size).tolist()
        yield graph, first, second, others[: rng.integers(size // 2 + 1)]


def test_the_five_node_example():
    assert five.d_separated("N", "G", given=["R"])
    assert not five.d_separated("N", "G", given=["R", "D"])
    assert five.d_separated("N", "S", given=["R", "G", "D"])
    assert five.d_separated(["N", "R"], "S", given={"G": "yes"})
    assert not five.d_separated(["S", "D"], "N", given="G")
    assert five.markov_blanket("N") == ["R", "G", "D"]
    assert str(five.explain_independence("N", "G", ["R", "D"])).splitlines() == [
        "N and G are dependent given R, D: a path is open.",
        "Open: N -> D <- G",
        "  collider at D, observed: open",
        "Blocked: N <- R -> G",
        "  fork at R, observed: blocked",
    ]


@pytest.mark.parametrize(
    ("edges", "given", "rule"),
    [
        ("am mb", "", "chain at m, not observed: open"),
        ("bm ma", "m", "chain at m, observed: blocked"),
        ("ma mb md", "d", "fork at m, not observed: open"),
        ("ma mb", "m", "fork at m, observed: blocked"),
        ("am bm", "", "collider at m, not observed: blocked"),
        ("am bm", "m", "collider at m, observed: open"),
        ("am bm mc cd", "d", "collider at m, not observed, but its descendant d is: open"),
    ],
)
def test_each_rule_is_named(edges, given, rule):
    nodes = structure(nx.DiGraph(map(tuple, edges.split())))
    [path] = explain_independence(nodes, "a", "b", list(given)).paths
    assert [str(junction) for junction in path.junctions] == [rule]
    assert d_separated(nodes, "a", "b", list(given)) == rule.endswith("blocked")


def test_verdicts_and_paths_match_networkx():
    for graph, first, second, given in random_questions(200, 7, 0.35):
        nodes, expected = structure(graph), nx.is_d_separator(graph, first, second, set(given))
        explanation = explain_independence(nodes, first, second, given, max_paths=1000)
        assert d_separated(nodes, first, second, given) == explanation.d_separated == expected
        assert explanation.complete
        assert sorted(list(path.names) for path in explanation.paths) == sorted(
            nx.all_simple_paths(graph.to_undirected(), first, second)
        )
        assert set(markov_blanket(nodes, first)) == set(nx.moral_graph(graph)[first])


def test_a_shortened_explanation_still_shows_an_open_path():
    for graph, first, second, given in random_questions(100, 30, 0.1):
        explanation = explain_independence(structure(graph), first, second, given, max_paths=1)
        assert explanation.d_separated == nx.is_d_separator(graph, first, second, set(given))
        assert all(len(set(path.names)) == len(path.names) for path in explanation.paths)


def test_graphs_with_countless_or_very_long_paths():
    grid = nx.DiGraph(nx.grid_2d_graph(30, 30).edges)
    explanation = explain_independence(structure(grid), (0, 29), (29, 0))
    assert (len(explanation.paths), explanation.complete, explanation.d_separated) == (20, False, False)
    assert str(explanation).endswith("Further paths are not listed.")
    chain = explain_independence(structure(nx.DiGraph(pairwise(range(3000)))), 0, 2999, 1500)
    assert (len(chain.paths), chain.complete, chain.d_separated) == (1, True, True)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (("N", "n"), "Did you mean 'N'"),
        (("N", "G", ["X"]), "Unknown variable 'X'"),
        (("N", "N"), "both sides"),
        (("N", "G", ["G"]), "both asked about and given"),
        (([], "G"), "at least one"),
    ],
)
def test_a_question_without_meaning_is_refused(question, message):
    with pytest.raises(InputError, match=message):
        five.d_separated(*question)
