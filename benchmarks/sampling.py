"""``bp.sample`` against ``pm.sample`` with nutpie: smallest bulk ESS per second, compilation included.

Both sides get two cores, and run all models in one new process with an empty compilation cache. A refit is a
second model of the same structure with other data. Takes about three minutes. ``--process`` instead times
whole processes.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import process_seconds, show

SMALL = [
    ("beta_bernoulli", 100),
    ("hierarchy_of_30", 600),
    ("rates_with_exposure", 5_000),
    ("varying_slopes", 5_000),
    ("eight_schools", 8),
    ("logistic", 5_000),
    ("robust_line", 2_000),
    ("named_pairs", 25),
    ("named_coefficients", 20),
]
LARGE = [("regression", 100_000), ("hierarchy", 100_000)]


def fit(side, name, rows, seed, chains=4, **options):
    import arviz as az
    import numpy as np
    import pymc as pm

    import bayes_ppl as bp
    from benchmarks import sampling_models

    with pm.Model() as model:
        getattr(sampling_models, name)(np.random.default_rng(seed), rows)
    sample = bp.sample if side == "ours" else pm.sample
    start = time.perf_counter()
    trace = sample(model=model, chains=chains, cores=2, random_seed=seed, quiet=True, **options)
    seconds = time.perf_counter() - start
    ess = min(float(values.min()) for values in az.ess(trace).data_vars.values())
    attrs = trace.posterior.attrs
    return {
        "seconds": seconds,
        "ess": ess,
        "sampling": attrs["sampling_time"],
        "reduced": attrs.get("reduced"),
    }


def first_and_refit(side, name, rows):
    if side == "ours" or rows < 100_000:
        return fit(side, name, rows, 0), fit(side, name, rows, 1)
    # One chain on each core is run, and counted twice. A very short run gives the refit's other costs.
    half, short = fit(side, name, rows, 0, chains=2), fit(side, name, rows, 1, chains=2, draws=10, tune=10)
    return [
        half | {"ess": 2 * half["ess"], "seconds": run["seconds"] - run["sampling"] + 2 * half["sampling"]}
        for run in (half, short)
    ]


@contextmanager
def empty_cache():
    with TemporaryDirectory() as folder:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder}"
        yield


def in_new_process(side, cases):
    command = [sys.executable, "-m", "benchmarks.sampling", side, json.dumps(cases)]
    with empty_cache():
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(cases):
    rows, ours = [], in_new_process("ours", cases)
    for (name, size), our_runs, peer_runs in zip(cases, ours, in_new_process("peer", cases), strict=True):
        row = {"model": name, "rows": size, "reduced": bool(our_runs[0]["reduced"])}
        for call, mine, peer in zip(("first", "refit"), our_runs, peer_runs, strict=True):
            ratio = (mine["ess"] / mine["seconds"]) / (peer["ess"] / peer["seconds"])
            row |= {f"{call} s": mine["seconds"], f"peer {call} s": peer["seconds"], f"{call} ratio": ratio}
        rows.append(row)
    show("Sampling", rows)


def whole_process():
    model = Path(__file__).resolve().parents[1] / "models" / "product_reviews.py"
    check = [sys.executable, "-m", "bayes_ppl.cli", "check", str(model), "--seed", "1"]
    load = f"runpy.run_path({str(model)!r})['model']"
    plain = f"import runpy, pymc; pymc.sample(model={load}, chains=4, cores=2)"
    rows = []
    for label, command in (("bayes-ppl check", check), ("pm.sample alone", [sys.executable, "-c", plain])):
        with empty_cache():
            first, second = process_seconds(command, 1), process_seconds(command, 1)
        rows.append({"process": label, "first s": first, "second s": second})
    rows.append(
        {"process": "import pymc", "second s": process_seconds([sys.executable, "-c", "import pymc"], 1)}
    )
    show("Whole process, product reviews", rows)


if __name__ == "__main__":
    if sys.argv[1:2] in (["ours"], ["peer"]):
        warnings.simplefilter("ignore")
        print(json.dumps([first_and_refit(sys.argv[1], *case) for case in json.loads(sys.argv[2])]))
    elif "--process" in sys.argv:
        whole_process()
    else:
        compare(SMALL + LARGE)
