"""Models of every kind that has an exact posterior, on simulated data. Each takes a random generator."""

from collections.abc import Callable

import numpy as np
import pymc as pm
from numpy.random import Generator

DECLARATIONS: dict[str, Callable[[Generator], None]] = {}


def declared(function: Callable[[Generator], None]) -> Callable[[Generator], None]:
    DECLARATIONS[function.__name__] = function
    return function


def build(name: str, seed: int = 0) -> pm.Model:
    with pm.Model() as model:
        DECLARATIONS[name](np.random.default_rng(seed))
    return model


def line(rng: Generator, rows: int = 100) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=rows)
    return x, 1 + 2 * x + rng.normal(size=rows)


def mean_of_line(x: object) -> object:
    return pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x


@declared
def conversion_rates(rng: Generator) -> None:
    pm.Binomial("y", 500, pm.Beta("p", 1, 1, shape=2), observed=rng.binomial(500, [0.1, 0.12]))


@declared
def markov_chain(rng: Generator) -> None:
    states = rng.integers(0, 4, 500)
    pm.Categorical("y", pm.Dirichlet("P", np.ones((4, 4)))[states[:-1]], observed=states[1:])


@declared
def precision_matrix(rng: Generator) -> None:
    pm.MvNormal("y", np.zeros(3), tau=pm.Wishart("W", 5, np.eye(3)), observed=rng.normal(size=(50, 3)))


@declared
def linear_regression(rng: Generator) -> None:
    x, y = line(rng)
    pm.Normal("y", mean_of_line(x), pm.HalfNormal("sigma", 5), observed=y)


@declared
def ridge_regression(rng: Generator, rows: int = 200, columns: int = 30) -> None:
    x = rng.normal(size=(rows, columns))
    b = pm.Normal("b", 0, pm.HalfNormal("scale"), shape=columns)
    pm.Normal("y", x @ b, pm.HalfNormal("sigma", 5), observed=rng.normal(x @ rng.normal(0, 0.3, columns)))


@declared
def ridge_of_300_columns(rng: Generator) -> None:
    ridge_regression(rng, 500, 300)


@declared
def named_coefficients(rng: Generator) -> None:
    x = rng.normal(size=(20, 300))
    mean = sum(pm.Normal(f"b{k}") * column for k, column in enumerate(x))
    pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=rng.normal(x[0]))


@declared
def two_groups_with_bounds(rng: Generator) -> None:
    group = np.arange(60) % 2
    sd = pm.Uniform("sd", 0.1, 10, shape=2)
    pm.Normal("y", pm.Normal("mu", 0, 10, shape=2)[group], sd[group], observed=rng.normal(group, 1 + group))


@declared
def three_bounded_scalars(rng: Generator) -> None:
    x, y = line(rng, 50)
    pm.Normal("y", pm.Uniform("a", -5, 5) + pm.Uniform("b", 0, 2) * x, pm.Uniform("sigma", 0, 5), observed=y)


@declared
def schools(rng: Generator) -> None:
    sd = rng.uniform(9, 18, 8)
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", theta, sd, observed=rng.normal(8, sd))


@declared
def hierarchy_with_uniform_mean(rng: Generator) -> None:
    group = np.arange(120) % 12
    theta = pm.Normal("theta", pm.Uniform("mu", -10, 10), pm.HalfNormal("tau", 2), shape=12)
    pm.Normal("y", theta[group], pm.HalfNormal("sigma", 2), observed=rng.normal(rng.normal(size=12)[group]))


@declared
def varying_slopes(rng: Generator) -> None:
    group, x = np.arange(200) % 10, rng.normal(size=200)
    a, b = (pm.Normal(k, 0, 5) + pm.HalfNormal(f"sd_{k}") * pm.Normal(f"z_{k}", shape=10) for k in "ab")
    y = rng.normal(rng.normal(size=10)[group] + rng.normal(1, 0.5, 10)[group] * x)
    pm.Normal("y", a[group] + b[group] * x, pm.HalfNormal("sigma", 2), observed=y)


