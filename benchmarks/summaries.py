"""Summaries and verdicts against ArviZ's summary, the cost of a check, and the time to start.

Names of textbook models as arguments time only the checks of those.
"""

import sys
import warnings
from functools import partial

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import bayes_ppl as bp
from benchmarks import textbook_models
from benchmarks.chains import autoregressive
from benchmarks.timing import process_seconds, seconds, show
from models import ab_revenue


def compare(size):
    with pm.Model() as model:
        pm.Normal("x", shape=size)
    trace = az.from_dict({"posterior": {"x": autoregressive(np.random.default_rng(0), 0.4, (size,))}})
    peer, ours = seconds(partial(az.summary, trace)), seconds(partial(bp.summary, trace))
    return {
        "parameters": size,
        "az.summary (s)": peer,
        "bp.summary (s)": ours,
        "ratio": peer / ours,
        "bp.check (s)": seconds(partial(bp.check, model, trace)),
    }


def against_sampling(name):
    """The first ``bp.sample`` of a model compiles it, or loads it from the disk's cache; later ones do not.

    A first check is taken to cost that first sampling, plus what a repeated check adds to its own.
    """
    model = ab_revenue.model if name == "ab_revenue" else textbook_models.build(name)
    sample, check = (partial(call, model, random_seed=1, progressbar=False) for call in (bp.sample, bp.check))
    first = seconds(sample, 1)
    repeats = 2 if first < 1 else 1
    repeated, whole = seconds(sample, repeats), seconds(check, repeats)
    return {
        "model": name,
        "first sample": first,
        "repeated sample": repeated,
        "check": whole,
        "ratio, first": (first + whole - repeated) / first,
        "ratio, repeated": whole / repeated,
    }


def checks(names):
    warnings.simplefilter("ignore")
    with pm.Model():  # Loads the sampler, which is no part of any model's time.
        pm.Normal("x")
        bp.check(random_seed=1)
    rows = [against_sampling(name) for name in names]
    means = {key: stats.gmean([row[key] for row in rows]) for key in ("ratio, first", "ratio, repeated")}
    show(
        "A check against its own sampling (seconds; target 1.5)",
        [*rows, {"model": "geometric mean", **means}],
    )


if __name__ == "__main__":
    checks(sys.argv[1:] or ["ab_revenue", *textbook_models.DECLARATIONS])
    if sys.argv[1:]:
        sys.exit()
    show("Summary and verdict of 4 x 1,000 draws", [compare(size) for size in (1, 10, 1000)])
    commands = {
        "import bayes_ppl": ["-c", "import bayes_ppl"],
        "bayes-ppl --help": ["-m", "bayes_ppl.cli", "--help"],
    }
    rows = [
        {"job": job, "seconds": process_seconds([sys.executable, *words])} for job, words in commands.items()
    ]
    show("Start (target 0.3 s)", rows)
