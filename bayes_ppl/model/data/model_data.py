"""The data in a model, as a value that can be replaced, extended and cut to a few examples."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.graph.data_variables import DataVariable, ModelAxis, read_data_variables
from bayes_ppl.graph.evaluation import stored_value
from bayes_ppl.graph.nodes import is_data
from bayes_ppl.model.data.binding import Binder, BoundData
from bayes_ppl.model.data.copies import copy_with
from bayes_ppl.tables import Table


@dataclass(frozen=True, eq=False)
class ModelData:
    """A declaration with its own values, so that a later ``pm.set_data`` changes nothing."""

    template: pm.Model
    values: Mapping[str, Array]  # Of every pm.Data; NaN is a missing outcome.
    coords: Mapping[str, Sequence[Hashable]]
    supplied: frozenset[str] = frozenset()  # The pm.Data that came from a table.
    n_dropped: int = 0
    made_up: frozenset[str] = frozenset()  # The pm.Data whose real values were kept out of a saved file.

    @classmethod
    def of(cls, model: pm.Model) -> "ModelData":
        """What a model holds now. Nothing is copied."""
        values = {x.name: stored_value(x) for x in model.data_vars if is_data(x)}
        coords = {dim: range(x.get_value()) for dim, x in model.dim_lengths.items() if is_data(x)}
        return cls(model, values, coords | {dim: x for dim, x in model.coords.items() if x is not None})

    @cached_property
    def declared(self) -> pm.Model:
        """The model at its present sizes and labels, before missing outcomes are left out."""
        return copy_with(self.template, self.values, self.coords, {}, 0)

    @cached_property
    def variables(self) -> dict[str, DataVariable]:
        """The model's ``pm.Data``."""
        return read_data_variables(self.declared)

    @cached_property
    def gaps(self) -> dict[str, Array]:
        """By observed variable, the missing outcomes among those from a table."""
        masks = {name: np.isnan(x) for name, x in self.values.items() if name in self.supplied}
        return {
            rv: mask for name, mask in masks.items() if mask.any() for rv in self.variables[name].outcomes
        }

    def model(self) -> pm.Model:
        """A new model that holds these data, without the ``gaps``."""
        return copy_with(self.template, self.values, self.coords, self.gaps, self.n_dropped)

    def replaced(self, bound: BoundData) -> "ModelData":
        """With the bound values in place of those that they name."""
        return ModelData(
            self.template,
            # Copies, since the bound values may be the user's own arrays.
            {**self.values, **{name: np.array(x) for name, x in bound.values.items()}},
            {**self.coords, **{dim: copy(labels) for dim, labels in bound.coords.items()}},
            self.supplied.union(bound.values),
            bound.n_dropped,
            self.made_up.difference(bound.values),
        )

    def appended(self, binder: Binder, bound: BoundData) -> "ModelData":
        """With the bound rows after its own."""
        values = dict(bound.values)
        labels: dict[ModelAxis, Sequence[Hashable]] = {}
        for axis in set(binder.row_axes).intersection(bound.lengths):
            for variable in (x for x in binder.along(axis) if x.name in values):
                parts = [self.values[variable.name], values[variable.name]]
                values[variable.name] = np.concatenate(parts, axis=variable.axes.index(axis))
            count = bound.lengths[axis]
            new = bound.labels.get(axis, range(count))
            if axis.labels is None or (isinstance(new, range) and axis.is_numbered):
                labels[axis] = range(axis.length + count)
            else:
                numbered = range(axis.length, axis.length + count)
                labels[axis] = (*axis.labels, *(numbered if isinstance(new, range) else new))
        return self.replaced(BoundData(values, {}, labels, n_dropped=self.n_dropped + bound.n_dropped))

    def examples(self, *, of_mixed: bool = False) -> "ModelData":
        """With only a few of its rows; see ``BoundData.examples``."""
        lengths = {axis: axis.length for variable in self.variables.values() for axis in variable.axes}
        examples = BoundData(dict(self.values), lengths).examples(self.variables, of_mixed=of_mixed)
        return replace(self.replaced(examples), supplied=self.supplied, made_up=self.made_up)


def with_data(model: pm.Model, table: Table) -> pm.Model:
    """A copy of the model with its data replaced by the table's, and missing outcomes left out."""
    return with_bound(model, Binder(model)(table))


def with_bound(model: pm.Model, bound: BoundData) -> pm.Model:
    """As ``with_data``, for a table that is already matched."""
    return copy_with(model, bound.values, bound.coords, bound.gaps, bound.n_dropped)


def without_missing(model: pm.Model) -> pm.Model:
    """A copy that leaves out the NaN outcomes that ``pm.set_data`` put in, or else the model itself."""
    floats = [x for x in model.data_vars if is_data(x) and getattr(x, "dtype", "").startswith("float")]
    if not any(np.isnan(stored_value(x)).any() for x in floats):
        return model
    if not any(variable.outcomes for variable in read_data_variables(model).values()):
        return model
    bound = Binder(model).own_rows()
    return with_bound(model, bound) if bound.n_missing else model
