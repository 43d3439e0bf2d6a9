"""Verdicts on mean-field ADVI's draws of the eight hard posteriors, by their reference and by the gradient.

python -m benchmarks.variational [NAME ...]

The fit is ADVI's objective on fixed noise, optimised to the end, so that no verdict rests on an early stop.
"""

import sys

import numpy as np
from scipy import optimize

import bayes_ppl as bp
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView
from benchmarks.hard_models import DECLARATIONS, load
from benchmarks.timing import SHARED, show
from benchmarks.verdict_cases import against_gradient

NOISE_PAIRS = 64


def mean_field_draws(model, rng):
    view = ModelView(model)
    parameters = Parameters(view)
    density, size = LogDensity(view, inputs=parameters), len(parameters.centre)
    noise = rng.standard_normal((NOISE_PAIRS, size))
    noise = np.vstack([noise, -noise]) / np.sqrt((noise**2).mean(axis=0))

    def loss(x):
        sd = np.exp(x[size:])
        points = x[:size] + sd * noise
        gradient = density.gradient(points)
        slopes = np.concatenate([gradient.mean(axis=0), (gradient * noise).mean(axis=0) * sd + 1])
        return -density(points).mean() - x[size:].sum(), -slopes

    start = np.concatenate([parameters.centre, np.full(size, -2.0)])
    x = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    values = parameters.free_values(x[:size] + np.exp(x[size:]) * rng.standard_normal((4000, size)))
    return {name: drawn.reshape(4, 1000, *drawn.shape[1:]) for name, drawn in values.items()}


def verdicts(name):
    model, long_run = load(SHARED, name)
    draws = mean_field_draws(model, np.random.default_rng(0))
    ratios = [
        np.ravel(draws[k].std(axis=(0, 1))) / np.ravel(x["sd"]) for k, x in long_run.items() if k in draws
    ]
    result = bp.check(model, draws)
    return {
        "least sd, as a share of NUTS's": np.concatenate(ratios).min(),
        "method": result.method,
        "verdict": result.verdict,
        "by the gradient alone": against_gradient(model)(draws).verdict,
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or DECLARATIONS:
        show(f"Mean-field ADVI on {name}", [verdicts(name)])
