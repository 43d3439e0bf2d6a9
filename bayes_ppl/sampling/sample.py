"""``sample``: draws from any PyMC model, with its likelihood reduced and its sampler compiled once."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
from xarray import DataTree

from bayes_ppl.arrays import Seed
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.data.binding import with_data
from bayes_ppl.model.parameters import Parameters, read_parameters
from bayes_ppl.model.reduction.likelihoods import Reduced, reduce_likelihoods, with_likelihoods
from bayes_ppl.model.view import given_model
from bayes_ppl.sampling.chunks import ChunkSummary, Summariser
from bayes_ppl.sampling.convergence import ConvergenceWarning, assess
from bayes_ppl.sampling.engine import draw
from bayes_ppl.sampling.options import validate
from bayes_ppl.sampling.trace import add_data, record_support
from bayes_ppl.sampling.validation import check_outcomes, explained_failure
from bayes_ppl.tables import fold, is_chunked


def sample(
    model: pm.Model | None = None,
    draws: int = 1000,
    *,
    chains: int | None = 4,
    data: Any = None,
    reduce: bool = True,
    random_seed: Seed = None,
    var_names: str | Sequence[str] | None = None,
    **options: Any,
) -> DataTree:
    """Sample a model's posterior, and check convergence.

    Parameters
    ----------
    model
        By default, that of the enclosing ``with`` block. It is left unchanged.
    data
        A table whose columns replace the model's ``pm.Data``; or chunks of one, or a Dask DataFrame,
        which are read once and must have sufficient statistics.
    reduce
        Whether to replace rows by sufficient statistics where that gives the same log density.
    var_names
        The variables to keep. By default all, Deterministics included.
    options
        Those of ``pm.sample``: ``tune``, ``target_accept``, ``initvals``, ``cores`` and so on.

    Returns
    -------
    The trace, as from ``pm.sample``. A ``ConvergenceWarning`` and ``trace.posterior.attrs`` report problems.
    """
    model = given_model(model)
    if not model.free_RVs:
        raise InputError("The model has no free variables to sample.")
    options |= {"draws": draws, "chains": 4 if chains is None else chains}
    validate(options)
    names = _kept_names(model, var_names)
    seed = int(np.random.default_rng(random_seed).integers(2**30))
    if isinstance(data, ChunkSummary) or is_chunked(data):
        if not reduce:
            raise InputError(
                "Chunks are read once, into a reduced likelihood; reduce=False needs a whole table."
            )
        trace = _sample_chunks(model, data, names, options, seed)
    else:
        model = model if data is None else with_data(model, data)
        trace = _sample_rows(model, reduce, names, options, seed)
    record_support(trace, model)
    problems = _record_convergence(trace, model)
    for group in trace.children.keys() & {"posterior", "warmup_posterior"}:
        for name in {rv.name for rv in model.free_RVs}.difference(names):
            del trace[group][name]
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return trace


def _kept_names(model: pm.Model, var_names: str | Sequence[str] | None) -> list[str]:
    known = [variable.name for variable in model.unobserved_RVs]
    names = known if var_names is None else [var_names] if isinstance(var_names, str) else list(var_names)
    for name in set(names).difference(known):
        raise unknown_name("variable", name, known)
    return names


def _sample_rows(
    model: pm.Model, reduce: bool, names: list[str], options: dict[str, Any], seed: int
) -> DataTree:
    check_outcomes(model)
    idata_kwargs = dict(options.get("idata_kwargs") or {})
    log_likelihood = idata_kwargs.pop("log_likelihood", False)
    options = options | {"idata_kwargs": idata_kwargs}
    parameters = read_parameters(model, options.get("initvals"))
    # A step method that the user built holds the original log density already.
    can_reduce = reduce and options.get("step") is None
    reductions = reduce_likelihoods(model, parameters.probes()) if parameters and can_reduce else {}
    with explained_failure(model, parameters):
        trace = _sample_reduced(model, parameters, reductions, names, options, seed)
        if not _confirm_at_draws(trace, model, reductions):
            trace = _sample_reduced(model, parameters, {}, names, options, seed)
    add_data(trace, model)
    if log_likelihood:
        chosen = None if log_likelihood is True else log_likelihood
        pm.compute_log_likelihood(trace, var_names=chosen, model=model, progressbar=False)
    return trace


def _sample_chunks(
    model: pm.Model, data: Any, names: list[str], options: dict[str, Any], seed: int
) -> DataTree:
    summariser = Summariser(model)
    summary = data if isinstance(data, ChunkSummary) else fold(data, summariser)
    model, terms, offset = summariser.restore(summary)
    names = [name for name in names if name not in summariser.needs_rows]
    parameters = read_parameters(model, options.get("initvals"))
    trace = draw(with_likelihoods(model, terms), parameters, names, options, seed)
    trace["posterior"].attrs["reduced"] = ", ".join(rv.name for rv in terms)
    _shift_log_density(trace, offset)
    for group in trace.children.keys() & {"observed_data", "constant_data"}:
        del trace[group]
    return trace


def _sample_reduced(
    model: pm.Model,
    parameters: Parameters | None,
    reductions: Mapping[Variable, Reduced],
    names: list[str],
    options: dict[str, Any],
    seed: int,
) -> DataTree:
    terms = {rv: reduced.terms for rv, reduced in reductions.items()}
    trace = draw(with_likelihoods(model, terms) if terms else model, parameters, names, options, seed)
    trace["posterior"].attrs["reduced"] = ", ".join(rv.name for rv in terms)
    return trace


def _confirm_at_draws(trace: DataTree, model: pm.Model, reductions: Mapping[Variable, Reduced]) -> bool:
    """Verify the reductions where the posterior lies, which may be far from where they were first probed."""
    points = {
        rv.name: trace["posterior"].variables[rv.name].values[[0, -1], [0, -1]] for rv in model.free_RVs
    }
    offsets = [reduced.offset(points) for reduced in reductions.values()]
    _shift_log_density(trace, sum(offset or 0 for offset in offsets))
    return None not in offsets


def _shift_log_density(trace: DataTree, offset: float) -> None:
    """Put back the constant that the reduction dropped."""
    for group in trace.children.keys() & {"sample_stats", "warmup_sample_stats"}:
        for name, sign in (("logp", 1), ("lp", 1), ("energy", -1)):
            if name in trace[group].variables and np.isfinite(offset):
                variable = trace[group].variables[name]
                variable.values = variable.values + sign * offset


def _record_convergence(trace: DataTree, model: pm.Model) -> tuple[str, ...]:
    free = {rv.name: trace["posterior"].variables[rv.name].values for rv in model.free_RVs}
    diverging = trace["sample_stats"].variables.get("diverging") if "sample_stats" in trace.children else None
    convergence = assess(free, 0 if diverging is None else int(diverging.values.sum()))
    trace["posterior"].attrs.update(convergence.as_attrs())
    return convergence.problems
