"""A network with all that was learned about it, in netCDF or in a format of other programs."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.networks.evidence import CODE
from bayes_ppl.networks.formats.files import read_contents, write_contents
from bayes_ppl.networks.formats.records import Extras, JsonObject, from_json, to_json
from bayes_ppl.networks.learning.counts import Learned, RowCounts
from bayes_ppl.networks.nodes import Node, Nodes, TableLayout, validated

if TYPE_CHECKING:
    import xarray as xr

    from bayes_ppl.netcdf import StoredFormat

_COUNTS = ("prior", "complete", "expected")


class StoredNetwork(NamedTuple):
    """All that a file keeps of a network."""

    nodes: Nodes
    learned: Learned | None = None
    #: Each ``(parent, child)`` whose direction the data could not decide.
    undecided_edges: tuple[tuple[str, str], ...] = ()


def write_network(network: StoredNetwork, path: PathLike) -> None:
    """Write the whole network in the format that the name ends in, or leave the file as it was."""
    if _is_netcdf(path):
        _write_netcdf(network, path)
    else:
        write_contents(network.nodes, _extras(network), path)


def read_network(path: PathLike, encoding: str | None, size_limit: int) -> StoredNetwork:
    """Read and check a network file of any format."""
    if _is_netcdf(path):
        dataset = _netcdf_format().read(path)
    else:
        nodes, extras = read_contents(path, encoding=encoding, size_limit=size_limit)
        if extras is None:
            warnings.warn(
                f"{path} was changed after bayes_ppl wrote it, so its learned counts no longer hold. "
                "The tables are read without them, and no edge is marked as undecided.",
                stacklevel=3,  # The caller of BayesianNetwork.read.
            )
    try:
        return _from_netcdf(dataset) if _is_netcdf(path) else _from_extras(nodes, extras or {})
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _extras(network: StoredNetwork) -> Extras:
    """Each variable's counts and undecided parents. Incomplete rows are people's data, and stay out."""
    nodes, learned, undecided_edges = network
    extras: dict[str, JsonObject] = {}
    if learned is not None:
        extras = {name: {"incomplete_rows": learned.n_with_gaps} for name in nodes}
        layout = TableLayout(nodes)
        for part, counts in _count_vectors(learned).items():
            for name, table in layout.split(counts).items():
                # One number stands for a table that holds nothing else, as most priors do.
                extras[name][part] = table.ravel().tolist() if np.ptp(table) else table.item(0)
    for parent, child in undecided_edges:
        extras.setdefault(child, {}).setdefault("undecided", []).append(nodes[child].parents.index(parent))
    return extras


def _from_extras(nodes: Nodes, extras: Extras) -> StoredNetwork:
    undecided_edges = tuple(
        (node.parents[place], name)
        for name, node in nodes.items()
        for place in extras.get(name, {}).get("undecided", ())
    )
    if not any("prior" in values for values in extras.values()):
        return StoredNetwork(nodes, None, undecided_edges)
    arrays = {
        part: np.concatenate([np.full(node.table.size, extras[name][part]) for name, node in nodes.items()])
        for part in _COUNTS
    }
    arrays |= {"incomplete": np.zeros((0, len(nodes))), "repeats": np.zeros(0)}
    n_withheld = max(values["incomplete_rows"] for values in extras.values())
    return StoredNetwork(nodes, _learned(nodes, arrays, n_withheld), undecided_edges)


def _is_netcdf(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".nc"


def _netcdf_format() -> StoredFormat:
    from bayes_ppl.netcdf import StoredFormat  # It imports xarray, which the other formats do without.

    # Version 1 has no pandas types among its states, no undecided edges and no withheld rows.
    return StoredFormat("network", version=2)


def _write_netcdf(network: StoredNetwork, path: PathLike) -> None:
    nodes, learned, undecided_edges = network
    arrays: dict[str, tuple[str | tuple[str, ...], Array]] = {"tables": ("cell", TableLayout(nodes).tables())}
    if learned is not None:
        arrays |= {part: ("cell", counts) for part, counts in _count_vectors(learned).items()}
        arrays["incomplete"] = ("row", "node"), learned.rows.incomplete
        arrays["repeats"] = "row", learned.rows.repeats
    attrs = {
        "nodes": tuple((node.name, node.states, node.parents) for node in nodes.values()),
        "undecided_edges": tuple(undecided_edges),
        "withheld_rows": learned.n_withheld if learned else 0,
    }
    _netcdf_format().write(path, arrays, **{key: json.dumps(to_json(value)) for key, value in attrs.items()})


def _from_netcdf(dataset: xr.Dataset) -> StoredNetwork:
    attrs = {"undecided_edges": "[]", "withheld_rows": "0"} | dataset.attrs
    structure = from_json(json.loads(attrs["nodes"]))
    n_states = {name: len(states) for name, states, _ in structure}
    values, listed = dataset["tables"].to_numpy(), []
    for name, states, parents in structure:
        shape = [n_states[member] for member in (*parents, name)]
        table, values = np.split(values, [np.prod(shape)])
        listed.append(Node(name, states, parents, table.reshape(shape)))
    if len(values):
        raise InputError("it has more probabilities than its nodes need.")
    nodes, learned = validated(listed), None
    if "prior" in dataset:
        arrays = {part: dataset[part].to_numpy() for part in (*_COUNTS, "incomplete", "repeats")}
        learned = _learned(nodes, arrays, int(attrs["withheld_rows"]))
    return StoredNetwork(nodes, learned, from_json(json.loads(attrs["undecided_edges"])))


def _count_vectors(learned: Learned) -> dict[str, Array]:
    return dict(zip(_COUNTS, (learned.prior, learned.rows.complete, learned.expected), strict=True))


def _learned(nodes: Nodes, arrays: dict[str, Array], n_withheld: int) -> Learned:
    incomplete, repeats = arrays["incomplete"], arrays["repeats"]
    # The compiled passes trust every code, so none may lie past the code of a gap.
    fits = (
        all(arrays[part].shape == (TableLayout(nodes).size,) for part in _COUNTS)
        and incomplete.shape == (len(repeats), len(nodes))
        and all(np.isfinite(array).all() and (array >= 0).all() for array in arrays.values())
        and (incomplete <= [len(node.states) for node in nodes.values()]).all()
    )
    if not fits:
        raise InputError("its counts do not fit its nodes.")
    rows = RowCounts(arrays["complete"], incomplete.astype(CODE), repeats.astype(np.int64))
    return Learned(arrays["prior"], rows, arrays["expected"], n_withheld)
