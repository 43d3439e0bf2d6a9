"""A Categorical whose probabilities are looked up by row, against counting."""

import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayes_ppl as bp

STATES, ROWS = 200, 100_000
PREVIOUS, CHAIN, NEXT = np.random.default_rng(0).integers([STATES, 2, STATES], size=(ROWS, 3)).T

#: From the two chains' transition matrices, the rows' probabilities and the chain that each row is of.
SPELLINGS = {
    "two indices": lambda p: (p[CHAIN, PREVIOUS], CHAIN),
    "one after another": lambda p: (p[1][PREVIOUS, :], 1),
    "from the end": lambda p: (p[0, PREVIOUS - STATES], 0),
    "take": lambda p: (pt.take(p[0], pm.Data("previous", PREVIOUS), axis=0), 0),
    "columns": lambda p: (p[1].T[:, PREVIOUS].T, 1),
    "reshaped": lambda p: (p.reshape((-1, STATES))[CHAIN * STATES + PREVIOUS], CHAIN),
    "named": lambda p: (pm.Deterministic("rows", p[CHAIN, PREVIOUS]), CHAIN),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_memory_is_for_the_rows_and_one_table(spelling):
    with pm.Model() as model:
        probabilities, chain = SPELLINGS[spelling](pm.Dirichlet("p", np.ones((2, STATES, STATES))))
        pm.Categorical("next", probabilities, observed=NEXT)
    tracemalloc.start()
    posterior = bp.exact(model)
    found, loo, names = posterior["p"].params["a"], posterior.loo(), list(posterior)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    counts = np.ones((2, STATES, STATES))
    np.add.at(counts, (chain, PREVIOUS, NEXT), 1)
    np.testing.assert_array_equal(found, counts)
    left_out = (counts[chain, PREVIOUS, NEXT] - 1) / (counts.sum(axis=-1)[chain, PREVIOUS] - 1)
    np.testing.assert_allclose(loo.elpd_i, np.log(left_out), atol=1e-9)
    assert "p" in names and peak < ROWS * STATES * 8 / 3


def test_columns_of_a_transition_matrix_are_not_its_rows():
    with pm.Model() as model:
        pm.Categorical("next", pm.Dirichlet("p", np.ones((4, 4))).T[[0, 1, 3]], observed=[2, 1, 0])
    with pytest.raises(bp.NotConjugateError, match="whole probability vector"):
        bp.exact(model)


def test_missing_rows_and_chunks():
    with pm.Model() as model:
        previous = pm.Data("previous", np.zeros(2, int))
        pm.Categorical(
            "y", pm.Dirichlet("p", np.ones((2, 3)))[previous], observed=pm.Data("next", np.zeros(2))
        )
    rows = {"previous": np.array([1, 0, 1, 1]), "next": np.array([2, np.nan, 2, 0])}
    assert bp.exact(model, data=[rows, rows])["p"].params["a"].tolist() == [[1, 1, 1], [3, 1, 5]]
