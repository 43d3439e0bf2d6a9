"""Anyone's draws, read by name and put in the model's order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from xarray import DataArray, DataTree

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import element_labels
from bayes_ppl.errors import InputError

type Trace = DataTree | Mapping[str, Any]


def read_draws(trace: Trace, group: str = "posterior") -> dict[str, DataArray]:
    """Each variable of a ``DataTree``, a ``Dataset`` or a dict of arrays, with chain and draw first."""
    if not isinstance(trace, Mapping):
        raise InputError(
            f"Draws must be a DataTree or a dict of (chain, draw, ...) arrays, got {type(trace).__name__}."
        )
    variables = trace[group] if isinstance(trace.get(group), Mapping) else trace
    names = list(getattr(variables, "data_vars", variables))
    if not names:
        raise InputError(f"The trace has no {group} draws; it holds {list(trace) or 'nothing'}.")
    return {name: _by_chain_and_draw(name, variables[name]) for name in names}


def count_divergences(trace: Trace) -> int | None:
    """None if the trace does not record them."""
    stats = trace.get("sample_stats")
    return int(np.sum(stats["diverging"])) if isinstance(stats, Mapping) and "diverging" in stats else None


def labels_of(variable: DataArray) -> list[str]:
    """The label of each element, such as ``p[A]``."""
    dims = [str(dim) for dim in variable.dims[2:]]
    coords = {dim: variable.get_index(dim) for dim in dims}
    return element_labels(str(variable.name), variable.shape[2:], dims, coords)


def align(
    variable: DataArray, shape: tuple[int, ...], dims: Sequence[str | None], coords: Mapping[str, Any]
) -> DataArray:
    """Order a variable's axes and labels as the model does, which has these ``dims`` and ``coords``."""
    name = variable.name
    names = [
        dims[axis] if axis < len(dims) and dims[axis] else f"{name}_dim_{axis}" for axis in range(len(shape))
    ]
    if len(set(names)) == len(names) == variable.ndim - 2:
        others = iter(dim for dim in variable.dims[2:] if dim not in names)
        order = [dim if dim in variable.dims else next(others) for dim in names]
        variable = (
            variable if order == list(variable.dims[2:]) else variable.transpose("chain", "draw", *order)
        )
    if variable.shape[2:] != shape:
        expected = ", ".join(map(str, ("chain", "draw", *shape)))
        raise InputError(f"The draws of {name!r} have shape {variable.shape}; the model needs ({expected}).")
    if variable.dtype.kind not in "biuf":
        raise InputError(f"The draws of {name!r} are not numbers (their type is {variable.dtype}).")
    values = variable.to_numpy()
    for axis, (ours, theirs) in enumerate(zip(names, variable.dims[2:], strict=True), start=2):
        if theirs in variable.coords:
            labels = coords.get(str(ours))
            values = values.take(_positions(variable, str(theirs), labels, same_dim=ours == theirs), axis)
    known = {
        dim: pd.Index(coords[dim], tupleize_cols=False)
        for dim in names
        if dim and coords.get(dim) is not None
    }
    # A dim may not occur twice in a DataArray, as it does for a covariance matrix.
    unique = [f"{dim}_{axis}" if dim in names[:axis] else dim for axis, dim in enumerate(names)]
    labelled = {new: known[dim] for new, dim in zip(unique, names, strict=True) if dim in known}
    return DataArray(values, labelled, ("chain", "draw", *unique), name, variable.attrs)


def _positions(variable: DataArray, dim: str, labels: Sequence[Any] | None, same_dim: bool) -> Array:
    """Where each of the model's labels is along one axis of the draws."""
    index = variable.get_index(dim)
    theirs = pd.Index([str(label) for label in index])
    counted = [str(position) for position in range(len(index) + 1)]
    ours = counted[:-1] if labels is None else [str(label) for label in pd.Index(labels)]
    # Tools number the axes they have no labels for, from 0 or from 1.
    numbered = list(theirs) in (counted[:-1], counted[1:])
    if theirs.is_unique and set(theirs) == set(ours) and (same_dim or not numbered):
        return theirs.get_indexer(ours)
    if numbered or labels is None or list(theirs) == ours:
        return np.arange(len(index))
    if set(theirs) == set(counted[:-1]):
        return theirs.get_indexer(counted[:-1])
    raise InputError(
        f"The draws of {variable.name!r} are labelled {list(theirs[:10])} along {dim!r}, "
        f"but the model's labels are {ours[:10]}."
    )


def _by_chain_and_draw(name: str, values: Any) -> DataArray:
    if isinstance(values, DataArray) and "sample" in values.dims and {"chain", "draw"} <= set(values.coords):
        values = values.unstack("sample")
    if isinstance(values, DataArray) and "draw" in values.dims:
        values = values if "chain" in values.dims else values.expand_dims("chain")
        if values.dims[:2] != ("chain", "draw"):
            values = values.transpose("chain", "draw", ...)
    else:
        values = _from_array(name, values)
    if 0 in values.shape[:2]:
        raise InputError(f"There are no draws of {name!r}: its shape is {values.shape}.")
    return values.rename(name)


def _from_array(name: str, values: Any) -> DataArray:
    try:
        array = np.atleast_2d(values)
    except ValueError as error:
        raise InputError(f"The chains of {name!r} differ in length or shape.") from error
    return DataArray(array, dims=("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(array.ndim - 2))))
