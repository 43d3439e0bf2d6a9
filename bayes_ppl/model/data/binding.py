"""Matching a table to a model's ``pm.Data``, and checking every value on the way."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.data_variables import DataVariable, ModelAxis, read_data_variables
from bayes_ppl.graph.evaluation import StaticEvaluator, stored_value
from bayes_ppl.model.data.columns import Columns, find_columns
from bayes_ppl.model.data.copies import cannot_leave_out
from bayes_ppl.model.data.independence import rows_are_independent
from bayes_ppl.model.data.row_labels import find_labels, has_spare_text, known_order, tidy
from bayes_ppl.model.validation import read_limits
from bayes_ppl.tables import Table
from bayes_ppl.tables.labels import Labels

#: Enough rows to read a model's structure and to verify it.
EXAMPLE_ROWS = 32


@dataclass
class BoundData:
    """A table in a model's terms."""

    values: dict[str, Array]  # By pm.Data name, as int64 or float64. Do not write to them.
    lengths: dict[ModelAxis, int]
    labels: dict[ModelAxis, Sequence[Hashable]] = field(default_factory=dict)  # Where they are new.
    gaps: dict[str, Array] = field(default_factory=dict)  # Missing values, by observed variable; held as NaN.
    n_dropped: int = 0  # Missing outcomes whose rows are gone altogether.

    @property
    def coords(self) -> dict[str, Sequence[Hashable]]:
        """The new labels by dim."""
        return {dim: labels for axis, labels in self.labels.items() for dim in axis.dims}

    @property
    def n_missing(self) -> int:
        """The number of missing outcomes."""
        return self.n_dropped + sum(int(mask.sum()) for mask in self.gaps.values())

    @property
    def overrides(self) -> dict[str, Array]:
        """The values of the ``pm.Data`` and the lengths of the dims, as a ``StaticEvaluator`` takes them."""
        return {dim: np.array(n) for axis, n in self.lengths.items() for dim in axis.dims} | self.values

    def take(self, variables: Mapping[str, DataVariable], axis: ModelAxis, rows: Array) -> "BoundData":
        """With only some positions along an axis, in that order. Labels and gaps are left to the caller."""
        values = dict(self.values)
        for name in values:
            for position, other in enumerate(variables[name].axes):
                if other is axis and values[name].shape[position] == self.lengths[axis]:
                    values[name] = values[name].take(rows, axis=position)
        return BoundData(values, self.lengths | {axis: len(rows)}, dict(self.labels), {}, self.n_dropped)

    def examples(self, variables: Mapping[str, DataVariable], *, of_mixed: bool = False) -> "BoundData":
        """Evenly spaced rows of each axis that can be shortened; ``of_mixed``, also if its rows interact."""
        examples = BoundData(dict(self.values), dict(self.lengths), dict(self.labels))
        for axis, length in self.lengths.items():
            is_fixed = axis.labels_matter or axis.has_fixed_length or axis.plain_array
            if not is_fixed and (of_mixed or not axis.is_mixed):
                rows = np.linspace(0, length - 1, min(length, EXAMPLE_ROWS)).astype(int)
                examples = examples.take(variables, axis, rows)
                examples.labels[axis] = range(len(rows))
        return examples


