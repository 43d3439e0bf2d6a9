"""One node of a graph as a NumPy function of operands that may have a leading axis of points."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from threading import Lock
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All, Dot, Max, Sum
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import compile_graph, elementwise_function, perform, stored_value, widen
from bayes_ppl.graph.nodes import core_op, scalar_op
from bayes_ppl.graph.pymc_internals import CheckParameterValue
from bayes_ppl.graph.whitening import Whitening

#: Takes the values of a node's operands, and gives those of its outputs.
type Step = Callable[..., Sequence[Array]]

# NumPy is slow along a last axis that is shorter than this.
_SHORT_AXIS = 16
# Up to this many whole numbers may be a shape.
_MOST_AXES = 8
_REDUCTIONS: dict[type, np.ufunc] = {Sum: np.add, All: np.logical_and, Max: np.maximum}


def batched_step(node: Apply, known: Mapping[Variable, Any], shape_of: Callable[[Variable], Any]) -> Step:
    """The operands in ``known`` are the same at every point; the others, and the outputs, have the axis."""
    function = _common_rule(node, known, shape_of)
    if function:
        return lambda *operands: (function(*operands),)
    return _looped(node, known) if isinstance(node.op, Scan) else _by_pytensor(node, known)


def _common_rule(
    node: Apply, known: Mapping[Variable, Any], shape_of: Callable[[Variable], Any]
) -> Callable[..., Array] | None:
    """The operations of most log densities. PyTensor's own vectorising takes longer than they run."""
    op, out = node.op, node.outputs[0]
    first, *others = node.inputs
    if isinstance(scalar_op(out), scalar.Second):
        shape = shape_of(out)
        return lambda _, x: np.broadcast_to(x, (len(x), *shape))
    if isinstance(op, Alloc) and all(length in known for length in others):
        shape, padding = shape_of(out), (None,) * (out.ndim - first.ndim)
        return lambda x, *_: np.broadcast_to(x[:, *padding], (len(x), *shape))
    if scalar_op(out):
        function = elementwise_function(node)
        if function and out.ndim > 1 and shape_of(out)[-1] < min(_SHORT_AXIS, shape_of(out)[-2]):
            return _transposed(
                function, [np.asarray(known[x].mT, order="C") if x in known else None for x in node.inputs]
            )
        return function
    if isinstance(op, SpecifyShape | ScalarFromTensor | TensorFromScalar) and first not in known:
        return lambda x, *_: x
    if isinstance(op, DimShuffle):
        order = [0, *(axis + 1 for axis in (*op.shuffle, *op.drop))]
        index = (slice(None), *(None if axis == "x" else slice(None) for axis in op.new_order))
        dropped = (0,) * len(op.drop)
        return lambda x: x.transpose(order)[*index, *dropped]
    if reducer := _REDUCTIONS.get(type(op)):
        axes = tuple(axis + 1 for axis in (range(first.ndim) if op.axis is None else op.axis))
        return lambda x: reducer.reduce(x, axes)
    if isinstance(op, Whitening):
        return op.whiten
    if isinstance(op, MakeVector):
        return lambda *elements: np.stack(np.broadcast_arrays(*elements), axis=1)
    if isinstance(op, Join):
        return lambda *parts: _joined(parts, op.axis - out.ndim, out.ndim)
    if isinstance(op, CheckAndRaise):
        return _checked(node, known)
    if isinstance(op, AdvancedSubtensor) and op.idx_list == (0,) and others[0] in known:
        return None if others[0].dtype == "bool" else lambda x, index: x.take(index, axis=1)
    if (
        isinstance(op, AdvancedIncSubtensor)
        and op.set_instead_of_inc
        and known.keys() >= {first, *others[1:]}
    ):
        # Setting positions shows where each element of the result comes from, as in a packed triangle.
        base, size = known[first], shape_of(others[0])
        positions = np.arange(np.prod(size)).reshape(size), np.full(base.shape, -1)
        [source] = perform(node, [*positions[::-1], *(known[x] for x in others[1:])])
        return lambda _, x, *__: np.where(source < 0, base, x.reshape(len(x), positions[0].size)[:, source])
    if isinstance(core_op(out), Dot) and first in known and out.ndim == 2:
        # One large product instead of a small one for each point.
        return lambda matrix, x: np.tensordot(x, matrix, (1, 1)).mT
    return None


