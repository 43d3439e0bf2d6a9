"""The one log density, held against PyMC's compiled one."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.graph.vectorized import split_nodes
from bayes_ppl.model.log_density import CLOSED_FORM, REDUCED, LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=(12, 3)), np.arange(12) % 4
Y, COUNTS = RNG.normal(size=12), RNG.integers(0, 3, 12)


def logistic():
    effect = pm.Normal("effect", 0, pm.HalfNormal("sd"), shape=4)
    pm.Bernoulli("y", logit_p=30 * X @ pm.Normal("b", shape=3) + effect[GROUP], observed=Y > 0)


def softmax():
    pm.Categorical("y", logit_p=X @ pm.Normal("b", shape=(3, 3)), observed=COUNTS)


def ordinal():
    cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", pm.Normal("b") * X[:, 0], cuts, observed=COUNTS)


def mixture():
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", shape=3), 1, observed=Y)


def joined():
    b = pm.Normal("b", shape=(2, 3, 4))
    for axis in range(3):
        whole = pt.concatenate([b, np.ones((2, 3, 4)), b**2], axis=axis)
        pm.Normal(f"y{axis}", whole, observed=np.resize(Y, whole.type.shape))


def correlated_slopes():
    root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    effects = pm.MvNormal("effects", np.zeros(2), chol=root, shape=(4, 2))
    pm.StudentT("y", 4, mu=effects[GROUP, 0] + effects[GROUP, 1] * X[:, 0], observed=Y)


def censored():
    upper = pm.Uniform("upper", 1, 3)
    pm.Censored("y", pm.Normal.dist(pm.Uniform("mu", 0, upper), 1), None, 0.5, observed=np.minimum(Y, 0.5))


def gaussian_process():
    latent = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, pm.Gamma("length", 2, 4))).prior("f", X[:, :1])
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 2, 2), pt.exp(latent), observed=COUNTS)


def named_slopes():
    scale = pm.HalfNormal("scale")
    slopes = [scale * pm.Normal(f"b{k}") if k % 2 else pm.Exponential(f"b{k}") for k in range(10)]
    mean = sum(slope * np.roll(Y, k) for k, slope in enumerate(slopes)) + pm.Normal("u", shape=4)[GROUP]
    pm.Laplace("y", mean + 2, 1 + sum(b**2 for b in slopes), observed=Y)


def areas():
    ring = np.roll(np.eye(4, dtype=int), 1, axis=0)
    effect = pm.CAR("effect", np.zeros(4), ring + ring.T, pm.Beta("alpha", 2, 2), pm.Exponential("tau"))
    pm.Poisson("y", pt.exp(effect[GROUP]), observed=COUNTS)


def tabulated_prior():
    means = pm.Interpolated("means", np.arange(4.0), np.array([1, 2, 3, 1.0]), shape=4)
    pm.Normal("y", means[GROUP], observed=Y)


def recursion():
    decay = pm.Beta("decay", 2, 2)
    level = pytensor.scan(
        lambda x, last, rate: rate * last + x,
        [pt.as_tensor(Y)],
        [pt.zeros(())],
        [decay],
        return_updates=False,
    )
    pm.NegativeBinomial(
        "y", mu=pt.exp(level + pm.ZeroSumNormal("z", shape=4)[GROUP]), alpha=3, observed=COUNTS
    )
    pm.Potential("penalty", -(decay**2))


@pytest.mark.parametrize(
    "declare",
    [
        logistic,
        softmax,
        ordinal,
        mixture,
        correlated_slopes,
        censored,
        gaussian_process,
        named_slopes,
        areas,
        tabulated_prior,
        recursion,
        joined,
    ],
)
def test_values_and_gradients_are_those_of_pymc(declare):
    with pm.Model() as model:
        declare()
    view = ModelView(model)
    parameters = Parameters(view)
    density, points = LogDensity(view, inputs=parameters), parameters.jittered(np.random.default_rng(1), 3)
    # PyTensor's own rewrites and Python operations; machine code would only take longer to build.
    compiled = model.compile_fn(model.logp(), inputs=model.value_vars, mode=pytensor.Mode("py", "fast_run"))

    def by_pymc(point):
        pieces = zip(model.value_vars, split_nodes(point[None], parameters.shapes), strict=True)
        return compiled({value.name: piece[0] for value, piece in pieces})

    np.testing.assert_allclose(density(points), list(map(by_pymc, points)), rtol=1e-6)
    steps = 1e-6 * np.eye(points.shape[1])
    slopes = [(by_pymc(points[1] + step) - by_pymc(points[1] - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(density.gradient(points)[1], slopes, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(parameters.unconstrain(parameters.free_values(points)), points, atol=1e-8)


@pytest.mark.parametrize("rate", [3, 3000])
def test_many_counts_have_scipys_log_density(rate):
    counts = np.random.default_rng(0).poisson(rate, 500)
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfFlat("mu"), observed=counts)
    [found] = LogDensity(ModelView(model))({"mu": np.array([rate + 0.5])})
    assert found == pytest.approx(stats.poisson.logpmf(counts, rate + 0.5).sum(), rel=1e-11)


def test_a_cast_that_the_user_applies_to_continuous_data_counts():
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), 1, observed=pm.Data("raw", [0.9, 2.9]).astype("int64"))
        assert bp.exact()["mu"].mean() == pytest.approx(1)


def test_the_guard_sees_a_small_error_and_finds_a_constant():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=[1.0, np.pi])
    density, mu = LogDensity(ModelView(model)), np.array([0.0, 1.0, 2.0])
    kernel = -((1 - mu) ** 2 + (np.pi - mu) ** 2) / 2
    assert density.offset({"mu": mu}, kernel - np.log(2 * np.pi), CLOSED_FORM) == 0
    assert density.offset({"mu": mu}, kernel - np.log(2 * np.pi) + 1e-7, CLOSED_FORM) is None
    assert density.offset({"mu": mu}, kernel, REDUCED, up_to_constant=True) == pytest.approx(
        -np.log(2 * np.pi)
    )
    assert density.offset({"mu": mu}, 1.01 * kernel, REDUCED, up_to_constant=True) is None


def test_leave_one_out_keeps_a_row_whose_logit_is_far_out():
    x = np.append(np.linspace(-2, 2, 20), 30)
    with pm.Model():
        pm.Bernoulli("y", logit_p=pm.Normal("b", 2, 0.1) * x, observed=np.append(x[:20] > 0, 0))
        assert bp.exact().loo().p == pytest.approx(8.826, abs=1e-3)


def test_leave_one_out_of_censored_rows_matches_a_grid():
    y, mu = np.minimum(Y, 0.5), np.linspace(-5, 5, 4001)[:, None]
    rows = np.where(y < 0.5, stats.norm.pdf(y, mu), stats.norm.sf(0.5, mu))
    joint = stats.norm.pdf(mu) * rows.prod(axis=1, keepdims=True)
    with pm.Model():
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 1), None, 0.5, observed=y)
        found = bp.exact().loo().elpd_i
    np.testing.assert_allclose(found, np.log(joint.sum() / (joint / rows).sum(axis=0)), atol=1e-6)


def test_variables_of_one_kind_keep_their_own_parameters():
    with pm.Model() as model:
        for name, shape in (("a", 2.0), ("b", 5.0)):
            pm.Gamma(name, shape, 3.0)
    a, b = LogDensity(ModelView(model)).elements({"a": np.array([0.5]), "b": np.array([1.5])})
    np.testing.assert_allclose([a[0], b[0]], stats.gamma([2, 5], scale=1 / 3).logpdf([0.5, 1.5]), rtol=1e-6)


# Each family at a scale, SciPy's like, and a scale that puts the value 3 far into the upper tail.
TAILS = {
    "exponential": (lambda s: pm.Exponential.dist(scale=s), lambda s: stats.expon(scale=s), 1e-3),
    "weibull": (lambda s: pm.Weibull.dist(2, s), lambda s: stats.weibull_min(2, scale=s), 1e-2),
    "logistic": (lambda s: pm.Logistic.dist(0, s), lambda s: stats.logistic(scale=s), 1e-3),
    "gamma": (lambda s: pm.Gamma.dist(2, 1 / s), lambda s: stats.gamma(2, scale=s), 1e-2),
    "log normal": (lambda s: pm.LogNormal.dist(0, s), stats.lognorm, 0.05),
    "student": (lambda s: pm.StudentT.dist(30, sigma=s), lambda s: stats.t(30, scale=s), 0.1),
    "normal": (lambda s: pm.Normal.dist(0, s), lambda s: stats.norm(scale=s), 1e-3),
}


@pytest.mark.parametrize(("family", "peer", "far"), TAILS.values(), ids=TAILS)
def test_censoring_and_truncation_keep_their_digits_in_the_tails(family, peer, far):
    with pm.Model() as model:
        scale = pm.HalfFlat("scale")
        pm.Censored("censored", family(scale), 2, 3, observed=[2, 2.5, 3])
        pm.Truncated("above", family(scale), lower=3, observed=[3.25])
        pm.Truncated("between", family(scale), 3, 3.5, observed=[3.25])
    scales = np.array([far, 1, 100])
    found = np.hstack(LogDensity(ModelView(model), model.observed_RVs).elements({"scale": scales}))
    x = peer(scales)
    above = x.logpdf(3.25) - x.logsf(3)
    between = above - np.log(-np.expm1(x.logsf(3.5) - x.logsf(3)))
    expected = np.transpose([x.logcdf(2), x.logpdf(2.5), x.logsf(3), above, between])
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-12)


def test_ratios_of_exponentials_stay_finite():
    with pm.Model() as model:
        z = pm.Flat("z")
        pm.Weibull("y", 0.5, pt.exp(z), observed=[2.0])
        pm.Potential("both_negative", pt.log((1 - pt.exp(z / 1000)) / (1 - pt.exp(z / 500))))
    weibull, ratio = LogDensity(ModelView(model), [model["y"], *model.potentials]).elements({"z": [800.0]})
    assert weibull.item() == pytest.approx(np.log(0.5) - np.log(2) / 2 - 400)
    assert ratio.item() == pytest.approx(np.log(np.expm1(0.8) / np.expm1(1.6)))


@pytest.mark.parametrize(
    "link",
    [pm.math.invprobit, lambda z: 0.5 + 0.5 * pt.erf(z / 2**0.5), lambda z: (1 + pt.erf(z / 2**0.5)) / 2],
)
def test_a_probit_keeps_its_digits_in_both_tails(link):
    with pm.Model() as model:
        p = link(pm.Flat("z"))
        pm.Bernoulli("y", p, observed=[0, 1])
        pm.Binomial("k", 1, p, observed=0)
    z, density = np.array([[-50.0], [-9], [0], [7], [9], [50]]), LogDensity(ModelView(model))
    above, below, height = special.log_ndtr(-z), special.log_ndtr(z), stats.norm.logpdf(z)
    np.testing.assert_allclose(density(z), (2 * above + below).ravel(), rtol=1e-12)
    slopes = np.exp(height - below) - 2 * np.exp(height - above)
    np.testing.assert_allclose(density.gradient(z), slopes, rtol=1e-9)


def test_an_ordered_logit_keeps_its_digits_in_both_tails():
    with pm.Model() as model:
        pm.OrderedLogistic("y", pm.Flat("z"), [0.0, 1.0], observed=[0, 1, 2])
    z, cuts = np.array([-300, -40, 0.5, 40, 300]), np.array([-np.inf, 0, 1, np.inf])
    expected = special.log_expit(cuts[1:] - z[:, None]) + special.log_expit(z[:, None] - cuts[:-1])
    [found] = LogDensity(ModelView(model), model.observed_RVs).elements({"z": z})
    np.testing.assert_allclose(found, expected + np.log(-np.expm1(-np.diff(cuts))), atol=1e-12)


def test_the_slope_of_a_log_sum_is_right_where_its_terms_are_equal():
    with pm.Model() as model:
        z = pm.Flat("z")
        pm.Potential("sum", pt.log(pt.exp(z) + pt.exp(3 * z)))
    assert LogDensity(ModelView(model)).gradient(np.zeros((1, 1))).item() == pytest.approx(2)


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (lambda mu: pm.LogNormal.dist(mu, 0.5), lambda mu: stats.lognorm(0.5, scale=np.exp(mu))),
        (lambda mu: pm.Gumbel.dist(mu, 0.5), lambda mu: stats.gumbel_r(mu, 0.5)),
    ],
)
def test_a_truncation_whose_mass_underflows_far_out_has_a_posterior(family, peer):
    y, mu = np.linspace(1.1, 1.9, 9), np.linspace(-8, 4, 2001)
    with pm.Model():
        pm.Truncated("y", family(pm.Normal("mu")), 1, 2, observed=y)
        found = bp.exact()["mu"].mean()
    x = peer(mu)
    mass = np.where(mu < 1, x.sf(1) - x.sf(2), x.cdf(2) - x.cdf(1))
    weights = special.softmax((x.logpdf(y[:, None]) - np.log(mass)).sum(axis=0) - mu**2 / 2)
    assert found == pytest.approx(weights @ mu, abs=1e-6)
