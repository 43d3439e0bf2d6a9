"""bp.exact in closed form and its summary, against a warm pm.sample on all cores and az.summary."""

import logging
import sys
import tracemalloc
from functools import partial

import numpy as np
import pymc as pm

from benchmarks.timing import exact_summary, process_seconds, sampled_summary, seconds, show

# pm.sample takes minutes on more rows than this, so there only bp.exact is timed.
PEER_ROWS = 10_000


def coin(rows: int, rng: np.random.Generator) -> None:
    pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=rng.random(rows) < 0.6)


def die(rows: int, rng: np.random.Generator) -> None:
    pm.Categorical("y", pm.Dirichlet("p", np.ones(6)), observed=rng.integers(6, size=rows))


def rates(rows: int, rng: np.random.Generator) -> None:
    group, hours = rng.integers(10, size=rows), rng.uniform(1, 3, rows)
    pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=10)[group] * hours, observed=rng.poisson(2 * hours))


def measurement(rows: int, rng: np.random.Generator) -> None:
    sd = pm.math.sqrt(pm.InverseGamma("variance", 2, 1))
    pm.Normal("y", pm.Normal("mean", 0, 10 * sd), sd, observed=rng.normal(5, 2, rows))


def peak_megabytes(job) -> float:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    commands = {
        "import bayes_ppl": ["-c", "import bayes_ppl"],
        "bayes-ppl --help": ["-m", "bayes_ppl.cli", "--help"],
    }
    show(
        "Start-up",
        [{"command": k, "seconds": process_seconds([sys.executable, *v])} for k, v in commands.items()],
    )
    results = []
    for declare in (coin, die, rates, measurement):
        for rows in (100, 10_000, 100_000, 1_000_000):
            with pm.Model() as model:
                declare(rows, np.random.default_rng(rows))
            exact = partial(exact_summary, model)
            row = {
                "model": declare.__name__,
                "rows": rows,
                "first s": seconds(exact, 1),
                "exact s": seconds(exact),
            }
            row["MB"] = peak_megabytes(exact)
            if rows <= PEER_ROWS:
                peer = partial(sampled_summary, model)
                row["pm.sample s"] = seconds(peer, 2)
                row["ratio"] = row["pm.sample s"] / row["exact s"]
            results.append(row)
    show("bp.exact against pm.sample", results)


if __name__ == "__main__":
    main()
