"""Evaluating PyTensor graphs, and finding their shapes, in double precision and without compiling.

Compiling takes seconds, and these graphs run only a few times. PyTensor also stores ``3`` as an int8 and
takes its reciprocal or log-gamma in float32, which would cost an exact answer nine digits.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial, reduce
from threading import RLock
from typing import Any

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Second
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.linalg import Cholesky, SolveTriangular
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.utils import import_func_from_string
from scipy.special import gammaln

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.nodes import inputs_first, is_random, scalar_op, value_inputs

#: From the values of a node's operands to those of its outputs.
type NodeFunction = Callable[[Sequence[Any]], Sequence[Any]]


def _log_gamma(x: Array) -> Array:
    """Many small counts are looked up in a table, as half of a Poisson likelihood's time would go here."""
    x = np.asarray(x)
    if x.dtype.kind == "i" and x.size > 100 and x.min() >= 0 and (top := x.max()) < x.size:
        return gammaln(np.arange(top + 1.0))[x]
    return np.asarray(gammaln(x.astype(float, copy=False)))


def _clip(x: Array, low: Array, high: Array) -> Array:
    """Unlike in ``np.clip``, the lower bound wins. An open-ended ``pm.Censored`` relies on that."""
    return np.where(x < low, low, np.minimum(x, high))


# For these, PyTensor names no NumPy function, or a slow one.
_ARRAY_FUNCTIONS: dict[type, Callable[..., Array]] = {
    scalar.Add: lambda *terms: reduce(np.add, terms),
    scalar.Mul: lambda *factors: reduce(np.multiply, factors),
    scalar.Cast: np.asarray,
    scalar.Identity: np.asarray,
    scalar.Clip: _clip,
    scalar.Second: lambda like, x: np.broadcast_arrays(like, x)[1],
    scalar.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))),  # logaddexp is far slower.
    scalar.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    scalar.Log1mexp: lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
}
_STATELESS_MODULES = ("pytensor.tensor", "pytensor.raise_op", "pymc.logprob")
_ONE_AT_A_TIME = RLock()
_WIDEST = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_, "c": np.complex128}


def widen(value: Any) -> Any:
    """Numbers as 64 bits; anything else as it is."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _WIDEST:
        return value.astype(_WIDEST[value.dtype.kind], copy=False)
    return value


def stored_value(variable: Variable) -> Any:
    """The value of a constant or of a ``pm.Data``."""
    value = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
    # pm.set_data masks NaN, and NumPy would then skip those cells, or use whatever lies under a mask.
    return widen(value.astype(float).filled(np.nan) if np.ma.is_masked(value) else value)


def perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of one node for the given input values."""
    op = node.op
    if isinstance(op, RNGConsumerOp):
        raise NotConjugateError(
            f"The model draws random numbers outside its named variables ({op}), as a minibatch or a bare "
            ".dist() does. Pass all the rows, and name every random variable."
        )
    if isinstance(op, OpFromGraph):
        return compile_graph(op.inner_inputs, op.inner_outputs)(*inputs)
    if isinstance(op, Scan):
        # A loop is compiled for its own types. It advances only a copy of a generator, so it gets a new one.
        inputs = [
            np.random.default_rng(value.integers(2**63))
            if isinstance(value, np.random.Generator)
            else x.type.filter(value, allow_downcast=True)
            for x, value in zip(node.inputs, inputs, strict=True)
        ]
    if isinstance(op, Elemwise) and (function := elementwise_function(node)):
        with np.errstate(all="ignore"):
            return [function(*inputs)]
    if isinstance(op, Blockwise) and (result := _batched_linear_algebra(op.core_op, inputs)) is not None:
        return [result]
    return [widen(output) for output in _run_thunk(node, inputs)]


def elementwise_function(node: Apply) -> Callable[..., Array] | None:
    """An elementwise operation as a NumPy function that works in 64 bits, if there is one."""
    op = node.op.scalar_op
    if isinstance(op, scalar.GammaLn):
        return _log_gamma
    function = _ARRAY_FUNCTIONS.get(type(op))
    if function is None and (spec := getattr(op, "nfunc_spec", None)) and spec[1:] == (op.nin, 1):
        function = import_func_from_string(spec[0])
    if function is None:
        return None
    dtype = _WIDEST[np.dtype(node.outputs[0].dtype).kind]
    # Booleans add up as integers, and integers are divided as floats; a condition stays as it is.
    narrow = {"f": "biu", "i": "b"}.get(np.dtype(dtype).kind, "")
    first = isinstance(op, scalar.Switch | scalar.Second)

    def apply(*operands: Any) -> Array:
        arrays = map(np.asarray, operands[first:])
        widened = (x.astype(dtype) if x.dtype.kind in narrow else x for x in arrays)
        return np.asarray(function(*operands[:first], *widened), dtype)

    return apply


