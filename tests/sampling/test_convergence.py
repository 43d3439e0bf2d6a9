import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayes_ppl.sampling.convergence import assess, diagnose, effective_size

AXES = {"chain_axis": 0, "draw_axis": 1}


def autocorrelated(rho, shape):
    return lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=shape), axis=1)


@pytest.mark.parametrize(
    ("rho", "length", "decimals"), [(0, 500, 9), (0.9, 301, 9), (-0.5, 200, 9), (0.5, 400, 0)]
)
def test_diagnostics_are_those_of_arviz(rho, length, decimals):
    draws = autocorrelated(rho, (3, length, 2, 3)).round(decimals)
    found = diagnose(draws)
    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws, **AXES))
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(draws, **AXES))
    np.testing.assert_allclose(
        found.ess_tail, array_stats.ess(draws, method="tail", prob=0.89, **AXES), rtol=0.02
    )
    np.testing.assert_allclose(effective_size(draws), array_stats.ess(draws, method="mean", **AXES))


def test_many_well_mixed_elements_pass():
    assert assess({"x": autocorrelated(0.6, (4, 1000, 300))})[0] == []


def test_each_problem_is_named():
    good, apart = autocorrelated(0, (2, 4, 1000))
    apart[0] += 1
    problems = " ".join(assess({"good": good, "apart": apart}, divergences=3)[0])
    assert "R-hat is 1.1" in problems
    assert "size of apart" in problems
    assert "3 transitions" in problems
    assert "good" not in problems


def test_a_chain_that_never_moves_or_is_too_short_does_not_pass():
    assert assess({"x": np.repeat(np.arange(4.0)[:, None], 1000, axis=1)})[0]
    assert assess({"x": np.arange(12.0).reshape(4, 3)})[0]
