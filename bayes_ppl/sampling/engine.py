"""Drawing from a model as it stands: by the cached sampler where that can, else by ``pm.sample``."""

import gc
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from joblib import cpu_count
from xarray import DataTree

from bayes_ppl.arrays import Array, require_memory
from bayes_ppl.errors import InputError, listed_names
from bayes_ppl.graph.links import for_compiler
from bayes_ppl.graph.logp import plain_logp
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.support import is_stock
from bayes_ppl.model.data.copies import with_likelihoods
from bayes_ppl.model.log_density import COMPILED, LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import first_line, leaf_observations
from bayes_ppl.model.view import ModelView
from bayes_ppl.progress import is_watched
from bayes_ppl.sampling.cliffs import cut_off_terms
from bayes_ppl.sampling.draws import count_divergences
from bayes_ppl.sampling.nutpie_backend.compiled import CompiledDensity
from bayes_ppl.sampling.nutpie_backend.nuts import Settings, chains_to_keep, run_nuts
from bayes_ppl.sampling.trace import note_fallback, record_support, trace_of

# How many starting points are tried in search of one with a finite log density.
_TRIAL_STARTS = 20


class _NeedsPyMC(Exception):
    """Why the cached sampler cannot take a model or its options."""


@contextmanager
def if_readable() -> Iterator[None]:
    """Skip a step that cannot read the model. A fault in the model itself is an ``InputError``, and stays."""
    try:
        yield
    except InputError:
        raise
    except Exception:  # A model may hold any operation; pm.sample copes with it, or says why not.
        return


@contextmanager
def collector_paused() -> Iterator[None]:
    """Suspend garbage collection while graphs are built.

    Their many short-lived objects would set off passes over all of PyMC's, each longer than a small refit.
    """
    was_enabled = gc.isenabled()
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_parameters(model: pm.Model | ModelView, initvals: object = None) -> Parameters | None:
    """None for a model that we cannot read."""
    with if_readable():
        view = model if isinstance(model, ModelView) else ModelView(model)
        parameters = Parameters(view, initvals if isinstance(initvals, Mapping) else None)
        parameters.free_values(parameters.centre[None])
        return parameters
    return None


def draw(
    model: pm.Model,
    terms: Mapping[Variable, Variable],
    parameters: Parameters | None,
    names: Sequence[str],
    options: Mapping[str, Any],
    seed: int,
) -> DataTree:
    """A trace of all free variables and the Deterministics among ``names``.

    ``terms`` stand for the log likelihoods of some observed variables.
    """
    try:
        trace, reason = _draw_cached(model, terms, parameters, names, options, seed), None
    except _NeedsPyMC as error:
        reason = str(error)
    if reason:
        stable = terms if options.get("step") is not None else _with_stable_links(model, terms)
        sampled = with_likelihoods(model, stable) if stable else model
        trace = _draw_by_pymc(sampled, names, options, seed)
        note_fallback(trace, f"pm.sample ran instead of the cached sampler: {reason}.")
    trace["posterior"].attrs["sampler"] = "pm.sample" if reason else "cached nutpie"
    trace["posterior"].attrs["reduced"] = ", ".join(rv.name for rv in terms)
    if parameters:
        record_support(trace, parameters.view)
    if parameters and count_divergences(trace) != 0:  # NUTS diverges at a cliff; other samplers give no sign.
        with if_readable():
            own = _own_density(parameters, terms)
            if found := cut_off_terms(trace, parameters, own, sampled if reason else None):
                trace["posterior"].attrs["cut_off"] = (
                    f"The draws are cut off: a probability in {listed_names(found)} rounds to 0 or 1 where "
                    "the posterior still has mass. Look for an outlier, and write the likelihood in "
                    "logarithms, as logit_p= does."
                )
    chains, draws = (trace["posterior"].sizes[axis] for axis in ("chain", "draw"))
    if chains < options["chains"] or draws < options["draws"]:
        trace["posterior"].attrs["interrupted"] = (
            f"The run was interrupted: the trace holds {chains} of {options['chains']} chains, "
            f"with {draws:,} of {options['draws']:,} draws each."
        )
    return trace


