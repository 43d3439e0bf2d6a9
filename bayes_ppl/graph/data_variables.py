"""What a model asks of new data: a plain record of each ``pm.Data`` and of the axes they lie along."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from bayes_ppl.graph.axes import SameAxes
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import (
    before_cast,
    behind,
    data_behind,
    is_data,
    is_random,
    scalar_op,
    upstream_values,
    value_inputs,
)
from bayes_ppl.graph.row_wise import integer_indices


@dataclass(frozen=True, eq=False)
class ModelAxis:
    """One axis of the model, such as the rows, the groups or the features."""

    length: int
    dims: tuple[str, ...]
    labels: tuple[Hashable, ...] | None
    outcomes: tuple[str, ...]  # The observed variables whose rows these are.
    parameters: tuple[str, ...]  # The free variables with an element for each position.
    is_mixed: bool  # The density combines positions, so they cannot be taken apart.
    plain_array: str | None  # For messages: an array of the likelihood along it that is no pm.Data.
    has_fixed_labels: bool  # Something else, such as a prior's array or an index, relies on the order.
    has_fixed_length: bool

    @property
    def name(self) -> str:
        """How a message refers to it."""
        if self.dims:
            return f"the dim {self.dims[0]!r}"
        return f"the rows of {self.outcomes[0]!r}" if self.outcomes else "an unnamed axis"

    @property
    def is_numbered(self) -> bool:
        """Whether it has no labels but its positions."""
        return self.labels is None or self.labels == tuple(range(self.length))

    @property
    def is_separable(self) -> bool:
        """Whether rows can be dropped, or read in batches, without changing what the others mean."""
        return not (self.parameters or self.is_mixed or self.has_fixed_labels)

    @property
    def is_resizable(self) -> bool:
        """Whether new data may have another length along it."""
        is_free = self.outcomes or not (self.parameters or self.labels or self.plain_array)
        return bool(is_free) and not (self.has_fixed_length or self.has_fixed_labels)

    @property
    def labels_matter(self) -> bool:
        """Whether the model tells positions apart, so that new values must be matched to them."""
        return bool(self.parameters) or self.has_fixed_labels or not self.outcomes


@dataclass(frozen=True)
class DataVariable:
    """One ``pm.Data``."""

    name: str
    dtype: np.dtype
    axes: tuple[ModelAxis, ...]
    in_likelihood: bool
    in_prior: bool
    is_predictor: bool  # It enters the parameters of an observed variable.
    outcomes: tuple[str, ...]  # The observed variables whose values it is.
    picks_from: ModelAxis | None = None  # For an index or a category: where its labels are.
    is_cast_to_integer: bool = False

    @property
    def in_density(self) -> bool:
        """Whether the posterior depends on it, as opposed to Deterministics alone."""
        return self.in_likelihood or self.in_prior

    @property
    def is_observation(self) -> bool:
        """Whether it is part of the rows, as opposed to a setting of the model."""
        return bool(self.outcomes) or (self.in_likelihood and any(axis.outcomes for axis in self.axes))


def read_data_variables(model: pm.Model) -> dict[str, DataVariable]:
    """The model's ``pm.Data`` by name."""
    reader = _AxisReader(model)
    # An axis takes its length from the first variable along it, and an unused one may hold older rows.
    variables = sorted(filter(is_data, model.data_vars), key=lambda data: data not in reader.likelihood)
    picked = reader.picked_axes()
    truncated = {
        _underlying(node.inputs[0])
        for node in reader.same.density_nodes
        if isinstance(scalar_op(node.outputs[0]), Cast) and "int" in node.outputs[0].dtype
    }
    return {
        data.name: DataVariable(
            name=data.name,
            dtype=np.dtype(data.dtype),
            axes=tuple(reader.axis(data, position) for position in range(data.ndim)),
            in_likelihood=data in reader.likelihood,
            in_prior=data in reader.prior,
            is_predictor=data in reader.predictors,
            outcomes=tuple(
                rv.name for rv in model.observed_RVs if _is_function_of(model.rvs_to_values[rv], data)
            ),
            picks_from=picked.get(data),
            is_cast_to_integer=data in truncated,
        )
        for data in variables
    }


def computed_indices(model: pm.Model) -> Iterator[tuple[Variable, Variable, int]]:
    """Each index computed from ``pm.Data``, as ``g - 1`` is, with the array and axis that it indexes."""
    for node in toposort([*model.basic_RVs, *model.potentials]):
        for index, position in integer_indices(node):
            value = before_cast(index)
            if value.owner and value.type.ndim and data_behind(value):
                yield value, node.inputs[0], position


