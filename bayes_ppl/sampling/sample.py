"""``sample``: draws from any PyMC model, with its likelihood reduced and its sampler compiled once."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError
from xarray import DataTree

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import chosen_names
from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.bambi import in_bambi_terms
from bayes_ppl.model.data.copies import with_likelihoods
from bayes_ppl.model.data.model_data import with_data, without_missing
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.reduction.likelihoods import ReducedLikelihood, reduce_likelihoods
from bayes_ppl.model.validation import check_dims, check_layout, check_observed, check_trace_names
from bayes_ppl.model.view import AnyModel, ModelView, given_model
from bayes_ppl.sampling.chunks import ReducedChunks, reduce_chunks
from bayes_ppl.sampling.cliffs import CutOffError
from bayes_ppl.sampling.convergence import ConvergenceWarning, assess
from bayes_ppl.sampling.draws import count_divergences
from bayes_ppl.sampling.engine import collector_paused, draw, if_readable, read_parameters
from bayes_ppl.sampling.trace import add_data, note_fallback
from bayes_ppl.tables import is_chunked


def sample(
    model: AnyModel | ModelView | None = None,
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
        A PyMC model, a ``bambi.Model`` or a posterior; by default the model of the enclosing ``with`` block.
    draws, chains
        How many draws each chain keeps after tuning, and how many chains run.
    data
        A table whose columns replace the model's ``pm.Data``; or chunks of one, or a Dask DataFrame,
        which are read once and must have sufficient statistics.
    reduce
        Whether to replace rows by sufficient statistics where that gives the same log density.
    random_seed
        The same seed gives the same draws on any number of cores. The process that first compiles a model
        can round differently from later ones, unless PyTensor's ``numba__fastmath`` is off.
    var_names
        The variables to keep, or with a ``~`` to leave out. By default all, Deterministics included.
    options
        Those of ``pm.sample``: ``tune``, ``target_accept``, ``initvals``, ``cores`` and so on.

    Returns
    -------
    DataTree
        The trace, as from ``pm.sample``. A ``ConvergenceWarning`` and ``trace.posterior.attrs`` report
        problems, an interruption by Ctrl-C among them.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Binomial("good", n=100, p=pm.Beta("p", 1, 1), observed=60)
    ...     trace = bp.sample(random_seed=1)
    >>> round(float(trace.posterior["p"].mean()), 1), trace.posterior.attrs["convergence"]
    (0.6, 'No problems.')
    """
    # A step method that the user built holds the log density of their own variables, as written.
    has_step, view = options.get("step") is not None, None
    is_pymc = isinstance(model, pm.Model | ModelView | None)
    if isinstance(model, ModelView):
        view, model = model, model.model
    elif has_step and not is_pymc:
        raise InputError("step= holds the variables of a pm.Model, so pass that model itself.")
    else:
        model = pm.modelcontext(model) if has_step else given_model(model)
    assert isinstance(model, pm.Model)
    if not model.free_RVs:
        raise InputError("The model has no free variables to sample.")
    check_trace_names(model)
    options |= {"draws": draws, "chains": 4 if chains is None else chains}
    _check_options(options)
    if isinstance(starts := options.get("initvals"), Mapping):  # By name, they also fit a copy of the model.
        options["initvals"] = {getattr(key, "name", key): value for key, value in starts.items()}
    names = chosen_names(var_names, [variable.name for variable in model.unobserved_RVs])
    unwanted = {rv.name for rv in model.free_RVs}.difference(names)
    seed = int(np.random.default_rng(random_seed).integers(2**30))
    if isinstance(data, ReducedChunks) or is_chunked(data):
        if not reduce:
            raise InputError(
                "Chunks are read once, into a reduced likelihood; reduce=False needs a whole table."
            )
        trace = _sample_chunks(model, data, names, options, seed)
    else:
        source = (view or model) if data is None else with_data(model, data)
        if source is model and not has_step:
            with if_readable():
                source = without_missing(model)
        trace = sample_rows(source, reduce and not has_step, names, options, seed)
    problems = _record_convergence(trace, model)
    for group in trace.children.keys() & {"posterior", "warmup_posterior"}:
        for name in unwanted:
            del trace[group][name]
    result = trace if is_pymc else in_bambi_terms(trace, model)
    if message := trace["posterior"].attrs.get("cut_off"):
        error = CutOffError(message)
        error.trace = result
        raise error
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return result


