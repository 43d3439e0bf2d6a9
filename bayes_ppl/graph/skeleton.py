"""A log density split into its structure, which is compiled, and its numbers, which are passed in.

The compiler is given the ``Skeleton`` and nothing else. So code cached under a skeleton holds no number
of any model, and cannot be stale.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph, Op
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, Split
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.symbolic import FusibleSymbolicOp

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.links import LogNormalCdf, with_compilable_links
from bayes_ppl.graph.logp import is_formula_constant
from bayes_ppl.graph.nodes import inputs_first, is_random, rewritten, scalar_op, value_inputs

# The length of an axis this short may be compiled in. A longer axis is taken to hold rows of data.
_SMALL = 32
# PyMC marks a Cholesky factor with these, so that it is not factorised again.
_MATRIX_TAGS = ("lower_triangular", "upper_triangular", "symmetric", "psd")


@dataclass(frozen=True)
class Literal:
    """A constant that is part of the structure, such as the 2 of a square."""

    type: Any
    data: Hashable


@dataclass(frozen=True)
class Template:
    """An operation such as softmax, which builds its inner graph anew for whatever shapes it is given."""

    kind: type[FusibleSymbolicOp]
    properties: tuple[tuple[str, Hashable], ...]

    def make_node(self, *operands: Variable) -> Apply:
        return self.kind(**dict(self.properties))(*operands, return_list=True)[0].owner


# A graph of only these runs as fast without knowing its lengths, so one compilation serves all lengths.
_INDIFFERENT_TO_SHAPES = (
    *(Elemwise, DimShuffle, CAReduce, Dot, Template),
    *(Subtensor, AdvancedSubtensor, Alloc, Join, MakeVector, SpecifyShape),
    *(CheckAndRaise, ScalarFromTensor, ViewOp),
)


@dataclass(frozen=True)
class Step:
    """An operand is a literal, an input ``(-1, position)``, or an output ``(step, position)``."""

    op: Op | Template
    operands: tuple[Literal | tuple[int, int], ...]
    output_types: tuple[Any, ...]
    exact_types: tuple[Any, ...] | None  # Of the operands, for an operation that was built for just those.
    tags: tuple[str, ...]


@dataclass(frozen=True)
class Skeleton:
    """The last step gives the log density; the first ``n_free`` inputs are the parameters."""

    input_types: tuple[pt.TensorType, ...]
    n_free: int
    steps: tuple[Step, ...]

    def build(self, inputs: Sequence[Variable] = ()) -> tuple[list[Variable], Variable]:
        """A new graph with this structure, by default on new inputs: its inputs and its output."""
        made = {-1: list(inputs) or [type_() for type_ in self.input_types]}
        for position, step in enumerate(self.steps):
            operands = [
                x.type.make_constant(x.data) if isinstance(x, Literal) else made[x[0]][x[1]]
                for x in step.operands
            ]
            if step.exact_types:
                operands = list(map(_as_type, operands, step.exact_types))
            made[position] = list(
                map(_broadcastable_as, step.op.make_node(*operands).outputs, step.output_types)
            )
            vars(made[position][0].tag).update(dict.fromkeys(step.tags, True))
        return made[-1], made[len(self.steps) - 1][0]

    def is_scalar(self, position: int) -> bool:
        """Whether an input is passed as a plain number. Numba compiles each array argument slowly."""
        return position >= self.n_free and all(self.input_types[position].broadcastable)

    def with_gradient(self, check_bounds: bool) -> FunctionGraph:
        """The log density and its slope in each parameter, rewritten for Numba as PyMC would."""
        types = self.input_types
        inputs = [scalar.ScalarType(x.dtype)() if self.is_scalar(k) else x() for k, x in enumerate(types)]
        _, logp = self.build([pt.atleast_Nd(x, n=type_.ndim) for x, type_ in zip(inputs, types, strict=True)])
        [logp] = rewritten([logp], {}, rebuild=with_compilable_links)
        logp = rewrite_graph(logp, include=["canonicalize", "stabilize"])
        slopes = pytensor.grad(logp, inputs[: self.n_free], disconnected_inputs="ignore")
        checks = "local_check_parameter_to_ninf_switch" if check_bounds else "local_remove_check_parameter"
        mode = get_mode("NUMBA").including(checks)
        return pytensor.function(inputs, [logp, *slopes], mode=mode, on_unused_input="ignore").maker.fgraph


def split_numbers(
    logp: Variable, parameters: Sequence[Variable], graph: StaticEvaluator
) -> tuple[Skeleton, list[Array]]:
    """The structure of a log density, and the values of everything in it that no parameter affects.

    The ``parameters`` are inputs of the ``graph``.
    """
    splitter = _Splitter(logp, parameters, graph, keeps_shapes=False)
    if not all(
        isinstance(getattr(step.op, "core_op", step.op), _INDIFFERENT_TO_SHAPES) for step in splitter.steps
    ):
        # Transforms and linear algebra simplify only when sizes are known, and run several times faster.
        splitter = _Splitter(logp, parameters, graph, keeps_shapes=True)
    return Skeleton(tuple(splitter.types), len(parameters), tuple(splitter.steps)), splitter.numbers


class _Splitter:
    def __init__(
        self, logp: Variable, parameters: Sequence[Variable], graph: StaticEvaluator, keeps_shapes: bool
    ) -> None:
        self.graph, self._keeps_shapes = graph, keeps_shapes
        self.types = [x.type if keeps_shapes else _loose(x.type) for x in parameters]
        self.numbers: list[Array] = []
        self.steps: list[Step] = []
        self.places: dict[Variable, tuple[int, int]] = {x: (-1, i) for i, x in enumerate(parameters)}
        self._inputs: dict[tuple[Variable, pt.TensorType], tuple[int, int]] = {}
        for x in inputs_first(logp, self._needed, self.places):
            self._add(x)

    def _needed(self, x: Variable) -> list[Variable]:
        """The operands that must be placed before ``x``."""
        same = self._same_as(x)
        return [i for i in (value_inputs(x) if same is None else [same]) if self._is_computed(i)]

    def _add(self, x: Variable) -> None:
        if (same := self._same_as(x)) is not None:
            self.places[x] = self.places[same]
            return
        if is_random(x):
            raise NotImplementedError("the log density draws random numbers")
        node = x.owner
        core = getattr(node.op, "core_op", getattr(node.op, "scalar_op", node.op))
        package = type(core).__module__.partition(".")[0]
        if package not in ("pytensor", "pymc") and not isinstance(core, LogNormalCdf):
            raise NotImplementedError(f"{core} may hold numbers of its own")
        operands = tuple(self._operand(node, position) for position in range(len(node.inputs)))
        op, exact = node.op, None
        if isinstance(op, FusibleSymbolicOp):
            op = Template(type(op), tuple((name, getattr(op, name)) for name in getattr(op, "__props__", ())))
        elif isinstance(core, HasInnerGraph):
            exact = tuple(i.type for i in node.inputs)
        self.places |= {out: (len(self.steps), out.index) for out in node.outputs}
        tags = tuple(tag for tag in _MATRIX_TAGS if getattr(node.outputs[0].tag, tag, False))
        self.steps.append(Step(op, operands, tuple(_loose(out.type) for out in node.outputs), exact, tags))

    def _is_computed(self, x: Variable) -> bool:
        """Only tensors can be passed in, so a known index or condition is computed from one."""
        return bool(self.graph.sources(x)) or (x.owner is not None and not isinstance(x.type, pt.TensorType))

    def _same_as(self, x: Variable) -> Variable | None:
        """The operand that ``x`` merely passes on. Constant folding would have found these."""
        op, (first, *others) = x.owner.op, x.owner.inputs or [None]
        same, varies = None, self.graph.sources
        if isinstance(op, ViewOp | SpecifyShape | Alloc):
            same = first
        elif isinstance(op, CheckAndRaise) and not any(map(varies, others)):
            same = first if all(map(self.graph.value, others)) else None
        elif isinstance(scalar_op(x), scalar.Switch) and not varies(first):
            # The branch not taken may hold an infinite bound, which would spoil the gradient.
            is_settled = all(first.type.broadcastable) and all(map(varies, others))
            same = others[0 if self.graph.value(first).item() else 1] if is_settled else None
        if same is None or not varies(same):
            return None
        return same if _loose(same.type) == _loose(x.type) else None

    def _operand(self, node: Apply, position: int) -> Literal | tuple[int, int]:
        x = node.inputs[position]
        if position == 0 and isinstance(scalar_op(node.outputs[0]), scalar.Second):  # Only its shape counts.
            x = x.type.make_constant(np.zeros(self.graph.shape(x), x.dtype))
        if x in self.places:
            return self.places[x]
        if type(x.type) is not pt.TensorType:
            if not isinstance(x, Constant) or not isinstance(x.data, Hashable):
                raise NotImplementedError(f"{x} is no dense array")
            return Literal(x.type, x.data)
        value = np.asarray(self.graph.value(x))
        if scalar_op(node.outputs[0]) and any(i.dtype.startswith("float") for i in node.inputs):
            is_condition = isinstance(node.op.scalar_op, scalar.Switch) and position == 0
            value = value != 0 if is_condition else value.astype(float, copy=False)  # So 1 and 0.5 are alike.
        is_single = all(x.type.broadcastable)
        type_ = _loose(x.type).clone(dtype=value.dtype.name)
        if self._keeps_shapes:
            type_ = type_.clone(shape=[n if n and n <= _SMALL else None for n in x.type.shape])
            if _is_layout(node, position, value):
                return Literal(type_.clone(shape=value.shape), _nested_tuples(value))
        if is_single and (is_formula_constant(x) or _is_structural(node, position, value.item())):
            return Literal(type_, _nested_tuples(value))
        # PyTensor merges equal constants, so single numbers are never shared: Beta(1, 1) is like Beta(2, 3).
        if is_single or (x, type_) not in self._inputs:
            self._inputs[x, type_] = -1, len(self.types)
            self.types.append(type_)
            self.numbers.append(np.asarray(value, order="C"))
        return self._inputs[x, type_]


def _is_layout(node: Apply, position: int, value: Array) -> bool:
    """Whether an operand gives sizes, a few positions, or an empty array to fill."""
    if isinstance(node.op, Reshape | Split) and position:
        return True
    if (
        scalar_op(node.outputs[0])
        or None in node.inputs[position].type.shape
        or not 0 < value.size <= _SMALL**2
    ):
        return False
    return not value.any() or (value.dtype.kind == "i" and value.size <= _SMALL and value.max() <= _SMALL)


def _is_structural(node: Apply, position: int, number: float) -> bool:
    """Whether PyTensor must see this number to rewrite, say, ``log(1 - sigmoid(x))`` into a stable form."""
    match scalar_op(node.outputs[0]):
        case scalar.Pow():
            return position == 1 and number in (-2, -1, -0.5, 0.5, 2, 3)
        case scalar.Add():
            return number == 1
        case scalar.Mul():
            return number == -1 and node.inputs[position].type.dtype == "int8"
        case scalar.Sub() | scalar.TrueDiv():
            return number == 1 and (
                position == 0 or isinstance(scalar_op(node.inputs[0]), scalar.Exp | scalar.Add)
            )
        case scalar.Switch():
            is_computed = scalar_op(node.inputs[position]) is not None  # Then it may vary with the data.
            return position > 0 and number in (0, -np.inf) and not is_computed
    return False


def _nested_tuples(value: Array) -> Hashable:
    return tuple(map(_nested_tuples, value)) if value.ndim else value.item()


def _loose(type_: Any) -> Any:
    """The type of arrays of any length that broadcast alike."""
    if not isinstance(type_, pt.TensorType):
        return type_
    dtype = {"f": "float64", "i": "int64", "u": "int64"}.get(np.dtype(type_.dtype).kind, type_.dtype)
    return pt.TensorType(dtype, [1 if broadcasts else None for broadcasts in type_.broadcastable])


def _broadcastable_as(x: Variable, type_: Any) -> Variable:
    if not isinstance(type_, pt.TensorType) or x.type.broadcastable == type_.broadcastable:
        return x
    return pt.specify_shape(x, type_.shape)


def _as_type(x: Variable, type_: Any) -> Variable:
    return type_.filter_variable(x.astype(type_.dtype)) if isinstance(type_, pt.TensorType) else x
