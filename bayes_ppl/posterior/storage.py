"""A fit as a netCDF file: plain arrays, and a JSON description of what they are."""

import json
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_ppl.conjugate.least_squares import LeastSquares, QRFactor
from bayes_ppl.conjugate.normal import Moments
from bayes_ppl.conjugate.wishart import Scatter
from bayes_ppl.errors import BayesPPLError, InputError
from bayes_ppl.files import PathLike
from bayes_ppl.model.data.contents import Contents
from bayes_ppl.netcdf import StoredFormat
from bayes_ppl.posterior.blocks.pairs import PRIORS
from bayes_ppl.posterior.fingerprint import Fingerprint, digest
from bayes_ppl.posterior.state import PosteriorState, read_layouts, why_not_additive
from bayes_ppl.posterior.statistics import Statistics, SufficientStats

FORMAT = StoredFormat("posterior", version=1)
MOST_SAVED_ROWS = 1000

# What files call the classes whose own names differ.
_STORED_NAMES: dict[type, str] = {SufficientStats: "Summary", QRFactor: "Triangle"}

# A file can name these classes and no others.
_RECORDS: dict[str, Any] = {
    _STORED_NAMES.get(record, record.__name__): record
    for record in (
        *(Fingerprint, LeastSquares, Moments, Scatter, SufficientStats, QRFactor),
        *(rule.family.statistics for rule in PRIORS.values()),
    )
    if isinstance(record, type)
}


def save(fit: PosteriorState, path: PathLike) -> None:
    """Write the rows if they are few or have no statistics; else the statistics and some example rows."""
    contents, joint = fit.contents, fit.joint
    data = contents.supplied.union(name for name, slot in contents.slots.items() if slot.is_observation)
    axes = {axis for name in data for axis in contents.slots[name].axes}
    thinned = contents.thinned()
    with_rows = fit.has_rows and (
        max((axis.length for axis in axes if axis.outcomes), default=0) <= MOST_SAVED_ROWS
        or not all(axis.is_separable for axis in axes if axis.outcomes)
        or why_not_additive(joint.factorized, data) is not None
    )
    kept = contents if with_rows else thinned
    row_dims = [
        dim
        for axis in axes
        if axis.outcomes or not (axis.parameters or axis.has_fixed_labels)
        for dim in axis.dims
    ]
    record = {
        "data": {name: kept.values[name] for name in sorted(data)},
        "coords": {dim: _plain_labels(kept.coords[dim]) for dim in row_dims if dim in kept.coords},
        "n_dropped": kept.n_dropped,
        "fingerprint": Fingerprint.of(thinned, data, row_dims, joint.draw(2, np.random.default_rng(0))),
        "rows_digest": digest(*contents.values.values()) if fit.has_rows and not contents.n_dropped else None,
    }
    if not with_rows:
        record |= {
            "summaries": [[*key, summary] for key, summary in joint.statistics.summaries.items()],
            "n_missing": joint.statistics.missing,
            "layouts": read_layouts(joint.factorized),
        }
    arrays: dict[str, Any] = {}
    description = json.dumps(_encode(record, arrays))
    FORMAT.write(path, arrays, record=description)


def load(path: PathLike, model: pm.Model) -> PosteriorState:
    """Read a fit of this model."""
    dataset = FORMAT.read(path)
    try:
        return _restore(_decode(json.loads(dataset.attrs["record"]), dataset), Contents.of(model))
    except BayesPPLError as error:
        raise InputError(f"{path} was saved from a different model: {error}") from error
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was saved from a different model: {error!r}") from error


def _restore(record: dict[str, Any], own: Contents) -> PosteriorState:
    fingerprint = record["fingerprint"]
    fingerprint.require_names(own)
    coords = {dim: _restored_labels(saved, own.coords.get(dim)) for dim, saved in record["coords"].items()}
    contents = Contents(
        own.template,
        {**own.values, **record["data"]},
        {**own.coords, **coords},
        frozenset(record["data"]),
        record["n_dropped"],
    )
    fingerprint.require_same(contents.thinned(), record["data"], record["coords"])
    if "summaries" not in record:
        return PosteriorState.of_rows(contents)
    if record["rows_digest"] == digest(*own.values.values()):  # The model itself holds those very rows.
        return PosteriorState.of_rows(own)
    summaries = {(name, tuple(part)): summary for name, part, summary in record["summaries"]}
    return PosteriorState.of_statistics(
        contents, Statistics(summaries, record["n_missing"]), record["layouts"]
    )


def _plain_labels(labels: Any) -> dict[str, Any]:
    if tuple(labels) == tuple(range(len(labels))):
        return {"count": len(labels)}
    if all(isinstance(label, datetime | np.datetime64) for label in labels):
        return {"dates": list(map(str, labels))}
    plain = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return {"labels": [label if isinstance(label, int | float) else str(label) for label in plain]}


def _restored_labels(saved: dict[str, Any], own: Any) -> Any:
    """The model's own labels if they are the same, since a file keeps only numbers, dates and text."""
    if own is not None and _plain_labels(own) == saved:
        return own
    if "count" in saved:
        return range(saved["count"])
    return tuple(map(pd.Timestamp, saved["dates"])) if "dates" in saved else tuple(saved["labels"])


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """As JSON, with the arrays set aside."""
    if isinstance(value, np.ndarray | np.generic):
        name = f"array_{len(arrays)}"
        arrays[name] = [f"{name}_dim_{axis}" for axis in range(value.ndim)], value
        return {"array": name}
    if is_dataclass(value):
        parts = {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
        return {"record": _STORED_NAMES.get(type(value), type(value).__name__), "items": parts}
    if isinstance(value, dict):
        return {"items": {key: _encode(item, arrays) for key, item in value.items()}}
    return [_encode(item, arrays) for item in value] if isinstance(value, list | tuple) else value


def _decode(value: Any, dataset: xr.Dataset) -> Any:
    if not isinstance(value, dict):
        return [_decode(item, dataset) for item in value] if isinstance(value, list) else value
    if "array" in value:
        return dataset[value["array"]].to_numpy()
    items = {key: _decode(item, dataset) for key, item in value["items"].items()}
    return _RECORDS[value["record"]](**items) if "record" in value else items
