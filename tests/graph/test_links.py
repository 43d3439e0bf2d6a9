"""Links as people spell them keep both tails, in the evaluated and in the compiled log density."""

from itertools import chain

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy.integrate import quad
from scipy.special import log_expit, log_ndtr
from scipy.stats import skewnorm

import bayes_ppl as bp
from bayes_ppl.graph.links import for_compiler
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.cliffs import CutOffError
from bayes_ppl.sampling.nutpie_backend.compiled import CompiledDensity

Z = np.array([-60, -20, -7, -0.3, 0, 2, 9, 20, 60.0])
ROOT = np.sqrt(2)


def logit(z):
    return log_expit(z), log_expit(-z)


def probit(z):
    return log_ndtr(z), log_ndtr(-z)


def of_log(log):
    return log, np.log(-np.expm1(log))


def between(tails, upper, lower):
    """The mass between two points, and outside them."""
    (a, not_a), (b, not_b) = tails(upper), tails(lower)
    with np.errstate(divide="ignore"):
        inside = np.where(upper < 0, a + of_log(b - a)[1], not_b + of_log(not_a - not_b)[1])
    return inside, np.logaddexp(b, not_a)


def tanh(z):
    return (1 + pt.tanh(z / 2)) / 2


# Each spelling, and the logarithms of its value and of its complement.
LINKS = {
    "tanh": (tanh, logit),
    "tanh, falling": (lambda z: 0.5 - pt.tanh(-z / 2) * 0.5, logit),
    "power": (lambda z: (1 + pt.exp(-z)) ** -1.0, logit),
    "reciprocal": (lambda z: pt.reciprocal(pt.exp(-z) + 1), logit),
    "one minus": (lambda z: 1 - 1 / (1 + pt.exp(z)), logit),
    "negated": (lambda z: -pt.sigmoid(-z) + 1, logit),
    "two exponentials": (lambda z: pt.exp(z / 2) / (pt.exp(-z / 2) + pt.exp(z / 2)), logit),
    "odds": (lambda z: 2 ** (z / np.log(2)) / (1 + 2 ** (z / np.log(2))), logit),
    "named": (lambda z: pm.Deterministic("p", pm.math.invprobit(z)), probit),
    "indexed": (lambda z: tanh(pt.stack([-z, z]))[np.array([1, 1])], logit),
    "erf": (lambda z: (pt.erf(z / ROOT) + 1) / 2, probit),
    "erfc": (lambda z: 1 - pt.erfc(z / ROOT) / 2, probit),
    "logcdf": (lambda z: pt.exp(pm.logcdf(pm.Normal.dist(), z / 2)), lambda z: probit(z / 2)),
    "cloglog": (lambda z: -pt.expm1(-pt.exp(z / 8)), lambda z: of_log(-np.exp(z / 8))[::-1]),
    "elo": (lambda z: 1 / (1 + 10 ** (-z / np.log(10))), logit),
    "pooled": (lambda z: 1 - pt.sigmoid(-z / 6) ** 5, lambda z: of_log(5 * log_expit(-z / 6))[::-1]),
    "guessing": (lambda z: 0.7 + (1 - 0.7) * tanh(z), lambda z: of_log(np.log(0.3) + log_expit(-z))[::-1]),
}


def assert_density(model, expected, compiled):
    parameters = Parameters(ModelView(model))
    if compiled:
        values, slopes = zip(*map(CompiledDensity(parameters, {}), Z[:, None]), strict=True)
    else:
        density = LogDensity(parameters.view, inputs=parameters)
        values, slopes = density(Z[:, None]), density.gradient(Z[:, None])
    np.testing.assert_allclose(values, expected(Z), rtol=1e-9, atol=1e-15)
    differences = (expected(Z + 1e-5) - expected(Z - 1e-5)) / 2e-5
    np.testing.assert_allclose(np.ravel(slopes), differences, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("link", "tails"), LINKS.values(), ids=LINKS)
