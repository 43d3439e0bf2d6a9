import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from models import measurement
from tests.checking.cases import normal_chains, prior_only


def root(correlation):
    return np.linalg.cholesky([[1, correlation], [correlation, 1]])


@pytest.mark.parametrize(("exact", "wrong"), [(0.6, 0), (0, 0.2), (0.99, 0.97), (-0.9999, -0.999)])
def test_right_marginals_with_the_wrong_correlation_disagree(exact, wrong):
    posterior, chains = prior_only(pm.MvNormal, [0, 0], root(exact) @ root(exact).T), normal_chains(0, (2,))
    bp.check(posterior, {"x": chains @ root(exact).T}).assert_agrees()
    result = bp.check(posterior, {"x": chains @ root(wrong).T})
    assert (result.verdict, result.statistic) == ("disagree", "dependence")
    assert "between x[0] and x[1]" in result.reason


def test_dependence_without_correlation_is_tested():
    posterior, rng = bp.exact(measurement.model), np.random.default_rng(0)
    alpha, beta = posterior["variance"].params.values()
    variance = stats.invgamma(alpha, scale=beta).rvs((4, 2000), rng)
    weight = rng.normal(posterior["weight"].mean(), np.sqrt(variance / 12.25))
    bp.check(posterior, {"variance": variance, "weight": weight}).assert_agrees()
    result = bp.check(posterior, {"variance": variance, "weight": weight[::-1]})
    assert result.verdict == "disagree"
    assert "the spread of weight" in result.reason


@pytest.mark.parametrize("size", [2, 150])
def test_a_simplex_agrees_until_its_elements_are_shuffled(size):
    posterior, rng = prior_only(pm.Dirichlet, np.full(size, 2.0)), np.random.default_rng(0)
    draws = rng.dirichlet(np.full(size, 2.0), (4, 500))
    bp.check(posterior, {"x": draws}).assert_agrees()
    result = bp.check(posterior, {"x": rng.permuted(draws, axis=1)})
    assert (result.verdict, result.statistic) == ("disagree", "dependence")


def test_a_wrong_marginal_is_not_blamed_on_its_partner():
    posterior = prior_only(pm.MvNormal, [0, 0], root(0.9) @ root(0.9).T)
    result = bp.check(posterior, {"x": normal_chains(0, (2,)) @ root(0.9).T + [0, 3]})
    assert result.table["verdict"].tolist() == ["agree", "disagree"]
