"""For each known operation, which axes of its inputs become which axes of its output."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import pytensor.tensor as pt
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Cast
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, unflatten_index_variables

from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import is_random, op_of, operands, scalar_op

#: Each element of the output comes from the same element of every input.
ELEMENTWISE = (Elemwise, LogAddExp, XLogY, XLog1PY)
#: The output is the first input, perhaps broadcast; the other inputs are lengths or checks.
PASS_THROUGH = (ViewOp, SpecifyShape, CheckAndRaise, Alloc)


class Link(NamedTuple):
    """Two axes that are the same. An axis is (variable, position), and a dim's is (its length, -1)."""

    source: Hashable
    target: Hashable
    #: Whether element i of the target depends on no other element of the source than i.
    is_row_wise: bool


def links(node: Apply) -> list[Link] | None:
    """How an operation carries axes from its inputs to its output, or None if it is not in the table."""
    op, out = node.op, result_of(node)
    if is_random(out) and getattr(op, "ndims_params", None) is not None:
        return list(_random_links(node))
    if isinstance(op, (*ELEMENTWISE, TruncatedRV)):
        tensors = [x for x in operands_but_size(out) if axes(x)]
        return [link for x in tensors for link in _aligned(x, x.ndim, out, out.ndim)]
    if isinstance(op, PASS_THROUGH) and isinstance(first := node.inputs[0], pt.TensorVariable):
        lengths = node.inputs[1:] if isinstance(op, Alloc) else []
        return [
            *_aligned(first, first.ndim, out, out.ndim),
            *_sized(out, list(map(axis_counted_by, lengths))),
        ]
    if isinstance(op, DimShuffle):
        moves = enumerate(op.new_order)
        return [Link((node.inputs[0], old), (out, new), True) for new, old in moves if old != "x"]
    if isinstance(op, CAReduce | LogSumExp):
        kept = [k for k in range(node.inputs[0].ndim) if k not in _acted_on(node)]
        return [
            Link(axis, (out, kept.index(axis[1])), True) for axis in axes(node.inputs[0]) if axis[1] in kept
        ]
    if isinstance(op, Softmax | LogSoftmax | CumOp) and out.ndim == node.inputs[0].ndim:
        return [Link(axis, (out, axis[1]), axis[1] not in _acted_on(node)) for axis in axes(node.inputs[0])]
    if isinstance(op, Join):
        return [
            Link(axis, (out, axis[1]), True) for x in node.inputs for axis in axes(x) if axis[1] != op.axis
        ]
    if isinstance(op, Blockwise):
        return list(_signature_links(node, op.inputs_sig, op.outputs_sig[-1]))
    if isinstance(op, Dot):
        return list(_signature_links(node, ["ij", "jk"], "ik"))
    if isinstance(op, Subtensor | AdvancedSubtensor) and not _has_mask(node):
        return list(_index_links(node))
    return None


def result_of(node: Apply) -> Variable:
    """The last output that is an array; a distribution also gives its generator back, first or last."""
    return next((x for x in reversed(node.outputs) if isinstance(x.type, pt.TensorType)), node.outputs[-1])


def axes(x: Variable) -> list[tuple[Variable, int]]:
    """The axes of a tensor, but for those that only broadcast."""
    flags = x.type.broadcastable if isinstance(x.type, pt.TensorType) else ()
    return [(x, position) for position, broadcasts in enumerate(flags) if not broadcasts]


def operands_but_size(x: Variable) -> list[Variable]:
    """The inputs of an operation, without the ``size`` of a distribution, which follows the rows."""
    op = op_of(x)
    has_size = is_random(x) and getattr(op, "ndims_params", None) is not None
    size = op.size_param(x.owner) if has_size else None
    if is_random(x) and not has_size:  # Without a signature, as for Truncated, it is the vector of lengths.
        size = next((i for i in operands(x) if _axis_at(i, 0)), None)
    return [operand for operand in operands(x) if operand is not size]


def indices(node: Apply) -> tuple[Variable | slice, ...]:
    """What stands between the brackets of an indexing operation."""
    return unflatten_index_variables(node.inputs[1:], node.op.idx_list)


def integer_indices(node: Apply) -> list[tuple[Variable, int]]:
    """The integer indices of an indexing operation, each with the axis that it picks from."""
    if not isinstance(node.op, Subtensor | AdvancedSubtensor) or _has_mask(node):
        return []
    return [(index, position) for position, index in enumerate(indices(node)) if not isinstance(index, slice)]