def sample_rows(
    source: pm.Model | ModelView, reduce: bool, names: list[str], options: dict[str, Any], seed: int
) -> DataTree:
    """A trace of all free variables and the Deterministics among ``names``, from rows held in memory."""
    model = source.model if isinstance(source, ModelView) else source
    idata_kwargs = dict(options.get("idata_kwargs") or {})
    log_likelihood = idata_kwargs.pop("log_likelihood", False)
    options = options | {"idata_kwargs": idata_kwargs}
    with collector_paused():
        graph = source.graph if isinstance(source, ModelView) else StaticEvaluator()
        with if_readable():
            check_layout(model, graph)
            check_dims(model, model.data_vars, graph)
            check_observed(model, graph)
        parameters = read_parameters(source, options.get("initvals"))
        reductions, failures = (
            reduce_likelihoods(parameters.view, parameters.probes()) if parameters and reduce else ({}, [])
        )
    terms = {rv: reduced.terms for rv, reduced in reductions.items()}
    with _explained_failure(parameters):
        trace = draw(model, terms, parameters, names, options, seed)
        if not _confirm_at_draws(trace, model, reductions):
            failures.append("The reduced likelihood was dropped: at the draws it gave another log density.")
            trace = draw(model, {}, parameters, names, options, seed)
    for failure in failures:
        note_fallback(trace, failure)
    add_data(trace, model)
    if log_likelihood:
        chosen = None if log_likelihood is True else log_likelihood
        pm.compute_log_likelihood(trace, var_names=chosen, model=model, progressbar=False)
    return trace


def _sample_chunks(
    model: pm.Model, data: Any, names: list[str], options: dict[str, Any], seed: int
) -> DataTree:
    model, terms, offset, needs_rows = reduce_chunks(model, data)
    names = [name for name in names if name not in needs_rows]
    parameters = read_parameters(model, options.get("initvals"))
    trace = draw(model, terms, parameters, names, options, seed)
    _shift_log_density(trace, offset)
    for group in trace.children.keys() & {"observed_data", "constant_data"}:
        del trace[group]
    return trace


@contextmanager
def _explained_failure(parameters: Parameters | None) -> Iterator[None]:
    """nutpie reports only that every start failed; say which variable is to blame."""
    try:
        yield
    except (RuntimeError, SamplingError) as error:
        if parameters is None:
            raise
        view, points = parameters.view, parameters.probes()
        for rv in view.model.basic_RVs:
            with if_readable():
                if not np.isfinite(LogDensity(view, [rv])(points)).any():
                    raise InputError(
                        f"Sampling cannot start: {rv.name!r} has no finite log density near the initial "
                        "point. Look for values outside its support, NaN in the data or invalid parameters, "
                        "or pass initvals=."
                    ) from error
        raise


def _confirm_at_draws(
    trace: DataTree, model: pm.Model, reductions: Mapping[Variable, ReducedLikelihood]
) -> bool:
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


def _record_convergence(trace: DataTree, model: pm.Model) -> list[str]:
    free = {rv.name: trace["posterior"].variables[rv.name].values for rv in model.free_RVs}
    problems, record = assess(free, count_divergences(trace) or 0)
    attrs = trace["posterior"].attrs
    attrs.update(record)
    return [attrs["interrupted"], *problems] if "interrupted" in attrs else problems


class Refitter:
    """Samples one model again and again with new outcomes, as calibration does.

    It takes the options of ``sample``, but checks no convergence. It can be pickled.
    """

    def __init__(self, model: pm.Model, *, reduce: bool = True, **options: Any) -> None:
        self._model, self._reduce = model, reduce and options.get("step") is None
        self._options = {"draws": 1000, "chains": 4, **options, "progressbar": False}
        _check_options(self._options)

    def draw(self, outcomes: Mapping[str, Array], random_seed: Seed = None) -> dict[str, Array]:
        """Draws of each free variable, by (chain, draw, ...), given new values of the observed ones."""
        seed = int(np.random.default_rng(random_seed).integers(2**30))
        model = with_likelihoods(self._model, outcomes=outcomes)
        names = [rv.name for rv in model.free_RVs]
        posterior = sample_rows(model, self._reduce, names, self._options, seed)["posterior"]
        if "interrupted" in posterior.attrs:
            raise KeyboardInterrupt  # The sampler caught it, but the loop of refits must stop too.
        return {name: posterior.variables[name].values for name in names}


def _check_options(options: Mapping[str, Any]) -> None:
    """Refuse values that nutpie would answer with a panic."""
    for name, least in (("draws", 1), ("chains", 1), ("cores", 1), ("tune", 0)):
        value = options.get(name)
        if value is not None and (not isinstance(value, int | np.integer) or value < least):
            raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    target = options.get("target_accept", (options.get("nuts") or {}).get("target_accept"))
    if target is not None and not 0 < target < 1:
        raise InputError(f"target_accept must lie between 0 and 1, got {target!r}.")
    if not options.get("return_inferencedata", True):
        raise InputError("sample always returns a DataTree; return_inferencedata=False is not supported.")
