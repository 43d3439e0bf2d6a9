from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from bayes_ppl import BayesianNetwork
from bayes_ppl.errors import InputError
from models.asia import network as asia
from tests.networks.discovery.graphs import all_dags, as_table, draw_rows, edge_means, log_weights

edge_probabilities = BayesianNetwork.edge_probabilities
STATES = [2, 3, 2, 4]


def case(seed, n_rows):
    rng = np.random.default_rng(seed)
    return draw_rows(rng.choice(all_dags(4)), STATES, n_rows, rng)


@pytest.mark.parametrize(
    ("n_rows", "odds", "sample_size"),
    [(1, 1, 4), (30, 1, 1), (65, 0.25, 4), (513, 3, 20), (200_000, 0.1, 0.5)],
)
def test_the_exact_sum_is_that_over_all_graphs(n_rows, odds, sample_size):
    codes = case(n_rows, n_rows)
    found = edge_probabilities(as_table(codes, STATES), edge_odds=odds, equivalent_sample_size=sample_size)
    assert_allclose(found, edge_means(log_weights(codes, STATES, odds, sample_size), 4), atol=1e-8)
    assert found.attrs == {"method": "exact", "error": 0}


def test_families_with_many_cells_are_counted_right():
    states = [11, 12, 13]
    codes = draw_rows(
        np.triu(np.ones((3, 3), int), 1), states, 1800, np.random.default_rng(1), sample_size=1e4
    )
    found = edge_probabilities(as_table(codes, states), edge_odds=1, equivalent_sample_size=1e4)
    assert_allclose(found, edge_means(log_weights(codes, states, 1, 1e4), 3), atol=1e-8)
    assert 0.05 < found.iloc[0, 2] < 0.95


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-9), ("sampled", 0.03)])
@pytest.mark.parametrize("max_parents", [1, 2, None])
def test_constraints_leave_only_the_graphs_that_meet_them(method, tolerance, max_parents):
    codes, graphs = case(3, 40), all_dags(4)
    meets = graphs[:, 2, 0] & (1 - graphs[:, 1, 3]) & (graphs.sum(axis=1).max(axis=1) <= (max_parents or 3))
    expected = edge_means(np.where(meets, log_weights(codes, STATES, 1 / 4), -np.inf), 4)
    options = {"required": [(2, 0)], "forbidden": [(1, 3)], "max_parents": max_parents}
    found = edge_probabilities(as_table(codes, STATES), method=method, random_seed=1, **options)
    assert_allclose(found, expected, atol=tolerance)


def test_a_chain_has_the_probabilities_of_its_three_equivalent_graphs():
    """A sum over orders would count the fork twice, and give 1/4 for 1/3."""
    flips = np.random.default_rng(1).random((20_000, 3)) < [0.5, 0.1, 0.1]
    found = edge_probabilities(pd.DataFrame(flips.cumsum(axis=1) % 2), edge_odds=1e-4)
    assert_allclose(found, np.array([[0, 1, 0], [2, 0, 2], [0, 1, 0]]) / 3, atol=1e-3)


@pytest.mark.parametrize(("n_rows", "odds"), [(40, 1), (3000, None)])
def test_chains_agree_with_the_exact_sum_beyond_their_short_lists(n_rows, odds):
    rng = np.random.default_rng(n_rows)
    table = as_table(draw_rows(np.triu(rng.random((13, 13)) < 0.25, 1), [2] * 13, n_rows, rng), [2] * 13)
    sampled = edge_probabilities(table, edge_odds=odds, method="sampled", random_seed=1)
    assert sampled.attrs["error"] <= 0.02
    assert_allclose(sampled, edge_probabilities(table, edge_odds=odds), atol=4 * sampled.attrs["error"])


def test_gaps_are_summed_over():
    rng, states = np.random.default_rng(5), [2, 2, 2]
    codes = draw_rows(np.array([[0, 1, 0], [0, 0, 1], [0, 0, 0]]), states, 14, rng, sample_size=1)
    gaps, weights = ([0, 1, 2, 3, 3, 4], [0, 1, 2, 0, 1, 1]), []
    for filling in product((0, 1), repeat=6):
        codes[gaps] = filling
        weights.append(log_weights(codes, states, 1, sample_size=1))
    codes[gaps] = -1
    found = edge_probabilities(as_table(codes, states), edge_odds=1, equivalent_sample_size=1, random_seed=1)
    assert found.attrs["method"] == "sampled"
    assert_allclose(found, edge_means(logsumexp(weights, axis=0), 3), atol=0.035)


def test_probabilities_are_calibrated_on_data_from_the_prior():
    rng, graphs, said, true = np.random.default_rng(2), all_dags(4), [], []
    for graph in rng.choice(graphs, 400, p=softmax(graphs.sum(axis=(1, 2)) * np.log(1 / 4))):
        found = edge_probabilities(as_table(draw_rows(graph, STATES, 25, rng), STATES)).to_numpy()
        said.append((found + found.T)[np.triu_indices(4, 1)])
        true.append((graph + graph.T)[np.triu_indices(4, 1)])
    said, true = np.ravel(said), np.ravel(true)
    for low, high in [(0, 0.2), (0.2, 0.8), (0.8, 0.98), (0.98, 1.01)]:
        inside = (low <= said) & (said < high)
        assert inside.sum() > 100
        assert (
            abs(true[inside].sum() - said[inside].sum()) < 3 * np.sqrt(said[inside] @ (1 - said[inside])) + 1
        )


def test_chains_that_have_not_converged_say_so():
    table = asia.simulate(300, random_seed=1)
    with pytest.warns(RuntimeWarning, match=r"have not converged.* -> .*max_steps"):
        short = edge_probabilities(table, method="sampled", max_steps=100, random_seed=1)
    assert short.attrs["error"] > 0.02


def test_a_seed_repeats_the_answer_and_the_picture_takes_it():
    table = asia.simulate(300, random_seed=1)
    first, second = (edge_probabilities(table, method="sampled", random_seed=1) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    axes = BayesianNetwork.discover(table, random_seed=1).plot(edge_probabilities=first, bars=False)
    assert any("probability of the edge" in text.get_text() for text in axes.texts)


def test_the_exact_sum_refuses_what_it_cannot_take():
    with pytest.raises(InputError, match=r"at most 20 variables.* has 21"):
        edge_probabilities(pd.DataFrame(np.eye(21)), method="exact")
    with pytest.raises(InputError, match="has gaps"):
        edge_probabilities({"a": [0, 1, None], "b": [0, 1, 1]}, method="exact")
    assert edge_probabilities({"a": [0, 1, None]}).to_numpy().tolist() == [[0]]
