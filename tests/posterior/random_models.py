"""Small random models from a grammar of spellings, each with a table that fits it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

GROUPS = ["a", "b", "c"]

# Known positive numbers, from a column x and the outcome y. The second kind ties the rows together.
ROW_WISE = {
    "x": lambda x, y: x,
    "one": lambda x, y: pt.ones(y.shape[0]),
    "square": lambda x, y: x**2 / 2,
    "log": lambda x, y: pt.log1p(x),
    "capped": lambda x, y: pt.minimum(x, 1.5),
    "step": lambda x, y: pt.switch(x > 1.4, 2, 0.5),
    "stacked": lambda x, y: pt.stack([x, 1 / x], axis=1).mean(axis=1),
    "column": lambda x, y: x[:, None][:, 0],
}
TIED = {
    "share": lambda x, y: x / x.mean(),
    "trend": lambda x, y: pt.arange(1, y.shape[0] + 1) / 10,
    "count": lambda x, y: x * pt.sqrt(y.size - 1) / 5,
    "running": lambda x, y: pt.cumsum(x) / 10,
    "first": lambda x, y: x / x[0],
    "reversed": lambda x, y: x[::-1],
}
# An element for each row from a vector by group.
PICKS = {
    "index": lambda v, g: v[g],
    "take": lambda v, g: pt.take(v, g),
    "masked": lambda v, g: (v + pt.zeros(3))[g],
    "flipped": lambda v, g: v[::-1][2 - g],
    "shared": lambda v, g: v[0],
}


def _regression(choose, known, pick, y):
    mean = pick(pm.Normal("a", 1, 2, dims="group")) + choose(
        lambda b: b * known(), lambda b: known() * b - 1, lambda b: pt.stack([known()], axis=1) @ b[None]
    )(pm.Normal("b", 0, 3))
    choose(
        lambda: pm.Normal("obs", mean, 0.7, observed=y),
        lambda: pm.Normal("obs", mean, tau=known(), observed=y),
        lambda: pm.Normal("obs", mean, pm.Data("sd", 2.0), observed=pt.log(y)),
        lambda: pm.LogNormal("obs", mean, known(), observed=y),
        lambda: pm.Normal("obs", mean, pm.HalfNormal("sigma", 2), observed=y),
    )()


def _rates(choose, known, pick, y):
    prior = choose(lambda: pm.Gamma("r", 2, 1, dims="group"), lambda: pm.Exponential("r", 2, dims="group"))
    rate = pick(prior()) * known()
    choose(
        lambda: pm.Poisson("obs", rate, observed=y),
        lambda: pm.Exponential("obs", rate, observed=y),
        lambda: pm.Exponential("obs", scale=1 / rate, observed=y),
        lambda: pm.Gamma("obs", 3, rate, observed=y),
        lambda: pm.Normal("obs", 1, tau=rate, observed=y),
    )()


def _trials(choose, known, pick, y):
    p = pick(choose(lambda: pm.Beta("p", 2, 3, dims="group"), lambda: pm.Uniform("p", dims="group"))())
    choose(
        lambda: pm.Binomial("obs", 9, p, observed=y),
        lambda: pm.Binomial("obs", 9 + pt.ceil(known()), 1 - p, observed=y),
        lambda: pm.Geometric("obs", p, observed=y),
        lambda: pm.NegativeBinomial("obs", n=known(), p=p, observed=y),
    )()


def _unknown_variance(choose, known, pick, y):
    sd = pt.sqrt(pm.InverseGamma("v", 3, 2))
    pm.Normal("obs", pick(pm.Normal("m", 0, 2 * sd, dims="group")) * known(), sd, observed=y)


@dataclass
class RandomModel:
    model: pm.Model
    rows: pd.DataFrame
    is_tied: bool


def random_model(seed):
    rng, used = np.random.default_rng(seed), []

    def choose(*options):
        return options[rng.integers(len(options))]

    def known():
        spellings = TIED if rng.random() < 0.2 else ROW_WISE
        used.append(choose(*spellings))
        return spellings[used[-1]](x, y)

    with pm.Model(coords={"group": GROUPS}) as model:
        dims = choose("row", None)
        x, y = (pm.Data(name, np.ones(3), dims=dims) for name in "xy")
        g = pm.Data("g", np.arange(3), dims=dims)
        pick = PICKS[choose(*PICKS)]
        choose(_regression, _regression, _rates, _trials, _unknown_variance)(
            choose, known, lambda v: pick(v, g), y
        )
    n = int(rng.integers(12, 50))
    rows = pd.DataFrame({"x": rng.uniform(1, 2, n), "g": rng.integers(3, size=n), "y": rng.integers(1, 9, n)})
    if "float" in model["obs"].dtype:
        rows["y"] += rng.random(n)
    rows["y"] = rows["y"].where(rng.random(n) > choose(0, 0, 0.2))
    return RandomModel(model, rows, not TIED.keys().isdisjoint(used))
