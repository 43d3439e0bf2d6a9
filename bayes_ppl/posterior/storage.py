"""A posterior as a netCDF file: plain arrays, and a JSON description of what they are.

Version 1 held real example rows beside statistics, under "data". Version 2 holds made-up "patterns".
"""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass, replace
from datetime import datetime
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_ppl.errors import BayesPPLError, InputError
from bayes_ppl.files import PathLike
from bayes_ppl.graph.declaration import digest
from bayes_ppl.graph.nodes import op_of
from bayes_ppl.model.data.made_up import candidate_patterns, variables_of_rows, with_patterns
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.netcdf import StoredFormat
from bayes_ppl.posterior.blocks import STORED_RECORDS
from bayes_ppl.posterior.fingerprint import Fingerprint
from bayes_ppl.posterior.fitting import PosteriorState
from bayes_ppl.posterior.layouts import read_layouts, why_not_additive
from bayes_ppl.posterior.statistics import Statistics, SufficientStats
from bayes_ppl.posterior.weighting import Weighting

FORMAT = StoredFormat("posterior", version=2)
#: Up to here the rows are written by default, so that leave-one-out and predictions work after loading.
MOST_SAVED_OUTCOMES = 1000

# A file can name these classes and no others.
_RECORDS: dict[str, Callable[..., object]] = {
    **STORED_RECORDS,
    "Fingerprint": Fingerprint,
    "Summary": SufficientStats,
}
_RECORD_NAMES = {record: name for name, record in _RECORDS.items()}

type Record = dict[str, Any]


def save(state: PosteriorState, path: PathLike, rows: bool | None = None) -> None:
    """Write the rows, or their statistics and made-up examples. By default, the rows if few or needed."""
    if not (rows is None or isinstance(rows, bool | np.bool_)):
        raise InputError(f"rows must be True, False or None, got {rows!r}.")
    data = state.data
    names = data.supplied.union(name for name, x in data.variables.items() if x.is_observation)
    reason = _why_rows_are_needed(state, names)
    if reason and not (rows or rows is None):
        raise InputError(f"This posterior cannot be saved with rows=False: {reason}.")
    axes = {axis for name in names for axis in data.variables[name].axes if axis.outcomes}
    interact = any(axis.is_mixed or axis.has_fixed_labels for axis in axes)
    is_small = max(_count_outcomes(state).values(), default=0) <= MOST_SAVED_OUTCOMES
    if rows or (rows is None and state.has_rows and (is_small or interact or reason)):
        kept, record = data, _data_record(data, names)
        record |= {} if state.has_rows else _statistics_record(state) | {"made_up": sorted(data.made_up)}
    else:
        kept, record = _without_rows(state, names)
    # With this hash, a model that itself holds the rows gives them back.
    is_whole = state.has_rows and rows is None and not data.n_dropped
    record["rows_digest"] = digest(*data.values.values()) if is_whole else None
    if state.weighting:  # Loading must make the same draws, however slow the machine.
        record["solver"] = asdict(replace(state.weighting, max_seconds=np.inf))
    points = state.joint.draw(2, np.random.default_rng(0))
    record["fingerprint"] = Fingerprint.of(kept, names, record["coords"], points)
    arrays: dict[str, Any] = {}
    description = json.dumps(_encode(record, arrays))
    FORMAT.write(path, arrays, record=description)


def load(path: PathLike, model: pm.Model) -> PosteriorState:
    """Read a posterior of this model."""
    dataset = FORMAT.read(path)
    try:
        record = _decode(json.loads(dataset.attrs["record"]), dataset)
        return _restore(record, ModelData.of(model))
    except BayesPPLError as error:
        raise InputError(f"{path} was saved from a different model: {error}") from error
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was saved from a different model: {error!r}") from error


def _count_outcomes(state: PosteriorState) -> dict[str, int]:
    """By observed variable, the number of independent observations."""
    observed = state.joint.factorized.view.observed
    return {rv.name: prod(x.shape[: x.ndim - op_of(rv).ndim_supp]) for rv, x in observed.items()}


def _why_rows_are_needed(state: PosteriorState, names: frozenset[str]) -> str | None:
    if state.weighting:
        return "it is not exact, and is computed from the rows again when it is loaded"
    counts = _count_outcomes(state)
    for variable in variables_of_rows(state.data):
        if variable.in_prior and variable.is_observation:
            return f"a prior depends on {variable.name!r}"
        for axis in variable.axes:
            if axis.parameters and any(counts[name] <= axis.length for name in axis.outcomes):
                return f"{axis.parameters[0]!r} has an element for each row, so the statistics are the rows"
    return why_not_additive(state.joint.factorized, names)


