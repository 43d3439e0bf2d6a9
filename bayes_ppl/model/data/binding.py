"""Matching a table to a model's ``pm.Data``, and checking every value on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.static import StaticEvaluator
from bayes_ppl.model.data.cells import Cells, find_cells
from bayes_ppl.model.data.copies import copy_with
from bayes_ppl.model.data.limits import read_limits
from bayes_ppl.model.data.row_labels import has_spare_text, known_order, label_column, tidy
from bayes_ppl.model.data.slots import Axis, Slot, read_slots
from bayes_ppl.tables import Table
from bayes_ppl.tables.labels import Labels


@dataclass
class Batch:
    """A table in a model's terms."""

    values: dict[str, Array]  # By pm.Data name, as int64 or float64. Do not write to them.
    lengths: dict[Axis, int]
    labels: dict[Axis, Any] = field(default_factory=dict)  # For each axis whose labels are new.
    gaps: dict[str, Array] = field(default_factory=dict)  # Missing values, by observed variable; held as NaN.
    n_dropped: int = 0  # Missing outcomes whose rows are gone altogether.

    @property
    def coords(self) -> dict[str, Any]:
        """The new labels by dim."""
        return {dim: labels for axis, labels in self.labels.items() for dim in axis.dims}

    def take(self, slots: Mapping[str, Slot], axis: Axis, rows: Array) -> None:
        """Select or reorder the values along an axis."""
        self.lengths[axis] = len(rows)
        for name, values in self.values.items():
            for position, other in enumerate(slots[name].axes):
                if other is axis:
                    self.values[name] = values = values.take(rows, axis=position)


