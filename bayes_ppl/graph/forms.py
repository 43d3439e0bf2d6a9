"""Reading PyTensor expressions as polynomial forms, so that equivalent spellings come out alike."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import cached_property, reduce
from math import prod
from operator import add, mul

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc, ExtractDiag, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp, Repeat
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor, Subtensor

from bayes_ppl.graph.cumulative import CumulativeSums
from bayes_ppl.graph.evaluation import StaticEvaluator, perform
from bayes_ppl.graph.nodes import core_op, inputs_first, is_random, scalar_op, upstream_values, value_inputs
from bayes_ppl.graph.polynomial import Form, Term, concatenate
from bayes_ppl.graph.row_wise import indices
from bayes_ppl.graph.selection import is_discrete_only
from bayes_ppl.graph.support import Support

# Multiplying out stops here; the product then stays one unknown.
_MOST_TERMS = 256
_MOST_SUMMANDS = 50_000_000
# Cumulative sums of up to this many elements are written out, and so is a choice among as many.
_SHORT = 16

_EXPONENTS = {scalar.Reciprocal: -1.0, scalar.Sqrt: 0.5, scalar.Sqr: 2.0}
_SELECTIONS = (Subtensor, AdvancedSubtensor, Reshape, JoinDims, SplitDims, Repeat, ExtractDiag)


class Forms:
    """Reads the expressions of one graph.

    The unknowns of a form are random variables, the given ``atoms``, and any random expression that is not a
    polynomial, such as ``exp(x)``. So every expression has a form, and the caller judges its unknowns.
    """

    def __init__(self, graph: StaticEvaluator, atoms: Container[Variable] = ()) -> None:
        self.graph = graph
        self._atoms = atoms
        self._forms: dict[Variable, Form] = {}

    @cached_property
    def sums(self) -> CumulativeSums:
        """The unknowns that stand for cumulative sums."""
        return CumulativeSums(self.graph)

    def read(self, expression: Variable) -> Form:
        """The form of an expression."""
        for x in inputs_first(expression, self._random_operands, self._forms):
            if not self.graph.sources(x):
                self._forms[x] = Form.constant(self.graph.value(x))
            else:
                rule = self._rule(x)
                self._forms[x] = (rule and rule(x)) or self.whole(x)
        return self._forms[expression]

    def whole(self, expression: Variable) -> Form:
        """An expression as a single unknown."""
        return Form.of(expression, self.graph.shape(expression))

    def _random_operands(self, x: Variable) -> list[Variable]:
        if not self.graph.sources(x) or not self._rule(x):
            return []
        return [i for i in value_inputs(x) if self.graph.sources(i) and isinstance(i.type, pt.TensorType)]

    def _rule(self, x: Variable) -> Callable[[Variable], Form | None] | None:
        if is_random(x) or x in self._atoms:
            return None
        if scalar_op(x):
            return self._elementwise
        op = x.owner.op
        if isinstance(op, (*_SELECTIONS, Join, MakeVector, IncSubtensor, AdvancedIncSubtensor)):
            return self._rearranged
        if isinstance(op, DimShuffle | ViewOp | SpecifyShape | Alloc | Sum | CumOp):
            return self._along_axes
        if isinstance(op, OpFromGraph):
            return self._inlined
        return self._matrix_product if isinstance(core_op(x), Dot) else None

    def _elementwise(self, x: Variable) -> Form | None:
        op, inputs = scalar_op(x), x.owner.inputs
        match op:
            case scalar.Add():
                return reduce(add, map(self.read, inputs))
            case scalar.Sub():
                return self.read(inputs[0]) + -self.read(inputs[1])
            case scalar.Neg():
                return -self.read(inputs[0])
            case scalar.Mul():
                return _product([self.read(i) for i in inputs])
            case scalar.TrueDiv():
                divisor = self._raised(inputs[1], -1.0)
                return divisor and _product([self.read(inputs[0]), divisor])
            case scalar.Pow() if not self.graph.sources(inputs[1]):
                exponents = np.unique(self.graph.value(inputs[1]))
                power = self._raised(inputs[0], float(exponents[0])) if exponents.size == 1 else None
                return power and power.broadcast_to(self.graph.shape(x))
            case scalar.Reciprocal() | scalar.Sqrt() | scalar.Sqr():
                return self._raised(inputs[0], _EXPONENTS[type(op)])
            case scalar.Abs() | scalar.Sign():
                return self._magnitude_or_sign(inputs[0], isinstance(op, scalar.Sign))
            case scalar.Identity() | scalar.Cast() if x.dtype.startswith("float"):
                return self.read(inputs[0])
            case scalar.Second():
                return self.read(inputs[1]).broadcast_to(self.graph.shape(x))
            case scalar.Switch() if not self.graph.sources(inputs[0]):
                chosen = self.graph.value(inputs[0]) != 0
                return self.read(inputs[1]).where(chosen) + self.read(inputs[2]).where(~chosen)
            case scalar.Switch() if is_discrete_only(self.graph, inputs[0]):
                chosen, other = (self.whole(test(inputs[0], 0)) for test in (pt.neq, pt.eq))
                return chosen * self.read(inputs[1]) + other * self.read(inputs[2])
        return None

    def _raised(self, base: Variable, exponent: float) -> Form | None:
        form = self.read(base)
        if not form.is_monomial() or exponent == 0:
            return None
        if exponent < 0 and not np.all(sum(term.coefficient != 0 for term in form.terms)):
            return None
        return form.power(exponent) if exponent.is_integer() or self.has_positive_unknowns(form) else None

    def _magnitude_or_sign(self, operand: Variable, sign: bool) -> Form | None:
        form = self.read(operand)
        if not (form.is_monomial() and self.has_positive_unknowns(form)):
            return None
        if sign:
            return Form(form.shape, (Term(reduce(add, (np.sign(term.coefficient) for term in form.terms))),))
        return Form(
            form.shape, tuple(replace(term, coefficient=abs(term.coefficient)) for term in form.terms)
        )

    def has_positive_unknowns(self, form: Form) -> bool:
        """Whether no unknown of the form can be negative."""
        return all(map(self._is_positive, form.unknowns))

    def _is_positive(self, unknown: Variable) -> bool:
        if not is_random(unknown):
            return isinstance(scalar_op(unknown), scalar.Exp | scalar.Sigmoid | scalar.Softplus)
        return bool(np.all(Support(self.graph, unknown).box[0] >= 0)) and unknown.dtype.startswith("float")

    def _along_axes(self, x: Variable) -> Form | None:
        op, operand = x.owner.op, self.read(x.owner.inputs[0])
        axes = range(len(operand.shape))
        if any(map(self.graph.sources, x.owner.inputs[1:])):
            return None
        match op:
            case DimShuffle():
                return operand.transpose([None if axis == "x" else axis for axis in op.new_order])
            case Sum():
                return operand.sum(axes if op.axis is None else op.axis)
            case CumOp():
                return self._cumulative(x, operand, op.axis) if op.mode == "add" else None
            case Alloc():
                return operand.broadcast_to(self.graph.shape(x))
        return operand

    def _cumulative(self, x: Variable, form: Form, axis: int) -> Form | None:
        is_vector, length = len(form.shape) == 1, form.shape[axis]
        # Weights from a pm.Data could differ between chunks, whose statistics would then not add.
        may_weigh = not any(isinstance(part, SharedVariable) for part in upstream_values([x]))
        if not (is_vector and length <= _SHORT) and (summed := self.sums.of(form, axis, may_weigh)):
            return summed
        if not is_vector or length**2 > _MOST_SUMMANDS:
            return None
        return (Form.constant(np.tri(length)) * form.transpose([None, 0])).sum([1])

    def _inlined(self, x: Variable) -> Form:
        """Look inside an operation that wraps a graph, such as ``einsum``."""
        return self.read(inline_ofg_node(x.owner)[x.index])

    def _matrix_product(self, x: Variable) -> Form | None:
        left, right = map(self.read, x.owner.inputs)
        summands = prod(left.shape) * right.shape[-1] * _width(left) * _width(right)
        if summands > max(_MOST_SUMMANDS, 4 * prod(left.shape), 4 * prod(right.shape)):
            return None
        return left @ right

    def _chosen(self, x: Variable) -> Form | None:
        """``table[k]`` for a discrete unknown k, as the sum of each entry times whether it is the one."""
        table, index = x.owner.inputs
        length, form = self.graph.shape(table)[0], self.read(table)
        is_plain = (
            index.dtype != "bool" and indices(x.owner)[0] is index and is_discrete_only(self.graph, index)
        )
        if not (is_plain and form.unknowns and length <= _SHORT):
            return None
        trailing = [None] * (table.ndim - 1)
        is_entry = [pt.eq(index, k) | pt.eq(index, k - length) for k in range(length)]
        masks = [self.whole(mask).transpose([*range(index.ndim), *trailing]) for mask in is_entry]
        return reduce(add, (mask * form.take(np.full((1,) * index.ndim, k)) for k, mask in enumerate(masks)))

    def _rearranged(self, x: Variable) -> Form | None:
        """Run the operation on the positions of the elements, which shows where each one goes."""
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, MakeVector):
            return concatenate([self.read(i) for i in inputs])
        is_update = isinstance(op, IncSubtensor | AdvancedIncSubtensor)
        moved = len(inputs) if isinstance(op, Join) else 1 + is_update
        if (
            isinstance(op, Subtensor | AdvancedSubtensor)
            and len(inputs) == 2
            and self.graph.sources(inputs[1])
        ):
            return self._chosen(x)
        if any(map(self.graph.sources, inputs[moved:])) or (is_update and not op.set_instead_of_inc):
            return None
        forms = [self.read(i) for i in inputs[:moved]]
        ends = np.cumsum([prod(form.shape) for form in forms])
        positions = [
            np.arange(end - prod(f.shape), end).reshape(f.shape) for f, end in zip(forms, ends, strict=True)
        ]
        chosen = perform(x.owner, [*positions, *map(self.graph.value, inputs[moved:])])[x.index]
        return (forms[0].ravel() if moved == 1 else concatenate(forms)).take(np.asarray(chosen, np.intp))


def _width(form: Form) -> int:
    return sum(term.width for term in form.terms)


def _product(forms: list[Form]) -> Form | None:
    # Multiplying out two sums can square the work; scaling a sum cannot.
    if sum(_width(form) > 1 for form in forms) > 1 and prod(map(_width, forms)) > _MOST_TERMS:
        return None
    return reduce(mul, forms)