def _data_record(data: ModelData, names: frozenset[str], *, hides_labels: bool = False) -> Record:
    """The values of some ``pm.Data``, and the labels of the dims that a table may have changed."""
    coords = {}
    for axis in {axis for name in names for axis in data.variables[name].axes}:
        is_free = not (axis.parameters or axis.has_fixed_labels)
        for dim in data.coords.keys() & set(axis.dims if axis.outcomes or is_free else ()):
            labels = data.coords[dim]
            coords[dim] = {"hidden": len(labels)} if hides_labels and is_free else _plain_labels(labels)
    values = {name: data.values[name] for name in sorted(names)}
    return {"data": values, "coords": coords, "n_dropped": data.n_dropped}


def _statistics_record(state: PosteriorState) -> Record:
    statistics = state.joint.statistics
    return {
        "summaries": [[*key, summary] for key, summary in statistics.summaries.items()],
        "n_missing": statistics.missing,
        "layouts": read_layouts(state.joint.factorized),
    }


def _without_rows(state: PosteriorState, names: frozenset[str]) -> tuple[ModelData, Record]:
    """The first made-up rows with which the statistics give this very posterior again, and their record."""
    data = state.data
    hidden = [x for x in variables_of_rows(data) if x.name in names and not x.in_prior]
    record = _data_record(data.examples(), names, hides_labels=True) | _statistics_record(state)
    for variable in hidden:
        del record["data"][variable.name]
    for patterns in candidate_patterns(data, hidden):
        record["patterns"] = patterns
        with suppress(BayesPPLError, IndexError, KeyError, ValueError), np.errstate(all="ignore"):
            again = _restored_statistics(record, _restored_data(record, data))
            if np.isclose(again.joint.log_evidence, state.joint.log_evidence, rtol=1e-6, atol=1e-4):
                return again.data, record
    raise InputError(
        f"The model accepts none of the example rows that were made up for {[x.name for x in hidden]}, and "
        "a saved posterior needs some. Pass rows=True to write real ones."
    )


def _restore(record: Record, own: ModelData) -> PosteriorState:
    fingerprint: Fingerprint = record["fingerprint"]
    fingerprint.require_declaration(own)
    data = _restored_data(record, own)
    # Version 1 took its fingerprint on a few of the rows if it held them to be independent, at times wrongly.
    for rows in [data] if fingerprint.releases else [data.examples(), data, data.examples(of_mixed=True)]:
        if not (difference := fingerprint.difference(rows, data.supplied, record["coords"])):
            break
    else:
        raise InputError(f"the two differ in {difference}.")
    if "summaries" not in record:
        return PosteriorState.of_rows(data, Weighting(**record["solver"]) if "solver" in record else None)
    if record["rows_digest"] == digest(*own.values.values()):
        return PosteriorState.of_rows(own)
    return _restored_statistics(record, data)


def _restored_data(record: Record, own: ModelData) -> ModelData:
    coords = {dim: _restored_labels(saved, own.coords.get(dim)) for dim, saved in record["coords"].items()}
    data = replace(
        own,
        values={**own.values, **record["data"]},
        coords={**own.coords, **coords},
        supplied=frozenset(record["data"]),
        n_dropped=record["n_dropped"],
        made_up=frozenset(record.get("made_up", ())),
    )
    return with_patterns(data, record["patterns"]) if "patterns" in record else data


def _restored_statistics(record: Record, examples: ModelData) -> PosteriorState:
    summaries = {(name, tuple(part)): summary for name, part, summary in record["summaries"]}
    return PosteriorState.of_statistics(
        examples, Statistics(summaries, record["n_missing"]), record["layouts"]
    )


def _plain_labels(labels: Sequence[Hashable]) -> Record:
    numbered = range(len(labels))
    if labels == numbered if isinstance(labels, range) else tuple(labels) == tuple(numbered):
        return {"count": len(labels)}
    if all(isinstance(label, datetime | np.datetime64) for label in labels):
        return {"dates": list(map(str, labels))}
    plain = (label.item() if isinstance(label, np.generic) else label for label in labels)
    return {"labels": [label if isinstance(label, int | float) else str(label) for label in plain]}


def _restored_labels(saved: Record, own: Sequence[Hashable] | None) -> Sequence[Hashable]:
    """The model's own labels if they are the same, since a file keeps only numbers, dates and text."""
    if own is not None and _plain_labels(own) == saved:
        return own
    if "hidden" in saved:
        return own if own is not None and len(own) == saved["hidden"] else range(saved["hidden"])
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
        # A statistic may keep a value of the data, as the origin that the others are measured from.
        value = value.anonymised() if hasattr(value, "anonymised") else value
        parts = {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
        return {"record": _RECORD_NAMES[type(value)], "items": parts}
    if isinstance(value, Mapping):
        return {"items": {key: _encode(item, arrays) for key, item in value.items()}}
    return [_encode(item, arrays) for item in value] if isinstance(value, list | tuple) else value


def _decode(value: Any, dataset: xr.Dataset) -> Any:
    if not isinstance(value, dict):
        return [_decode(item, dataset) for item in value] if isinstance(value, list) else value
    if "array" in value:
        return dataset[value["array"]].to_numpy()
    items = {key: _decode(item, dataset) for key, item in value["items"].items()}
    return _RECORDS[value["record"]](**items) if "record" in value else items