def _transposed(function: Callable[..., Array], known: Sequence[Array | None]) -> Callable[..., Array]:
    """The function, with a result whose short last axis lies second to last in memory."""
    return lambda *operands: (
        function(*(x.mT if fixed is None else fixed for x, fixed in zip(operands, known, strict=True))).mT
    )


def _joined(parts: Sequence[Array], axis: int, ndim: int) -> Array:
    """``axis`` counts from the end. It is often short, as in a mixture, so it comes early in memory."""
    points = np.broadcast_shapes(*(x.shape[:-ndim] for x in parts))
    moved = [np.broadcast_to(x, points + x.shape[-ndim:]).swapaxes(axis, 1) for x in parts]
    shape = (*points, sum(x.shape[1] for x in moved), *moved[0].shape[2:])
    return np.concatenate(moved, axis=1, out=np.empty(shape, np.result_type(*parts))).swapaxes(axis, 1)


def _checked(node: Apply, known: Mapping[Variable, Any]) -> Callable[..., Array]:
    """A failed check of a parameter makes the log density -inf at that point; any other makes it unknown."""
    op, out = node.op, node.outputs[0]
    failed = -np.inf if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf else np.nan

    def check(value: Array, *conditions: Array) -> Array:
        holds = np.asarray(reduce(np.logical_and, conditions))
        holds = holds.reshape(holds.shape + (1,) * out.type.ndim)
        if holds.all() or not out.dtype.startswith("float"):
            if node.inputs[0] not in known:
                return value
            return np.broadcast_to(value, np.broadcast_shapes(holds.shape, np.shape(value)))
        return np.where(holds, value, failed)

    return check


def _stand_ins(node: Apply, known: Mapping[Variable, Any]) -> tuple[list[Variable], list[Variable]]:
    """Fresh inputs for the operands, and the node's outputs on them."""
    inputs, operands = [], []
    for x in node.inputs:
        value: Any = known.get(x)
        is_layout = x in known and "int" in getattr(x, "dtype", "") and np.size(value) <= _MOST_AXES
        if isinstance(x, Constant):
            fresh = operand = x
        elif is_layout:  # Vectorising needs to see axes and lengths.
            fresh = operand = x.type.make_constant(x.type.filter(value, allow_downcast=True))
        elif isinstance(x.type, scalar.ScalarType):
            operand = pt.scalar_from_tensor(fresh := pt.scalar(dtype=x.dtype))
        else:
            fresh = operand = x.type()
        inputs.append(fresh)
        operands.append(operand)
    return inputs, node.clone_with_new_inputs(operands, strict=False).outputs


def _by_pytensor(node: Apply, known: Mapping[Variable, Any]) -> Step:
    inputs, outputs = _stand_ins(node, known)
    varying = [position for position, x in enumerate(node.inputs) if x not in known]
    batched = {
        inputs[i]: pt.tensor(dtype=inputs[i].dtype, shape=(None, *inputs[i].type.shape)) for i in varying
    }
    fixed = {fresh: known[x] for fresh, x in zip(inputs, node.inputs, strict=True) if x in known}
    function = compile_graph(
        list(batched.values()),
        vectorize_graph(outputs, batched),
        lambda x: fixed[x] if x in fixed else stored_value(x),
    )
    return lambda *operands: function(*(operands[i] for i in varying))


def _looped(node: Apply, known: Mapping[Variable, Any]) -> Step:
    """A loop is worth compiling. It then runs once for each point."""
    inputs, outputs = _stand_ins(node, known)
    passed = [position for position, x in enumerate(inputs) if not isinstance(x, Constant)]
    function = pytensor.function(
        [inputs[i] for i in passed], outputs, on_unused_input="ignore", allow_input_downcast=True
    )
    lock = Lock()  # A compiled function keeps its arguments in itself.
    varies = [node.inputs[i] not in known for i in passed]

    def run(*operands: Array) -> list[Array]:
        used = [(operands[i], vary) for i, vary in zip(passed, varies, strict=True)]
        count = next(len(x) for x, vary in used if vary)
        with lock:
            results = [function(*(x[point] if vary else x for x, vary in used)) for point in range(count)]
        return [widen(np.stack(values)) for values in zip(*results, strict=True)]

    return run
