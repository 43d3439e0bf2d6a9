"""Turning draws of the free variables into a DataTree, with Deterministics and predictions."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import from_dict
from pymc.backends.arviz import coords_and_dims_for_inferencedata

from bayes_ppl.arrays import Array
from bayes_ppl.posterior.problem import Problem
from bayes_ppl.reading.deterministics import compute_deterministics


def as_tree(
    problem: Problem, drawn: Mapping[str, Array], n: int, rng: np.random.Generator, predict: bool
) -> xr.DataTree:
    """One chain of draws of every variable, with the observed data and, if asked, their predictive draws."""
    model = problem.model
    forward = [*problem.structure.predicted, *(model.observed_RVs if predict else ())]
    simulated = (
        _simulate(model, [variable.name for variable in forward], drawn or {"": np.zeros(n)}, rng)
        if forward
        else {}
    )
    free = {x.name: {**drawn, **simulated}[x.name] for x in model.free_RVs}
    groups = {"posterior": free | compute_deterministics(problem.variables, free, n)}
    if predict:
        groups["posterior_predictive"] = {x.name: simulated[x.name] for x in model.observed_RVs}
    groups = {group: _as_chain(values) for group, values in groups.items()}
    groups["observed_data"] = {x.name: values for x, values in problem.variables.observed.items()}
    return _tree(model, {group: values for group, values in groups.items() if values})


def _simulate(
    model: pm.Model, names: list[str], drawn: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    simulated = pm.sample_posterior_predictive(
        _tree(model, {"posterior": _as_chain(drawn)}),
        model,
        var_names=names,
        sample_vars=names,
        random_seed=rng,
        progressbar=False,
        return_inferencedata=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    return {name: simulated[name][0] for name in names}


def _as_chain(values: Mapping[str, Array]) -> dict[str, Array]:
    return {name: value[None] for name, value in values.items()}


def _tree(model: pm.Model, groups: Mapping[str, Mapping[str, Array]]) -> xr.DataTree:
    coords, dims = coords_and_dims_for_inferencedata(model)
    return from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
