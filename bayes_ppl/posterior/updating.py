"""Adding rows to a posterior."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.data_variables import ModelAxis
from bayes_ppl.model.data.binding import Binder, BoundData
from bayes_ppl.model.data.columns import find_columns
from bayes_ppl.model.data.row_labels import find_labels, label_column, label_error, tidy, with_columns
from bayes_ppl.posterior.chunks import ChunkStatistics, ChunkSummariser
from bayes_ppl.posterior.fitting import PosteriorState, summarise_chunks
from bayes_ppl.posterior.layouts import merge_layouts, read_layouts, why_not_additive
from bayes_ppl.tables import Source, Table, is_chunked
from bayes_ppl.tables.labels import Labels

# Up to here a refit is as quick as adding statistics, and leave-one-out and predictions keep working.
MOST_KEPT_ROWS = 100_000


def update(state: PosteriorState, source: Source) -> PosteriorState:
    """The posterior given the rows so far and those of the source."""
    if is_chunked(source):
        return _add(state, summarise_chunks(state.data, source, continues=True))
    binder = Binder(state.data.declared)
    table = tidy(source, binder.variables)
    for axis in (x for x in binder.row_axes if x.parameters and x.labels is not None):
        if (labels := find_labels(table, axis, find_columns(table, binder.variables))) is not None:
            return _update_by_label(state, binder, table, axis, labels)
    bound = binder(table, partial=True)
    # Where each row has a named or fixed parameter, unlabelled rows can only be more data for the same ones.
    repeated = [
        axis
        for axis in binder.row_axes
        if axis in bound.lengths
        and axis.parameters
        and (axis.is_mixed or axis.has_fixed_length or axis.has_fixed_labels or not axis.is_numbered)
    ]
    for axis in repeated:
        if axis in bound.labels:
            raise InputError(
                f"Each row along {axis.name} has its own {axis.parameters[0]!r}, so new data needs a column "
                f"of labels named after the dim, or the same {axis.length} rows in the same order."
            )
    return _repeat(state, binder, bound) if repeated else _append(state, binder, bound)


def _update_by_label(
    state: PosteriorState, binder: Binder, table: Table, axis: ModelAxis, labels: pd.Series
) -> PosteriorState:
    """Where each row has a parameter, a known label adds to that one, and a new label brings another."""
    key = label_column(table, axis) or axis.dims[0]
    table = with_columns(table, {key: labels})
    positions = Labels(axis.labels or ()).positions(labels)
    is_new = positions < 0
    if is_new.any() and not (state.has_rows and not axis.has_fixed_labels and not axis.has_fixed_length):
        fault = f"is not a label of {axis.name}, and this posterior can take no new ones"
        raise label_error(labels, is_new, fault)
    if is_new.all():
        return _append(state, binder, binder(table, partial=True)) if len(labels) else state
    if is_new.any():
        grown = update(state, _take_rows(table, np.flatnonzero(is_new), len(labels)))
        return update(grown, _take_rows(table, np.flatnonzero(~is_new), len(labels), alone=True))
    if (repeats := pd.Series(positions).duplicated().to_numpy()).any():
        raise label_error(labels, repeats, f"comes twice, but {axis.name} takes one row for each label")
    # A label that the table lacks gets a copy of its first row, with the outcomes taken out.
    rows = np.zeros(axis.length, int)
    rows[positions] = np.arange(len(labels))
    spread = _take_rows(table, rows, len(labels))
    spread = with_columns(spread, {key: list(axis.labels or ())})
    bound = binder(spread, partial=True)
    absent = np.isin(np.arange(axis.length), positions, invert=True)
    return _repeat(state, binder, bound, binder.blank(bound, axis, absent))


def _take_rows(table: Table, rows: Array, length: int, alone: bool = False) -> Table:
    """Some rows, under their old numbers. Entries of other lengths are kept, unless the rows go ``alone``."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].copy()
    taken = {}
    for key, entry in table.items():
        if np.shape(entry)[:1] == (length,):
            taken[key] = pd.Series(entry).iloc[rows] if np.ndim(entry) == 1 else np.asarray(entry)[rows]
        elif not alone or not np.ndim(entry):
            taken[key] = entry
    return taken


