"""The models of the sampling benchmark. Each call simulates new data."""

import numpy as np
import pymc as pm
from scipy.special import expit


def beta_bernoulli(rng, rows):
    pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=rng.random(rows) < 0.6)


def regression(rng, rows):
    x = rng.normal(size=(rows, 10))
    y = 1 + x @ rng.normal(size=10) + rng.normal(size=rows)
    mean = pm.Normal("intercept", 0, 10) + x @ pm.Normal("slopes", 0, 10, shape=10)
    pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)


def hierarchy(rng, rows, groups=50):
    group = rng.integers(groups, size=rows)
    y = rng.random(rows) < expit(0.5 * rng.normal(size=groups))[group]
    effects = pm.HalfNormal("spread") * pm.Normal("z", shape=groups)[group]
    pm.Bernoulli("y", logit_p=pm.Normal("mean") + effects, observed=y)


def hierarchy_of_30(rng, rows):
    hierarchy(rng, rows, groups=30)


def rates_with_exposure(rng, rows):
    group, hours = rng.integers(8, size=rows), rng.uniform(0.5, 2, rows)
    y = rng.poisson(rng.gamma(3, size=8)[group] * hours)
    pm.Poisson("y", pm.LogNormal("rate", shape=8)[group] * hours, observed=y)


def varying_slopes(rng, rows):
    group, x = rng.integers(20, size=rows), rng.normal(size=rows)
    y = rng.normal(size=20)[group] + rng.normal(size=20)[group] * x + rng.normal(size=rows)
    level, slope = (pm.Normal(name, 0, pm.HalfNormal(f"{name}_sd"), shape=20) for name in ("level", "slope"))
    pm.Normal("y", level[group] + slope[group] * x, pm.HalfNormal("sigma"), observed=y)


def eight_schools(rng, rows):
    errors = rng.uniform(9, 18, rows)
    effects = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=rows)
    pm.Normal("y", effects, errors, observed=rng.normal(8, errors))


def logistic(rng, rows):
    x = rng.normal(size=(rows, 5))
    y = rng.random(rows) < expit(x @ np.linspace(-1, 1, 5))
    pm.Bernoulli("y", logit_p=pm.Normal("intercept") + x @ pm.Normal("slopes", shape=5), observed=y)


def robust_line(rng, rows):
    x = rng.normal(size=rows)
    mean = pm.Normal("intercept") + pm.Normal("slope") * x
    pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfNormal("sigma"), observed=x + rng.standard_t(4, rows))


def named_pairs(rng, rows):
    for k in range(rows):
        pm.Binomial(f"y{k}", 20, pm.Beta(f"p{k}", 2, 3), observed=rng.integers(21))


def named_coefficients(rng, count):
    x = rng.normal(size=(count, 2_000))
    y = rng.random(2_000) < expit(rng.normal(size=count) @ x / count**0.5)
    pm.Bernoulli("y", logit_p=sum(pm.Normal(f"b{k}") * column for k, column in enumerate(x)), observed=y)
