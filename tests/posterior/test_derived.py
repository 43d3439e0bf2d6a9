"""Marginals of Deterministics and predicted variables, against SciPy and against NumPy's own draws."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayes_ppl as bp

A, B = stats.beta(13, 89), stats.beta(21, 81)
OF_RATES = {
    "odds": lambda a, b, m: a / (1 - a),
    "logit": lambda a, b, m: m.log(b / (1 - b)),
    "trials": lambda a, b, m: 1 / a,
    "root": lambda a, b, m: 3 - 2 * m.sqrt(1 - b),
    "gap": lambda a, b, m: 100 * (b - a),
    "lift": lambda a, b, m: b / a - 1,
    "lift again": lambda a, b, m: (b - a) / a,
    "share": lambda a, b, m: a / (a + b),
}
FROM_DRAWS = {
    "odds ratio": lambda a, b, m: (b / (1 - b)) / (a / (1 - a)),
    "variance": lambda a, b, m: a * (1 - a),
    "best": lambda a, b, m: m.maximum(a, b),
}


def rates(formulas, sales=(12, 20), solve=bp.exact):
    with pm.Model(coords={"arm": ["A", "B"]}) as model:
        p = pm.Beta("p", 1, 1, dims="arm")
        for name, formula in formulas.items():
            pm.Deterministic(name, formula(p[0], p[1], pm.math))
        pm.Binomial("sales", 100, p, observed=sales, dims="arm")
    return solve(model)


@pytest.fixture(scope="module")
def posterior():
    return rates(OF_RATES | FROM_DRAWS)


@pytest.fixture(scope="module")
def grid():
    nodes, weights = np.polynomial.legendre.leggauss(300)
    x = (nodes + 1) / 2
    return x[:, None], x[None], np.outer(weights * A.pdf(x), weights * B.pdf(x)) / 4


@pytest.mark.parametrize("name", [*OF_RATES, *FROM_DRAWS])
def test_functions_of_two_rates(posterior, grid, name):
    formula, marginal, (a, b, weights) = (OF_RATES | FROM_DRAWS)[name], posterior[name], grid
    mean = np.sum(weights * formula(a, b, np))
    sd = np.sqrt(np.sum(weights * (formula(a, b, np) - mean) ** 2))
    assert (marginal.mcse() == 0) == (name in OF_RATES)
    assert marginal.mcse() < 0.004 * sd
    assert abs(marginal.mean() - mean) < 4 * marginal.mcse() + 1e-6 * sd
    assert marginal.std() == pytest.approx(sd, rel=1e-6 if name in OF_RATES else 0.02)
    drawn = formula(A.rvs(200_000, 1), B.rvs(200_000, 2), np)
    ends = marginal.quantile([0.1, 0.9])
    np.testing.assert_allclose(np.mean(drawn[:, None] < ends, axis=0), [0.1, 0.9], atol=0.005)
    np.testing.assert_allclose(marginal.cdf(ends), [0.1, 0.9], atol=1e-4)
    mass = integrate.fixed_quad(marginal.pdf, *ends, n=20)[0]
    assert mass == pytest.approx(0.8, abs=1e-6 if name in OF_RATES else 0.01)


def test_the_summary_has_every_variable_and_the_error_of_those_from_draws():
    table = rates({"odds": OF_RATES["odds"], "best": FROM_DRAWS["best"]}).summary()
    assert list(table.index) == ["p[A]", "p[B]", "odds", "best"]
    assert list(table["mcse_mean"] > 0) == [False, False, False, True]
    assert table.loc["odds", "mode"] == pytest.approx(12 / 90, rel=1e-5)
    again = rates({"best": FROM_DRAWS["best"]})
    assert again["best"].mean() == table.loc["best", "mean"]
    assert "mcse_mean" not in again.summary(var_names="~best")


@pytest.mark.parametrize("sold", [0, 1, 2])
def test_moments_that_do_not_exist_are_not_given(sold):
    formulas = {"lift": OF_RATES["lift"], "trials": OF_RATES["trials"], "drawn": FROM_DRAWS["odds ratio"]}
    posterior = rates(formulas, (sold, 20))
    for name in formulas:
        assert np.isfinite(posterior[name].mean()) == (sold > 0)
        assert np.isfinite(posterior[name].quantile([0.05, 0.95])).all()
        if sold < 2 or name != "drawn":
            assert np.isfinite(posterior[name].std()) == (sold > 1)
    if sold:
        assert posterior["trials"].mean() == pytest.approx(101 / sold, rel=1e-6)
    if sold < 2:
        assert posterior["drawn"].mcse() == np.inf


def test_odds_keep_their_moments_where_a_rate_rounds_to_one():
    odds = rates({"odds": OF_RATES["odds"]}, (98, 20))["odds"]
    np.testing.assert_allclose([odds.mean(), odds.var()], stats.betaprime(99, 3).stats(), rtol=1e-5)


def test_a_ratio_of_normal_means_has_no_mean_if_its_denominator_can_be_zero():
    with pm.Model():
        mu = pm.Normal("mu", [5, 50, 3], 1)
        pm.Deterministic("near", mu[2] / mu[0])
        pm.Deterministic("far", mu[2] / mu[1])
        pm.Deterministic("bounded", pm.math.sigmoid(mu[2] / mu[0]))
        pm.Deterministic("undefined", pm.math.log(mu - 3))
        posterior = bp.exact()
    assert np.isnan([posterior["near"].mean(), posterior["near"].std()]).all()
    assert posterior["near"].quantile(0.5) == pytest.approx(0.6, abs=0.005)
    assert posterior["far"].mean() == pytest.approx(0.06, abs=3e-4)
    assert 0.6 < posterior["bounded"].mean() < 0.7
    table = posterior.summary(var_names="undefined").drop(columns="mcse_mean")
    assert list(table.isna().all(axis=1)) == [True, False, True]


def test_monotone_functions_of_a_regression_line():
    x = np.array([-1.0, 0.5, 2.0])
    with pm.Model():
        line = pm.Normal("a", 1, 2) + pm.Normal("b", 0, 1) * x
        pm.Deterministic("level", pm.math.exp(line))
        pm.Deterministic("mixed signs", np.array([1, -1, 2]) / (1 + pm.math.exp(line)))
        posterior = bp.exact()
    sd = np.sqrt(4 + x**2)
    expected, level = stats.lognorm(sd, scale=np.e), posterior["level"]
    np.testing.assert_allclose([level.mean(), level.var()], expected.stats(), rtol=1e-9)
    np.testing.assert_allclose(level.pdf([[-1], [0], [3]]), expected.pdf([[-1], [0], [3]]))
    np.testing.assert_allclose(level.cdf([[-1], [3], [np.inf]]), expected.cdf([[-1], [3], [np.inf]]))
    shares = 1 / (1 + expected.ppf([0.9, 0.1, 0.9]))
    np.testing.assert_allclose(posterior["mixed signs"].quantile(0.1), [1, -1, 2] * shares)


def test_functions_of_a_marginal_from_quadrature():
    y = np.array([0.3, -1.2, 2.0, 0.7, -0.4, 1.1, 0.2, -0.9])
    with pm.Model():
        sigma = pm.HalfNormal("sigma", 2)
        pm.Deterministic("variance", sigma**2)
        pm.Deterministic("growth", pm.math.exp(mu := pm.Normal("mu", 0, 1)))
        pm.Normal("y", mu, sigma, observed=y)
        posterior = bp.exact()
    s, m = np.linspace(0.05, 14, 700)[:, None], np.linspace(-7, 7, 700)
    weights = (
        stats.norm.pdf(s, 0, 2) * stats.norm.pdf(m) * stats.norm.pdf(y[:, None, None], m, s).prod(axis=0)
    )
    for name, values in {"variance": s**2, "growth": np.exp(m)}.items():
        assert posterior[name].mean() == pytest.approx(np.sum(weights * values) / weights.sum(), rel=2e-6)


def test_dependent_rates_are_not_taken_for_independent():
    with pm.Model():
        p = pm.Dirichlet("p", [3, 2, 1])
        pm.Deterministic("gap", p[0] - p[1])
        gap = bp.exact()["gap"]
    assert gap.var() == pytest.approx([1, -1, 0] @ stats.dirichlet([3, 2, 1]).cov() @ [1, -1, 0], rel=0.02)


def test_predicted_variables_events_and_constants():
    with pm.Model():
        p = pm.Beta("p", 3, 2)
        pm.Binomial("next", 3, p)
        pm.Deterministic("likely", p > 0.5)
        pm.Deterministic("fixed", 2 * pm.Data("x", [1.0, 2.0]))
        pm.Bernoulli("y", p, observed=[1, 0])
        posterior = bp.exact()
    np.testing.assert_allclose(
        posterior["next"].pmf(range(4)), stats.betabinom(3, 4, 3).pmf(range(4)), atol=0.02
    )
    assert posterior["likely"].mean() == pytest.approx(stats.beta(4, 3).sf(0.5), abs=0.005)
    table = posterior.summary()
    assert table.loc["fixed[1]", ["mean", "sd", "mode", "mcse_mean"]].tolist() == [4, 0, 4, 0]
    assert len(posterior.plot().axes) == 4


def test_weighted_draws_count_in_the_error(grid):
    weighted = rates(OF_RATES, solve=lambda x: bp.reference(x, random_seed=1, method="importance sampling"))
    a, b, weights = grid
    for name, formula in OF_RATES.items():
        marginal = weighted[name]
        assert marginal.mcse() > marginal.std() / np.sqrt(weighted.ess)
        assert abs(marginal.mean() - np.sum(weights * formula(a, b, np))) < 4 * marginal.mcse()


def test_a_long_deterministic_is_left_out_with_a_warning():
    with pm.Model():
        pm.Deterministic("line", pm.Normal("b") * np.arange(1.0, 1002))
        posterior = bp.exact()
    with pytest.warns(UserWarning, match="Left out .* line"):
        assert list(posterior.summary().index) == ["b"]
    assert len(posterior.summary(var_names="line")) == 1001


@pytest.mark.parametrize("name", ["lift", "odds ratio"])
def test_check_catches_a_shifted_quantity(name):
    posterior = rates({name: (OF_RATES | FROM_DRAWS)[name]})
    trace = posterior.to_datatree(1000, 1, groups=[])
    assert bp.check(posterior, trace).verdict == "agree"
    trace["posterior"][name] = trace["posterior"][name] + 5
    assert bp.check(posterior, trace).verdict == "disagree"


def test_quantile_puts_probabilities_along_a_last_axis(posterior):
    expected = [A.ppf([0.05, 0.95]), B.ppf([0.05, 0.95])]
    np.testing.assert_allclose(posterior["p"].quantile([0.05, 0.95]), expected)
    assert posterior["p"].quantile([0.5]).shape == (2, 1)
    with pytest.raises(ValueError, match="q must lie between 0 and 1, got 95"):
        posterior["p"].quantile([0.05, 95])


def test_sel_picks_by_label():
    centres = np.arange(6.0).reshape(3, 2)
    with pm.Model(coords={"shop": ["x", "y", "z"], "year": [2020, 2021]}):
        a = pm.Normal("a", centres, 1, dims=("shop", "year"))
        pm.Deterministic("level", pm.math.exp(a), dims=("shop", "year"))
        pm.Dirichlet("share", [1, 2, 3], dims="shop")
        posterior = bp.exact()
    assert repr(posterior["a"].sel(shop="y", year=2021)) == "Normal(mu=3, sigma=1)"
    assert repr(posterior["share"].sel(shop="z")) == "Beta(alpha=3, beta=3)"
    level = posterior["level"].sel(shop=["z", "x", "z"]).sel({"year": 2020})
    expected = stats.lognorm(1, scale=np.exp([4, 0, 4]))
    x = np.array([[50, 1, 20], [60, 2, 90]])
    np.testing.assert_allclose([level.cdf(x), level.pdf(x)], [expected.cdf(x), expected.pdf(x)])
    np.testing.assert_allclose(level.quantile([0.2, 0.7]).T, expected.ppf([[0.2], [0.7]]))
    assert posterior["a"].sel(shop=slice("y", "z")).coords["shop"] == ["y", "z"]
    with pytest.raises(KeyError, match="label of 'shop': 'w'"):
        posterior["a"].sel(shop="w")
    with pytest.raises(KeyError, match="Did you mean 'shop'"):
        posterior["a"].sel(shops="x")


def test_the_exponential_of_a_student_t_has_an_interval_and_no_mean():
    with pm.Model():
        sd = pm.Deterministic("sd", pm.math.sqrt(pm.InverseGamma("v", 2, 1)))
        pm.Deterministic("level", pm.math.exp(mu := pm.Normal("mu", 0, 3 * sd)))
        pm.Normal("y", mu, sd, observed=[1, 2, 0.5])
        posterior = bp.exact()
    level, variance = posterior["level"], stats.invgamma(3.5, scale=posterior["v"].params["beta"])
    assert posterior["sd"].mean() == pytest.approx(variance.expect(np.sqrt), rel=1e-6)
    assert level.mean() == np.inf
    lower, upper = level.hdi(0.9)
    assert level.cdf(upper) - level.cdf(lower) == pytest.approx(0.9)
    assert level.pdf(lower) == pytest.approx(level.pdf(upper))
