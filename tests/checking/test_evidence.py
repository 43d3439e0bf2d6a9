import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp

Y = np.array([0.3, 1.2, -0.4, 2.0])


def coin(p=None, heads=60, tosses=100):
    with pm.Model() as model:
        pm.Binomial("heads", tosses, pm.Beta("p", 1, 1) if p is None else p, observed=heads)
    return model


def model_of(declare):
    with pm.Model() as model:
        declare()
    return model


@pytest.mark.parametrize(("null", "factor"), [(0.4, 405.36), (0.3, 2.6687e7), (0.5, 0.91305)])
def test_against_a_point_null(null, factor):
    assert bp.bayes_factor(coin(), coin(null)) == pytest.approx(factor, rel=2e-5)
    assert bp.bayes_factor(bp.exact(coin(null)), coin(), log=True) == pytest.approx(-np.log(factor), abs=2e-5)


def test_a_factor_beyond_a_float_has_a_logarithm():
    models = coin(None, 60_000, 100_000), coin(0.3, 60_000, 100_000)
    truth = -np.log(100_001) - stats.binom.logpmf(60_000, 100_000, 0.3)
    assert bp.bayes_factor(*models, log=True) == pytest.approx(truth)
    with pytest.warns(UserWarning, match="log=True"):
        assert bp.bayes_factor(*models) == np.inf


def test_data_that_one_model_rules_out():
    assert bp.bayes_factor(coin(), coin(1.0)) == np.inf
    with pytest.raises(ValueError, match="both"):
        bp.bayes_factor(coin(0.0), coin(1.0))


def test_rows_split_by_group_are_the_same_data():
    pooled = model_of(lambda: pm.Normal("y", pm.Normal("m"), 1, observed=Y))
    split = model_of(lambda: [pm.Normal(f"y{i}", pm.Normal(f"m{i}"), 1, observed=Y[i::2]) for i in (0, 1)])
    together, apart = (
        stats.multivariate_normal(cov=1 + np.eye(4)),
        stats.multivariate_normal(cov=1 + np.eye(2)),
    )
    truth = together.logpdf(Y) - apart.logpdf(Y[::2]) - apart.logpdf(Y[1::2])
    assert bp.bayes_factor(pooled, split, log=True) == pytest.approx(truth)


def test_quadrature_models_with_other_data():
    def declare(mean):
        pm.Normal("y", mean(), pm.HalfNormal("s"), observed=pm.Data("values", Y[:2]))

    free, null = model_of(lambda: declare(lambda: pm.Normal("m"))), model_of(lambda: declare(lambda: 0))
    # Savage and Dickey: the factor for a point null is the ratio of posterior to prior density there.
    truth = bp.exact(free, data={"values": Y})["m"].pdf(0) / stats.norm.pdf(0)
    assert bp.bayes_factor(null, free, data={"values": Y}) == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize(
    "other",
    [
        lambda: pm.Binomial("heads", 100, 0.5, observed=61),
        lambda: pm.Binomial("heads", 200, 0.5, observed=60),
        lambda: pm.Bernoulli("heads", 0.5, observed=np.arange(100) < 60),
        lambda: pm.Normal("heads", 50, 5, observed=60),
        lambda: pm.Beta("p", 1, 1),
    ],
)
def test_different_data_are_an_error(other):
    with pytest.raises(ValueError, match="same data"):
        bp.bayes_factor(coin(), model_of(other))


def test_improper_priors_and_potentials_are_errors():
    null = model_of(lambda: pm.Normal("y", 0, 1, observed=Y))
    with pytest.raises(ValueError, match="improper"):
        bp.bayes_factor(model_of(lambda: pm.Normal("y", pm.Flat("m"), 1, observed=Y)), null)
    tilted = model_of(lambda: pm.Potential("tilt", -(pm.Normal("m") ** 2)))
    with pytest.raises(ValueError, match="'tilt'"):
        bp.bayes_factor(tilted, null)


def test_a_factor_from_weighted_draws_states_its_error():
    weighted = bp.reference(coin(), random_seed=0, method="importance sampling")
    factor = bp.bayes_factor(weighted, coin(0.4))
    assert abs(factor - 405.36) < 4 * factor.error < 20
    assert factor.method == "importance sampling and closed form"
    assert "±" in str(factor)
    assert bp.bayes_factor(weighted, coin(0.4), log=True).error == pytest.approx(factor.error / factor)