class Binder:
    """Reads a model once, to match any number of tables to it. Can be pickled."""

    def __init__(self, model: pm.Model) -> None:
        self.model, self.variables = model, read_data_variables(model)
        self._limits = read_limits(model)
        self._labels = {
            variable.name: Labels(variable.picks_from.labels)
            for variable in self.variables.values()
            if variable.picks_from and variable.picks_from.labels is not None
        }
        if not any(variable.in_likelihood for variable in self.variables.values()):
            names = ", ".join(repr(x.name) for x in (*model.observed_RVs, *model.potentials))
            raise InputError(
                f"The model's likelihood ({names or 'none'}) has no pm.Data for a table to fill. Declare "
                'each column as one, as in observed=pm.Data("y", values).'
            )

    @property
    def row_axes(self) -> list[ModelAxis]:
        """The axes along which the likelihood takes its rows from ``pm.Data``."""
        variables = self.variables.values()
        found = [axis for x in variables for axis in x.axes if axis.outcomes]
        if not found and not any(x.outcomes for x in variables):
            found = [
                x.axes[0] for x in variables if x.axes and x.in_likelihood and _is_of_potential(x.axes[0])
            ]
        return list(dict.fromkeys(found))

    @property
    def column_axes(self) -> list[ModelAxis]:
        """The further axes of matrices of outcomes, where a table is free to give them another length."""
        axes = (axis for x in self.variables.values() if x.outcomes for axis in x.axes[1:])
        return [axis for axis in axes if axis.is_resizable and not axis.outcomes]

    def __call__(self, table: Table, *, partial: bool = False) -> BoundData:
        """Match one table. With ``partial``, it may leave out all the columns of some row axes."""
        table = tidy(table, self.variables)
        columns = find_columns(table, self.variables)
        self._require_rows(table, columns, partial)
        bound = BoundData({}, self._lengths(columns))
        self._refuse_stray_keys(table, columns, bound)
        unused = self._read_values(columns, bound)
        self._check_limits(columns, bound)
        for axis in list(bound.lengths):
            bound = self._labelled(axis, table, columns, bound)
        return self._leave_out(bound, unused, [name for name in columns if columns[name].has_gaps])

    def own_rows(self) -> BoundData:
        """What the model itself holds, with its missing outcomes left out."""
        values = {name: stored_value(self.model[name]) for name in self.variables}
        bound = BoundData(values, {axis: axis.length for axis in self.row_axes})
        bound.labels = {axis: axis.labels or range(axis.length) for axis in self.row_axes}
        with_gaps = [
            name for name, x in values.items() if self.variables[name].outcomes and np.isnan(x).any()
        ]
        return self._leave_out(bound, self._rows_without_outcome(bound, with_gaps), with_gaps)

    def blank(self, bound: BoundData, axis: ModelAxis, rows: Array) -> int:
        """Make the outcomes of the marked rows missing, and count how many were not already."""
        before = bound.n_missing
        for variable in self.along(axis):
            if variable.outcomes and rows.any():
                bound.values[variable.name] = np.where(rows, np.nan, bound.values[variable.name].T).T
                bound.gaps |= dict.fromkeys(variable.outcomes, np.isnan(bound.values[variable.name]))
        return bound.n_missing - before

    def outcomes(self, bound: BoundData) -> set[str]:
        """The observed variables whose values are among the bound data."""
        single = {
            name for variable in self.variables.values() if not variable.axes for name in variable.outcomes
        }
        return single.union(
            *(self.variables[name].axes[0].outcomes for name in bound.values if self.variables[name].axes)
        )

    def why_not_separable(self, bound: BoundData | None, axes: Sequence[ModelAxis]) -> str | None:
        """Why the rows must be seen all at once, if so. Bound rows are also split, to compare likelihoods."""
        for axis in axes:
            if axis.parameters:
                return f"{axis.parameters[0]!r} has an element for each row"
            if not axis.is_separable or (bound and not self._splits(bound, axis)):
                return f"it combines values along {axis.name}, as a mean, a lag or the number of rows does"
        return None

    def _splits(self, bound: BoundData, axis: ModelAxis) -> bool:
        """Whether some of these rows have the same likelihood in two unequal, reordered parts as in one."""
        if not bound.lengths.get(axis):
            return True
        rows = np.linspace(0, bound.lengths[axis] - 1, EXAMPLE_ROWS).astype(int)
        parts = [rows, rows[::-3], np.delete(rows, np.s_[::-3])]
        if axis.has_fixed_length:  # No part can be shorter, but another order must change nothing either.
            parts = [np.arange(axis.length), np.roll(np.arange(axis.length), 1)]
        whole, *split = (bound.take(self.variables, axis, part).overrides for part in parts)
        outcomes = axis.outcomes or [name for x in self.along(axis) for name in x.outcomes]
        return rows_are_independent(self.model, outcomes, whole, split)

    def along(self, axis: ModelAxis) -> list[DataVariable]:
        """The ``pm.Data`` that lie along an axis."""
        return [variable for variable in self.variables.values() if axis in variable.axes]

    def _require_rows(self, table: Table, columns: dict[str, Columns], partial: bool) -> None:
        """Require every column of the rows, so that new x is never paired with old y."""
        given = {axis for name in columns for axis in self.variables[name].axes[:1]}
        needs_all = not partial or given.isdisjoint(self.row_axes)
        needed = [axis for axis in self.row_axes if axis in given or needs_all]
        needed += filter(_is_of_potential, given)
        for axis in needed:
            self._require(table, columns, [x for x in self.along(axis) if x.in_likelihood], axis.name)
            if axis.plain_array and axis in self.row_axes:
                raise InputError(
                    f"The model holds a plain array along {axis.name} ({axis.plain_array}), which would be "
                    "paired with the new rows. Declare it as a pm.Data, and give it a column."
                )
        singles = [x for x in self.variables.values() if x.in_likelihood and not x.axes]
        if any(x.outcomes for x in singles):
            self._require(table, columns, singles, "the observation")

    def _require(
        self, table: Table, columns: dict[str, Columns], variables: list[DataVariable], where: str
    ) -> None:
        for variable in variables:
            if variable.name not in columns:
                raise InputError(
                    f"The data lacks {variable.name!r}; every pm.Data along {where} is needed "
                    f"({', '.join(repr(other.name) for other in variables)}). "
                    f"{unknown_name('column', variable.name, table.keys())}"
                )

    def _lengths(self, columns: dict[str, Columns]) -> dict[ModelAxis, int]:
        first: dict[ModelAxis, tuple[str, int]] = {}
        for name, found in columns.items():
            for axis, length in zip(self.variables[name].axes, found.shape, strict=True):
                other, expected = first.setdefault(axis, (name, length))
                if length != expected:
                    raise InputError(
                        f"Along {axis.name}, {other!r} has {expected} values but {name!r} has {length}."
                    )
                if length != axis.length and not axis.is_resizable:
                    raise InputError(
                        f"{name!r} has {length} values along {axis.name}, which the model fixes at "
                        f"{axis.length} by a shape=, a plain array, an index or a parameter. "
                        "Size rows with dims= or a pm.Data."
                    )
        return {axis: length for axis, (_, length) in first.items()}

    def _refuse_stray_keys(self, table: Table, columns: dict[str, Columns], bound: BoundData) -> None:
        """A table may have spare columns, but a stray setting is a misspelled name."""
        if not isinstance(table, pd.DataFrame):
            used = {key for found in columns.values() for key in found.keys}
            for key in table.keys() - used:
                if not hasattr(table[key], "__len__") or len(table[key]) not in bound.lengths.values():
                    raise unknown_name("pm.Data", key, self.variables)

    def _read_values(self, columns: dict[str, Columns], bound: BoundData) -> dict[ModelAxis, Array]:
        """Fill in the values, and find the rows that have no outcome; their other cells may be empty too."""
        variables = {name: self.variables[name] for name in columns}
        for name, variable in variables.items():
            if variable.outcomes:
                bound.values[name] = columns[name].read(self._labels.get(name), may_be_empty=True)
        unused = self._rows_without_outcome(bound, [name for name in columns if columns[name].has_gaps])
        for name, variable in variables.items():
            if not variable.outcomes:
                spare = unused.get(variable.axes[0], False) if variable.axes else False
                bound.values[name] = columns[name].read(self._labels.get(name), may_be_empty=spare)
        return unused

    def _rows_without_outcome(self, bound: BoundData, with_gaps: list[str]) -> dict[ModelAxis, Array]:
        """For each axis whose rows may be dropped, those in which every outcome is missing."""
        unused = {}
        for axis in {self.variables[name].axes[0] for name in with_gaps if self.variables[name].axes}:
            names = [x.name for x in self.along(axis) if x.outcomes and x.axes[0] is axis]
            covered = {outcome for name in names for outcome in self.variables[name].outcomes}
            if axis.is_separable and not (axis.has_fixed_length or axis.plain_array):
                gaps = np.hstack([np.isnan(bound.values[x]).reshape(bound.lengths[axis], -1) for x in names])
                unused[axis] = gaps.all(axis=1) & (covered == set(axis.outcomes))
        return unused

    def _leave_out(self, bound: BoundData, unused: dict[ModelAxis, Array], with_gaps: list[str]) -> BoundData:
        """Drop the unused rows, and mark the missing outcomes that remain."""
        for axis, rows in unused.items():
            kept, labels = np.flatnonzero(~rows), bound.labels[axis]
            whole, bound = bound, bound.take(self.variables, axis, kept)
            for x in self.along(axis):  # Whole numbers were held as floats to make room for NaN.
                if x.name in bound.values and x.dtype.kind != "f" and not x.outcomes:
                    bound.values[x.name] = bound.values[x.name].astype(np.int64)
            if not self._splits(bound, axis):
                raise cannot_leave_out(axis.outcomes[0])
            outcomes = [x.name for x in self.along(axis) if x.outcomes]
            bound.n_dropped += sum(whole.values[x].size - bound.values[x].size for x in outcomes)
            bound.labels[axis] = pd.Index(labels).take(kept)
        for variable in (self.variables[name] for name in with_gaps):
            if (gaps := np.isnan(bound.values[variable.name])).any():
                if variable.is_predictor and any(axis.is_mixed for axis in variable.axes):  # As in a lag.
                    raise cannot_leave_out(variable.name)
                bound.gaps |= dict.fromkeys(variable.outcomes, gaps)
        return bound

    def _check_limits(self, columns: dict[str, Columns], bound: BoundData) -> None:
        graph = StaticEvaluator(bound.values)
        for limit in self._limits:
            name = next((data.name for data in limit.data if data.name in columns), None)
            if name and (violation := limit.violation(graph)):
                bad, reason = violation
                problem = f"is not possible for {limit.purpose}: {reason}"
                if bad.size != bound.values[name].size:
                    raise InputError(f"A value of {name!r} {problem}.")
                raise columns[name].error(bad.reshape(bound.values[name].shape), problem)

    def _labelled(
        self, axis: ModelAxis, table: Table, columns: dict[str, Columns], bound: BoundData
    ) -> BoundData:
        """With the table's labels along an axis; known labels keep the model's order."""
        length = bound.lengths[axis]
        labels = find_labels(table, axis, columns)
        if axis.labels_matter:
            if labels is not None and (order := known_order(axis, labels)) is not None:
                return bound.take(self.variables, axis, order)
            if labels is None and length == axis.length and not has_spare_text(table, columns, axis):
                return bound
            self._require(table, columns, self.along(axis), axis.name)
        bound.labels[axis] = range(length) if labels is None else labels
        return bound


def _is_of_potential(axis: ModelAxis) -> bool:
    """Whether an axis may hold rows that a Potential sums over."""
    return axis.is_mixed and not (axis.parameters or axis.has_fixed_labels)
