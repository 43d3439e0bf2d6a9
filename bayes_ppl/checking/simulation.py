"""Simulating parameters and data from a model."""

from typing import Any

import numpy as np
import pymc as pm
from arviz_base import dict_to_dataset
from pymc.backends.arviz import coords_and_dims_for_inferencedata
from xarray import Dataset, DataTree

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.checking.draws import Trace, align, read_draws
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.posterior.exact import exact
from bayes_ppl.reading.graph import Graph
from bayes_ppl.sampling.sample import sample

# These graphs run a few thousand times, which takes less than compiling them would.
_UNCOMPILED: dict[str, Any] = {"mode": "FAST_COMPILE"}


def observed_values(model: pm.Model) -> dict[str, Array]:
    """The data of each observed variable, with NaN where they are missing."""
    graph = Graph()
    return {rv.name: np.asarray(graph.value(model.rvs_to_values[rv])) for rv in model.observed_RVs}


def simulate_prior(model: pm.Model, count: int, random_seed: Seed) -> dict[str, Array]:
    """Joint draws of the free and the observed variables, by (draw, ...)."""
    if model.potentials:
        raise InputError(
            f"The model cannot be simulated: draws would ignore the Potential {model.potentials[0].name!r}."
        )
    try:
        drawn = pm.draw(model.basic_RVs, max(count, 2), random_seed=random_seed, **_UNCOMPILED)
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"The model cannot be simulated from its prior: {str(error).splitlines()[0]}. "
            "Priors must be proper, and not so wide that the data overflow."
        ) from error
    return {rv.name: values[:count] for rv, values in zip(model.basic_RVs, drawn, strict=True)}


def replicate(model: pm.Model, group: str, trace: Trace | None, count: int, random_seed: Seed) -> Dataset:
    """``count`` data sets from the prior or the posterior predictive, as one chain."""
    rng = np.random.default_rng(random_seed)
    if group == "prior":
        drawn = simulate_prior(model, count, rng)
    else:
        names = [rv.name for rv in model.observed_RVs]
        parameters = {
            name: values[None] for name, values in _posterior_draws(model, trace, count, rng).items()
        }
        predicted = pm.sample_posterior_predictive(
            DataTree.from_dict({"posterior": _labelled(model, parameters or {"": np.zeros((1, count))})}),
            model,
            var_names=names,
            sample_vars=names,
            random_seed=rng,
            progressbar=False,
            return_inferencedata=False,
            compile_kwargs=_UNCOMPILED,
        )
        drawn = {name: values[0] for name, values in predicted.items()}
    return _labelled(model, {rv.name: drawn[rv.name][None] for rv in model.observed_RVs})


def _posterior_draws(
    model: pm.Model, trace: Trace | None, count: int, rng: np.random.Generator
) -> dict[str, Array]:
    if trace is None:
        try:
            return exact(model).draw_values(count, rng)
        except NotConjugateError:
            trace = sample(model, random_seed=rng)
    draws, graph = read_draws(trace), Graph()
    if missing := [rv.name for rv in model.free_RVs if rv.name not in draws]:
        raise InputError(f"The trace has no draws of {missing}; it holds {list(draws)}.")
    pooled = {}
    for rv in model.free_RVs:
        shape = graph.shape(rv)
        values = align(
            draws[rv.name], shape, model.named_vars_to_dims.get(rv.name, ()), model.coords
        ).to_numpy()
        values = values.reshape(-1, *shape)
        pooled[rv.name] = values[np.linspace(0, len(values) - 1, count).round().astype(int)]
    return pooled


def _labelled(model: pm.Model, values: dict[str, Array]) -> Dataset:
    coords, dims = coords_and_dims_for_inferencedata(model)
    return dict_to_dataset(values, coords=coords, dims=dims, sample_dims=["chain", "draw"])