def axis_counted_by(length: Variable) -> Hashable | None:
    """The axis whose length this scalar is, if any."""
    node = length.owner
    if node is None:
        is_length = isinstance(length, SharedVariable) and length.type == pt.lscalar
        return (length, -1) if is_length else None
    if isinstance(node.op, Shape_i):
        return node.inputs[0], node.op.i
    if isinstance(node.op, DimShuffle | CheckAndRaise) or isinstance(scalar_op(length), Cast):
        return axis_counted_by(node.inputs[0])
    if isinstance(node.op, Subtensor) and length.ndim == 0 and isinstance(node.inputs[-1], Constant):
        return _axis_at(node.inputs[0], int(node.inputs[-1].data))
    return None


def _axis_at(shape: Variable, position: int) -> Hashable | None:
    """The axis whose length is one element of a vector, if any."""
    op = shape.owner.op if shape.owner else None
    if isinstance(op, Shape):
        return shape.owner.inputs[0], position % shape.owner.inputs[0].ndim
    if isinstance(op, MakeVector) and position < len(shape.owner.inputs):
        return axis_counted_by(shape.owner.inputs[position])
    if isinstance(op, SpecifyShape) or isinstance(scalar_op(shape), Cast):
        return _axis_at(shape.owner.inputs[0], position)
    return None


def _has_mask(node: Apply) -> bool:
    return any(getattr(index, "dtype", None) == "bool" for index in indices(node))


def _acted_on(node: Apply) -> list[int]:
    """The positions that an operation's ``axis`` names."""
    ndim, axis = node.inputs[0].ndim, node.op.axis
    return (
        list(range(ndim)) if axis is None else [k % ndim for k in ([axis] if isinstance(axis, int) else axis)]
    )


def _random_links(node: Apply) -> Iterator[Link]:
    op, out = node.op, result_of(node)
    batch = out.ndim - op.ndim_supp
    for x, core in zip(op.dist_params(node), op.ndims_params, strict=False):
        if isinstance(x.type, pt.TensorType):
            yield from _aligned(x, x.ndim - core, out, batch)
            if core and x.ndim and op.ndim_supp and not x.type.broadcastable[-1]:
                yield Link((x, x.ndim - 1), (out, out.ndim - 1), False)
    size = op.size_param(node)
    if size is not None and isinstance(size.type, pt.TensorType):
        yield from _sized(out, [_axis_at(size, position) for position in range(batch)])
    yield from (Link((out, position), (out, position), False) for position in range(batch, out.ndim))


def _signature_links(node: Apply, inputs: Sequence[Sequence[str]], output: Sequence[str]) -> Iterator[Link]:
    out = result_of(node)
    named = {name: (out, out.ndim - len(output) + position) for position, name in enumerate(output)}
    for x, core in zip(node.inputs, inputs, strict=True):
        batch = x.ndim - len(core)
        yield from _aligned(x, batch, out, out.ndim - len(output))
        for position, name in enumerate(core, start=batch):
            is_product = isinstance(getattr(node.op, "core_op", node.op), Dot)
            if not x.type.broadcastable[position]:
                yield Link(
                    (x, position), named.setdefault(name, (x, position)), is_product and name in output
                )


def _index_links(node: Apply) -> Iterator[Link]:
    x, out, items = node.inputs[0], node.outputs[0], indices(node)
    picks = integer_indices(node)
    width = max((index.type.ndim for index, _ in picks), default=0)
    positions = [position for _, position in picks]
    # As in NumPy, the indices' axes stand where the indices do if these are adjacent, else first.
    start = positions[0] if picks and positions[-1] - positions[0] < len(picks) else 0
    for index, _ in picks:
        if index.type.ndim:
            yield from _aligned(index, index.ndim, out, start + width)
    sliced = [position for position in range(x.ndim) if position not in positions]
    for rank, position in enumerate(sliced):
        is_whole = position >= len(items) or items[position] == slice(None)
        # A lag keeps the rows of a vector, but a few columns of a matrix are another axis.
        if is_whole or (position == 0 and not StaticEvaluator().sources(x)):
            yield Link((x, position), (out, rank + (width if rank >= start else 0)), is_whole)


def _aligned(x: Variable, stop: int, out: Variable, out_stop: int) -> Iterator[Link]:
    """Broadcast the first ``stop`` axes of ``x`` against the first ``out_stop`` of ``out``."""
    for _, position in axes(x):
        if position < stop and position + out_stop >= stop:
            yield Link((x, position), (out, position + out_stop - stop), True)


def _sized(out: Variable, sources: Sequence[Hashable | None]) -> Iterator[Link]:
    return (Link(source, (out, position), False) for position, source in enumerate(sources) if source)
