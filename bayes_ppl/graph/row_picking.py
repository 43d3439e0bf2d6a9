"""Rewriting an expression as a function of the few data columns in which its rows differ."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Second
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import All
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import is_random, scalar_op
from bayes_ppl.graph.row_wise import ELEMENTWISE, PASS_THROUGH, indices, links

# For each leading axis of an expression, the position that each row takes.
type Index = tuple[Array, ...]

# An indexed array shorter than this is cheap to compute whole.
_LONG = 1000


def placeholder(values: Array) -> SharedVariable:
    """An array in a graph whose number of rows may change later."""
    return pytensor.shared(values, borrow=True, shape=(None, *values.shape[1:]))


class RowPicker:
    """Pushes a selection of rows down to the data: ``f(theta[g], x)[i]`` becomes ``f(theta[g[i]], x[i])``.

    The arrays it arrives at are the ``keys``. Rows that agree in all of them have equal values whatever the
    parameters are, so the keys can be refilled with one row for each such cell.
    """

    def __init__(self, graph: StaticEvaluator, shape: tuple[int, ...]) -> None:
        self.graph = graph
        self.shape = shape
        self.size = int(np.prod(shape))
        self.keys: list[SharedVariable] = []
        self._rows: Index = np.unravel_index(np.arange(self.size), shape)
        self._picked: dict[tuple[object, ...], tuple[Variable, Index]] = {}

    def key(self, values: Array) -> Variable:
        """A placeholder for ``values``, which becomes one of the ``keys``."""
        self.keys.append(placeholder(values))
        return self.keys[-1]

    def column(self, values: Array | float, core: tuple[int, ...] = ()) -> Array:
        """Known numbers, with one entry of shape ``core`` for each row."""
        return np.broadcast_to(values, self.shape + core).reshape(self.size, *core)

    def rows(self, x: Variable, core_ndim: int = 0) -> Variable:
        """An expression that broadcasts against the rows, as one axis of rows followed by its own axes."""
        missing = len(self.shape) + core_ndim - x.ndim
        return self.pick(pt.shape_padleft(x, missing) if missing else x, self._rows)

    def pick(self, x: Variable, index: Index) -> Variable:
        """``x[index]``. Where all rows share one value, the result has a single row that broadcasts."""
        memo = (x, *map(id, index))
        if memo not in self._picked:
            self._picked[memo] = self._pick(x, index), index  # Holding the index keeps its ids unique.
        return self._picked[memo][0]

    def _pick(self, x: Variable, index: Index) -> Variable:
        varying = [axis for axis in range(len(index)) if not x.type.broadcastable[axis]]
        order = [*varying, *range(len(index), x.ndim)]
        if not varying:
            return x if len(index) == 1 else x.dimshuffle("x", *order)
        if not self.graph.sources(x):
            positions = (index[axis] if axis in varying else 0 for axis in range(len(index)))
            return self.key(self.graph.value(x)[*positions])
        if not is_random(x) and (pushed := self._push_down(x.owner, index)) is not None:
            return pushed
        squeezed = x if len(order) == x.ndim else x.dimshuffle(*order)
        return squeezed[*(self.key(index[axis]) for axis in varying)]

    def _push_down(self, node: Apply, index: Index) -> Variable | None:
        op, first, x = node.op, node.inputs[0], node.outputs[0]
        if len(node.outputs) > 1:
            return None
        if isinstance(scalar_op(x), Second):
            return self._broadcast(node.inputs[1], x, index)
        if isinstance(op, ELEMENTWISE):
            return op(*(self.pick(pt.atleast_Nd(operand, n=x.ndim), index) for operand in node.inputs))
        if isinstance(op, CheckAndRaise):
            conditions = [self._condition(condition, x, index) for condition in node.inputs[1:]]
            return op(self.pick(first, index), *conditions)
        if isinstance(op, PASS_THROUGH):
            return self._broadcast(first, x, index)
        if isinstance(op, DimShuffle):
            return self._shuffled(first, op.new_order, index)
        if isinstance(op, Subtensor | AdvancedSubtensor):
            return self._indexed(node, index)
        return self._within_rows(node, index) if len(index) == 1 else None

    def _broadcast(self, operand: Variable, x: Variable, index: Index) -> Variable:
        picked = self.pick(pt.atleast_Nd(operand, n=x.ndim), index)
        core = self.graph.shape(x)[len(index) :]
        return picked + np.zeros((1, *core), picked.dtype) if core else picked

    def _condition(self, condition: Variable, x: Variable, index: Index) -> Variable:
        """A parameter check over all rows holds just when it holds in every cell."""
        if not self.graph.sources(condition):
            return condition
        if isinstance(condition.owner.op, ScalarFromTensor | All | MakeVector):
            return pt.all([self._condition(part, x, index) for part in condition.owner.inputs])
        lengths = zip(self.graph.shape(condition), self.graph.shape(x)[: len(index)], strict=False)
        if condition.ndim >= len(index) and all(own in (1, rows) for own, rows in lengths):
            return self.pick(condition, index).all()
        return condition.all()

    def _shuffled(self, operand: Variable, order: tuple[int | str, ...], index: Index) -> Variable | None:
        taken = {axis: rows for axis, rows in zip(order, index, strict=False) if isinstance(axis, int)}
        if sorted(taken) != list(range(len(taken))):
            return None
        picked = self.pick(operand, tuple(taken[axis] for axis in sorted(taken)))
        rest = [axis - len(taken) + 1 if isinstance(axis, int) else axis for axis in order[len(index) :]]
        return picked.dimshuffle(0, *rest)

    def _indexed(self, node: Apply, index: Index) -> Variable | None:
        base = node.inputs[0]
        items = indices(node)
        if any(map(self.graph.sources, node.inputs[1:])):
            return None
        arrays = [i for i in items if not isinstance(i, slice)]
        if isinstance(items[0], slice):
            keeps_rows = len(index) == 1 and items[0] == slice(None) and isinstance(node.op, Subtensor)
            return self.pick(base, index)[items] if keeps_rows else None
        if any(isinstance(i, slice) and i != slice(None) for i in items):
            return None
        if any(isinstance(i, slice) or i.type.dtype == "bool" for i in items[: len(arrays)]):
            return None
        values = np.broadcast_arrays(*map(self.graph.value, arrays))
        depth = values[0].ndim
        if depth > len(index):
            return None
        positions = tuple(np.where(n == 1, 0, rows) for n, rows in zip(values[0].shape, index, strict=False))
        inner = (*(np.broadcast_to(value[positions], self.size) for value in values), *index[depth:])
        if self.graph.shape(base)[0] >= _LONG:
            return self.pick(base, inner)
        fits = zip(inner, base.type.broadcastable, strict=False)
        return base[*(self.key(rows * (not broadcasts)) for rows, broadcasts in fits)]

    def _within_rows(self, node: Apply, index: Index) -> Variable | None:
        """Operations that combine the columns of each row, and leave the rows apart."""
        rows = node.outputs[0], 0
        found = links(node) or ()
        row_wise = {link.source for link in found if link.target == rows and link.is_row_wise}
        row_wise -= {link.source for link in found if not link.is_row_wise}  # As in ``A @ A``.
        if not any((operand, 0) in row_wise for operand in node.inputs):
            return None
        parts = [self.pick(x, index) if (x, 0) in row_wise else x for x in node.inputs]
        if isinstance(node.op, Join):  # Unlike the others, it does not broadcast a part that all rows share.
            count = next((part.shape[0] for part in parts if not part.type.broadcastable[0]), 1)
            parts = [pt.broadcast_to(part, (count, *tuple(part.shape)[1:])) for part in parts]
        return node.op(*parts)
