"""``bp.reference`` against ``pm.sample`` on eight hard posteriors, and how often its stated errors hold.

``python -m benchmarks.reference errors`` runs only the second part, and ``speed`` only the first.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import pymc as pm
from scipy import stats

import bayes_ppl as bp
from benchmarks import hard_models
from benchmarks.timing import SHARED, sampled_summary, show

RUNS = 40


def against_nuts(name: str) -> dict[str, object]:
    model, long_run = hard_models.load(SHARED, name)
    names, start = [rv.name for rv in model.free_RVs], time.perf_counter()
    try:
        posterior = bp.reference(model, random_seed=1)
    except bp.NotConjugateError:
        return {"model": name, "method": "refused", "seconds": time.perf_counter() - start}
    posterior.summary(var_names=names)
    ours = time.perf_counter() - start
    z = max(
        np.max(
            abs(posterior[x].mean() - run["mean"])
            / run["sd"]
            / np.sqrt(posterior.error**2 + 1 / np.array(run["ess"]))
        )
        for x, run in long_run.items()
    )
    sampled_summary(model, steps=5)  # Fills the compiler's cache on disk.
    start = time.perf_counter()
    table = sampled_summary(model)
    theirs, ess = time.perf_counter() - start, table["ess_bulk"].min()
    # An exact posterior is credited with no more than the default size.
    rate = (posterior.ess if posterior.ess < np.inf else 10_000) / ours
    return {
        "model": name,
        "method": posterior.method,
        "seconds": ours,
        "largest z": z,
        "pm.sample s": theirs,
        "its ESS": ess,
        "time ratio": theirs / ours,
        "ESS/s ratio": rate / (ess / theirs),
    }


def hierarchy(rng: np.random.Generator) -> None:
    sd = rng.uniform(5, 15, 8)
    theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
    pm.Normal("y", theta, sd, observed=rng.normal(4, np.hypot(sd, 5)))


def logistic(rng: np.random.Generator) -> None:
    x = rng.normal(size=(25, 3))
    pm.Bernoulli(
        "y", logit_p=x @ pm.Normal("b", 0, 3, shape=3), observed=rng.logistic(size=25) < x @ [2, 1, 0]
    )


def robust(rng: np.random.Generator) -> None:
    nu, mu, sigma = pm.Gamma("nu", 2, 0.1), pm.Normal("mu", 0, 10), pm.HalfNormal("sigma", 3)
    pm.StudentT("y", nu, mu=mu, sigma=sigma, observed=rng.standard_t(3, 30))


def two_peaks(rng: np.random.Generator) -> None:
    pm.Normal("y", pm.Normal("a", 0.3, 2) ** 2, pm.HalfNormal("sigma"), observed=rng.normal(2, 1, 10))


def shares(rng: np.random.Generator) -> None:
    pm.Categorical("y", pm.Dirichlet("p", np.ones(6)), observed=rng.integers(0, 5, 20))


def coverage(declare: Callable[[np.random.Generator], None]) -> dict[str, object]:
    """Each run has data of its own. The weighted route is forced, and the exact posterior is the truth."""
    means, evidences = [], []
    for seed in range(RUNS):
        with pm.Model():
            declare(np.random.default_rng(1000 + seed))
            try:
                truth = bp.exact()
                weighted = bp.reference(random_seed=seed, method="importance sampling")
            except bp.NotConjugateError:
                continue
        for name in truth.parameters:
            gap = abs(weighted[name].mean() - truth[name].mean()) / weighted[name].std()
            means += list(np.ravel(gap) < 1.96 * weighted.error)
        evidences.append(abs(weighted.log_evidence - truth.log_evidence) < 1.96 * weighted.log_evidence_error)
    return {
        "model": declare.__name__,
        "refused": RUNS - len(evidences),
        "means covered, %": 100 * np.mean(means),
        "evidence covered, %": 100 * np.mean(evidences),
    }


def main(parts: list[str]) -> None:
    if "speed" in parts:
        rows = [against_nuts(name) for name in hard_models.DECLARATIONS]
        answered = [row for row in rows if "time ratio" in row]
        means = {key: stats.gmean([row[key] for row in answered]) for key in ("time ratio", "ESS/s ratio")}
        show(
            "Reference and summary, against pm.sample and az.summary",
            [*rows, {"model": "geometric mean", **means}],
        )
    if "errors" in parts:
        rows = list(map(coverage, [hierarchy, logistic, robust, two_peaks, shares]))
        show(f"95% intervals from the stated errors, {RUNS} runs each", rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "errors"])
