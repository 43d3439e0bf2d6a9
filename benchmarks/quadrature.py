"""bp.exact by quadrature, guards included, against a warm pm.sample with nutpie.

The regression of 100,000 rows takes pm.sample about two minutes, and diamonds nearly as long.
"""

import logging

import numpy as np
import pymc as pm

import bayes_ppl as bp
from benchmarks import posteriordb
from benchmarks.timing import SHARED, seconds, show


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


def sample(model: pm.Model, steps: int = 1000) -> None:
    pm.sample(
        steps, tune=steps, chains=4, model=model, nuts_sampler="nutpie", progressbar=False, random_seed=1
    )


def compare(name: str, model: pm.Model) -> dict[str, object]:
    exact = seconds(lambda: bp.exact(model))
    summarised = seconds(lambda: bp.exact(model).summary(), repeats=1)
    sample(model, steps=10)  # Fills the compile cache.
    peer = seconds(lambda: sample(model), repeats=1)
    return {
        "model": name,
        "exact": exact,
        "with summary": summarised,
        "pm.sample": peer,
        "ratio": peer / exact,
    }


def main() -> None:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    names = list(posteriordb.DECLARATIONS) if SHARED.is_dir() else []
    show("posteriordb (seconds)", [compare(name, posteriordb.load(SHARED, name)[0]) for name in names])
    others = {
        "logistic, 1,000 rows": logistic(1000),
        "Beta-Binomial, 2,000 groups": reviews(2000),
        "regression, 100,000 x 10": regression(100_000),
    }
    show("Other models (seconds)", [compare(name, model) for name, model in others.items()])


if __name__ == "__main__":
    main()