@declared
def crossed_effects(rng: Generator, subjects: int = 30, items: int = 20, stride: int = 1) -> None:
    subject, item = np.divmod(np.arange(0, subjects * items, stride), items)
    u = pm.HalfNormal("sd_u") * pm.Normal("u", shape=subjects)
    v = pm.HalfNormal("sd_v") * pm.Normal("v", shape=items)
    y = rng.normal(rng.normal(size=subjects)[subject] + rng.normal(0, 0.5, items)[item])
    pm.Normal("y", pm.Normal("a", 0, 5) + u[subject] + v[item], pm.HalfNormal("sigma"), observed=y)


@declared
def crossed_200_by_80(rng: Generator) -> None:
    crossed_effects(rng, 200, 80, stride=3)


@declared
def zero_sum_anova(rng: Generator) -> None:
    group = np.arange(120) % 6
    mean = pm.Normal("a", 0, 10) + pm.ZeroSumNormal("effect", pm.HalfNormal("sd"), shape=6)[group]
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=rng.normal(group / 3))


@declared
def precision_for_each_row(rng: Generator) -> None:
    nu = pm.Gamma("nu", 2, 0.1)
    pm.Normal(
        "y",
        pm.Normal("mu", 0, 10),
        tau=pm.Gamma("w", nu / 2, nu / 2, shape=50),
        observed=rng.standard_t(4, 50),
    )


@declared
def imputed_predictor(rng: Generator) -> None:
    x, y = line(rng)
    x[:10] = np.nan
    pm.Normal("y", mean_of_line(pm.Normal("x", 0, 1, observed=x)), pm.HalfNormal("sigma", 5), observed=y)


@declared
def censored_regression(rng: Generator) -> None:
    x, y = line(rng)
    latent = pm.Normal.dist(mean_of_line(x), pm.HalfNormal("sigma", 5))
    pm.Censored("y", latent, 0, None, observed=np.maximum(y, 0))


@declared
def beta_binomial_hierarchy(rng: Generator) -> None:
    mean, size, trials = pm.Uniform("mean"), pm.Pareto("size", 1.5, 1), rng.integers(10, 50, 70)
    p = pm.Beta("p", mean * size, (1 - mean) * size, shape=70)
    pm.Binomial("y", trials, p, observed=rng.binomial(trials, rng.beta(2, 12, 70)))


@declared
def beta_binomial_of_alike_groups(rng: Generator) -> None:
    """The groups do not differ, so the concentration keeps its prior's heavy tail."""
    mean, size, trials = pm.Uniform("mean"), pm.HalfCauchy("size", 20), rng.integers(10, 60, 30)
    pm.Binomial(
        "y",
        trials,
        pm.Beta("p", mean * size, (1 - mean) * size, shape=30),
        observed=rng.binomial(trials, 0.3),
    )


@declared
def gamma_poisson_hierarchy(rng: Generator) -> None:
    hours = rng.uniform(1, 100, 10)
    rate = pm.Gamma("rate", pm.Exponential("shape", 1), pm.Gamma("scale", 0.1, 1), shape=10)
    pm.Poisson("y", rate * hours, observed=rng.poisson(rng.gamma(0.7, 1, 10) * hours))


@declared
def logistic_regression(rng: Generator) -> None:
    x = rng.normal(size=500)
    pm.Bernoulli("y", logit_p=mean_of_line(x), observed=rng.logistic(size=500) < x)


@declared
def robust_location(rng: Generator) -> None:
    nu, mu, sigma = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 5)
    pm.StudentT("y", nu, mu=mu, sigma=sigma, observed=rng.standard_t(3, 100))


@declared
def skew_normal(rng: Generator) -> None:
    mu, sigma, alpha = pm.Normal("mu", 0, 5), pm.HalfNormal("sigma", 5), pm.Normal("alpha", 0, 4)
    pm.SkewNormal("y", alpha, mu, sigma, observed=rng.normal(abs(rng.normal(size=120)), 0.4))


@declared
def weibull_lifetimes(rng: Generator) -> None:
    pm.Weibull(
        "y", pm.HalfNormal("shape", 5), pm.HalfNormal("scale", 20), observed=10 * rng.weibull(1.5, 100)
    )


@declared
def zero_inflated_counts(rng: Generator) -> None:
    counts = rng.poisson(3, 200) * (rng.random(200) < 0.7)
    pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), pm.Gamma("mu", 2, 0.5), observed=counts)