def _append(state: PosteriorState, binder: Binder, bound: BoundData) -> PosteriorState:
    """Refit with the rows joined, unless they are many and statistics can stand for them."""
    axes = [axis for axis in binder.row_axes if axis in bound.lengths]
    along = {x.name for axis in axes for x in binder.along(axis)}
    others = [name for name in bound.values.keys() - along if binder.variables[name].in_density]
    has_single = any(x.outcomes and not x.axes for x in binder.variables.values())
    other_axes = {axis for name in (*along, *others) for axis in binder.variables[name].axes} - set(axes)
    reshaped = any(bound.lengths.get(axis, axis.length) != axis.length for axis in other_axes)
    can_join = state.has_rows and not (
        _changed(state, bound, others) or has_single or reshaped or any(a.has_fixed_length for a in axes)
    )
    is_large = not state.weighting and any(
        axis.length + bound.lengths[axis] > MOST_KEPT_ROWS for axis in axes
    )
    if not can_join or (is_large and not why_not_additive(state.joint.factorized, bound.values)):
        reason = binder.why_not_separable(bound, axes)
        if reason is None:
            return _repeat(state, binder, bound)
        if not can_join:
            cause = "a size or another pm.Data differs" if state.has_rows else "the old rows were not kept"
            raise InputError(
                f"The new rows must be fitted together with the old ones, as {reason}, "
                f"but the two cannot be joined: {cause}. Fit one whole table."
            )
    return PosteriorState.of_rows(state.data.appended(binder, bound), state.weighting)


def _repeat(state: PosteriorState, binder: Binder, bound: BoundData, n_blanked: int = 0) -> PosteriorState:
    """Multiply by the likelihood of the new rows, as a replicate of the model's data."""
    if priors := _changed(state, bound, [name for name in bound.values if binder.variables[name].in_prior]):
        raise InputError(f"{priors[0]!r} is part of a prior, which an update cannot change.")
    # With another width, or for the same rows again, a matrix can only be more columns of the old one.
    same_rows = any(axis.parameters for axis in bound.lengths if axis.outcomes)
    columns = [x for x in binder.column_axes if same_rows or bound.lengths.get(x, x.length) != x.length]
    if reason := binder.why_not_separable(bound, [x for x in columns if x in bound.lengths]):
        raise InputError(f"An update cannot add columns to this model: {reason}. Fit one whole table.")
    new = ChunkSummariser(binder)(bound)
    statistics = replace(new.statistics, missing=new.statistics.missing - n_blanked)
    return _add(state, replace(new, statistics=statistics))


def _add(state: PosteriorState, new: ChunkStatistics) -> PosteriorState:
    old = state.joint
    if state.weighting:
        raise InputError(
            "This posterior is not exact, so the new rows must be joined to the old ones and fitted again. "
            "Give them as one table, with the same settings and no label that has had data before."
        )
    if reason := why_not_additive(old.factorized, new.example.values):
        raise InputError(f"The new rows cannot be added to this posterior: {reason}. Fit one whole table.")
    for name in state.data.made_up.difference(new.example.values):
        if (variable := state.data.variables[name]).in_density and not variable.is_observation:
            raise InputError(
                f"The saved posterior does not hold {name!r}, so the new data must give it again."
            )
    layouts = merge_layouts(read_layouts(old.factorized), new.layouts)
    examples = state.data.examples().replaced(new.example)
    return PosteriorState.of_statistics(examples, old.statistics + new.statistics, layouts)


def _changed(state: PosteriorState, bound: BoundData, names: Iterable[str]) -> list[str]:
    return [name for name in names if not np.array_equal(bound.values[name], state.data.values[name])]
