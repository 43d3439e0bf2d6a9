"""The ``DataTree`` that ``pm.sample`` would have returned for the user's own model."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
import nutpie
import pymc as pm
from arviz_base import dict_to_dataset, make_attrs
from xarray import Dataset, DataTree

from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.pymc_internals import (
    coords_and_dims_for_inferencedata,
    find_constants,
    find_observations,
)
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView
from bayes_ppl.sampling.draws import SUPPORT_ATTRS
from bayes_ppl.sampling.nutpie_backend.nuts import Chains, Run

# Longer attributes do not fit in a netCDF header.
_MOST_BOUNDS = 1000


def trace_of(run: Run, parameters: Parameters, wanted: Sequence[Variable], keep_warmup: bool) -> DataTree:
    """The free variables, the ``wanted`` Deterministics, and the sampler's statistics."""
    groups = {}
    for prefix, chains in {"": run.kept, **({"warmup_": run.warmup} if keep_warmup else {})}.items():
        groups[f"{prefix}posterior"] = _posterior(chains, parameters, wanted)
        groups[f"{prefix}sample_stats"] = _statistics(chains)
    groups["posterior"].attrs |= {"sampling_time": run.seconds, "tuning_steps": run.warmup.points.shape[1]}
    return DataTree.from_dict(groups)


def add_data(trace: DataTree, model: pm.Model) -> None:
    """Set the groups of observed and constant data to the model's."""
    coords, dims = coords_and_dims_for_inferencedata(model)
    for group, values in (
        ("constant_data", find_constants(model)),
        ("observed_data", find_observations(model)),
    ):
        trace[group] = dict_to_dataset(values, attrs=_made_by(pm), coords=coords, dims=dims, sample_dims=[])


def note_fallback(trace: DataTree, sentence: str) -> None:
    """Say in the trace that a slower path was taken, and why."""
    attrs = trace["posterior"].attrs
    attrs["fallback"] = f"{attrs.get('fallback', '')} {sentence}".strip()


def record_support(trace: DataTree, view: ModelView) -> None:
    """Note each free variable's bounds, for ``histogram``."""
    for rv in view.model.free_RVs:
        support, variable = view.support(rv), trace["posterior"].variables[rv.name]
        if support.transform is None or not np.isfinite(support.box).any():
            continue
        for key, bound in zip(SUPPORT_ATTRS, support.box, strict=True):
            bounds = np.broadcast_to(bound, variable.shape[2:]).ravel()
            if len(np.unique(bounds)) == 1:
                variable.attrs[key] = bounds[0]
            elif len(bounds) <= _MOST_BOUNDS:
                variable.attrs[key] = bounds


def _made_by(library: ModuleType) -> dict[str, str]:
    """ArviZ would read the version from the disk, for each group."""
    return {"inference_library": library.__name__, "inference_library_version": library.__version__}


def _posterior(chains: Chains, parameters: Parameters, wanted: Sequence[Variable]) -> Dataset:
    points = np.concatenate(chains.points)
    values = parameters.free_values(points) | parameters.deterministics(wanted, points)
    coords, dims = coords_and_dims_for_inferencedata(parameters.model)
    return dict_to_dataset(
        {name: x.reshape(*chains.points.shape[:2], *x.shape[1:]) for name, x in values.items()},
        attrs=_made_by(nutpie),
        coords=coords,
        dims=dims,
        sample_dims=["chain", "draw"],
        check_conventions=False,
    )


def _statistics(chains: Chains) -> Dataset:
    count, length = chains.points.shape[:2]
    return Dataset(
        {name: (("chain", "draw"), values) for name, values in chains.stats.items() if name != "tuning"},
        {"chain": np.arange(count), "draw": np.arange(length)},
        make_attrs(_made_by(nutpie), sample_dims=["chain", "draw"]),
    )