@declared
def exponential_decay(rng: Generator) -> None:
    t = np.linspace(0, 5, 40)
    mean = pm.Normal("height", 0, 10) * pm.math.exp(-pm.HalfNormal("rate", 2) * t)
    pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=rng.normal(3 * np.exp(-t), 0.2))


@declared
def decay_against_its_bounds(rng: Generator) -> None:
    t = np.linspace(0, 5, 30)
    mean = pm.Uniform("start", 0, 2.2) * pm.math.exp(-pm.Uniform("rate", 0, 1) * t)
    pm.Normal("y", mean, pm.Uniform("sigma", 0, 0.6), observed=rng.normal(2 * np.exp(-0.7 * t), 0.5))


@declared
def prevalence_from_an_imperfect_test(rng: Generator) -> None:
    rate, sensitivity, specificity = pm.Uniform("rate"), pm.Beta("se", 104, 20), pm.Beta("sp", 400, 3)
    positive = rate * sensitivity + (1 - rate) * (1 - specificity)
    pm.Binomial("y", 3000, positive, observed=rng.binomial(3000, 0.015))


@declared
def normal_mixture(rng: Generator) -> None:
    w, y = pm.Beta("w", 2, 2), np.r_[rng.normal(-2, 1, 100), rng.normal(1, 1, 200)]
    pm.NormalMixture("y", pm.math.stack([w, 1 - w]), pm.Normal("mu", [-1, 1], 3), 1, observed=y)


@declared
def broken_stick(rng: Generator) -> None:
    x = np.linspace(0, 10, 80)
    bend = pm.Normal("c", 0, 5) * pm.math.maximum(x - pm.Uniform("knot", 1, 9), 0)
    pm.Normal(
        "y", mean_of_line(x) + bend, pm.HalfNormal("sigma"), observed=rng.normal(np.maximum(x - 4, 0), 0.5)
    )


@declared
def autoregression(rng: Generator) -> None:
    y = np.convolve(rng.normal(size=300), 0.6 ** np.arange(20))[:300]
    pm.AR("y", pm.Normal("rho", shape=2), pm.HalfNormal("sigma"), init_dist=pm.Normal.dist(0, 5), observed=y)


@declared
def latent_autoregression(rng: Generator) -> None:
    rho, step = pm.Uniform("rho", -1, 1, shape=1), pm.HalfNormal("step")
    level = pm.AR("level", rho, step, init_dist=pm.Normal.dist(), shape=100)
    y = rng.normal(np.convolve(rng.normal(size=100), 0.8 ** np.arange(20))[:100], 0.7)
    pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)


@declared
def random_walk(rng: Generator) -> None:
    level = pm.GaussianRandomWalk(
        "level", 0, pm.HalfNormal("step"), init_dist=pm.Normal.dist(0, 5), shape=1000
    )
    pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=rng.normal(np.cumsum(rng.normal(0, 0.3, 1000))))


@declared
def gaussian_process(rng: Generator) -> None:
    x = np.linspace(0, 10, 40)
    covariance = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 3, 2))
    y = rng.normal(np.sin(x), 0.3)
    pm.gp.Marginal(cov_func=covariance).marginal_likelihood("y", x[:, None], y, pm.HalfNormal("sigma"))


@declared
def hilbert_space_process(rng: Generator) -> None:
    x = np.sort(rng.uniform(0, 10, 300))
    covariance = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.Matern52(1, pm.InverseGamma("length", 4, 6))
    f = pm.gp.HSGP(m=[40], c=1.5, cov_func=covariance).prior("f", x[:, None])
    pm.Normal("y", f, pm.HalfNormal("sigma"), observed=rng.normal(np.sin(x), 0.3))


@declared
def change_point(rng: Generator, days: int = 365) -> None:
    day = np.arange(days)
    rate = pm.math.switch(
        day < pm.DiscreteUniform("day", 0, days - 1), pm.Exponential("a", 0.2), pm.Exponential("b", 0.2)
    )
    pm.Poisson("y", rate, observed=rng.poisson(np.where(day < 0.55 * days, 3, 4)))


@declared
def change_point_over_10000_days(rng: Generator) -> None:
    change_point(rng, 10_000)


@declared
def unknown_trials(rng: Generator) -> None:
    n = pm.DiscreteUniform("n", 20, 200)
    pm.Binomial("y", n, pm.Beta("p", 5, 10), observed=np.minimum(rng.binomial(40, 0.3, 10), 20))
