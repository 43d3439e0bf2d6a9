"""What has no closed form never gets one, and bad data are errors."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import Interval, ordered

import bayes_ppl as bp
from bayes_ppl.conjugate import beta
from bayes_ppl.conjugate.distributions import Beta

ONES = np.ones(4)


def p(**options):
    return pm.Beta("t", 1, 1, shape=4, **options)


def g():
    return pm.Gamma("t", 2, 1, shape=4)


def b(**options):
    return pm.Normal("t", shape=4, **options)


# Four elements each, which is one more than quadrature takes.
NOT_CONJUGATE = {
    "scaled probability": lambda: pm.Bernoulli("y", p() / 2, observed=ONES),
    "squared probability": lambda: pm.Bernoulli("y", p() ** 2, observed=ONES),
    "mixed elements": lambda: pm.Poisson("y", (t := g())[0] / t[1] * t[2], observed=ONES),
    "sum of rates": lambda: pm.Poisson("y", g().sum(), observed=ONES),
    "background rate": lambda: pm.Poisson("y", g() + 1, observed=ONES),
    "gamma on a scale": lambda: pm.Exponential("y", scale=g(), observed=ONES),
    "gamma on an sd": lambda: pm.Normal("y", 0, g(), observed=ONES),
    "gamma on a shape": lambda: pm.Gamma("y", g(), 1, observed=ONES),
    "rate in both parameters": lambda: pm.Gamma("y", t := g(), t, observed=ONES),
    "narrower uniform": lambda: pm.Bernoulli("y", pm.Uniform("t", 0, 0.5, shape=4), observed=ONES),
    "potential": lambda: pm.Potential("cut", pt.switch(p() > 0.9999, -np.inf, 0)),
    "cutting transform": lambda: pm.Bernoulli("y", p(default_transform=Interval(0, 0.99999)), observed=ONES),
    "narrower interval": lambda: pm.Uniform("t", 0, 1, shape=4, default_transform=Interval(0, 0.99)),
    "ordered": lambda: pm.Normal("y", b(transform=ordered), observed=ONES),
    "truncated prior": lambda: pm.Normal("y", pm.TruncatedNormal("t", lower=-50, shape=4), observed=ONES),
    "truncated data": lambda: pm.Truncated("y", pm.Poisson.dist(g()), upper=900, observed=ONES),
    "censored data": lambda: pm.Censored("y", pm.Normal.dist(b()), None, 99, observed=ONES),
    "square of a mean": lambda: pm.Normal("y", b() ** 2, observed=ONES),
    "clipped mean": lambda: pm.Normal("y", pt.clip(b(), -99, 99), observed=ONES),
    "logistic": lambda: pm.Bernoulli("y", logit_p=b(), observed=ONES),
    "part of a simplex": lambda: pm.Bernoulli("y", pm.Dirichlet("t", np.ones(5))[0], observed=ONES),
    "across simplexes": lambda: pm.Categorical("y", pm.Dirichlet("t", np.ones((4, 4)))[:, 0], observed=ONES),
    "discrete unknown": lambda: pm.Cauchy("y", pm.Poisson("t", 5), 0.5, observed=ONES),
}


@pytest.mark.parametrize("name", NOT_CONJUGATE)
def test_the_refusal_names_the_variable_and_a_way_on(name):
    with pm.Model() as model:
        NOT_CONJUGATE[name]()
    with pytest.raises(bp.NotConjugateError, match=r"'t'.*bp\.sample"):
        bp.exact(model)


@pytest.mark.parametrize("total_size", [None, 40])
def test_minibatches_are_refused(total_size):
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("t"), observed=pm.Minibatch(np.ones(40), batch_size=4), total_size=total_size
        )
    with pytest.raises(bp.NotConjugateError, match="minibatch"):
        bp.exact(model)


def test_an_unnamed_random_parameter_is_not_drawn_silently():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("t", 2, 1) * pm.HalfNormal.dist(), observed=ONES)
    with pytest.raises(bp.NotConjugateError, match="random"):
        bp.exact(model)


def test_the_guard_catches_a_wrong_update(monkeypatch):
    monkeypatch.setattr(
        beta, "update", lambda prior, s: Beta(prior.alpha + s.successes + 1e-4, prior.beta + s.failures)
    )
    with pm.Model() as model:
        pm.Binomial("y", 100, pm.Beta("t", 1, 1), observed=60)
    with pytest.raises(bp.NotConjugateError, match="logp"):
        bp.exact(model)


BAD_DATA = {
    "is 5 at position": lambda: pm.Binomial("y", 3, p(), observed=[1, 5, 1, 1]),
    r"0\.9 at position .* whole": lambda: pm.Bernoulli("y", p(), observed=pm.Data("x", ONES * 0.9)),
    r"is 2 at position \[3\]": lambda: pm.Bernoulli("y", p(), observed=[0, 1, 1, 2]),
    "is -1 at position": lambda: pm.Poisson("y", g(), observed=-ONES),
    "support of its Poisson": lambda: pm.Poisson("y", g() * 0, observed=ONES),
    "support of the Geometric": lambda: pm.Geometric("y", p(), observed=0 * ONES),
    "support of its LogNormal": lambda: pm.LogNormal("y", b(), observed=0 * ONES),
    "support of the Categorical": lambda: pm.Categorical("y", pm.Dirichlet("t", ONES), observed=[4]),
    "support of the Multinomial": lambda: pm.Multinomial("y", 5, pm.Dirichlet("t", ONES), observed=ONES),
    "not finite": lambda: pm.Normal("y", b(), observed=ONES * np.inf),
    "mean of 'y' is missing": lambda: pm.Normal("y", b() * np.array([1, np.nan, 1, 1]), observed=ONES),
    "sd of 'y' must be positive": lambda: pm.Normal("y", b(), 0, observed=ONES),
    "prior of 't' must be positive": lambda: pm.Beta("t", 0, 1),
}


@pytest.mark.parametrize("message", BAD_DATA)
def test_bad_data_are_an_error_that_names_the_cause(message):
    with pm.Model() as model:
        BAD_DATA[message]()
    with pytest.raises(ValueError, match=message):
        bp.exact(model)


def test_something_other_than_a_model():
    with pytest.raises(ValueError, match=r"pm\.Model, .* got dict"):
        bp.exact({})
