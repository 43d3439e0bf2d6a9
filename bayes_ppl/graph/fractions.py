"""Reading a derived quantity from the outside in: fractions, functions of one operand, and picks."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytensor.scalar as scalar
from pytensor.compile import ViewOp
from pytensor.graph.traversal import walk
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator, perform
from bayes_ppl.graph.nodes import Variable, core_op, op_of, operands, scalar_op, upstream_values, value_inputs

#: A weighted sum: the coefficient of each part by its key, and the constant under None.
type Sum = dict[Hashable, Array]

_PICKING = (Subtensor, AdvancedSubtensor, DimShuffle, Reshape, SpecifyShape, ViewOp)
# These functions stay bounded, or nearly so, however large their operand is.
_BOUNDING = ("sigmoid", "tanh", "erf", "erfc", "arctan", "sin", "cos", "clip", "sign", "log", "log1p")
# A longer expression is no simple fraction, and reading it could exhaust the stack.
_DEEPEST = 12


class Pick(NamedTuple):
    """The elements of ``source`` at these flat positions."""

    source: Variable
    positions: Array


@dataclass(frozen=True)
class Fraction:
    """One weighted sum of the ``parts`` over another. Everything broadcasts as NumPy's arrays do."""

    numerator: Sum
    denominator: Sum
    parts: dict[Hashable, Pick]

    @property
    def is_sum(self) -> bool:
        """Whether the denominator is constant."""
        return set(self.denominator) == {None}

    def inverse(self) -> "Fraction":
        return Fraction(self.denominator, self.numerator, self.parts)

    def times(self, other: "Fraction") -> "Fraction | None":
        numerator = _product(self.numerator, other.numerator)
        denominator = _product(self.denominator, other.denominator)
        return (
            Fraction(numerator, denominator, self.parts | other.parts) if numerator and denominator else None
        )

    def plus(self, other: "Fraction") -> "Fraction | None":
        first, second = (
            _product(self.numerator, other.denominator),
            _product(other.numerator, self.denominator),
        )
        denominator = _product(self.denominator, other.denominator)
        if not (first and second and denominator):
            return None
        total = {key: np.asarray(first.get(key, 0) + second.get(key, 0)) for key in first | second}
        return Fraction(total, denominator, self.parts | other.parts)


def _product(first: Sum, second: Sum) -> Sum | None:
    """None unless one of them is constant."""
    for constant, other in ((first, second), (second, first)):
        if set(constant) == {None}:
            return {key: constant[None] * coefficient for key, coefficient in other.items()}
    return None


def _constant(value: Array | float) -> Fraction:
    return Fraction({None: np.asarray(value, float)}, {None: np.ones(())}, {})


def read_fraction(graph: StaticEvaluator, expression: Variable, depth: int = 0) -> Fraction:
    """The expression as a fraction; at worst, one whose only part is the expression itself."""
    if not graph.sources(expression):
        return _constant(graph.value(expression))
    op, inputs = op_of(expression), operands(expression)
    if isinstance(op, ViewOp | SpecifyShape) or (isinstance(op, DimShuffle) and op.is_left_expand_dims):
        return read_fraction(graph, inputs[0], depth)
    name = _scalar_name(expression)
    if name in ("add", "sub", "mul", "truediv", "neg", "reciprocal", "identity") and depth < _DEEPEST:
        terms: list[Fraction | None] = [read_fraction(graph, x, depth + 1) for x in inputs]
        last = terms.pop()
        assert last is not None
        if name in ("sub", "neg"):
            last = last.times(_constant(-1))
        elif name in ("truediv", "reciprocal"):
            last = last.inverse()
        for term in terms:
            last = last and term and (term.plus(last) if name in ("add", "sub") else term.times(last))
        if last:
            return last
    pick = read_pick(graph, expression)
    key = (pick.source, pick.positions.shape, pick.positions.tobytes())
    return Fraction({key: np.ones(())}, {None: np.ones(())}, {key: pick})


def read_pick(graph: StaticEvaluator, expression: Variable) -> Pick:
    """What an expression only indexes or reshapes, and where its elements are there."""
    steps = []
    while isinstance(op_of(expression), _PICKING) and not any(map(graph.sources, operands(expression)[1:])):
        steps.append(expression.owner)
        expression = operands(expression)[0]
    positions = np.arange(graph.size(expression), dtype=float).reshape(graph.shape(expression))
    for node in reversed(steps):
        [positions] = perform(node, [positions, *map(graph.value, node.inputs[1:])])
    return Pick(expression, np.asarray(positions, int))


def _scalar_name(expression: Variable) -> str | None:
    op = scalar_op(expression)
    is_stock = op is not None and type(op).__module__.startswith(scalar.__name__)
    return type(op).__name__.lower() if is_stock else None


def read_function(graph: StaticEvaluator, expression: Variable) -> tuple[str, Variable, Array | None] | None:
    """The name of the function of one operand that gives an expression, that operand, and any exponent."""
    name, inputs = _scalar_name(expression), operands(expression)
    if name == "pow" and not graph.sources(inputs[1]):
        return name, inputs[0], np.asarray(graph.value(inputs[1]), float)
    return (name, inputs[0], None) if name and len(inputs) == 1 else None


def denominators(graph: StaticEvaluator, expression: Variable) -> list[Variable]:
    """The unknowns by which an expression divides, where a zero would make it unbounded."""

    def passes_on(x: Variable) -> bool:
        return x.dtype.startswith("float") and _scalar_name(x) not in _BOUNDING

    def inputs(x: Variable) -> list[Variable]:
        return [y for y in value_inputs(x) if graph.sources(y)] if passes_on(x) else []

    found = []
    for x in walk([expression], inputs):
        function = read_function(graph, x)
        if _scalar_name(x) in ("truediv", "reciprocal"):
            found.append(operands(x)[-1])
        elif function and function[2] is not None and (function[2] < 0).any():
            found.append(function[1])
    return [x for x in found if graph.sources(x)]


def is_scaled_by_unknown(graph: StaticEvaluator, variable: Variable, within: list[Variable]) -> bool:
    """Whether some expressions multiply a variable by another unknown, as a non-centred effect is."""
    for x in upstream_values(within):
        if _scalar_name(x) in ("mul", "truediv") or isinstance(core_op(x), Dot):
            factors = [sources for y in operands(x) if (sources := graph.sources(y))]
            if len({variable in sources for sources in factors}) == 2:
                return True
    return False
