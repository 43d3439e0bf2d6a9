"""Timing and table printing shared by the benchmarks."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from joblib import cpu_count

SHARED = Path(__file__).resolve().parents[2] / "shared"


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of several runs."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        best = min(best, time.perf_counter() - start)
    return best


def process_seconds(command: Sequence[str], repeats: int = 3) -> float:
    """The best wall time of a whole process."""
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def show(title: str, rows: list[dict[str, object]]) -> None:
    """Print rows as a table under a heading."""
    table = pd.DataFrame(rows).to_string(index=False, float_format=lambda value: f"{value:.3g}")
    print(f"\n## {title}\n{table}", flush=True)


def exact_summary(model: object) -> pd.DataFrame:
    """Our side of every exact posterior: from the call to the summary of the free variables."""
    import bayes_ppl as bp

    posterior = bp.exact(model)
    return posterior.summary(var_names=posterior.parameters)


def sampled_summary(model: object, steps: int = 1000) -> pd.DataFrame:
    """The peer of every posterior: ``pm.sample`` on all cores, and ``az.summary`` of the free variables."""
    import arviz as az
    import pymc as pm

    trace = pm.sample(steps, tune=steps, chains=4, cores=cpu_count(), model=model, quiet=True, random_seed=1)
    return az.summary(trace, var_names=[rv.name for rv in model.free_RVs], round_to="none")
