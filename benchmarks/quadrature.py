"""bp.exact and its summary, by quadrature and enumeration, against a warm pm.sample and az.summary.

With ``--large``, also models on which pm.sample takes a minute or two each.
"""

import logging
import sys
from functools import partial

import numpy as np
import pymc as pm

from benchmarks import posteriordb
from benchmarks.timing import SHARED, exact_summary, sampled_summary, seconds, show


def regression(rows: int, columns: int = 10) -> pm.Model:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = x @ rng.normal(size=columns) + rng.normal(size=rows)
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", 0, 10, shape=columns), pm.HalfNormal("sigma", 5), observed=y)
    return model


def reviews(products: int) -> pm.Model:
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 60, products)
    with pm.Model() as model:
        mean, concentration = pm.Uniform("mean", 0, 1), pm.Pareto("concentration", 1.5, 1)
        p = pm.Beta("p", mean * concentration, (1 - mean) * concentration, shape=products)
        pm.Binomial("good", trials, p, observed=rng.binomial(trials, rng.beta(7, 3, products)))
    return model


def logistic(rows: int) -> pm.Model:
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    with pm.Model() as model:
        logit = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
        pm.Bernoulli("y", logit_p=logit, observed=rng.logistic(size=rows) < x)
    return model


def decay(bounded_noise: bool) -> pm.Model:
    """Two or three scalars with mass against their bounds."""
    x = np.linspace(0, 5, 30)
    y = 2 * np.exp(-0.7 * x) + np.random.default_rng(0).normal(0, 0.5, 30)
    with pm.Model() as model:
        mean = pm.Uniform("start", 0, 2.2) * pm.math.exp(-pm.Uniform("rate", 0, 1) * x)
        pm.Normal("y", mean, pm.Uniform("sigma", 0, 0.6) if bounded_noise else 0.5, observed=y)
    return model


def uniform_mean() -> pm.Model:
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Uniform("mu", -20, 30), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, [15, 10, 16, 11, 9, 11, 10, 18], observed=[28, 8, -3, 7, -1, 1, 18, 12])
    return model


def censored() -> pm.Model:
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    with pm.Model() as model:
        latent = pm.Normal.dist(pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, pm.HalfNormal("sigma", 2))
        pm.Censored(
            "y", latent, lower=None, upper=2, observed=np.minimum(1 + 2 * x + rng.normal(size=200), 2)
        )
    return model


def alike_groups() -> pm.Model:
    """The groups do not differ, so the concentration keeps its prior's heavy tail."""
    rng = np.random.default_rng(0)
    trials = rng.integers(10, 60, 30)
    with pm.Model() as model:
        mean, concentration = pm.Uniform("mean", 0, 1), pm.HalfCauchy("concentration", 20)
        p = pm.Beta("p", mean * concentration, (1 - mean) * concentration, shape=30)
        pm.Binomial("good", trials, p, observed=rng.binomial(trials, 0.3))
    return model


def change_point(days: int) -> pm.Model:
    day = np.arange(days)
    counts = np.random.default_rng(0).poisson(np.where(day < 0.4 * days, 3, 3.3))
    with pm.Model() as model:
        before, after = pm.Exponential("before", 0.3), pm.Exponential("after", 0.3)
        pm.Poisson(
            "y", pm.math.switch(day < pm.DiscreteUniform("change", 0, days), before, after), observed=counts
        )
    return model


def compare(name: str, model: pm.Model) -> dict[str, object]:
    first, ours = (seconds(partial(exact_summary, model), repeats) for repeats in (1, 2))
    sampled_summary(model, steps=20)  # Fills the compile cache.
    peer = seconds(partial(sampled_summary, model), repeats=1)
    return {"model": name, "first s": first, "exact s": ours, "pm.sample s": peer, "ratio": peer / ours}


def main() -> None:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    models = {
        "two bounded scalars": decay(False),
        "three bounded scalars": decay(True),
        "Uniform prior on a hierarchy's mean": uniform_mean(),
        "censored regression": censored(),
        "Beta-Binomial, heavy-tailed concentration": alike_groups(),
        "logistic, 1,000 rows": logistic(1000),
        "change point, 10,000 days": change_point(10_000),
    }
    if "--large" in sys.argv:
        names = list(posteriordb.DECLARATIONS) if SHARED.is_dir() else []
        models |= {name: posteriordb.load(SHARED, name)[0] for name in names}
        models |= {
            "Beta-Binomial, 2,000 groups": reviews(2000),
            "regression, 100,000 x 10": regression(100_000),
        }
    show("bp.exact and summary against pm.sample and az.summary", [compare(*item) for item in models.items()])


if __name__ == "__main__":
    main()
