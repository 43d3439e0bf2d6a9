"""The data in a model, as a value that can be replaced, extended and thinned."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import stored_value
from bayes_ppl.model.data.binding import Batch, Binder
from bayes_ppl.model.data.copies import copy_with
from bayes_ppl.model.data.slots import Axis, Slot, read_slots

EXAMPLE_ROWS = 32


@dataclass(frozen=True, eq=False)
class Contents:
    """A declaration with its own values, so that a later ``pm.set_data`` changes nothing."""

    template: pm.Model
    values: Mapping[str, Array]  # Of every pm.Data; NaN is a missing outcome.
    coords: Mapping[str, Sequence[Any]]
    supplied: frozenset[str] = frozenset()  # The pm.Data that came from a table.
    n_dropped: int = 0

    @classmethod
    def of(cls, model: pm.Model) -> "Contents":
        """What a model holds now. Nothing is copied."""
        values = {x.name: stored_value(x) for x in model.data_vars if isinstance(x, SharedVariable)}
        lengths = {dim: x for dim, x in model.dim_lengths.items() if isinstance(x, SharedVariable)}
        coords = {dim: range(x.get_value()) for dim, x in lengths.items()}
        return cls(model, values, coords | {dim: x for dim, x in model.coords.items() if x is not None})

    @cached_property
    def declared(self) -> pm.Model:
        """The model at its present sizes and labels, before missing outcomes are left out."""
        return copy_with(self.template, self.values, self.coords, {}, 0)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        """The model's ``pm.Data``."""
        return read_slots(self.declared)

    @cached_property
    def gaps(self) -> dict[str, Array]:
        """The missing values of each observed variable that has some."""
        masks = {name: np.isnan(x) for name, x in self.values.items() if name in self.supplied}
        return {rv: mask for name, mask in masks.items() if mask.any() for rv in self.slots[name].outcomes}

    def model(self) -> pm.Model:
        """A new model that holds these contents."""
        return copy_with(self.template, self.values, self.coords, self.gaps, self.n_dropped)

    def replaced(self, batch: Batch) -> "Contents":
        """With the batch's values in place of those that it names."""
        # Copies, since the batch may share the user's arrays.
        values = {**self.values, **{name: np.array(x) for name, x in batch.values.items()}}
        coords = {**self.coords, **{dim: copy(labels) for dim, labels in batch.coords.items()}}
        return Contents(self.template, values, coords, self.supplied.union(batch.values), batch.n_dropped)

    def appended(self, binder: Binder, batch: Batch) -> "Contents":
        """With the batch's rows after its own."""
        values = dict(batch.values)
        labels: dict[Axis, Sequence[Any]] = {}
        for axis in set(binder.row_axes).intersection(batch.lengths):
            for slot in binder.along(axis):
                parts = [self.values[slot.name], batch.values[slot.name]]
                values[slot.name] = np.concatenate(parts, axis=slot.axes.index(axis))
            count = batch.lengths[axis]
            new = batch.labels.get(axis, range(count))
            if axis.labels is None or (isinstance(new, range) and axis.is_numbered):
                labels[axis] = range(axis.length + count)
            else:
                numbered = range(axis.length, axis.length + count)
                labels[axis] = (*axis.labels, *(numbered if isinstance(new, range) else new))
        return self.replaced(Batch(values, {}, labels, n_dropped=self.n_dropped + batch.n_dropped))

    def thinned(self) -> "Contents":
        """With a few example rows: enough to read the model's structure and to verify it."""
        lengths = {axis: axis.length for slot in self.slots.values() for axis in slot.axes}
        example = thin(self.slots, Batch(dict(self.values), lengths))
        return replace(self.replaced(example), supplied=self.supplied)


def thin(slots: Mapping[str, Slot], batch: Batch) -> Batch:
    """Evenly spaced rows of each axis that allows it, as copies."""
    example = Batch(dict(batch.values), dict(batch.lengths), dict(batch.labels))
    for axis, length in batch.lengths.items():
        if axis.outcomes and axis.is_separable and not (axis.has_fixed_length or axis.has_plain_data):
            rows = np.linspace(0, length - 1, min(length, EXAMPLE_ROWS)).astype(int)
            example.take(slots, axis, rows)
            example.labels[axis] = range(len(rows))
    return example
