"""Replicated data sets."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
from arviz_base import dict_to_dataset
from xarray import Dataset

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.simulation import simulate
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.exact import reference
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.bambi_traces import read_draws_for
from bayes_ppl.sampling.draws import Trace, align


def replicate(model: pm.Model, given: Mapping[str, Array], count: int, rng: np.random.Generator) -> Dataset:
    """``count`` data sets as one chain, each for one draw of the ``given`` variables."""
    drawn = simulate(model, model.observed_RVs, given, count, rng)
    coords, dims = coords_and_dims_for_inferencedata(model)
    chain = {name: values[None] for name, values in drawn.items()}
    return dict_to_dataset(chain, coords=coords, dims=dims, sample_dims=["chain", "draw"])


def model_draws(model: pm.Model, trace: Trace, needed: Sequence[Variable]) -> dict[str, Array]:
    """A trace's draws of some variables, by (chain, draw, ...) in the model's order."""
    draws, graph = read_draws_for(model, trace), StaticEvaluator()
    if missing := [rv.name for rv in needed if rv.name not in draws]:
        raise InputError(f"The trace has no draws of {missing}; it holds {list(draws)}.")
    dims = model.named_vars_to_dims
    return {
        rv.name: align(draws[rv.name], graph.shape(rv), dims.get(rv.name, ()), model.coords).to_numpy()
        for rv in needed
    }


def posterior_draws(
    view: ModelView, source: Posterior | Trace | None, count: int, rng: np.random.Generator
) -> tuple[dict[str, Array], str]:
    """Draws of the variables that the data depend on, and how they were made.

    Without a ``source`` they are the reference's or, failing that, the sampler's.
    """
    model, method = view.model, "the given trace"
    if source is None:
        try:
            source = reference(model, random_seed=rng)
        except NotConjugateError:
            from bayes_ppl.sampling.sample import sample  # The sampler takes seconds to import.

            source, method = sample(model, random_seed=rng), "sampling"
    if isinstance(source, Posterior):
        method = source.method
        source = {name: x[None] for name, x in source.draw_values(count, rng).items()}
    needed = [
        rv for rv in model.free_RVs if any(rv in view.parents[outcome] for outcome in model.observed_RVs)
    ]
    pooled = {name: x.reshape(-1, *x.shape[2:]) for name, x in model_draws(model, source, needed).items()}
    return {
        name: x[np.linspace(0, len(x) - 1, count).round().astype(int)] for name, x in pooled.items()
    }, method
