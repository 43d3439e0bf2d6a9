"""Summaries and verdicts against ArviZ's summary, the cost of a check, and the time to start."""

import sys
from functools import partial

import arviz as az
import numpy as np
import pymc as pm

import bayes_ppl as bp
from benchmarks.chains import autoregressive
from benchmarks.timing import process_seconds, seconds, show
from models import eight_schools, hierarchical_reviews, measurement, product_reviews, regression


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


def against_sampling(example):
    sample, check = (
        partial(call, example.model, random_seed=1, progressbar=False) for call in (bp.sample, bp.check)
    )
    sampling, whole = seconds(sample), seconds(check)
    return {
        "model": example.__name__,
        "bp.sample (s)": sampling,
        "bp.check (s)": whole,
        "ratio": whole / sampling,
    }


if __name__ == "__main__":
    examples = product_reviews, measurement, regression, eight_schools, hierarchical_reviews
    show("A check against its own sampling (target 1.5)", [against_sampling(example) for example in examples])
    show("Summary and verdict of 4 x 1,000 draws", [compare(size) for size in (1, 10, 1000)])
    commands = {
        "import bayes_ppl": ["-c", "import bayes_ppl"],
        "bayes-ppl --help": ["-m", "bayes_ppl.cli", "--help"],
    }
    rows = [
        {"job": job, "seconds": process_seconds([sys.executable, *words])} for job, words in commands.items()
    ]
    show("Start (target 0.3 s)", rows)
