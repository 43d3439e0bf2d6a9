"""Observed variables that should reduce, each declared over the same data and parameters."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

GROUPS = 4


def build(declare, rows=400, seed=0, shared=False):
    """A model in which ``declare(d)`` adds the observed variable ``y``."""
    rng = np.random.default_rng(seed)
    columns = {
        "g": rng.integers(GROUPS, size=rows),
        "h": rng.integers(2, size=rows),
        "x": rng.normal(size=rows),
        "X": rng.normal(size=(rows, GROUPS)),
        "dose": rng.choice([0.5, 1.0, 2.5], rows),
        "w": rng.uniform(0.5, 2, rows),
        "n": rng.integers(6, 90, rows),
        "flag": rng.integers(2, size=rows),
        "flags": rng.integers(2, size=(rows, GROUPS)),
        "count": rng.integers(3, size=rows),
        "real": rng.normal(size=rows),
        "rounded": rng.integers(1, 5, size=rows) / 2,
        "positive": rng.gamma(2, size=rows),
        "unit": rng.beta(2, 3, rows),
        "simplex": rng.dirichlet(np.ones(3), rows),
        "tallies": rng.multinomial(7, [0.2, 0.3, 0.5], rows),
    }
    with pm.Model() as model:
        d = SimpleNamespace(**{name: pm.Data(name, x) if shared else x for name, x in columns.items()})
        d.a, d.b = pm.Normal("a"), pm.StudentT("b", nu=4)
        d.s, d.z = pm.HalfNormal("s"), pm.Normal("z", shape=GROUPS)
        d.scales, d.u = pm.Gamma("scales", 2, 1, shape=GROUPS), pm.Normal("u", shape=2)
        d.table = pm.Normal("table", shape=(GROUPS, 3))
        declare(d)
    return model


def softmax(x):
    return pm.math.softmax(x, axis=-1)


def custom_logp(value, mu):
    return -pt.abs(value - mu)


# Each with the most rows that its table may have.
REDUCIBLE = {
    "link outside": (4, lambda d: pm.Bernoulli("y", pm.math.invlogit(d.a + d.s * d.z[d.g]), observed=d.flag)),
    "link inside": (4, lambda d: pm.Bernoulli("y", pm.math.invlogit(d.a + d.s * d.z)[d.g], observed=d.flag)),
    "crossed": (8, lambda d: pm.Bernoulli("y", logit_p=d.z[d.g] + d.u[d.h], observed=d.flag)),
    "two indices": (8, lambda d: pm.Bernoulli("y", logit_p=d.table[d.g, d.h], observed=d.flag)),
    "one column": (4, lambda d: pm.Bernoulli("y", logit_p=d.table[d.g, 1], observed=d.flag)),
    "column of rows": (4, lambda d: pm.Bernoulli("y", logit_p=d.table[d.g][:, 1], observed=d.flag)),
    "take": (4, lambda d: pm.Bernoulli("y", logit_p=pt.take(d.z, d.g), observed=d.flag)),
    "probit dose": (3, lambda d: pm.Bernoulli("y", pm.math.invprobit(d.b * d.dose / 3), observed=d.flag)),
    "dummies": (16, lambda d: pm.Bernoulli("y", logit_p=(1.0 * (d.X > 0)) @ d.z, observed=d.flag)),
    "dummies by dot": (16, lambda d: pm.Bernoulli("y", logit_p=pt.dot(d.X > 0, d.z), observed=d.flag)),
    "switch": (2, lambda d: pm.Bernoulli("y", logit_p=pt.switch(d.h, d.a, d.b), observed=d.flag)),
    "matrix of flags": (4, lambda d: pm.Bernoulli("y", logit_p=d.z, observed=d.flags)),
    "binomial": (4, lambda d: pm.Binomial("y", d.n, logit_p=d.z[d.g], observed=d.count)),
    "geometric": (1, lambda d: pm.Geometric("y", pm.math.invlogit(d.a), observed=d.n)),
    "negative binomial": (
        4,
        lambda d: pm.NegativeBinomial("y", n=3, p=pm.math.invlogit(d.z[d.g]), observed=d.n),
    ),
    "overdispersed": (12, lambda d: pm.NegativeBinomial("y", d.scales[d.g], d.s, observed=d.count)),
    "exposure": (4, lambda d: pm.Poisson("y", d.w * d.scales[d.g], observed=d.n)),
    "log offset": (4, lambda d: pm.Poisson("y", pt.exp(d.a + d.z[d.g] + pt.log(d.w)), observed=d.n)),
    "categorical": (12, lambda d: pm.Categorical("y", softmax(d.table)[d.g], observed=d.count)),
    "softmax by row": (
        36,
        lambda d: pm.Categorical("y", logit_p=d.table[d.g] * d.dose[:, None], observed=d.count),
    ),
    "die": (3, lambda d: pm.Categorical("y", softmax(d.table[0]), observed=d.count)),
    "ordinal": (
        12,
        lambda d: pm.OrderedLogistic("y", d.z[d.g], pt.sort(d.u), compute_p=False, observed=d.count),
    ),
    "multinomial": (4, lambda d: pm.Multinomial("y", 7, softmax(d.table[d.g]), observed=d.tallies)),
    "dirichlet": (4, lambda d: pm.Dirichlet("y", pt.exp(d.table)[d.g], observed=d.simplex)),
    "exponential": (4, lambda d: pm.Exponential("y", d.w * d.scales[d.g], observed=d.positive)),
    "gamma": (4, lambda d: pm.Gamma("y", d.s, d.scales[d.g] / d.w, observed=d.positive)),
    "gamma by moments": (4, lambda d: pm.Gamma("y", mu=d.scales[d.g], sigma=d.s, observed=d.positive)),
    "inverse gamma": (4, lambda d: pm.InverseGamma("y", d.scales[d.g], d.s * d.w, observed=d.positive)),
    "half normal": (4, lambda d: pm.HalfNormal("y", d.scales[d.g], observed=d.positive)),
    "beta": (4, lambda d: pm.Beta("y", d.scales[d.g], d.s, observed=d.unit)),
    "normal": (2, lambda d: pm.Normal("y", d.a, d.s, observed=d.real)),
    "known mean": (1, lambda d: pm.Normal("y", d.x, d.s, observed=d.real)),
    "regression": (6, lambda d: pm.Normal("y", d.a + d.X @ d.z, d.s, observed=d.real)),
    "summed regression": (5, lambda d: pm.Normal("y", (d.z * d.X).sum(axis=1), 2, observed=d.real)),
    "weights": (3, lambda d: pm.Normal("y", d.a + d.b * d.x, tau=d.w * d.s, observed=d.real)),
    "polynomial": (4, lambda d: pm.Normal("y", d.u[0] + d.x * (d.u[1] + d.a * d.x), d.w, observed=d.real)),
    "many blocks": (
        14,
        lambda d: pm.Normal(
            "y",
            d.X @ d.z + sum(d.table.ravel()[k] * np.sin((k + 1) * d.x) for k in range(9)),
            observed=d.real,
        ),
    ),
    "shrunk": (5, lambda d: pm.Normal("y", pt.dot(d.X, d.z * d.scales), d.s, observed=d.real)),
    "intercepts": (7, lambda d: pm.Normal("y", d.a + d.s * d.z[d.g] + d.b * d.x, d.s, observed=d.real)),
    "slopes": (9, lambda d: pm.Normal("y", d.table[d.g, 0] + d.table[d.g, 1] * d.x, d.s, observed=d.real)),
    "spread by group": (12, lambda d: pm.Normal("y", d.a + d.b * d.x, d.scales[d.g], observed=d.real)),
    "curve": (4, lambda d: pm.Normal("y", d.a * pt.exp(-d.s * d.dose), d.s, observed=d.real)),
    "matrix of reals": (8, lambda d: pm.Normal("y", d.z, d.scales, observed=d.X)),
    "log normal": (6, lambda d: pm.LogNormal("y", d.z[d.g] + d.b * d.x, d.s, observed=d.positive)),
    "multivariate": (6, lambda d: pm.MvNormal("y", d.z, pt.diag(d.scales) + 0.2, observed=d.X)),
    "student": (16, lambda d: pm.StudentT("y", nu=3, mu=d.z[d.g], sigma=d.s, observed=d.rounded)),
    "weibull": (4, lambda d: pm.Weibull("y", d.s, d.scales[0], observed=d.rounded)),
    "zero inflated": (
        12,
        lambda d: pm.ZeroInflatedPoisson("y", pm.math.invlogit(d.a), d.scales[d.g], observed=d.count),
    ),
    "truncated": (16, lambda d: pm.TruncatedNormal("y", d.z[d.g], d.s, lower=0, observed=d.rounded)),
    "censored": (16, lambda d: pm.Censored("y", pm.Normal.dist(d.z[d.g], d.s), None, 2, observed=d.rounded)),
    "mixture": (4, lambda d: pm.NormalMixture("y", [0.3, 0.7], d.u, sigma=d.s, observed=d.rounded)),
    "custom": (16, lambda d: pm.CustomDist("y", d.z[d.g], logp=custom_logp, observed=d.rounded)),
}

IRREDUCIBLE = {
    "logistic": lambda d: pm.Bernoulli("y", logit_p=d.X @ d.z, observed=d.flag),
    "robust": lambda d: pm.StudentT("y", nu=3, mu=d.a, observed=d.real),
    "spread by covariate": lambda d: pm.Normal("y", d.a, pt.exp(d.b * d.x), observed=d.real),
    "running total": lambda d: pm.Bernoulli("y", logit_p=pt.cumsum(d.z[d.g]) / 99, observed=d.flag),
    "latent rows": lambda d: pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=400), observed=d.count),
}