def _draw_cached(
    model: pm.Model,
    terms: Mapping[Variable, Variable],
    parameters: Parameters | None,
    names: Sequence[str],
    options: Mapping[str, Any],
    seed: int,
) -> DataTree:
    """Raises ``_NeedsPyMC`` for anything but NUTS on a graph of PyTensor's own operations."""
    for value in model.value_vars:
        if value.dtype != "float64":
            raise _NeedsPyMC(f"{model.values_to_rvs[value].name!r} is of type {value.dtype}")
    if parameters is None:
        raise _NeedsPyMC("the model or its initial point cannot be read without running it")
    try:
        settings = Settings.read(options)
        wanted = [variable for variable in model.deterministics if variable.name in names]
        example = parameters.deterministics(wanted, parameters.centre[None])
        with collector_paused():
            density = CompiledDensity(parameters, terms)
            _verify(density, parameters, terms)
    except Exception as error:  # A model may hold any operation; pm.sample copes with it, or says why not.
        raise _NeedsPyMC(first_line(error)) from error
    shapes = {name: values.shape[1:] for name, values in example.items()}
    require_memory(settings.draws * settings.chains, shapes | {"the free variables": (density.size,)})
    run = run_nuts(density, parameters, settings, seed)
    return trace_of(run, parameters, wanted, keep_warmup=not settings.discard_tuned_samples)


def _verify(density: CompiledDensity, parameters: Parameters, terms: Mapping[Variable, Variable]) -> None:
    """Hold the compiled value against the model's own, found with nothing compiled or cached."""
    starts = parameters.jittered(np.random.default_rng(0), _TRIAL_STARTS)
    # Far in the tails, compiled code may have lost digits that the model's own value keeps.
    values = np.fmax([density(start)[0] for start in starts], -np.inf)
    start, value = starts[values.argmax()], values.max()
    if not np.isfinite(value):
        raise _NeedsPyMC("the compiled log density is not finite near the initial point")
    if _own_density(parameters, terms).offset(start[None], np.array(value), COMPILED) is None:
        raise _NeedsPyMC("the compiled log density is not the model's")


def _own_density(parameters: Parameters, terms: Mapping[Variable, Variable]) -> LogDensity:
    parts = [*(terms.get(rv, rv) for rv in parameters.model.basic_RVs), *parameters.model.potentials]
    return LogDensity(parameters.view, parts, parameters)


def _with_stable_links(model: pm.Model, terms: Mapping[Variable, Variable]) -> dict[Variable, Variable]:
    """The terms and the log likelihoods of counts, with links that keep their tails under ``pm.sample``."""
    found = dict(terms)
    if any(value.dtype == "float32" for value in model.value_vars):
        return found
    with if_readable():
        for rv in leaf_observations(model, [*model.basic_RVs, *model.potentials, *model.deterministics]):
            if rv in terms or (is_stock(rv) and "int" in rv.dtype):
                logp = terms[rv] if rv in terms else plain_logp(model, rv, model.rvs_to_values[rv])
                if (stable := for_compiler(logp, model.basic_RVs)) is not logp:
                    found[rv] = stable
    return found


def _draw_by_pymc(model: pm.Model, names: Sequence[str], options: Mapping[str, Any], seed: int) -> DataTree:
    """Plain ``pm.sample``; convergence is checked afterwards, alike for every sampler."""
    progressbar = is_watched() if options.get("progressbar") is None else options["progressbar"]
    options = {
        "quiet": not progressbar,
        **options,
        "cores": options.get("cores") or min(options["chains"], cpu_count()),
        "progressbar": progressbar,
        "compute_convergence_checks": False,
    }
    kept = [*(rv.name for rv in model.free_RVs), *(x.name for x in model.deterministics if x.name in names)]
    if len(kept) < len(model.unobserved_RVs):
        options["var_names"] = kept
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The effect of Potentials")
        trace = pm.sample(model=model, random_seed=seed, **options)
    return _without_padding(trace, trace["posterior"][kept[0]].to_numpy(), options["draws"])


def _without_padding(trace: DataTree, draws: Array, wanted: int) -> DataTree:
    """After Ctrl-C, nutpie fills the shorter chains with NaN."""
    made = (draws == draws).reshape(*draws.shape[:2], -1).all(axis=2).sum(axis=1)
    if made.size and made.min() == draws.shape[1] > 0:
        return trace
    chains = chains_to_keep(made.tolist(), wanted)
    for group in [name for name in trace.children if "chain" in trace[name].dims]:
        length = None if group.startswith("warmup") else made[chains].min()
        kept = trace[group].to_dataset().isel(chain=chains, draw=slice(length))
        trace[group] = kept.assign_coords(chain=np.arange(len(chains)))
    return trace
