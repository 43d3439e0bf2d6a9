"""A network and its Dirichlet counts as a netCDF file."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.netcdf import StoredFormat
from bayes_ppl.networks.evidence import CODE
from bayes_ppl.networks.learning.counts import Learned, RowCounts, TableLayout
from bayes_ppl.networks.nodes import Node, Nodes, validated

FORMAT = StoredFormat("network", version=1)


def save(nodes: Nodes, learned: Learned | None, path: PathLike) -> None:
    """Write the whole network, or leave the file as it was."""
    structure = [[node.name, node.states, node.parents] for node in nodes.values()]
    try:
        text = json.dumps(structure)
    except TypeError as error:
        raise InputError(
            f"Cannot save {path}: names and states must be text, numbers or booleans. {error}."
        ) from None
    arrays: dict[str, Any] = {"tables": ("cell", TableLayout(nodes).tables())}
    if learned is not None:
        arrays |= {
            "prior": ("cell", learned.prior),
            "complete": ("cell", learned.rows.complete),
            "expected": ("cell", learned.expected),
            "incomplete": (("row", "node"), learned.rows.incomplete),
            "repeats": ("row", learned.rows.repeats),
        }
    FORMAT.write(path, arrays, nodes=text)


def load(path: PathLike) -> tuple[dict[str, Node], Learned | None]:
    """The checked nodes, and the counts if the file has them."""
    dataset = FORMAT.read(path)
    try:
        nodes = _nodes(dataset)
        return nodes, _learned(dataset, nodes) if "prior" in dataset else None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _nodes(dataset: xr.Dataset) -> dict[str, Node]:
    structure = _as_tuples(json.loads(dataset.attrs["nodes"]))
    n_states = {name: len(states) for name, states, _ in structure}
    values, nodes = dataset["tables"].to_numpy(), []
    for name, states, parents in structure:
        shape = [n_states[member] for member in (*parents, name)]
        table, values = np.split(values, [np.prod(shape)])
        nodes.append(Node(name, states, parents, table.reshape(shape)))
    if len(values):
        raise InputError("it has more probabilities than its nodes need.")
    return validated(nodes)


def _learned(dataset: xr.Dataset, nodes: Nodes) -> Learned:
    arrays = [dataset[name].to_numpy() for name in ("prior", "complete", "expected", "incomplete", "repeats")]
    prior, complete, expected, incomplete, repeats = arrays
    # The compiled passes trust every code, so none may lie past the code of a gap.
    fits = (
        prior.shape == complete.shape == expected.shape == dataset["tables"].shape
        and incomplete.shape == (len(repeats), len(nodes))
        and all(np.isfinite(array).all() and (array >= 0).all() for array in arrays)
        and (incomplete <= [len(node.states) for node in nodes.values()]).all()
    )
    if not fits:
        raise InputError("its counts do not fit its nodes.")
    return Learned(prior, RowCounts(complete, incomplete.astype(CODE), repeats.astype(np.int64)), expected)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
