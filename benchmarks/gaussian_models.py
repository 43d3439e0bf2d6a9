"""Mixed models and time series: exact plus summary against a warm pm.sample, and growth with size."""

import gzip
import json
import logging
import sys
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

import bayes_ppl as bp
from benchmarks.exact import peak_megabytes
from benchmarks.timing import SHARED, exact_summary, sampled_summary, seconds, show


def grouped_rows(groups: int, each: int = 10) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(groups)
    group, x = np.arange(each * groups) % groups, rng.normal(size=each * groups)
    intercept, slope = rng.normal([1, -0.5], [0.6, 0.4], (groups, 2)).T
    return group, x, rng.normal(intercept[group] + slope[group] * x, 0.7)


def series(steps: int) -> np.ndarray:
    rng = np.random.default_rng(steps)
    return rng.normal(rng.normal(0, 0.3, steps).cumsum(), 1)


def effects(name: str, size: int) -> pm.Deterministic:
    return pm.HalfNormal(f"sigma_{name}", 1) * pm.Normal(name, shape=size)


def varying_slopes(group: np.ndarray, x: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        a, b = (pm.Normal(f"mu_{name}", 0, 10) + effects(name, int(group.max()) + 1)[group] for name in "ab")
        pm.Normal("y", a + b * x, pm.HalfNormal("sigma", 1), observed=y)
    return model


def radon() -> tuple[pm.Model, dict[str, dict[str, float]]]:
    """The model, and the statistics of a long NUTS run."""
    with gzip.open(SHARED / "posteriordb" / "radon.json.gz") as file:
        record = json.load(file)
    county, floor, y = (np.array(record["data"][key]) for key in ("county_idx", "floor_measure", "log_radon"))
    return varying_slopes(county - 1, floor, y), record["nuts"]


def slopes(groups: int) -> pm.Model:
    return varying_slopes(*grouped_rows(groups))


def correlated_slopes(groups: int) -> pm.Model:
    group, x, y = grouped_rows(groups)
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov(
            "chol", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1), store_in_trace=False
        )
        ab = pm.MvNormal("ab", pm.Normal("mu", 0, 10, shape=2), chol=chol, shape=(groups, 2))
        pm.Normal("y", ab[group, 0] + ab[group, 1] * x, 0.7, observed=y)
    return model


def with_bambi(groups: int) -> pm.Model:
    import bambi

    group, x, y = grouped_rows(groups)
    model = bambi.Model("y ~ x + (x | g)", pd.DataFrame({"g": group, "x": x, "y": y}), categorical="g")
    model.build()
    return model.backend.model


def two_groupings(groups: int, nested: bool) -> pm.Model:
    group, _, y = grouped_rows(groups)
    rng = np.random.default_rng(0)
    other = group // 10 if nested else rng.integers(10, size=len(y))
    size = int(other.max()) + 1
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 10) + effects("a", groups)[group] + effects("b", size)[other]
        pm.Normal("y", mean, 0.8, observed=y + rng.normal(0, 0.5, size)[other])
    return model


def random_walk(steps: int) -> pm.Model:
    with pm.Model() as model:
        start = pm.Normal.dist(0, 10)
        level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("step", 1), init_dist=start, shape=steps)
        pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=series(steps))
    return model


def summed_steps(steps: int) -> pm.Model:
    with pm.Model() as model:
        level = pm.Normal("start", 0, 10) + effects("step", steps).cumsum()
        pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=series(steps))
    return model


def process(points: int, latent: bool) -> pm.Model:
    x = np.linspace(0, 10, points)
    y = np.random.default_rng(3).normal(np.sin(x), 0.3)
    with pm.Model() as model:
        kernel = pm.HalfNormal("height", 2) ** 2 * pm.gp.cov.Matern52(1, pm.Gamma("length", 3, 2))
        if latent:
            pm.Normal(
                "y", pm.gp.Latent(cov_func=kernel).prior("f", x[:, None]), pm.HalfNormal("sigma"), observed=y
            )
        else:
            pm.gp.Marginal(cov_func=kernel).marginal_likelihood("y", x[:, None], y, pm.HalfNormal("sigma"))
    return model


def change_in_level_and_noise(days: int) -> pm.Model:
    day = np.arange(days)
    y = np.random.default_rng(3).normal(day >= 0.6 * days, 1 + (day >= 0.6 * days))
    with pm.Model() as model:
        side = (day >= pm.DiscreteUniform("change", 0, days - 1)).astype("int64")
        pm.Normal(
            "y", pm.Normal("level", 0, 5, shape=2)[side], pm.HalfNormal("sigma", 3, shape=2)[side], observed=y
        )
    return model


def moments(model: pm.Model) -> None:
    posterior = bp.exact(model)
    for name in posterior.parameters:
        posterior[name].std()


def against_sampling() -> None:
    models = {"random walk, 1,000 steps": random_walk(1000), "Bambi (x | g), 4 groups": with_bambi(4)}
    models["correlated slopes, 30 groups"] = correlated_slopes(30)
    models["marginal process, 100 points"] = process(100, latent=False)
    models["latent process, 50 points"] = process(50, latent=True)
    models["change in level and noise, 200 days"] = change_in_level_and_noise(200)
    if (SHARED / "posteriordb").exists():
        models["radon"] = radon()[0]
    results = []
    for name, model in models.items():
        first, ours, peer = (
            seconds(partial(f, model), n)
            for f, n in ((exact_summary, 1), (exact_summary, 1), (sampled_summary, 2))
        )
        results.append(
            {"model": name, "first s": first, "exact s": ours, "pm.sample s": peer, "ratio": peer / ours}
        )
    show("bp.exact and summary against pm.sample and az.summary", results)


def growth() -> None:
    declarations = {"slopes": slopes, "random walk": random_walk, "summed steps": summed_steps}
    declarations |= {name: partial(two_groupings, nested=name == "nested") for name in ("nested", "crossed")}
    results = []
    for name, declare in declarations.items():
        for size in (1000, 100_000):
            model = declare(size)
            # With the sds fixed, what is timed is reading, one factorisation and every marginal.
            fixed = pm.do(
                model,
                {x.name: 0.5 for x in model.free_RVs if x.name.startswith(("sigma", "step")) and not x.ndim},
            )
            job = partial(moments, fixed)
            results.append(
                {"model": name, "size": size, "seconds": seconds(job, 1), "MB": peak_megabytes(job)}
            )
    show("Known sds: bp.exact and every sd, by the number of groups or steps", results)
    unknown = [
        {"steps": n, "seconds": seconds(partial(bp.exact, random_walk(n)), 1)} for n in (1000, 100_000)
    ]
    show("bp.exact of a random walk with two unknown sds", unknown)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    if "--growth" in sys.argv:
        moments(pm.do(random_walk(1000), {"step": 0.5, "sigma": 0.5}))  # Loads the compiled loops.
        growth()
    else:
        against_sampling()
