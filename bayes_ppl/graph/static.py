"""What is known about a model's expressions before any variable is drawn: ancestry, shapes and constants."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.scalar import Second
from pytensor.tensor.shape import Shape, Shape_i

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import perform, stored_value, widen
from bayes_ppl.graph.nodes import inputs_first, is_random, scalar_op, value_inputs


@lru_cache(maxsize=256)
def _length_constant(length: int) -> Variable:
    """Making a constant is slow, and every chunk of a table asks for the same few."""
    return pt.constant(length, dtype="int64")


class StaticEvaluator:
    """Remembers the answers for one set of data; ``data`` overrides ``pm.Data`` values by name."""

    def __init__(self, data: Mapping[str, Array] | None = None) -> None:
        self._data = data or {}
        self._sources: dict[Variable, frozenset[Variable]] = {}
        self._values: dict[Variable, Any] = {}
        self._shapes: dict[Variable, tuple[int, ...]] = {}
        self._fixed: dict[Variable, Array] = {}

    def fix(self, variable: Variable, value: Array) -> None:
        """Take a random variable as observed. Do this before asking about what depends on it."""
        self._sources[variable], self._values[variable] = frozenset(), value
        self._fixed[variable] = value

    def with_inputs(self, shapes: Mapping[Variable, tuple[int, ...]]) -> "StaticEvaluator":
        """A copy in which these variables are unknown. What it computes is not kept here."""
        other = StaticEvaluator(self._data)
        if all(x.owner is None or self.sources(x) for x in shapes):  # Else what was known may be so no more.
            other._sources |= self._sources
            other._values |= self._values
            other._shapes |= self._shapes
        for variable, value in self._fixed.items():
            if variable not in shapes:
                other.fix(variable, value)
        other._shapes |= shapes
        other._sources |= {x: frozenset([x]) for x in shapes if x.owner is None}
        return other

    def with_values(self, values: Mapping[Variable, Array]) -> "StaticEvaluator":
        """A copy in which some expressions of unknowns have known values."""
        other = StaticEvaluator(self._data)
        for variable, value in {**self._fixed, **values}.items():
            other.fix(variable, widen(value))
        return other

    def sources(self, expression: Variable) -> frozenset[Variable]:
        """The nearest random variables on which the value of an expression depends."""
        known = self._sources
        if expression in known:
            return known[expression]
        for x in inputs_first(expression, value_inputs, known):
            known[x] = frozenset([x] if is_random(x) else []).union(*(known[i] for i in value_inputs(x)))
        return known[expression]

    def value(self, expression: Variable) -> Any:
        """The value of an expression that has no sources."""
        for x in inputs_first(expression, value_inputs, self._values):
            self._values[x] = self._compute(x)
        return self._values[expression]

    def shape(self, expression: Variable) -> tuple[int, ...]:
        """The shape of any expression."""
        for x in inputs_first(expression, self._shape_inputs, self._shapes):
            self._shapes[x] = self._infer_shape(x)
        return self._shapes[expression]

    def size(self, expression: Variable) -> int:
        """The number of elements of any expression."""
        return int(np.prod(self.shape(expression)))

    def _compute(self, x: Variable) -> Any:
        if x.owner is None:
            overridden = isinstance(x, SharedVariable) and x.name in self._data
            return widen(np.asarray(self._data[x.name])) if overridden else stored_value(x)
        if isinstance(x.owner.op, Shape | Shape_i):
            shape = np.array(self.shape(x.owner.inputs[0]), np.int64)
            return shape if isinstance(x.owner.op, Shape) else np.asarray(shape[x.owner.op.i])
        if isinstance(scalar_op(x), Second):
            like, value = x.owner.inputs[0], self._values[x.owner.inputs[1]]
            return np.broadcast_to(value, np.broadcast_shapes(self.shape(like), value.shape))
        return perform(x.owner, [self._values.get(i) for i in x.owner.inputs])[x.index]

    def _shape_inputs(self, x: Variable) -> list[Variable]:
        if None not in x.type.shape or not self.sources(x):
            return []
        return [i for i in x.owner.inputs if isinstance(i.type, pt.TensorType)]

    def _infer_shape(self, x: Variable) -> tuple[int, ...]:
        if None not in x.type.shape:
            return x.type.shape
        if not self.sources(x):
            return np.shape(self.value(x))
        shapes = [self._shapes.get(i) for i in x.owner.inputs]
        if scalar_op(x):
            return np.broadcast_shapes(*shapes)  # type: ignore[arg-type]
        symbolic = [None if s is None else tuple(map(_length_constant, s)) for s in shapes]
        lengths = x.owner.op.infer_shape(x.owner, symbolic)[x.index]
        return tuple(int(self.value(pt.as_tensor(lengths[axis]))) for axis in range(x.ndim))
