"""Replicated data sets."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from xarray import Dataset

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.simulation import simulate
from bayes_ppl.model.view import ModelView, given_model
from bayes_ppl.posterior.exact import ExactPosterior, exact
from bayes_ppl.sampling.draws import Trace, align, read_draws
from bayes_ppl.sampling.sample import sample


def model_with_rows(model: pm.Model | ExactPosterior | None, caller: str) -> pm.Model:
    """The model itself, or that of a posterior."""
    if not isinstance(model, ExactPosterior):
        return given_model(model)
    if not model.has_rows:
        raise InputError(
            f"{caller} needs the rows, and this posterior holds only their sufficient statistics. "
            "Pass the model, with data= where it holds other rows."
        )
    return model.model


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
