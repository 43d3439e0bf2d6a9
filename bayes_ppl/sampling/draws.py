"""The one reader of anyone's draws: by name, with chain and draw first, in the model's order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from xarray import DataArray, Dataset, DataTree

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import element_labels, label_text
from bayes_ppl.errors import InputError

type Trace = DataTree | Mapping[str, Any] | pd.DataFrame
SUPPORT_ATTRS = ("support_lower", "support_upper")


def variables_of(trace: Trace, group: str = "posterior") -> dict[str, ArrayLike]:
    """The variables of a ``DataTree``, a ``Dataset`` or a dict of arrays, as they are stored."""
    if isinstance(trace, pd.DataFrame):
        trace = _from_table(trace)
    if not isinstance(trace, Mapping):
        raise InputError(
            f"Draws must be a DataTree or a dict of (chain, draw, ...) arrays, got {type(trace).__name__}."
        )
    if hasattr(type(trace), "draw_values"):  # Importing its class would import PyMC.
        raise InputError("This needs draws, not a posterior. Pass posterior.draw().")
    variables = trace[group] if isinstance(trace.get(group), Mapping) else trace
    names = list(getattr(variables, "data_vars", variables))
    if not names:
        raise InputError(f"The trace has no {group} draws; it holds {list(trace) or 'nothing'}.")
    return {name: variables[name] for name in names}


def read_draws(trace: Trace, group: str = "posterior") -> dict[str, DataArray]:
    """Every variable of a trace, with chain and draw as its first axes."""
    return {name: read_variable(name, values) for name, values in variables_of(trace, group).items()}


def read_variable(name: str, values: ArrayLike) -> DataArray:
    """The draws of one variable, with chain and draw as its first axes."""
    if isinstance(values, DataArray) and "draw" not in values.dims:
        values = _unstacked(values)
    if isinstance(values, DataArray) and "draw" in values.dims:
        variable = values if "chain" in values.dims else values.expand_dims("chain")
        if variable.dims[:2] != ("chain", "draw"):
            variable = variable.transpose("chain", "draw", ...)
    else:
        variable = _from_array(name, values)
    if 0 in variable.shape[:2]:
        raise InputError(f"There are no draws of {name!r}: its shape is {variable.shape}.")
    return variable.rename(name)


def require_chains_first(name: str, shape: tuple[int, ...]) -> None:
    """Refuse what looks like (draw, element) or (draw, chain)."""
    if shape[0] > 2 * shape[1] > 0:
        raise InputError(
            f"{name!r} has {shape[0]} chains of {shape[1]} draws, too short to judge. The first axis must be "
            "the chain and the second the draw; for one chain, pass draws[None]."
        )


def by_element(draws: DataArray | Array) -> Array:
    """Draws by (chain, draw, element)."""
    return np.asarray(draws).reshape(*draws.shape[:2], -1)


def count_divergences(trace: Trace) -> int | None:
    """None if the trace does not record them."""
    stats = trace.get("sample_stats")
    return int(np.sum(stats["diverging"])) if isinstance(stats, Mapping) and "diverging" in stats else None


def was_interrupted(trace: Trace) -> bool:
    """Whether ``sample`` marked the run as stopped before its end."""
    return any(getattr(part, "attrs", {}).get("interrupted") for part in (trace, trace.get("posterior")))


def labels_of(variable: DataArray) -> list[str]:
    """The label of each element, such as ``p[A]``."""
    dims = [str(dim) for dim in variable.dims[2:]]
    coords = {dim: variable.get_index(dim) for dim in dims}
    return element_labels(str(variable.name), variable.shape[2:], dims, coords)


def align(
    variable: DataArray,
    shape: tuple[int, ...],
    dims: Sequence[str | None],
    coords: Mapping[str, Any] | pd.DataFrame,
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
    theirs = pd.Index([label_text(label) for label in index])
    counted = [str(position) for position in range(len(index) + 1)]
    ours = counted[:-1] if labels is None else [label_text(label) for label in pd.Index(labels)]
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


def _unstacked(variable: DataArray) -> DataArray:
    """Undo the stacking of ``az.extract``. A subset of the draws is one chain, as it is for ArviZ."""
    stacked = variable["draw"].dims if "draw" in variable.coords else ("sample",)
    if len(stacked) != 1 or stacked[0] not in variable.dims or "chain" in variable.dims:
        return variable
    [dim] = stacked
    chain, draw = (
        variable[name].to_numpy() if name in variable.coords and variable[name].ndim else None
        for name in ("chain", "draw")
    )
    along = [name for name, coord in variable.coords.items() if dim in coord.dims or name == "chain"]
    variable = variable.drop_vars(along).rename({dim: "draw"})
    if chain is None or draw is None:
        return variable
    chains, length = len(np.unique(chain)), len(np.unique(draw))
    if not chains * length == len(draw) == len(set(zip(chain, draw, strict=True))):
        return variable
    ordered = variable.transpose("draw", ...)[np.lexsort((draw, chain))]
    values = ordered.to_numpy().reshape(chains, length, *ordered.shape[1:])
    return DataArray(values, ordered.coords, ("chain", *ordered.dims), attrs=ordered.attrs)


def _from_table(table: pd.DataFrame) -> Dataset:
    """A row for each draw, as from ``Dataset.to_dataframe``."""
    table = table.reset_index([name for name in table.index.names if name in ("chain", "draw")])
    keys = [name for name in ("chain", "draw") if name in table]
    if "draw" not in keys or table.duplicated(keys).any():
        raise InputError(
            "A table of draws needs columns 'chain' and 'draw', and one row for each pair of them. Pass the "
            "trace itself, or a dict of (chain, draw, ...) arrays."
        )
    return table.set_index(keys).to_xarray()


def _from_array(name: str, values: ArrayLike) -> DataArray:
    try:
        array = np.atleast_2d(values)
    except ValueError as error:
        raise InputError(f"The chains of {name!r} differ in length or shape.") from error
    require_chains_first(name, array.shape)
    return DataArray(array, dims=("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(array.ndim - 2))))
