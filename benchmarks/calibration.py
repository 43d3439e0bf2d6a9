"""Simulation-based calibration against simuk, with the same sampler settings."""

import contextlib
import io
from functools import partial

import simuk

import bayes_ppl as bp
from benchmarks.timing import seconds, show
from models import event_rates, measurement, product_reviews

SAMPLER = {"draws": 500, "tune": 500, "chains": 1}
SAMPLED_SIMULATIONS = 50


def run_simuk(model):
    options = {**SAMPLER, "progressbar": False}
    with contextlib.redirect_stderr(io.StringIO()):
        simuk.SBC(model, num_simulations=1, sample_kwargs=options, seed=1).run_simulations()


def compare(example):
    model = example.model
    # The best of two runs, so that both sides have warm compilation caches.
    peer = seconds(partial(run_simuk, model), repeats=2)
    exact = seconds(partial(bp.calibrate, model, 1000, method="exact", random_seed=1), repeats=2)
    sampled = seconds(partial(bp.calibrate, model, SAMPLED_SIMULATIONS, random_seed=1, **SAMPLER), repeats=2)
    return {
        "model": example.__name__.removeprefix("models."),
        "simuk, 1 simulation (s)": peer,
        "sampler, per simulation (s)": sampled / SAMPLED_SIMULATIONS,
        "ratio (target 10)": peer * SAMPLED_SIMULATIONS / sampled,
        "closed form, 1,000 simulations (s)": exact,
        "ratio (target 1)": peer / exact,
    }


if __name__ == "__main__":
    show("Calibration", [compare(example) for example in (product_reviews, event_rates, measurement)])
