"""Adding rows to a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.model.data.binding import Batch, Binder
from bayes_ppl.model.data.row_labels import label_column, tidy
from bayes_ppl.model.data.slots import Axis
from bayes_ppl.posterior.chunks import ChunkStatistics, Summariser
from bayes_ppl.posterior.state import PosteriorState, merge_layouts, read_layouts, why_not_additive
from bayes_ppl.tables import Source, Table, cell_error, fold, is_chunked
from bayes_ppl.tables.labels import Labels

# Up to here a refit is as quick as adding statistics, and leave-one-out and predictions keep working.
MOST_KEPT_ROWS = 100_000


def update(fit: PosteriorState, source: Source) -> PosteriorState:
    """The fit of the rows so far and those of the source."""
    if is_chunked(source):
        return _add(fit, fold(source, Summariser(fit.contents)))
    binder = Binder(fit.contents.declared)
    table = tidy(source, binder.row_axes)
    for axis in binder.row_axes:
        key = label_column(table, axis)
        if axis.parameters and axis.labels is not None and key is not None:
            return _update_by_label(fit, binder, table, axis, key)
    batch = binder(table, partial=True)
    # Without labels, rows that stand for named or fixed parameters can only be those same ones again.
    repeated = [
        axis
        for axis in binder.row_axes
        if axis in batch.lengths
        and axis.parameters
        and (axis.is_mixed or axis.has_fixed_length or axis.has_fixed_labels or not axis.is_numbered)
    ]
    for axis in repeated:
        if axis in batch.labels:
            raise InputError(
                f"Each row along {axis.name} has its own {axis.parameters[0]!r}, so new data needs a column "
                f"of labels named after the dim, or the same {axis.length} rows in the same order."
            )
    return _repeat(fit, binder, batch) if repeated else _append(fit, binder, batch)


def _update_by_label(
    fit: PosteriorState, binder: Binder, table: Table, axis: Axis, key: Any
) -> PosteriorState:
    """Where each row has a parameter, a known label adds to that one, and a new label brings another."""
    labels = pd.Series(table[key])
    positions = Labels(axis.labels or ()).positions(labels)
    is_new = positions < 0
    if is_new.any() and not (fit.has_rows and not axis.has_fixed_labels and not axis.has_fixed_length):
        fault = f"is not a label of {axis.name}, and this posterior can take no new ones"
        raise cell_error(table, key, is_new, fault)
    if is_new.all():
        return _append(fit, binder, binder(table, partial=True)) if len(labels) else fit
    if is_new.any():
        grown = update(fit, _take_rows(table, np.flatnonzero(is_new), len(labels)))
        return update(grown, _take_rows(table, np.flatnonzero(~is_new), len(labels), alone=True))
    if (repeats := pd.Series(positions).duplicated().to_numpy()).any():
        raise cell_error(table, key, repeats, f"comes twice, but {axis.name} takes one row for each label")
    # A label that the table lacks gets a copy of its first row, with the outcomes taken out.
    rows = np.zeros(axis.length, int)
    rows[positions] = np.arange(len(labels))
    spread = _take_rows(table, rows, len(labels))
    spread[key] = list(axis.labels or ())  # type: ignore[index]
    batch = binder(spread, partial=True)
    absent = np.isin(np.arange(axis.length), positions, invert=True)
    return _repeat(fit, binder, batch, binder.blank(batch, axis, absent))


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


def _append(fit: PosteriorState, binder: Binder, batch: Batch) -> PosteriorState:
    """Refit with the rows joined, unless they are many and statistics can stand for them."""
    axes = [axis for axis in binder.row_axes if axis in batch.lengths]
    along = {slot.name for axis in axes for slot in binder.along(axis)}
    settings = _changed(fit, batch, batch.values.keys() - along)
    has_single = any(slot.outcomes and not slot.axes for slot in binder.slots.values())
    reshaped = any(length != axis.length for axis, length in batch.lengths.items() if axis not in axes)
    can_join = fit.has_rows and not (
        settings or has_single or reshaped or any(a.has_fixed_length for a in axes)
    )
    if not all(axis.is_separable for axis in axes):
        if not can_join:
            raise InputError(
                f"The new rows must be fitted together with the old ones, as {binder.why_not_in_chunks()}, "
                "but the two cannot be joined: a size or another pm.Data differs. Fit one whole table."
            )
    elif not can_join or (
        max(axis.length + batch.lengths[axis] for axis in axes) > MOST_KEPT_ROWS
        and not why_not_additive(fit.joint.factorized, batch.values)
    ):
        return _repeat(fit, binder, batch)
    return PosteriorState.of_rows(fit.contents.appended(binder, batch))


def _repeat(fit: PosteriorState, binder: Binder, batch: Batch, n_blanked: int = 0) -> PosteriorState:
    """Multiply by the likelihood of the batch, as a replicate of the model's data."""
    if priors := _changed(fit, batch, [name for name in batch.values if binder.slots[name].in_prior]):
        raise InputError(f"{priors[0]!r} is part of a prior, which an update cannot change.")
    new = Summariser(fit.contents).summarise(binder, batch)
    return _add(
        fit, replace(new, statistics=replace(new.statistics, missing=new.statistics.missing - n_blanked))
    )


def _add(fit: PosteriorState, new: ChunkStatistics) -> PosteriorState:
    old = fit.joint
    if reason := why_not_additive(old.factorized, new.example.values):
        raise InputError(f"The new rows cannot be added to this posterior: {reason}. Fit one whole table.")
    layouts = merge_layouts(read_layouts(old.factorized), new.layouts)
    examples = fit.contents.thinned().replaced(new.example)
    return PosteriorState.of_statistics(examples, old.statistics + new.statistics, layouts)


def _changed(fit: PosteriorState, batch: Batch, names: Any) -> list[str]:
    return [name for name in names if not np.array_equal(batch.values[name], fit.contents.values[name])]
