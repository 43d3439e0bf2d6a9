"""Replicated data sets, and the likelihood of simulated ones."""

from collections.abc import Callable, Mapping, Sequence
from itertools import batched

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from xarray import Dataset

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.simulation import simulate
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.exact import exact
from bayes_ppl.sampling.draws import Trace, align, read_draws
from bayes_ppl.sampling.sample import sample

_VALUES_AT_ONCE = 100_000


def replicate(model: pm.Model, group: str, trace: Trace | None, count: int, random_seed: Seed) -> Dataset:
    """``count`` data sets from the prior or the posterior predictive, as one chain."""
    rng = np.random.default_rng(random_seed)
    given = _posterior_draws(model, trace, count, rng) if group == "posterior" and model.free_RVs else {}
    drawn = {
        name: values[None] for name, values in simulate(model, model.observed_RVs, given, count, rng).items()
    }
    coords, dims = coords_and_dims_for_inferencedata(model)
    return dict_to_dataset(drawn, coords=coords, dims=dims, sample_dims=["chain", "draw"])


def model_draws(model: pm.Model, trace: Trace, needed: Sequence[Variable]) -> dict[str, Array]:
    """A trace's draws of some variables, by (chain, draw, ...) in the model's order."""
    draws, graph = read_draws(trace), StaticEvaluator()
    if missing := [rv.name for rv in needed if rv.name not in draws]:
        raise InputError(f"The trace has no draws of {missing}; it holds {list(draws)}.")
    dims = model.named_vars_to_dims
    return {
        rv.name: align(draws[rv.name], graph.shape(rv), dims.get(rv.name, ()), model.coords).to_numpy()
        for rv in needed
    }


def log_likelihood_function(model: pm.Model) -> Callable[[Sequence[Mapping[str, Array]]], Array]:
    """PyMC's log likelihood at many points, each of which gives the free and the observed variables."""
    inputs = {rv: pt.tensor(dtype=rv.dtype, shape=(None, *rv.type.shape)) for rv in model.basic_RVs}
    terms = vectorize_graph([pm.logp(rv, rv, warn_rvs=False) for rv in model.observed_RVs], inputs)
    # A wrong inference may leave the support, which is an answer and no error.
    terms = rewrite_graph(terms, include=(), custom_rewrite=in2out(local_check_parameter_to_ninf_switch))
    evaluate = compile_graph(list(inputs.values()), terms)

    def of_batch(points: Sequence[Mapping[str, Array]]) -> Array:
        parts = evaluate(*(np.array([point[rv.name] for point in points]) for rv in inputs))
        return np.sum([part.reshape(len(points), -1).sum(axis=1) for part in parts], axis=0)

    def log_likelihood(points: Sequence[Mapping[str, Array]]) -> Array:
        step = max(1, _VALUES_AT_ONCE // max(1, sum(map(np.size, points[0].values()))))
        return np.concatenate([of_batch(batch) for batch in batched(points, step)])

    return log_likelihood


def _posterior_draws(
    model: pm.Model, trace: Trace | None, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    if trace is None:
        try:
            return exact(model).draw_values(count, rng)
        except NotConjugateError:
            trace = sample(model, random_seed=rng)
    parents = ModelView(model).parents
    needed = [rv for rv in model.free_RVs if any(rv in parents[outcome] for outcome in model.observed_RVs)]
    pooled = {name: x.reshape(-1, *x.shape[2:]) for name, x in model_draws(model, trace, needed).items()}
    return {name: x[np.linspace(0, len(x) - 1, count).round().astype(int)] for name, x in pooled.items()}
