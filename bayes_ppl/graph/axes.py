"""Which axes of a model's expressions are one and the same, such as the rows of x, mu and y.

Equal lengths do not tell: three rows and three groups are different axes. The operations do.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Cast
from pytensor.tensor.basic import Alloc, ARange, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, unflatten_index_variables
from scipy.cluster.hierarchy import DisjointSet

from bayes_ppl.graph.nodes import is_random, scalar_op
from bayes_ppl.graph.static import StaticEvaluator

# An axis is (variable, position); a dim's own length is (its shared variable, -1).
type Link = tuple[Hashable, Hashable, bool]  # Two axes, and whether element i depends on element i alone.


class SameAxes:
    """Groups the axes of a model; ``of(variable, position)`` names the group."""

    def __init__(self, model: pm.Model) -> None:
        self._groups = DisjointSet()
        self._graph = StaticEvaluator()
        self._mixed: list[Hashable] = []
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        self.density_nodes = list(toposort([*model.basic_RVs, *model.potentials, *values]))
        in_density = set(self.density_nodes)
        for node in toposort([*model.named_vars.values(), *values]):
            self._read(node, in_density=node in in_density)
        for rv, value in zip(model.observed_RVs, values, strict=True):
            for position in range(rv.ndim):
                self._join((rv, position), (value, position))
        self._dims = {dim: _length_source(length) or dim for dim, length in model.dim_lengths.items()}
        for name, dims in model.named_vars_to_dims.items():
            for position, dim in enumerate(dims or ()):
                if dim in self._dims:
                    self._join((model.named_vars[name], position), self._dims[dim])

    def of(self, variable: Variable, position: int) -> Hashable:
        """The group of one axis of an expression."""
        return self._find((variable, position))

    def dims(self, group: Hashable) -> list[str]:
        """The names of the dims in a group."""
        return [dim for dim, axis in self._dims.items() if self._find(axis) == group]

    def members(self, group: Hashable) -> list[tuple[Variable, int]]:
        """Every expression that lies along a group, with the position of that axis."""
        return [axis for axis in self._groups.subset(group) if isinstance(axis, tuple) and axis[1] >= 0]

    def is_mixed(self, group: Hashable) -> bool:
        """Whether the density combines elements along a group, as a mean, a lag or an index does."""
        return any(self._find(axis) == group for axis in self._mixed)

    def _find(self, axis: Hashable) -> Hashable:
        self._groups.add(axis)
        return self._groups[axis]

    def _join(self, first: Hashable, second: Hashable) -> None:
        self._groups.merge(self._find(first), self._find(second))

    def _read(self, node: Apply, *, in_density: bool) -> None:
        out = node.outputs[-1]
        if isinstance(node.op, Shape | Shape_i) or not isinstance(out.type, pt.TensorType):
            return
        links = list(_links(node, self._graph))
        for first, second, _ in links:
            self._join(first, second)
        if in_density:
            kept = {first for first, _, elementwise in links if elementwise}
            self._mixed += [axis for x in _tensors(node.inputs) for axis in _axes(x) if axis not in kept]
            if isinstance(node.op, ARange) or (scalar_op(out) and out.dtype.startswith("float")):
                self._mixed += filter(None, map(_length_source, node.inputs))


def index_targets(node: Apply) -> list[tuple[Variable, int]]:
    """The integer indices of an indexing operation, each with the axis that it picks from."""
    if not isinstance(node.op, Subtensor | AdvancedSubtensor):
        return []
    indices = _indices(node)
    if any(getattr(index, "dtype", None) == "bool" for index in indices):
        return []
    return [(index, position) for position, index in enumerate(indices) if not isinstance(index, slice)]


def _links(node: Apply, graph: StaticEvaluator) -> Iterator[Link]:
    op, out = node.op, node.outputs[-1]
    if is_random(out) and getattr(op, "ndims_params", None) is not None:
        yield from _random_links(node)
    elif isinstance(op, Elemwise):
        for x in node.inputs:
            yield from _aligned(x, x.ndim, out, out.ndim)
    elif isinstance(op, ViewOp | SpecifyShape | CheckAndRaise):
        yield from _aligned(node.inputs[0], out.ndim, out, out.ndim)
    elif isinstance(op, Alloc):
        yield from _aligned(node.inputs[0], node.inputs[0].ndim, out, out.ndim)
        yield from _sized(out, [_length_source(length) for length in node.inputs[1:]])
    elif isinstance(op, DimShuffle):
        yield from (
            ((node.inputs[0], old), (out, new), True) for new, old in enumerate(op.new_order) if old != "x"
        )
    elif isinstance(op, CAReduce):
        kept = [] if op.axis is None else [axis for axis in _axes(node.inputs[0]) if axis[1] not in op.axis]
        yield from ((axis, (out, axis[1] - sum(a < axis[1] for a in op.axis)), True) for axis in kept)
    elif isinstance(op, Softmax | LogSoftmax):
        yield from (
            (axis, (out, axis[1]), axis[1] not in (op.axis or [axis[1]])) for axis in _axes(node.inputs[0])
        )
    elif isinstance(op, Join):
        yield from (
            (axis, (out, axis[1]), True) for x in node.inputs for axis in _axes(x) if axis[1] != op.axis
        )
    elif isinstance(op, Blockwise):
        yield from _signature_links(node, op.inputs_sig, op.outputs_sig[-1])
    elif isinstance(op, Dot):
        yield from _signature_links(node, ["ij", "jk"], "ik")
    elif isinstance(op, Subtensor | AdvancedSubtensor) and len(index_targets(node)) == _count_picks(node):
        yield from _index_links(node)
    else:
        yield from _links_by_length(node, graph)


def _random_links(node: Apply) -> Iterator[Link]:
    op, out = node.op, node.outputs[-1]
    batch = out.ndim - op.ndim_supp
    for x, core in zip(op.dist_params(node), op.ndims_params, strict=False):
        if isinstance(x.type, pt.TensorType):
            yield from _aligned(x, x.ndim - core, out, batch)
            if core and op.ndim_supp and not x.type.broadcastable[-1]:
                yield (x, x.ndim - 1), (out, out.ndim - 1), False
    size = op.size_param(node)
    if size is not None and isinstance(size.type, pt.TensorType):
        yield from _sized(out, [_element_source(size, position) for position in range(batch)])
    yield from (((out, position), (out, position), False) for position in range(batch, out.ndim))


def _signature_links(node: Apply, inputs: Sequence[Sequence[str]], output: Sequence[str]) -> Iterator[Link]:
    out = node.outputs[-1]
    named = {name: (out, out.ndim - len(output) + position) for position, name in enumerate(output)}
    for x, core in zip(node.inputs, inputs, strict=True):
        batch = x.ndim - len(core)
        yield from _aligned(x, batch, out, out.ndim - len(output))
        for position, name in enumerate(core, start=batch):
            is_product = isinstance(getattr(node.op, "core_op", node.op), Dot)
            if not x.type.broadcastable[position]:
                yield (x, position), named.setdefault(name, (x, position)), is_product and name in output


def _index_links(node: Apply) -> Iterator[Link]:
    x, out, indices = node.inputs[0], node.outputs[0], _indices(node)
    picks = index_targets(node)
    width = max((index.type.ndim for index, _ in picks), default=0)
    positions = [position for _, position in picks]
    # As in NumPy, the indices' axes stand where the indices do if these are adjacent, else first.
    start = positions[0] if picks and positions[-1] - positions[0] < len(picks) else 0
    for index, _ in picks:
        if index.type.ndim:
            yield from _aligned(index, index.ndim, out, start + width)
    sliced = [position for position in range(x.ndim) if position not in positions]
    for rank, position in enumerate(sliced):
        is_whole = position >= len(indices) or indices[position] == slice(None)
        # A lag keeps the rows of a vector, but a few columns of a matrix are another axis.
        if is_whole or (position == 0 and not StaticEvaluator().sources(x)):
            yield (x, position), (out, rank + (width if rank >= start else 0)), is_whole


def _links_by_length(node: Apply, graph: StaticEvaluator) -> Iterator[Link]:
    """For any other operation, assume the worst: axes of one length are the same, and are mixed."""
    out = node.outputs[-1]
    inputs = _tensors(node.inputs[:1] if isinstance(node.op, Reshape) else node.inputs)
    if not out.ndim or isinstance(node.op, MakeVector) or not any(x.ndim for x in inputs):
        return
    try:
        shapes, lengths = [graph.shape(x) for x in inputs], graph.shape(out)
    except (AttributeError, NotImplementedError, ValueError):  # The operation cannot tell its shape.
        return
    for x, shape in zip(inputs, shapes, strict=True):
        only_pads = isinstance(node.op, Reshape) and [n for n in shape if n != 1] == [
            n for n in lengths if n != 1
        ]
        for _, position in _axes(x):
            if shape[position] in lengths:
                in_place = lengths[position : position + 1] == shape[position : position + 1]
                yield (
                    (x, position),
                    (out, position if in_place else lengths.index(shape[position])),
                    only_pads,
                )


def _aligned(x: Variable, stop: int, out: Variable, out_stop: int) -> Iterator[Link]:
    """Broadcast the first ``stop`` axes of ``x`` against the first ``out_stop`` of ``out``."""
    for _, position in _axes(x):
        if position < stop and position + out_stop >= stop:
            yield (x, position), (out, position + out_stop - stop), True


def _sized(out: Variable, sources: Sequence[Hashable | None]) -> Iterator[Link]:
    return ((source, (out, position), False) for position, source in enumerate(sources) if source)


def _length_source(length: Variable) -> Hashable | None:
    """The axis whose length this scalar is, if any."""
    node = length.owner
    if node is None:
        is_length = isinstance(length, SharedVariable) and length.type.ndim == 0 and length.dtype == "int64"
        return (length, -1) if is_length else None
    if isinstance(node.op, Shape_i):
        return node.inputs[0], node.op.i
    if isinstance(node.op, DimShuffle | CheckAndRaise) or isinstance(scalar_op(length), Cast):
        return _length_source(node.inputs[0])
    if isinstance(node.op, Subtensor) and length.ndim == 0 and isinstance(node.inputs[-1], Constant):
        return _element_source(node.inputs[0], int(node.inputs[-1].data))
    return None


def _element_source(shape: Variable, position: int) -> Hashable | None:
    op = shape.owner.op if shape.owner else None
    if isinstance(op, Shape):
        return shape.owner.inputs[0], position % shape.owner.inputs[0].ndim
    if isinstance(op, MakeVector) and position < len(shape.owner.inputs):
        return _length_source(shape.owner.inputs[position])
    if isinstance(op, SpecifyShape) or isinstance(scalar_op(shape), Cast):
        return _element_source(shape.owner.inputs[0], position)
    return None


def _indices(node: Apply) -> tuple[Any, ...]:
    return unflatten_index_variables(node.inputs[1:], node.op.idx_list)


def _count_picks(node: Apply) -> int:
    return sum(not isinstance(index, slice) for index in _indices(node))


def _tensors(variables: Sequence[Variable]) -> list[Variable]:
    return [x for x in variables if isinstance(x.type, pt.TensorType)]


def _axes(x: Variable) -> list[tuple[Variable, int]]:
    """The axes of ``x``, but for those that only broadcast."""
    return [(x, position) for position, broadcasts in enumerate(x.type.broadcastable) if not broadcasts]
