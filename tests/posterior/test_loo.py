"""Leave-one-out, against declaring the model again without each row."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp

GROUP, X = np.array([0, 1, 1, 0, 2]), np.array([0.3, -1.0, 2.0, 0.5, 1.0])
Y, COUNTS = np.array([1.2, 0.4, 3.0, 2.2, 0.9]), np.array([1, 0, 2, 2, 1])
PAIRS = np.c_[Y, X]


def variances(**shape):
    return pm.InverseGamma("v", 3, 2, **shape) ** 0.5


MODELS = {
    "binomial": lambda k: pm.Binomial("y", 3, pm.Beta("p", 1, 2, shape=3)[GROUP[k]], observed=COUNTS[k]),
    "outlier": lambda k: pm.Exponential("y", pm.Gamma("r", 2, 1), observed=(Y * [1, 1e15, 1, 1, 1])[k]),
    "uniform": lambda k: pm.Uniform("y", 0, pm.Pareto("t", 2, 1), observed=Y[k]),
    "categorical": lambda k: pm.Categorical("y", pm.Dirichlet("d", [1, 2, 3]), observed=COUNTS[k]),
    "multinomial": lambda k: pm.Multinomial(
        "y", 2, pm.Dirichlet("d", [1, 2]), observed=np.c_[COUNTS, 2 - COUNTS][k]
    ),
    "point null": lambda k: pm.Poisson("y", 2, observed=COUNTS[k]),
    "intercepts": lambda k: pm.Normal(
        "y", pm.Normal("a", shape=3)[GROUP[k]] + pm.Normal("b") * X[k], observed=Y[k]
    ),
    "vague prior": lambda k: pm.Normal("y", pm.Normal("a", 0, 1e7, shape=3)[GROUP[k]], observed=Y[k]),
    "student": lambda k: pm.LogNormal("y", pm.Normal("b", 0, sd := variances()) * X[k], sd, observed=Y[k]),
    "groups": lambda k: pm.Normal(
        "y", pm.Normal("m", 0, sd := variances(shape=3))[GROUP[k]], sd[GROUP[k]], observed=Y[k]
    ),
    "vectors": lambda k: pm.MvNormal("y", pm.Normal("m", shape=2), np.eye(2) + 1, observed=PAIRS[k]),
    "wishart": lambda k: pm.MvNormal(
        "y", pm.MvNormal("m", [0, 0], tau=(w := pm.Wishart("w", 4, np.eye(2)))), tau=w, observed=PAIRS[k]
    ),
    "any sd": lambda k: pm.Normal("y", pm.Normal("b") * X[k], pm.HalfNormal("s"), observed=Y[k]),
    "hierarchy": lambda k: pm.Poisson(
        "y", pm.Gamma("r", 2, pm.HalfNormal("s"), shape=3)[GROUP[k]], observed=COUNTS[k]
    ),
    "logistic": lambda k: pm.Bernoulli("y", logit_p=pm.Normal("b") * X[k], observed=COUNTS[k] % 2),
    "moving support": lambda k: pm.Uniform("y", 0, pm.LogNormal("t"), observed=Y[k]),
}


def fit(name, rows):
    with pm.Model() as model:
        MODELS[name](np.array(rows))
    return bp.exact(model)


@pytest.mark.parametrize("name", MODELS)
def test_pointwise_values_match_refits(name):
    rows = list(range(5))
    posterior = fit(name, rows)
    loo, tolerance = posterior.loo(), 1e-8 if posterior.method == "closed form" else 3e-6
    expected = [posterior.log_evidence - fit(name, rows[:i] + rows[i + 1 :]).log_evidence for i in rows]
    np.testing.assert_allclose(loo.elpd_i, expected, atol=tolerance, rtol=0)
    again = sum(fit(name, [*rows, i]).log_evidence - posterior.log_evidence for i in rows)
    assert loo.p == pytest.approx(again - sum(expected), abs=5 * tolerance)


def reviews(prior):
    with pm.Model(coords={"review": range(100)}) as model:
        pm.Bernoulli("good", pm.Beta("p", prior, prior), observed=np.repeat([1, 0], [60, 40]), dims="review")
    return bp.exact(model).loo()


def test_arviz_compares_the_results():
    loo = reviews(1)
    assert loo.elpd == pytest.approx(-68.296200, abs=1e-6)
    assert loo.elpd_i.dims == ("review",)
    assert "-68.3" in str(loo)
    assert list(az.compare({"firm": reviews(1000), "uniform": loo}).index) == ["uniform", "firm"]


@pytest.mark.filterwarnings("ignore")
def test_several_variables_and_gaps():
    with pm.Model() as model:
        pm.Bernoulli("a", p := pm.Beta("p", 1, 1), observed=[1, np.nan, 0])
        pm.Binomial("b", 2, p, observed=2)
    posterior = bp.exact(model)
    np.testing.assert_allclose(np.exp(posterior.loo("a").elpd_i), [3 / 5, 1 / 5])
    with pytest.raises(ValueError, match="var_name="):
        posterior.loo()
