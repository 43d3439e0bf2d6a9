"""Discrete unknowns, against brute-force sums of SciPy's densities."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.conjugate.distributions import Discrete
from models import change_point
from tests.posterior.quadrature.references import Grid, gaussian_fit

RNG = np.random.default_rng(0)
DAY = np.arange(24)
COUNTS = RNG.poisson(np.where(DAY < 10, 2.0, 4.5))
LEVELS = RNG.normal(np.where(DAY < 10, 0.0, 1.2))


def assert_pmf(marginal, values, log_masses):
    p = special.softmax(log_masses)
    np.testing.assert_allclose(marginal.pmf(values), p, atol=1e-6, rtol=0)
    np.testing.assert_allclose(marginal.cdf(values + 0.5), np.cumsum(p), atol=1e-6, rtol=0)
    sd = np.sqrt(p @ (values - p @ values) ** 2)
    np.testing.assert_allclose([marginal.mean(), marginal.std()], [p @ values, sd], atol=1e-6 * sd, rtol=0)
    assert marginal.mode() == values[p.argmax()]
    return p


def rate_grid(counts):
    return Grid(
        lambda r: stats.poisson.logpmf(counts, r).sum(axis=1) - r[:, 0] / 3 - np.log(3), (0, 90), points=300
    )


SWITCHES = {
    "switch": lambda tau, a, b: pm.math.switch(tau > DAY, a, b),
    "opposite": lambda tau, a, b: pt.where(tau <= DAY, b, a),
    "years": lambda tau, a, b: pm.math.switch(tau + 1850 >= DAY + 1851, a, b),
    "index": lambda tau, a, b: pt.stack([a, b])[(tau <= DAY).astype(int)],
    "products": lambda tau, a, b: a * (tau > DAY) + b * (tau <= DAY),
    "complement": lambda tau, a, b: a * (tau > DAY) + b * (1 - (tau > DAY)),
    "difference": lambda tau, a, b: pm.math.switch(DAY - tau < 0, a, b),
}


@pytest.fixture(scope="module")
def segments():
    return [(rate_grid(COUNTS[:tau]), rate_grid(COUNTS[tau:])) for tau in range(25)]


def poisson_change(switch, counts=COUNTS):
    with pm.Model() as model:
        tau = pm.DiscreteUniform("tau", 0, 24)
        pm.Deterministic("days_left", 24 - tau)
        pm.Poisson("y", switch(tau, pm.Exponential("a", 1 / 3), pm.Exponential("b", 1 / 3)), observed=counts)
    return model


@pytest.mark.parametrize("spelling", SWITCHES)
def test_a_poisson_change_point_in_any_spelling(spelling, segments):
    posterior = bp.exact(poisson_change(SWITCHES[spelling]))
    assert posterior.method == "enumeration"
    log_masses = np.array([a.log_mass + b.log_mass for a, b in segments]) - np.log(25)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_masses), abs=1e-6)
    p = assert_pmf(posterior["tau"], np.arange(25), log_masses)
    assert_pmf(posterior["days_left"], np.arange(25), log_masses[::-1])
    assert posterior["b"].mean() == pytest.approx(
        p @ [b.weights @ b.columns[0] for _, b in segments], abs=1e-6
    )
    given = stats.gamma(1 + np.append(0, np.cumsum(COUNTS)), scale=1 / (1 / 3 + np.arange(25)))
    assert p @ given.cdf(posterior["a"].ppf(0.1)) == pytest.approx(0.1, abs=1e-6)


def test_draws_predictions_and_leave_one_out_of_a_change_point():
    posterior = bp.exact(poisson_change(SWITCHES["switch"]))
    draws = posterior.draw(4000, random_seed=0).posterior
    tau, a = draws["tau"].values[0], draws["a"].values[0]
    assert tau.dtype.kind == "i"
    assert np.mean(tau <= 9) == pytest.approx(posterior["tau"].cdf(9), abs=0.03)
    given = stats.gamma(1 + np.append(0, np.cumsum(COUNTS))[tau], scale=1 / (1 / 3 + tau))
    assert stats.kstest(given.cdf(a), "uniform").pvalue > 0.001
    assert posterior.predictive(5, random_seed=0).posterior_predictive["y"].shape == (1, 5, 24)
    assert list(posterior.summary().index) == ["tau", "a", "b", "days_left"]
    for row in (0, 10):
        without = posterior.refit({"y": np.where(row == DAY, np.nan, COUNTS)})
        assert posterior.loo().elpd_i[row] == pytest.approx(posterior.log_evidence - without.log_evidence)


def test_the_change_point_example():
    assert bp.exact(change_point.model)["change"].mode() == 16


def test_two_change_points_in_unsorted_trials():
    when, hits = RNG.permutation(12), RNG.integers(2, size=12)
    with pm.Model():
        first = pm.DiscreteUniform("first", 0, 8)
        second, p = pm.DiscreteUniform("second", first, 12), pm.Beta("p", 1, 2, shape=3)
        pm.Bernoulli(
            "y", pt.where(first > when, p[0], pt.where(second > when, p[1], 1 - p[2])), observed=hits
        )
        posterior = bp.exact()
    table = np.full((9, 13), -np.inf)
    for i, j in product(range(9), range(13)):
        parts = hits[when < i], hits[(when >= i) & (when < j)], 1 - hits[when >= j]
        if j >= i:
            logs = [special.betaln(1 + x.sum(), 2 + (1 - x).sum()) - special.betaln(1, 2) for x in parts]
            table[i, j] = sum(logs) - np.log(9 * (13 - i))
    assert posterior.log_evidence == pytest.approx(special.logsumexp(table))
    assert_pmf(posterior["second"], np.arange(13), special.logsumexp(table, axis=0))


def test_a_change_in_a_table_of_categories():
    y = RNG.integers(3, size=24)
    with pm.Model():
        p, tau = pm.Dirichlet("p", np.ones((2, 3))), pm.DiscreteUniform("tau", 0, 24)
        pm.Categorical("y", p[(tau <= DAY).astype(int)], observed=y)
        posterior = bp.exact()

    def evidence(x):
        return special.gammaln(1 + np.bincount(x, minlength=3)).sum() - special.gammaln(3 + len(x))

    assert_pmf(posterior["tau"], np.arange(25), [evidence(y[:t]) + evidence(y[t:]) for t in range(25)])


@pytest.mark.parametrize("spelling", ["switch", "index"])
def test_a_change_of_level_beside_unknown_noise(spelling):
    with pm.Model():
        tau, mu = pm.DiscreteUniform("tau", 1, 23), pm.Normal("mu", 0, 3, shape=2)
        pm.Normal("y", SWITCHES[spelling](tau, mu[0], mu[1]), pm.HalfNormal("sigma", 2), observed=LEVELS)
        posterior = bp.exact()
    assert posterior.method == "enumeration and quadrature"
    grid = Grid(stats.halfnorm(0, 2).logpdf, (0.3, 4), points=50)
    designs = [np.column_stack([t > DAY, t <= DAY]) * 1.0 for t in range(1, 24)]
    fits = [[gaussian_fit(x, LEVELS, s, 0, 3) for s in grid.columns[0]] for x in designs]
    table, means, variances = (np.array([[fit[i] for fit in row] for row in fits]) for i in range(3))
    table += np.log(grid.weights) + grid.log_mass - np.log(23)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(table), abs=1e-6)
    assert_pmf(posterior["tau"], np.arange(1, 24), special.logsumexp(table, axis=1))
    p = special.softmax(table)
    assert posterior["sigma"].mean() == pytest.approx(p.sum(axis=0) @ grid.columns[0], abs=1e-6)
    np.testing.assert_allclose(posterior["mu"].mean(), np.tensordot(p, means, 2), atol=1e-6)
    truth = np.tensordot(p, stats.norm.cdf(0.5, means, np.sqrt(variances)), 2)
    np.testing.assert_allclose(posterior["mu"].cdf(0.5), truth, atol=1e-6)
    draws = posterior.draw(2000, random_seed=0).posterior
    assert draws["tau"].mean() == pytest.approx(posterior["tau"].mean(), abs=0.1 * posterior["tau"].std())


def test_a_change_point_with_nothing_conjugate():
    with pm.Model():
        tau, rates = pm.DiscreteUniform("tau", 5, 15), pm.HalfNormal("rates", 4, shape=2)
        pm.Poisson("y", pm.math.switch(tau > DAY, rates[0], rates[1]), observed=COUNTS)
        posterior = bp.exact()

    def evidence(x):
        prior = stats.halfnorm(0, 4)
        return Grid(
            lambda r: stats.poisson.logpmf(x, r).sum(axis=1) + prior.logpdf(r[:, 0]), (0, 15)
        ).log_mass

    assert_pmf(
        posterior["tau"],
        np.arange(5, 16),
        [evidence(COUNTS[:t]) + evidence(COUNTS[t:]) for t in range(5, 16)],
    )


@pytest.mark.parametrize(
    "chance",
    [
        lambda m: pm.math.switch(m, pm.Beta("p", 2, 2), 0.5),
        lambda m: pm.Beta("p", [1e9, 2], [1e9, 2], shape=2)[m],
        lambda m: pm.Beta("p", pt.as_tensor([1e9, 2])[m], pt.as_tensor([1e9, 2])[m]),
    ],
)
def test_a_model_indicator_gives_the_bayes_factor(chance):
    with pm.Model():
        pm.Binomial("y", 30, chance(pm.Bernoulli("m", 0.3)), observed=21)
        posterior = bp.exact()
    masses = [0.7 * stats.binom.pmf(21, 30, 0.5), 0.3 * stats.betabinom.pmf(21, 30, 2, 2)]
    assert_pmf(posterior["m"], np.arange(2), np.log(masses))


def test_variable_selection():
    x = RNG.normal(size=(30, 4))
    y = x @ [1, 0, 0.4, 0] + RNG.normal(size=30)
    with pm.Model():
        pm.Normal("y", x @ (pm.Bernoulli("used", 0.5, shape=4) * pm.Normal("b", shape=4)), 1, observed=y)
        posterior = bp.exact()
    states = np.array(list(product([0, 1], repeat=4)))
    p = special.softmax([gaussian_fit(x * state, y, 1, 0, 1.0)[0] for state in states])
    np.testing.assert_allclose(posterior["used"].pmf(1), p @ states)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (lambda: pm.DiscreteUniform("n", 0, 300), stats.randint(0, 301).logpmf),
        (lambda: pm.Poisson("n", 5), stats.poisson(5).logpmf),
        (lambda: pm.Geometric("n", 0.02), stats.geom(0.02).logpmf),
        (lambda: pm.NegativeBinomial("n", n=0.5, p=0.01), stats.nbinom(0.5, 0.01).logpmf),
        (
            lambda: pm.Truncated("n", pm.Poisson.dist(80), lower=75),
            lambda n: np.where(n >= 75, stats.poisson(80).logpmf(n) - stats.poisson(80).logsf(74), -np.inf),
        ),
    ],
)
def test_an_unknown_number_of_trials(prior, law):
    y, n = np.array([53, 57, 66, 67, 72]), np.arange(72, 9000)
    with pm.Model():
        pm.Binomial("y", prior(), pm.Beta("p", 2, 3), observed=y)
        posterior = bp.exact()
    choices = (
        special.gammaln(n + 1)[:, None] - special.gammaln(y + 1) - special.gammaln(n[:, None] - y + 1)
    ).sum(1)
    log_masses = law(n) + choices + special.betaln(2 + y.sum(), 3 + 5 * n - y.sum()) - special.betaln(2, 3)
    assert posterior.log_evidence == pytest.approx(special.logsumexp(log_masses), abs=1e-6)
    p = assert_pmf(posterior["n"], n, log_masses)
    assert posterior["p"].mean() == pytest.approx(p @ ((2 + y.sum()) / (5 + 5 * n)), abs=1e-7)


def test_leaving_out_the_largest_count_frees_the_number_of_trials():
    with pm.Model():
        pm.Binomial("y", pm.DiscreteUniform("n", 0, 30), pm.Beta("p", 9, 1), observed=[5, 6, 12])
        posterior = bp.exact()
    without = posterior.refit({"y": np.array([5, 6, np.nan])})
    assert posterior.loo().elpd_i[2] == pytest.approx(posterior.log_evidence - without.log_evidence)


def test_a_mixture_with_explicit_assignments():
    y = np.append(RNG.normal(0, 1, 25), RNG.normal(3, 1, 15))
    with pm.Model():
        z = pm.Bernoulli("z", pm.Beta("w", 2, 2), shape=40)
        pm.Normal("y", pt.stack([0.0, pm.Normal("mu", 3, 1)])[z], 1, observed=y)
        posterior = bp.exact()

    def parts(w, mu):
        return (1 - w) * stats.norm.pdf(y), w * stats.norm.pdf(y, mu)

    def log_density(w, mu):
        rows = np.log(sum(parts(w, mu))).sum(axis=1, keepdims=True)
        return rows + stats.beta.logpdf(w, 2, 2) + stats.norm.logpdf(mu, 3)

    grid = Grid(log_density, (0, 1), (0, 6))
    grid.assert_scalars(posterior, "w", "mu")
    first, second = parts(*(column[:, None] for column in grid.columns))
    np.testing.assert_allclose(posterior["z"].pmf(1), grid.weights @ (second / (first + second)), atol=1e-6)
    np.testing.assert_allclose(
        posterior.loo().elpd_i, -np.log(grid.weights @ (1 / (first + second))), atol=1e-5
    )
    drawn = posterior.draw(2000, random_seed=0).posterior["z"].values[0]
    np.testing.assert_allclose(drawn.mean(axis=0), posterior["z"].mean(), atol=0.05)


@pytest.mark.parametrize("by_index", [False, True])
def test_sites_with_several_visits_each(by_index):
    seen = RNG.binomial(1, 0.4 * RNG.integers(2, size=(20, 1)), (20, 3))
    with pm.Model():
        z = pm.Bernoulli("z", 0.6, shape=20)
        present = z[np.arange(20).repeat(3)] if by_index else z[:, None]
        pm.Bernoulli("y", 0.4 * present, observed=seen.ravel() if by_index else seen)
        posterior = bp.exact()
    occupied, empty = 0.6 * stats.bernoulli.pmf(seen, 0.4).prod(axis=1), 0.4 * ~seen.any(axis=1)
    assert posterior.log_evidence == pytest.approx(np.log(occupied + empty).sum())
    np.testing.assert_allclose(posterior["z"].pmf(1), occupied / (occupied + empty))


@pytest.mark.parametrize(
    "mean", [lambda z: z + 9.0 * pt.eq(z.sum(), 29), lambda z: z + pt.roll(z, 1), pt.cumsum]
)
def test_indicators_that_share_a_row_are_not_summed_one_by_one(mean):
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=r"'z' takes 1,073,741,824 states"):
        pm.Normal("y", mean(pm.Bernoulli("z", 0.5, shape=30)), 1, observed=np.zeros(30))
        bp.exact()


def test_the_numeric_guard_sees_rows_in_the_wrong_regime(monkeypatch):
    from bayes_ppl.posterior.blocks.regimes import Regime

    run = Regime.run
    monkeypatch.setattr(Regime, "run", lambda self, at: tuple(np.maximum(x - 1, 0) for x in run(self, at)))
    with pytest.raises(bp.NotConjugateError, match="differs"):
        bp.exact(poisson_change(SWITCHES["switch"]))


@pytest.mark.parametrize(
    ("declare", "reason"),
    [
        (lambda: pm.Binomial("y", pm.Poisson("n", pm.Gamma("m", 2, 1)), 0.5, observed=3), "known parameters"),
        (
            lambda: pm.Normal("y", pm.Poisson("n", 3), pm.HalfNormal("s"), observed=3),
            "bounds the density of 'y'",
        ),
        (lambda: pm.Poisson("y", pm.DiscreteUniform("n", 0, 10**9), observed=3), "1,000,000,001 states"),
        (lambda: pm.Binomial("y", pm.DiscreteUniform("n", 0, 2), 0.5, observed=3), "impossible"),
    ],
)
def test_what_cannot_be_summed_is_refused(declare, reason):
    with pm.Model(), pytest.raises(bp.NotConjugateError, match=reason):
        declare()
        bp.exact()


def test_the_discrete_distribution_matches_scipy():
    law, values = stats.binom(12, [[0.3], [0.83]]), np.arange(13)
    ours, x, q = (
        Discrete(values, law.pmf(values)),
        np.array([-1, 0, 2.5, 7, 12, 40]),
        np.array([1e-6, 0.3, 0.99]),
    )
    for method, at in [("pmf", x), ("cdf", x), ("sf", x), ("ppf", q), ("isf", q)]:
        np.testing.assert_allclose(getattr(ours, method)(at[:, None]), getattr(law, method)(at).T, atol=1e-14)
    np.testing.assert_equal(ours.mode(), [3, 10])
    np.testing.assert_equal(ours.hdi(0.79), [[2, 5], [9, 12]])
    assert np.isnan(Discrete([0, 1], [0.5, 0.5]).mode())