def _is_function_of(expression: Variable, data: Variable) -> bool:
    """Whether each element comes from one element of ``data`` alone, as in ``log(y)``."""
    steps = [x for x in upstream_values([expression]) if x.owner and data_behind(x)]
    is_elementwise = all(scalar_op(x) or isinstance(x.owner.op, SpecifyShape) for x in steps)
    return is_elementwise and data_behind(expression) == [data]


def _underlying(expression: Variable) -> Variable:
    """The variable behind any casts and added axes."""
    return behind(expression, Cast, DimShuffle, SpecifyShape)


class _AxisReader:
    """Makes one ``ModelAxis`` for each group of axes."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        self.same = SameAxes(model)
        self._graph = StaticEvaluator()
        self._axes: dict[Hashable, ModelAxis] = {}
        self.predictors = self._feeding([x for rv in model.observed_RVs for x in rv.owner.inputs])
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        self.likelihood = self.predictors | self._feeding([*values, *model.potentials])
        self.prior = self._feeding([x for rv in model.free_RVs for x in rv.owner.inputs])
        self._picks = [
            (index, node.inputs[0], position)
            for node in self.same.density_nodes
            for index, position in integer_indices(node)
        ]

    def axis(self, variable: Variable, position: int) -> ModelAxis:
        group = self.same.of(variable, position)
        if group not in self._axes:
            self._axes[group] = self._describe(group, self._graph.shape(variable)[position])
        return self._axes[group]

    def picked_axes(self) -> dict[Variable, ModelAxis]:
        """For each ``pm.Data`` that is an index or a category, the axis that it picks from."""
        picks = list(self._picks)
        for rv in self.model.observed_RVs:
            if rv.owner.op.name == "categorical":
                probabilities = rv.owner.op.dist_params(rv.owner)[0]
                picks.append((self.model.rvs_to_values[rv], probabilities, probabilities.ndim - 1))
        found: dict[Variable, ModelAxis] = {}
        for index, target, position in picks:
            data = _underlying(index)
            if isinstance(data, SharedVariable) and (data not in found or found[data].labels is None):
                found[data] = self.axis(target, position)
        return found

    def _feeding(self, roots: list[Variable]) -> set[Variable]:
        """What the values of ``roots`` depend on, short of the model's random variables."""
        named = set(self.model.basic_RVs)

        def inputs(x: Variable) -> list[Variable]:
            return x.owner.inputs if is_random(x) and x not in named else value_inputs(x)

        return set(walk(roots, inputs))

    def _lies_along(self, index: Variable, group: Hashable) -> bool:
        """Whether an index is computed along the axis itself, rather than stored."""
        return _underlying(index).owner is not None and self.same.of(index, 0) == group

    def _describe(self, group: Hashable, length: int) -> ModelAxis:
        model, members = self.model, self.same.members(group)
        along = {x for x, _ in members}
        varying = {x for x, position in members if isinstance(x, Constant) and _varies(x.data, position)}
        outcomes = [rv for rv in model.observed_RVs if (rv, 0) in members]
        plain = [
            f"the observed values of {rv.name!r}"
            for rv in outcomes
            if not data_behind(model.rvs_to_values[rv])
        ]
        plain += sorted(np.array2string(np.ravel(x.data), threshold=6) for x in varying & self.likelihood)
        dims = [dim for dim in self.same.dims(group) if self._graph.value(model.dim_lengths[dim]) == length]
        parameters = tuple(rv.name for rv in model.free_RVs if rv in along)
        indices = [
            index for index, target, position in self._picks if self.same.of(target, position) == group
        ]
        if outcomes and not parameters:  # ``x[0]`` and ``x[argsort(x)]`` mean the same in any table.
            indices = [index for index in indices if index.type.ndim and not self._lies_along(index, group)]
        return ModelAxis(
            length=length,
            dims=tuple(dims),
            labels=next((model.coords[dim] for dim in dims if model.coords[dim] is not None), None),
            outcomes=tuple(rv.name for rv in outcomes),
            parameters=parameters,
            is_mixed=self.same.is_mixed(group),
            plain_array=plain[0] if plain else None,
            has_fixed_labels=bool(indices) or not varying.isdisjoint(self.prior),
            has_fixed_length=any(x.type.shape[position] is not None for x, position in members),
        )


def _varies(values: np.ndarray, position: int) -> bool:
    return bool(values.size) and bool((values != values.take([0], axis=position)).any())
