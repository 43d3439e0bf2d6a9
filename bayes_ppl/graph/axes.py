"""Which axes of a model's expressions are one and the same, such as the rows of x, mu and y.

Equal lengths do not tell: three rows and three groups are different axes. The operations do.
"""

from collections.abc import Hashable, Iterator

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.basic import Alloc, ARange, Join, MakeVector
from pytensor.tensor.shape import Reshape, Shape, Shape_i
from scipy.cluster.hierarchy import DisjointSet

from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import is_random, op_of, value_inputs
from bayes_ppl.graph.row_wise import (
    PASS_THROUGH,
    Link,
    axes,
    axis_counted_by,
    links,
    operands_but_size,
    result_of,
)


class SameAxes:
    """Groups the axes of a model; ``of(variable, position)`` names the group."""

    def __init__(self, model: pm.Model) -> None:
        self._groups = DisjointSet()
        self._graph = StaticEvaluator()
        self._mixed: list[Hashable] = []
        values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        density = [*model.basic_RVs, *model.potentials, *values]
        self.density_nodes = list(toposort(density))
        in_density = set(self.density_nodes)
        for node in toposort([*model.named_vars.values(), *values]):
            self._read(node, in_density=node in in_density)
        for rv, value in zip(model.observed_RVs, values, strict=True):
            for position in range(rv.ndim):
                self._join((rv, position), (value, position))
        self._dims = {dim: axis_counted_by(length) or dim for dim, length in model.dim_lengths.items()}
        for name, dims in model.named_vars_to_dims.items():
            for position, dim in enumerate(dims or ()):
                if dim in self._dims:
                    self._join((model.named_vars[name], position), self._dims[dim])
        # A density that uses the number of rows, in whatever arithmetic, changes when they are split.
        for x in walk(density, self._inputs_as_numbers):
            self._mixed += axes(x.owner.inputs[0]) if isinstance(op_of(x), Shape) else [axis_counted_by(x)]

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
        return any(self._find(axis) == group for axis in self._mixed if axis)

    def _find(self, axis: Hashable) -> Hashable:
        self._groups.add(axis)
        return self._groups[axis]

    def _join(self, first: Hashable, second: Hashable) -> None:
        self._groups.merge(self._find(first), self._find(second))

    def _read(self, node: Apply, *, in_density: bool) -> None:
        out = result_of(node)
        if isinstance(node.op, Shape | Shape_i) or not isinstance(out.type, pt.TensorType):
            return
        if (found := links(node)) is None:
            found = list(_links_by_length(node, self._graph))
        for link in found:
            self._join(link.source, link.target)
        if in_density:
            kept = {link.source for link in found if link.is_row_wise}
            self._mixed += [axis for x in node.inputs for axis in axes(x) if axis not in kept]
            if isinstance(node.op, ARange | Join):  # The value of an element depends on its position.
                self._mixed += {*axes(out)} - {link.target for link in found}

    def _inputs_as_numbers(self, x: Variable) -> list[Variable]:
        """The inputs whose values enter ``x``, as opposed to those that only give it its shape."""
        op = op_of(x)
        if op is None or axis_counted_by(x):
            return []
        if is_random(x):
            return operands_but_size(x)
        if isinstance(op, Alloc):
            # In ``ones(n // 2)`` the length is computed; in ``ones(n)`` it only names the rows.
            value, *lengths = x.owner.inputs
            return [value, *(n for position, n in enumerate(lengths) if not self._is_length(n, x, position))]
        return x.owner.inputs[:1] if isinstance(op, (*PASS_THROUGH, Reshape)) else value_inputs(x)

    def _is_length(self, length: Variable, x: Variable, position: int) -> bool:
        """Whether a length is made only of the lengths of that very axis, as by broadcasting."""
        steps = walk([length], lambda step: [] if axis_counted_by(step) else value_inputs(step))
        return all(self._find(axis) == self.of(x, position) for axis in map(axis_counted_by, steps) if axis)


def _links_by_length(node: Apply, graph: StaticEvaluator) -> Iterator[Link]:
    """For an operation outside the table, assume that axes of one length are the same, and are mixed."""
    out, is_reshape = result_of(node), isinstance(node.op, Reshape)
    inputs = [
        x for x in (node.inputs[:1] if is_reshape else node.inputs) if isinstance(x.type, pt.TensorType)
    ]
    if not out.ndim or isinstance(node.op, MakeVector) or not any(x.ndim for x in inputs):
        return
    try:
        shapes, lengths = [graph.shape(x) for x in inputs], graph.shape(out)
    except (AttributeError, NotImplementedError, ValueError):  # The operation cannot tell its shape.
        return
    for x, shape in zip(inputs, shapes, strict=True):
        only_pads = is_reshape and [n for n in shape if n != 1] == [n for n in lengths if n != 1]
        for _, position in axes(x):
            if shape[position] in lengths:
                in_place = lengths[position : position + 1] == shape[position : position + 1]
                target = position if in_place else lengths.index(shape[position])
                yield Link((x, position), (out, target), only_pads)