def test_a_link_keeps_both_tails(link, tails, compiled):
    with pm.Model() as model:
        pm.Bernoulli("y", link(pm.Flat("z")), observed=[0, 1])
    assert_density(model, lambda z: np.sum(tails(z), axis=0), compiled)


# Each has one success and two failures.
USES = {
    "binomial": lambda p: (
        pm.Binomial("y", 3, p, observed=1),
        pm.Potential("order", pt.constant(-np.log(3))),
    ),
    "geometric": lambda p: pm.Geometric("y", p, observed=3),
    "logarithms": lambda p: pm.Potential("y", pt.log(p) + 2 * pt.log1p(-p)),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_every_use_of_a_probability_keeps_its_tails(use, compiled):
    with pm.Model() as model:
        use(tanh(pm.Flat("z")))
    assert_density(model, lambda z: log_expit(z) + 2 * log_expit(-z), compiled)


@pytest.mark.parametrize("compiled", [False, True])
def test_ordered_categories_keep_their_tails(compiled):
    with pm.Model() as model:
        pm.OrderedLogistic("y", pm.Flat("z"), [0.0, 1.0], observed=[0, 1, 2])
    assert_density(model, lambda z: log_expit(-z) + between(logit, 1 - z, -z)[0] + log_expit(z - 1), compiled)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_skew_normal_keeps_its_short_tail(compiled):
    with pm.Model() as model:
        pm.SkewNormal("y", alpha=pm.Flat("z"), observed=1.0)
    assert_density(model, lambda z: skewnorm.logpdf(1, z), compiled)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_floor_that_the_model_adds_is_kept(compiled):
    with pm.Model() as model:
        pm.Potential("y", pt.log(1 - tanh(pm.Flat("z")) + 1e-20))
    assert_density(model, lambda z: np.logaddexp(log_expit(-z), np.log(1e-20)), compiled)


def test_a_term_of_a_sum_may_be_negative():
    with pm.Model() as model:
        z = pm.Flat("z")
        pm.Potential("y", pt.log((1 - pt.exp(z / 60)) + pt.exp(z / 30)))
    assert_density(model, lambda z: np.log(1 - np.exp(z / 60) + np.exp(z / 30)), compiled=False)


def test_random_spellings_keep_their_values():
    rng, z = np.random.default_rng(0), pt.vector("z")
    bases = [pt.sigmoid, pt.tanh, pt.erf, pt.erfc, pt.exp, pt.expm1, pt.sin, lambda z: 1 / (1 + pt.exp(z))]
    steps = [
        *(lambda x: -x, lambda x: 1 - x, lambda x: x - 1, lambda x: x + 1, lambda x: 2 - x),
        *(lambda x: x / 2, lambda x: 0.5 * x, lambda x: x * -2, lambda x: x[::-1], lambda x: 1 / x),
    ]
    written = []
    for _ in range(600):
        x = rng.choice(bases)(z)
        for step in rng.choice(steps, rng.integers(4)):
            x = step(x)
        written.append(rng.choice([pt.log, pt.log1p])(x))
    pairs = [(x, stable) for x in written if (stable := for_compiler(x, [z])) is not x]
    assert len(pairs) > 100
    with np.errstate(all="ignore"):
        values = pytensor.function([z], [*chain(*pairs)], mode=Mode("py", None))([-1.7, -0.4, 0.3, 2.1])
    np.testing.assert_allclose(values[1::2], values[::2], rtol=1e-10, atol=1e-12)


def with_an_outlier(likelihood, tails, far):
    """A regression with one failure far out, and the mean and sd of its slope by SciPy's quadrature."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = (rng.random(2000) < np.exp(tails(x)[0])).astype(int)
    x[0], y[0] = far, 0
    with pm.Model() as model:
        likelihood(pm.Normal("b", 0, 3) * x, y)

    def log_density(b):
        return np.where(y, *tails(b * x)).sum() - b**2 / 18

    mass, first, second = (
        quad(lambda b, k: b**k * np.exp(log_density(b) - log_density(0.8)), 0.3, 1.4, (k,))[0]
        for k in range(3)
    )
    return model, first / mass, np.sqrt(second / mass - (first / mass) ** 2)


@pytest.mark.parametrize(("name", "far"), [("tanh", 50), ("erf", 12)])
def test_every_route_gets_past_an_outlier(name, far):
    link, tails = LINKS[name]
    model, mean, sd = with_an_outlier(lambda z, y: pm.Bernoulli("y", link(z), observed=y), tails, far)
    assert bp.exact(model)["b"].mean() == pytest.approx(mean, rel=1e-6)
    weighted = bp.reference(model, None, 1, ess=1000, method="importance sampling")
    assert weighted["b"].mean() == pytest.approx(mean, abs=0.15 * sd)
    for options, sampler in (({}, "cached nutpie"), ({"init": "adapt_diag"}, "pm.sample")):
        trace = bp.sample(model, random_seed=1, **options)
        assert (trace.posterior.attrs["sampler"], "y" in trace.observed_data) == (sampler, True)
        assert trace.posterior["b"].mean() == pytest.approx(mean, abs=0.15 * sd)


UNREAD = {
    "clipped": lambda z, y: pm.Bernoulli("y", pt.clip(tanh(z), 0, 1), observed=y),
    "potential": lambda z, y: pm.Potential("y", pt.log(y * tanh(z) + (1 - y) * (1 - tanh(z)))),
    "custom": lambda z, y: pm.CustomDist(
        "y", z, logp=lambda value, z: pt.log(pt.switch(value, tanh(z), 1 - tanh(z))), observed=y
    ),
}


@pytest.mark.parametrize("likelihood", UNREAD.values(), ids=UNREAD)
def test_every_route_refuses_what_still_rounds(likelihood):
    model, *_ = with_an_outlier(likelihood, logit, 50)
    with pytest.raises(bp.NotConjugateError, match="overflows"):
        bp.exact(model)
    with pytest.raises(bp.NotConjugateError):
        bp.reference(model, None, 1, ess=1000, method="importance sampling")
    with pytest.raises(CutOffError, match=r"cut off.*'y'.*rounds to 0 or 1") as caught:
        bp.sample(model, 300, tune=300, random_seed=1)
    assert caught.value.trace.posterior["b"].shape == (4, 300)


def test_a_step_method_that_rounding_cuts_off_is_refused():
    model, *_ = with_an_outlier(lambda z, y: pm.Bernoulli("y", tanh(z), observed=y), logit, 50)
    with pytest.raises(CutOffError, match="cut off"):
        bp.sample(model, 300, tune=300, cores=1, step=pm.Slice(model=model), random_seed=1)


def test_a_check_judges_draws_that_are_cut_off():
    model, *_ = with_an_outlier(lambda z, y: pm.Bernoulli("y", tanh(z), observed=y), logit, 50)
    result = bp.check(model, draws=300, tune=300, cores=1, step=pm.Slice(model=model), random_seed=1)
    assert result.verdict == "disagree"


def test_rounding_where_there_is_no_mass_is_sampled():
    x = np.random.default_rng(0).normal(size=40)
    with pm.Model() as model:
        pm.Bernoulli("y", pt.clip(pt.sigmoid(pm.Cauchy("b", 0, 2.5) * x), 0, 1), observed=x > 0)
    with pytest.warns(UserWarning, match="diverge"):
        assert bp.sample(model, random_seed=1).posterior["b"].min() > 0


def test_a_cut_that_the_model_makes_is_sampled():
    model, mean, _ = with_an_outlier(UNREAD["clipped"], logit, 0)
    with model:
        pm.Bernoulli("far", pt.clip(tanh(100 * model["b"]), 0, 1), observed=1)
        pm.Potential("cut", pt.switch(model["b"] < mean, 0, -np.inf))
    with pytest.warns(UserWarning, match="diverge"):
        assert bp.sample(model, random_seed=1).posterior["b"].max() < mean
