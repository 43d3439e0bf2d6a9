"""Five posteriors from posteriordb, declared as their Stan programs declare them."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pymc as pm


def eight_schools(data: dict) -> None:
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("offset", shape=data["J"]))
    pm.Normal("y", theta, data["sigma"], observed=data["y"])


def kidiq(data: dict) -> None:
    beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"])


def mesquite(data: dict) -> None:
    beta, sigma = pm.Flat("beta", shape=2), pm.HalfFlat("sigma")
    log_volume = np.log(data["diam1"] * data["diam2"] * data["canopy_height"])
    pm.Normal("y", beta[0] + beta[1] * log_volume, sigma, observed=np.log(data["weight"]))


def sblri(data: dict) -> None:
    beta, sigma = pm.Normal("beta", 0, 10, shape=data["D"]), pm.HalfNormal("sigma", 10)
    pm.Normal("y", data["X"] @ beta, sigma, observed=data["y"])


def diamonds(data: dict) -> None:
    centred = data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)
    b = pm.Normal("b", 0, 1, shape=data["K"] - 1)
    intercept = pm.StudentT("Intercept", nu=3, mu=8, sigma=10)
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=10)
    pm.Normal("y", intercept + centred @ b, sigma, observed=data["Y"])


DECLARATIONS: dict[str, Callable[[dict], None]] = {
    declare.__name__: declare for declare in (eight_schools, kidiq, mesquite, sblri, diamonds)
}


def load(folder: Path, name: str) -> tuple[pm.Model, dict[str, dict[str, float]]]:
    """The model, and the statistics of Stan's reference draws by label, counting from one."""
    with gzip.open(folder / "posteriordb" / f"{name}.json.gz") as file:
        record = json.load(file)
    with pm.Model() as model:
        DECLARATIONS[name](
            {k: np.array(v, float) if isinstance(v, list) else v for k, v in record["data"].items()}
        )
    return model, record["reference"]