def _batched_linear_algebra(op: Any, inputs: Sequence[Array]) -> Array | None:
    """The two steps of an MvNormal's logp, for which PyTensor would loop over rows and nodes in Python."""
    if isinstance(op, Cholesky) and op.lower:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(inputs[0])
    if isinstance(op, SolveTriangular) and op.lower and op.b_ndim == 1 and not op.unit_diagonal:
        matrix, right = inputs
        solved = np.zeros(np.broadcast_shapes(matrix.shape[:-1], right.shape))
        with np.errstate(all="ignore"):
            for k in range(solved.shape[-1]):
                known = np.vecdot(matrix[..., k, :k], solved[..., :k])
                solved[..., k] = (right[..., k] - known) / matrix[..., k, k]
        return solved
    return None


def is_stateless(op: Any) -> bool:
    """Whether threads may run it at once. A loop keeps storage between calls, and a user's code anything."""
    core = getattr(op, "core_op", op)
    is_loop = isinstance(op, Blockwise) and not (op.gufunc_spec or getattr(core, "gufunc_spec", None))
    return type(core).__module__.startswith(_STATELESS_MODULES) and not (is_loop or hasattr(core, "fgraph"))


def _run_thunk(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    storage = {variable: [value] for variable, value in zip(node.inputs, inputs, strict=True)}
    storage |= {variable: [None] for variable in node.outputs}
    computed = {variable: [variable in node.inputs] for variable in storage}
    with nullcontext() if is_stateless(node.op) else _ONE_AT_A_TIME:
        node.op.make_thunk(node, storage, computed, [], impl="py")()
    return [storage[variable][0] for variable in node.outputs]


def compile_graph(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    stored: Callable[[Variable], Any] = stored_value,
    step_of: Callable[[Apply, Mapping[Variable, Any]], NodeFunction] | None = None,
) -> Callable[..., list[Any]]:
    """A function from values of ``inputs``, which may be any variables of the graph, to ``outputs``.

    Whatever does not depend on the inputs is computed once, here. ``step_of`` says how to run a node, given
    the values that are fixed; by default with ``perform``.
    """
    varying = set(inputs)
    fixed: dict[Variable, Any] = {}
    steps: list[tuple[Apply, NodeFunction]] = []
    for node in toposort(outputs, blockers=inputs):
        fixed |= {x: stored(x) for x in node.inputs if x.owner is None and x not in varying}
        step = step_of(node, fixed) if step_of else partial(perform, node)
        if varying.isdisjoint(node.inputs):
            fixed.update(zip(node.outputs, step([fixed[x] for x in node.inputs]), strict=True))
        else:
            varying.update(node.outputs)
            steps.append((node, step))
    fixed |= {x: stored(x) for x in outputs if x.owner is None and x not in varying}
    last_use = {x: node for node, _ in steps for x in node.inputs} | dict.fromkeys(outputs)
    fixed = {x: value for x, value in fixed.items() if x in last_use}

    def evaluate(*arguments: Any) -> list[Any]:
        values = fixed | dict(zip(inputs, map(widen, arguments), strict=True))
        for node, step in steps:
            values.update(zip(node.outputs, step([values[x] for x in node.inputs]), strict=True))
            for x in node.inputs:
                if last_use[x] is node:
                    values.pop(x, None)
        return [values[x] for x in outputs]

    return evaluate


@lru_cache(maxsize=256)
def _length_constant(length: int) -> Variable:
    """Making a constant is slow, and every chunk of a table asks for the same few."""
    return pt.constant(length, dtype="int64")


class StaticEvaluator:
    """What is known before any variable is drawn: ancestry, shapes and constants.

    It remembers its answers, for one set of data. ``data`` overrides ``pm.Data`` values by name.
    """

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
