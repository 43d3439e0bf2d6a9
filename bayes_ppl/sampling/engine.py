"""Drawing from a model as it stands: by the cached sampler where that can, else by ``pm.sample``."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from xarray import DataTree

from bayes_ppl.graph.at_draws import require_memory
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.progress import is_watched
from bayes_ppl.sampling.nuts import Run, run_nuts
from bayes_ppl.sampling.options import Settings
from bayes_ppl.sampling.program import Program
from bayes_ppl.sampling.trace import trace_of

_log = logging.getLogger(__name__)

_TRIAL_STARTS = 20


def draw(
    model: pm.Model,
    parameters: Parameters | None,
    names: Sequence[str],
    options: Mapping[str, Any],
    seed: int,
) -> DataTree:
    """A trace of all free variables and the Deterministics among ``names``."""
    settings = Settings.read(options)
    if settings and parameters and (run := try_cached(model, parameters, names, settings, seed)):
        trace = trace_of(run, parameters, names, not settings.discard_tuned_samples)
        trace["posterior"].attrs["sampler"] = "cached nutpie"
        return trace
    return draw_by_pymc(model, names, options, seed)


def try_cached(
    model: pm.Model, parameters: Parameters, names: Sequence[str], settings: Settings, seed: int
) -> Run | None:
    """None for a model that needs more than NUTS on a graph of PyTensor's own operations."""
    if any(value.dtype != "float64" for value in model.value_vars):
        return None
    try:
        wanted = [variable for variable in model.deterministics if variable.name in names]
        example = parameters.deterministics(wanted, parameters.centre[None])
        program = Program(model, parameters.shapes)
    except Exception:  # A model may hold any operation; pm.sample copes with it, or explains why not.
        _log.debug("Cannot use the cached sampler", exc_info=True)
        return None
    shapes = {name: values.shape[1:] for name, values in example.items()}
    require_memory(settings.draws * settings.chains, shapes | {"the free variables": (program.size,)})
    starts = parameters.jittered(np.random.default_rng(0), _TRIAL_STARTS)
    start = next((start for start in starts if np.isfinite(program(start)[0])), None)
    if start is None or program.contradicts_model([piece[0] for piece in parameters.split(start[None])]):
        _log.debug("The compiled log density is not finite, or not the model's")
        return None
    return run_nuts(program, parameters, settings, seed)


def draw_by_pymc(model: pm.Model, names: Sequence[str], options: Mapping[str, Any], seed: int) -> DataTree:
    """Plain ``pm.sample``; convergence is checked afterwards, alike for every sampler."""
    progressbar = is_watched() if options.get("progressbar") is None else options["progressbar"]
    options = {
        "quiet": not progressbar,
        **options,
        "progressbar": progressbar,
        "compute_convergence_checks": False,
    }
    kept = [*(rv.name for rv in model.free_RVs), *(x.name for x in model.deterministics if x.name in names)]
    if len(kept) < len(model.unobserved_RVs):
        options["var_names"] = kept
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The effect of Potentials")
        trace = pm.sample(model=model, random_seed=seed, **options)
    trace["posterior"].attrs["sampler"] = "pm.sample"
    return trace
