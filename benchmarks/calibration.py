"""Simulation-based calibration against simuk with the same sampler settings, and predictive checks against
PyMC's simulation with the same statistics.
"""

import contextlib
import io
from functools import partial

import numpy as np
import pymc as pm
import simuk

import bayes_ppl as bp
from benchmarks.sweep import LARGE, SMALL, sales_model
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


def by_pymc(model, trace):
    simulated = pm.sample_posterior_predictive(trace, model, progressbar=False, random_seed=1)
    sets = np.vstack([simulated.observed_data["y"], simulated.posterior_predictive["y"][0]])
    misfit = np.mean((sets - sets.mean(axis=0)) ** 2 / sets.var(axis=0), axis=1)
    found = sets.mean(1), sets.std(1), sets.min(1), sets.max(1), (sets == 0).mean(1), misfit
    return [np.mean(values[1:] >= values[0]) for values in found]


def inflated_model(rows):
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, rows) * (rng.random(rows) < 0.7)
    with pm.Model() as model:
        pm.ZeroInflatedPoisson("y", pm.Beta("psi", 1, 1), pm.Gamma("mu", 2, 0.5), observed=counts)
    return model


def predictive(declare, rows, draws):
    """Both sides start from the same posterior draws."""
    model = declare(rows)
    trace = bp.exact(model).draw(draws, random_seed=1)
    ours = seconds(partial(bp.predictive_check, model, trace, draws=draws), repeats=2)
    peer = seconds(partial(by_pymc, model, trace), repeats=2)
    return {
        "model": declare.__name__,
        "rows": rows,
        "sets": draws,
        "ours": ours,
        "PyMC": peer,
        "ratio": peer / ours,
    }


if __name__ == "__main__":
    jobs = (sales_model, SMALL, 2000), (sales_model, LARGE, 200), (inflated_model, 20_000, 200)
    show("Predictive checks (seconds)", [predictive(*job) for job in jobs])
    show("Calibration", [compare(example) for example in (product_reviews, event_rates, measurement)])