class Binder:
    """Reads a model once, to match any number of tables to it. Can be pickled."""

    def __init__(self, model: pm.Model) -> None:
        self.slots = read_slots(model)
        self._limits = read_limits(model)
        self._labels = {
            slot.name: Labels(slot.picks_from.labels)
            for slot in self.slots.values()
            if slot.picks_from and slot.picks_from.labels is not None
        }
        if not any(slot.in_likelihood for slot in self.slots.values()):
            raise InputError(
                "The model's likelihood has no pm.Data for a table to fill. "
                'Declare each column as one: y = pm.Data("y", values).'
            )

    @property
    def row_axes(self) -> list[Axis]:
        """The axes along which the likelihood takes its rows from ``pm.Data``."""
        observed = [axis for slot in self.slots.values() for axis in slot.axes if axis.outcomes]
        scored = [slot.axes[0] for slot in self.slots.values() if slot.axes and slot.in_likelihood]
        # Without observed variables, the likelihood is a Potential.
        unnamed = [
            axis for axis in scored if axis.is_mixed and not (axis.parameters or axis.has_fixed_labels)
        ]
        has_outcomes = any(slot.outcomes for slot in self.slots.values())
        return list(dict.fromkeys(observed or ([] if has_outcomes else unnamed)))

    def __call__(self, table: Table, *, partial: bool = False) -> Batch:
        """Match one table. With ``partial``, it may leave out all the columns of some row axes."""
        table = tidy(table, self.row_axes)
        cells = {name: found for name, slot in self.slots.items() if (found := find_cells(table, slot))}
        self._require_rows(table, cells, partial)
        batch = Batch({}, self._lengths(cells))
        self._refuse_stray_keys(table, cells, batch)
        unused = self._read_values(cells, batch)
        self._check_limits(cells, batch)
        for axis in list(batch.lengths):
            self._label(axis, table, cells, batch)
        for axis, rows in unused.items():
            kept, labels = np.flatnonzero(~rows), batch.labels[axis]
            batch.take(self.slots, axis, kept)
            batch.labels[axis] = kept if isinstance(labels, range) else pd.Index(labels).take(kept)
        for name, values in batch.values.items():
            if self.slots[name].outcomes and cells[name].has_gaps and (gaps := np.isnan(values)).any():
                self._mark_gaps(self.slots[name], gaps, batch)
        return batch

    def blank(self, batch: Batch, axis: Axis, rows: Array) -> int:
        """Make the outcomes of the marked rows missing, and count how many were not already."""
        before = sum(int(mask.sum()) for mask in batch.gaps.values())
        for slot in self.along(axis):
            if slot.outcomes and rows.any():
                batch.values[slot.name] = np.where(rows, np.nan, batch.values[slot.name].T).T
                self._mark_gaps(slot, np.isnan(batch.values[slot.name]), batch)
        return sum(int(mask.sum()) for mask in batch.gaps.values()) - before

    def outcomes(self, batch: Batch) -> set[str]:
        """The observed variables whose values are in the batch."""
        single = {name for slot in self.slots.values() if not slot.axes for name in slot.outcomes}
        return single.union(
            *(self.slots[name].axes[0].outcomes for name in batch.values if self.slots[name].axes)
        )

    def _mark_gaps(self, slot: Slot, gaps: Array, batch: Batch) -> None:
        if mixed := [axis for axis in slot.axes if axis.is_mixed]:
            raise InputError(
                f"{slot.name!r} has missing values, which cannot be left out because the model combines "
                f"values along {mixed[0].name}. Fill them in, or drop their rows."
            )
        batch.gaps |= dict.fromkeys(slot.outcomes, gaps)

    def chunk(self, table: Table) -> Batch:
        """Match one of many chunks, whose likelihoods are to be multiplied."""
        if reason := self.why_not_in_chunks():
            raise InputError(f"This model cannot be fitted in chunks: {reason}. Pass one whole table.")
        batch = self(table)
        for name in batch.values:
            if self.slots[name].in_prior:
                raise InputError(f"{name!r} is part of a prior, so a chunk cannot set it. Use pm.set_data.")
        return batch

    def why_not_in_chunks(self) -> str | None:
        """Why the rows must be seen all at once, if so."""
        for axis in self.row_axes:
            if axis.parameters:
                return f"{axis.parameters[0]!r} has an element for each row"
            if not axis.is_separable:
                return f"it combines values along {axis.name}, as a mean or a lag does"
        return None

    def along(self, axis: Axis) -> list[Slot]:
        """The ``pm.Data`` that lie along an axis."""
        return [slot for slot in self.slots.values() if axis in slot.axes]

    def _require_rows(self, table: Table, cells: dict[str, Cells], partial: bool) -> None:
        """New x must never meet old y."""
        given = {axis for name in cells for axis in self.slots[name].axes[:1]}
        needs_all = not partial or given.isdisjoint(self.row_axes)
        for axis in self.row_axes:
            if axis in given or needs_all:
                self._require(
                    table, cells, [slot for slot in self.along(axis) if slot.in_likelihood], axis.name
                )
                if axis.has_plain_data:
                    raise InputError(
                        f"The model holds a plain array along {axis.name}, which would be paired with "
                        "the new rows. Declare it as a pm.Data, and give it a column."
                    )
        for axis in given.difference(self.row_axes):
            if axis.is_mixed and not axis.parameters and not axis.has_fixed_labels:  # As in a Potential.
                self._require(
                    table, cells, [slot for slot in self.along(axis) if slot.in_likelihood], axis.name
                )
        if any(slot.outcomes and not slot.axes for slot in self.slots.values()):
            single = [slot for slot in self.slots.values() if slot.in_likelihood and not slot.axes]
            self._require(table, cells, single, "the observation")

    def _require(self, table: Table, cells: dict[str, Cells], slots: list[Slot], where: str) -> None:
        for slot in slots:
            if slot.name not in cells:
                raise InputError(
                    f"The data lacks {slot.name!r}; every pm.Data along {where} is needed "
                    f"({', '.join(repr(other.name) for other in slots)}). "
                    f"{unknown_name('column', slot.name, table.keys())}"
                )

    def _lengths(self, cells: dict[str, Cells]) -> dict[Axis, int]:
        first: dict[Axis, tuple[str, int]] = {}
        for name, found in cells.items():
            for axis, length in zip(self.slots[name].axes, found.shape, strict=True):
                other, expected = first.setdefault(axis, (name, length))
                if length != expected:
                    raise InputError(
                        f"Along {axis.name}, {other!r} has {expected} values but {name!r} has {length}."
                    )
                is_free = axis.outcomes or not (axis.parameters or axis.labels or axis.has_plain_data)
                if length != axis.length and (axis.has_fixed_length or axis.has_fixed_labels or not is_free):
                    raise InputError(
                        f"{name!r} has {length} values along {axis.name}, which the model fixes at "
                        f"{axis.length} by a shape=, a plain array, an index or a parameter. "
                        "Size rows with dims= or a pm.Data."
                    )
        return {axis: length for axis, (_, length) in first.items()}

    def _refuse_stray_keys(self, table: Table, cells: dict[str, Cells], batch: Batch) -> None:
        """A table may have spare columns, but a stray setting is a misspelled name."""
        if not isinstance(table, pd.DataFrame):
            used = {key for found in cells.values() for key in found.keys}
            for key in table.keys() - used:
                if not hasattr(table[key], "__len__") or len(table[key]) not in batch.lengths.values():
                    raise unknown_name("pm.Data", key, self.slots)

    def _read_values(self, cells: dict[str, Cells], batch: Batch) -> dict[Axis, Array]:
        """Fill in the values, and find the rows that have no outcome; their other cells may be empty too."""
        slots = {name: self.slots[name] for name in cells}
        for name, slot in slots.items():
            if slot.outcomes:
                batch.values[name] = cells[name].read(slot, self._labels.get(name), may_be_empty=True)
        unused = {}
        for axis, length in batch.lengths.items():
            outcomes = [name for name, slot in slots.items() if slot.outcomes and slot.axes[:1] == (axis,)]
            covered = {outcome for name in outcomes for outcome in slots[name].outcomes}
            can_shrink = axis.is_separable and not axis.has_fixed_length and covered == set(axis.outcomes)
            if can_shrink and outcomes and all(cells[name].has_gaps for name in outcomes):
                gaps = np.hstack([np.isnan(batch.values[name]).reshape(length, -1) for name in outcomes])
                unused[axis] = gaps.all(axis=1)
                batch.n_dropped += int(unused[axis].sum()) * gaps.shape[1]
        for name, slot in slots.items():
            if not slot.outcomes:
                spare = unused.get(slot.axes[0], False) if slot.axes else False
                batch.values[name] = cells[name].read(slot, self._labels.get(name), may_be_empty=spare)
        return unused

    def _check_limits(self, cells: dict[str, Cells], batch: Batch) -> None:
        graph = StaticEvaluator(batch.values)
        for limit in self._limits:
            name = next((data.name for data in limit.data if data.name in cells), None)
            if name and (fault := limit.faults(graph)):
                bad, reason = fault
                problem = f"is not possible for {limit.purpose}: {reason}"
                if bad.size != batch.values[name].size:
                    raise InputError(f"A value of {name!r} {problem}.")
                raise cells[name].error(bad.reshape(batch.values[name].shape), problem)

    def _label(self, axis: Axis, table: Table, cells: dict[str, Cells], batch: Batch) -> None:
        """Take an axis' labels from the column named after its dim; known labels keep the model's order."""
        length = batch.lengths[axis]
        key = label_column(table, axis)
        is_named = key is not None and np.shape(table[key]) == (length,)
        labels_matter = bool(axis.parameters) or axis.has_fixed_labels or not axis.outcomes
        if labels_matter:
            if is_named and (order := known_order(axis, table, key)) is not None:
                batch.take(self.slots, axis, order)
                return
            if not is_named and length == axis.length and not has_spare_text(table, cells, axis):
                return
            self._require(table, cells, self.along(axis), axis.name)
        batch.labels[axis] = table[key] if is_named else range(length)


def with_data(model: pm.Model, table: Table) -> pm.Model:
    """A copy of the model with its data replaced by the table's, and missing outcomes left out."""
    return with_batch(model, Binder(model)(table))


def with_batch(model: pm.Model, batch: Batch) -> pm.Model:
    """As ``with_data``, for a table that is already matched."""
    return copy_with(model, batch.values, batch.coords, batch.gaps, batch.n_dropped)
