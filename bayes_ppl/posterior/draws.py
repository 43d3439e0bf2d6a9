"""Turning draws of the parameters into a DataTree, with the other groups that ArviZ's functions need."""

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import xarray as xr
from arviz_base import from_dict

from bayes_ppl.arrays import Array, require_memory
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata, find_constants
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.simulation import simulate
from bayes_ppl.model.validation import check_trace_names
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.factorized import FactorizedModel

#: The groups beside "posterior", and those of them that describe the rows.
ROW_GROUPS = ("observed_data", "constant_data", "posterior_predictive", "log_likelihood", "prior_predictive")
GROUPS = (*ROW_GROUPS, "prior", "log_prior")


def completed(
    factorized: FactorizedModel,
    drawn: Mapping[str, Array],
    names: Sequence[str],
    n: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """The draws of any variables that go with ``n`` draws of the parameters."""
    view, model, known = factorized.view, factorized.model, dict(drawn)
    derived = [x for x in model.deterministics if x.name in names]
    inputs = view.random_in(derived)
    if any(x.name in names or x in inputs for x in factorized.structure.predicted):
        observed = {rv.name: np.broadcast_to(x, (n, *x.shape)) for rv, x in view.observed.items()}
        known |= simulate(model, factorized.structure.predicted, known | observed, n, rng)
    if derived:
        values = VectorizedFunction(view.graph, inputs, derived)(*(known[x.name] for x in inputs))
        known |= _named(derived, values, n)
    return {name: known[name] for name in names}


def as_tree(
    factorized: FactorizedModel,
    drawn: Mapping[str, Array],
    shape: tuple[int, int],
    rng: np.random.Generator,
    wanted: Collection[str],
) -> xr.DataTree:
    """The draws of every variable, cut to this (chain, draw) shape, and the ``wanted`` ones of ``GROUPS``."""
    view, model, n = factorized.view, factorized.model, shape[0] * shape[1]
    check_trace_names(model)
    observed = {x.name: values for x, values in view.observed.items()}
    copies = len({"posterior_predictive", "log_likelihood", "prior_predictive"}.intersection(wanted))
    require_memory(n, {name: (copies, *values.shape) for name, values in observed.items()})
    posterior = completed(factorized, drawn, [x.name for x in model.unobserved_RVs], n, rng)
    free = {x.name: posterior[x.name] for x in model.free_RVs}
    groups = {"posterior": posterior}
    if "posterior_predictive" in wanted:
        groups["posterior_predictive"] = simulate(model, model.observed_RVs, free, n, rng)
    for group, terms in (("log_likelihood", model.observed_RVs), ("log_prior", model.free_RVs)):
        if group in wanted and terms:
            groups[group] = _named(terms, LogDensity(view, terms).elements(free), n)
    if {"prior", "prior_predictive"}.intersection(wanted):
        groups |= {name: group for name, group in _prior(view, n, rng).items() if name in wanted}
    chains = {
        group: {name: x.reshape(shape + x.shape[1:]) for name, x in values.items()}
        for group, values in groups.items()
    }
    if "observed_data" in wanted:
        chains["observed_data"] = observed
    if "constant_data" in wanted:
        chains["constant_data"] = find_constants(model)
    coords, dims = coords_and_dims_for_inferencedata(model)
    filled = {group: chains[group] for group in ("posterior", *GROUPS) if chains.get(group)}
    # A multivariate variable's log density lacks its last dims.
    densities = {group: filled.pop(group) for group in ("log_likelihood", "log_prior") if group in filled}
    tree = from_dict(filled, coords=coords, dims=dims, sample_dims=["chain", "draw"])
    for group, values in densities.items():
        own = {name: dims.get(name, [])[: x.ndim - 2] for name, x in values.items()}
        alone = from_dict({group: values}, coords=coords, dims=own, sample_dims=["chain", "draw"])
        tree[group] = alone[group]
    return tree


def _named(variables: Sequence[Variable], values: Sequence[Array], n: int) -> dict[str, Array]:
    """Values by name. One that depends on no unknown is repeated for each draw."""
    repeated = (x if len(x) == n else x.repeat(n, axis=0) for x in values)
    return dict(zip((x.name for x in variables), repeated, strict=True))


def _prior(view: ModelView, n: int, rng: np.random.Generator) -> dict[str, dict[str, Array]]:
    """The groups "prior" and "prior_predictive"; none, with a warning, if the prior cannot be drawn from."""
    model = view.model
    try:
        if improper := [x.name for x in model.free_RVs if not view.support(x).is_normalized]:
            raise InputError(f"The prior of {improper[0]!r} is flat, or cut by a transform.")
        drawn = simulate(model, [*model.basic_RVs, *model.deterministics], {}, n, rng)
    except InputError as error:
        warnings.warn(f"The prior's groups are left out. {error}", stacklevel=4)
        return {}
    return {"prior_predictive": {x.name: drawn.pop(x.name) for x in model.observed_RVs}, "prior": drawn}
