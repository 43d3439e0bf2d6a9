"""Turning draws of the free variables into a DataTree, with Deterministics and predictions."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from arviz_base import from_dict

from bayes_ppl.arrays import Array
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model.simulation import simulate
from bayes_ppl.posterior.factorized import FactorizedModel


def as_tree(
    factorized: FactorizedModel, drawn: Mapping[str, Array], n: int, rng: np.random.Generator, predict: bool
) -> xr.DataTree:
    """One chain of draws of every variable, with the observed data and, if asked, their predictive draws."""
    model, observed = factorized.model, {x.name: values for x, values in factorized.view.observed.items()}
    known = {
        **drawn,
        **{name: np.broadcast_to(values, (n, *values.shape)) for name, values in observed.items()},
    }
    if factorized.structure.predicted:
        known |= simulate(model, factorized.structure.predicted, known, n, rng)
    posterior = {x.name: known[x.name] for x in model.free_RVs}
    groups = {"posterior": posterior}
    if predict:
        groups["posterior_predictive"] = simulate(model, model.observed_RVs, posterior, n, rng)
    if model.deterministics:
        function = VectorizedFunction(factorized.view.graph, model.free_RVs, model.deterministics)
        values = function(*posterior.values())
        posterior |= dict(zip((x.name for x in model.deterministics), values, strict=True))
    chains = {group: {name: x[None] for name, x in values.items()} for group, values in groups.items()}
    filled = {group: values for group, values in (chains | {"observed_data": observed}).items() if values}
    coords, dims = coords_and_dims_for_inferencedata(model)
    return from_dict(filled, coords=coords, dims=dims, sample_dims=["chain", "draw"])
