"""Eight posteriors that are not conjugate apart from three scalars, or barely, on data from posteriordb."""

import gzip
import json
from pathlib import Path

import numpy as np
import pymc as pm


def effects(name: str, scale: object, size: int) -> object:
    return scale * pm.Normal(f"z_{name}", shape=size)


def wells(data: dict) -> None:
    design = np.column_stack([np.ones(data["N"]), data["dist"] / 100, data["arsenic"], data["educ"] / 4])
    pm.Bernoulli("switched", logit_p=design @ pm.Flat("beta", shape=4), observed=data["switched"])


def mixture(data: dict) -> None:
    mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
    pm.NormalMixture("y", pm.math.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])


def gp_poisson(data: dict) -> None:
    covariance = pm.HalfNormal("alpha", 2) ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("rho", 25, 4))
    f = pm.gp.Latent(cov_func=covariance).prior("f", data["x"][:, None].astype(float), jitter=1e-10)
    pm.Poisson("k", pm.math.exp(f), observed=data["k"])


def seeds(data: dict) -> None:
    design = np.column_stack([np.ones(data["I"]), data["x1"], data["x2"], data["x1"] * data["x2"]])
    logit = design @ pm.Normal("beta", 0, 10, shape=4) + effects(
        "plate", pm.HalfNormal("sigma", 1), data["I"]
    )
    pm.Binomial("n", data["N"], logit_p=logit, observed=data["n"])


def election88(data: dict) -> None:
    black, female = data["black"], data["female"]
    design = np.column_stack([np.ones(data["N"]), black, female, data["v_prev_full"], black * female])
    logit = design @ pm.Normal("beta", 0, 10, shape=5)
    for name in ("age", "edu", "age_edu", "state", "region_full"):
        logit += effects(name, pm.HalfNormal(f"sigma_{name}", 1), data[f"n_{name}"])[data[name] - 1]
    pm.Bernoulli("y", logit_p=logit, observed=data["y"])


def irt(data: dict) -> None:
    slope = pm.math.exp(effects("a", pm.HalfNormal("sigma_a", 1), data["I"]))
    difficulty = pm.Normal("mu_b", 0, 5) + effects("b", pm.HalfNormal("sigma_b", 2), data["I"])
    logit = slope[:, None] * (pm.Normal("z_pupil", shape=data["J"]) - difficulty[:, None])
    pm.Bernoulli("y", logit_p=logit, observed=data["y"])


def radon(data: dict) -> None:
    intercept, slope = (
        pm.Normal(f"mu_{name}", 0, 10) + effects(name, pm.HalfNormal(f"sigma_{name}", 1), data["J"])
        for name in "ab"
    )
    county = data["county_idx"] - 1
    mean = intercept[county] + slope[county] * data["floor_measure"]
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma", 1), observed=data["log_radon"])


def lsat(data: dict) -> None:
    answers = np.repeat(data["response"], np.diff(data["culm"], prepend=0), axis=0)
    ability = effects("pupil", pm.HalfNormal("sigma", 100), data["N"])
    pm.Bernoulli(
        "r", logit_p=ability[:, None] - pm.Normal("alpha", 0, 100, shape=data["T"]), observed=answers
    )


DECLARATIONS = {f.__name__: f for f in (wells, mixture, gp_poisson, seeds, election88, irt, radon, lsat)}


def load(folder: Path, name: str) -> tuple[pm.Model, dict[str, dict[str, list[float]]]]:
    """The model, and the mean, sd and effective sample size of some variables in a long run of NUTS."""
    with gzip.open(folder / "posteriordb" / f"{name}.json.gz") as file:
        record = json.load(file)
    with pm.Model() as model:
        DECLARATIONS[name]({k: np.array(v) if isinstance(v, list) else v for k, v in record["data"].items()})
    return model, record["nuts"]
