"""Matching a table without outcomes to a model: its rows, and the groups that they name."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.data_variables import DataVariable, ModelAxis, read_data_variables
from bayes_ppl.graph.evaluation import stored_value
from bayes_ppl.graph.nodes import is_data, operands, upstream
from bayes_ppl.model.data.columns import Columns, find_columns
from bayes_ppl.model.data.copies import copy_model
from bayes_ppl.model.data.row_labels import find_labels, label_column, tidy
from bayes_ppl.tables import Table
from bayes_ppl.tables.labels import EMPTY, UNKNOWN, Labels


@dataclass(frozen=True)
class Groups:
    """The group at each position along an axis: one of the model's, or after those a ``new`` one."""

    axis: ModelAxis
    positions: Array
    new: Sequence[Hashable]


class NewRows:
    """A table in a model's terms. Outcomes are read only where a prediction depends on them."""

    def __init__(self, model: pm.Model, table: Table, made_up: Collection[str] = ()) -> None:
        self.declared, self.variables = model, read_data_variables(model)
        #: All on which the data depend.
        self.fitted = set(upstream([*model.observed_RVs, *model.potentials]))
        self._table = tidy(table, self.variables)
        columns = find_columns(self._table, self.variables)
        parameters = set(upstream(x for rv in model.observed_RVs for x in operands(rv)))
        self._columns = {
            name: found
            for name, found in columns.items()
            if not found.variable.outcomes
            or found.variable.is_predictor
            or any(model[rv] in parameters for rv in found.variable.outcomes)
        }
        #: The new values of ``pm.Data``, and the labels along each axis that changes.
        self.values: dict[str, Array] = {}
        self.labels: dict[ModelAxis, Sequence[Hashable]] = {}
        self.groups: list[Groups] = []
        #: The axes that take the table's rows, and whether no column told which they are.
        self.axes, self.is_bare = self._row_axes()
        for axis in self.axes:
            self._read_rows(axis)
        for name in self._columns.keys() - self.values.keys():
            self._read_setting(self._columns[name])
        self._refuse_stray_keys(columns)
        for x in (self.variables[name] for name in made_up if name not in self.values):
            if not x.is_observation and (x.in_density or not any(axis.outcomes for axis in x.axes)):
                raise InputError(f"The saved posterior does not hold {x.name!r}, so the table must give it.")

    @cached_property
    def length(self) -> int:
        """The number of rows, where no ``pm.Data`` has a column."""
        lengths = {len(entry) for key in self._table if np.ndim(entry := self._table[key])}
        if len(lengths) > 1:
            raise InputError(f"The columns of the table differ in length: {sorted(lengths)}.")
        return len(self._table) if isinstance(self._table, pd.DataFrame) else max(lengths, default=1)

    def index(self, length: int) -> Sequence[Hashable]:
        """The table's own labels for its rows."""
        is_labelled = isinstance(self._table, pd.DataFrame) and len(self._table) == length
        return self._table.index.tolist() if is_labelled else range(length)  # type: ignore[union-attr]

    def along(self, axis: ModelAxis) -> list[DataVariable]:
        """The ``pm.Data`` that lie along an axis."""
        return [x for x in self.variables.values() if axis in x.axes]

    def _row_axes(self) -> tuple[list[ModelAxis], bool]:
        picked = {x.picks_from for x in self.variables.values()}
        given = [
            x.axes[0]
            for x in (found.variable for found in self._columns.values())
            if x.axes and (x.axes[0].outcomes or not (x.in_likelihood or x.axes[0] in picked))
        ]
        every = [x.axes[0] for x in self.variables.values() if x.axes and x.axes[0].outcomes]
        return list(dict.fromkeys(given or every)), not given

    def _read_rows(self, axis: ModelAxis) -> None:
        along = self.along(axis)
        for name in (x.name for x in along if x.is_predictor or x.in_prior):
            if name not in self._columns:
                raise InputError(
                    f"The table lacks {name!r}, which predictions need. "
                    f"{unknown_name('column', name, self._table.keys())}"
                )
        if axis.is_mixed or (axis.has_fixed_labels and not axis.parameters):
            raise InputError(
                f"The model combines values along {axis.name}, as a mean or a lag does, so new rows would "
                "change what its parameters mean. Compute such columns, or their centre, outside the model."
            )
        found = [self._columns[x.name] for x in along if x.name in self._columns]
        lengths = {x.variable.name: x.shape[x.variable.axes.index(axis)] for x in found}
        if len(set(lengths.values())) > 1:
            raise InputError(f"Along {axis.name}, the columns differ in length: {lengths}.")
        if not (length := max(lengths.values()) if lengths else self.length):
            raise InputError("The table has no rows to predict.")
        picks: dict[ModelAxis, list[Columns]] = {}
        for x in found:
            variable = x.variable
            for other, size in zip(variable.axes, x.shape, strict=True):
                if other is not axis and size != other.length:
                    raise InputError(
                        f"{variable.name!r} has {size} values along {other.name}, not {other.length}."
                    )
            if variable.picks_from and variable.picks_from.labels is not None:
                picks.setdefault(variable.picks_from, []).append(x)
            else:
                self.values[variable.name] = x.read(None, may_be_empty=False)
        for picked, indices in picks.items():
            self._read_groups(picked, indices)
        self._read_labels(axis, length)

    def _read_labels(self, axis: ModelAxis, length: int) -> None:
        """Label the rows. Where each row has a parameter of its own, the label says which."""
        own = [self.declared[name] for name in axis.parameters if self.declared[name] in self.fitted]
        if own:
            cells = find_labels(self._table, axis, self._columns)
        else:
            key = label_column(self._table, axis)
            cells = None if key is None or np.shape(self._table[key]) != (length,) else self._table[key]
        self.labels[axis] = self.index(length) if cells is None else pd.Series(cells).tolist()
        if not own:
            return
        if cells is None and (not axis.is_numbered or None not in own[0].type.shape):
            raise InputError(
                f"{own[0].name!r} has an element for each row, so the table must say which one each "
                "of its rows is. Give it a column of labels, named after a dim that has coords."
            )
        if cells is None:
            new: list[Hashable] = [f"row {label}" for label in self.labels[axis]]
            self.groups.append(Groups(axis, axis.length + np.arange(length), new))
        else:
            known = axis.labels or range(axis.length)
            new = _unseen(Labels(known), cells)
            positions = Labels([*known, *new]).positions(cells)
            if (positions == EMPTY).any():
                raise InputError(f"A row of the table has no label for {axis.name}.")
            self.groups.append(Groups(axis, positions, new))

    def _read_groups(self, axis: ModelAxis, indices: list[Columns]) -> None:
        """Read the columns that pick from an axis. A label that it lacks is added at its end."""
        if axis in self.axes:
            raise InputError(
                f"{indices[0].variable.name!r} picks from {axis.name}, whose rows the table also replaces. "
                "Predict each kind of row from a table of its own."
            )
        labels = list(axis.labels or ())
        for found in indices:
            try:
                found.read(Labels(labels), may_be_empty=False)
            except InputError:
                # Whole numbers beside labels of text are positions, and one out of range is no new group.
                cells = [found.table[key] for key in found.columns]
                are_positions = not Labels(labels).has_numbers and all(
                    pd.api.types.is_numeric_dtype(np.asarray(x)) for x in cells
                )
                if are_positions or not axis.parameters or axis.outcomes:
                    raise
                for column in cells:
                    labels += _unseen(Labels(labels), column)
        for found in indices:
            self.values[found.variable.name] = found.read(Labels(labels), may_be_empty=False)
        positions, new = self.values[indices[0].variable.name], labels[axis.length :]
        for x in self.along(axis):
            if x.name in self._columns or (new and x.in_density):
                self.values[x.name] = self._group_values(x, axis, positions, labels)
        if new:
            self.labels[axis] = labels
            self.groups.append(Groups(axis, np.arange(len(labels)), new))

    def _group_values(
        self, variable: DataVariable, axis: ModelAxis, positions: Array, labels: list[Hashable]
    ) -> Array:
        """A predictor of the groups, with the values that the rows of the new groups give."""
        known, found = stored_value(self.declared[variable.name]), self._columns.get(variable.name)
        if not found or variable.axes[0] is not axis or found.shape != (*positions.shape, *known.shape[1:]):
            unseen = f" to predict for the unseen {labels[-1]!r}" * (len(labels) > axis.length)
            raise InputError(
                f"{variable.name!r} has a value for each group along {axis.name}. Give it as a column, with "
                f"each row's value{unseen}."
            )
        picked = variable.picks_from and variable.picks_from.labels
        given = found.read(Labels(picked) if picked else None, may_be_empty=False)
        values = np.concatenate([known, np.zeros((len(labels) - axis.length, *known.shape[1:]))])
        values[positions[positions >= axis.length]] = given[positions >= axis.length]
        if (differs := ~np.isclose(values[positions], given, rtol=1e-6, atol=0)).any():
            raise found.error(differs, "differs from the value that its group has elsewhere")
        return values

    def _read_setting(self, found: Columns) -> None:
        variable, values = found.variable, found.read(None, may_be_empty=False)
        known = stored_value(self.declared[variable.name])
        if values.shape != known.shape:
            raise InputError(
                f"{variable.name!r} has the shape {known.shape} in the model, but {values.shape} here."
            )
        if variable.in_prior and not np.array_equal(values, known):
            raise InputError(f"{variable.name!r} is part of a prior, which a prediction cannot change.")
        self.values[variable.name] = values

    def _refuse_stray_keys(self, columns: dict[str, Columns]) -> None:
        """A table may have spare columns, but a single value that nothing takes is a misspelled name."""
        used = {key for found in columns.values() for key in found.keys}
        for key in () if self.is_bare else self._table.keys():
            if key not in used and not np.ndim(self._table[key]):
                raise unknown_name("pm.Data", key, self.variables)

    def model(self) -> tuple[pm.Model, set[str]]:
        """A copy of the model at these rows, and the ``pm.Data`` that were only padded to their number."""
        model, values, padded = copy_model(self.declared), dict(self.values), set()
        for axis, labels in self.labels.items():
            for x in self.along(axis):
                if x.name not in self.values:
                    old = values.get(x.name, stored_value(model[x.name]))
                    shape = [len(labels) if a is axis else n for a, n in zip(x.axes, old.shape, strict=True)]
                    values[x.name] = np.zeros(shape)
                    padded.add(x.name)
            for dim in axis.dims:
                model.coords[dim] = tuple(labels)
                if is_data(model.dim_lengths[dim]):
                    model.dim_lengths[dim].set_value(len(labels))
        for name, value in values.items():
            try:
                model[name].set_value(np.array(value, model[name].dtype), borrow=True)
            except TypeError:
                raise InputError(
                    f"{name!r} is declared with a fixed shape=, and takes no other rows."
                ) from None
        return model, padded


def _unseen(known: Labels, cells: object) -> list[Hashable]:
    """The labels that are not known, each once."""
    flat = np.asarray(cells, object).ravel()
    return list(pd.unique(flat[known.positions(flat) == UNKNOWN]))
