"""Evaluating expressions of a few unknowns at many points at once, in bounded memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort, vars_between
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.evaluation import compile_graph, stored_value
from bayes_ppl.graph.nodes import inputs_first, is_random, scalar_op
from bayes_ppl.graph.static import StaticEvaluator

# The largest array of one batch has about this many elements, so that it stays in the cache.
_BATCH = 1 << 16


class VectorizedFunction:
    """``outputs`` as a function of the values of ``unknowns``, each with a leading axis of points."""

    def __init__(
        self, graph: StaticEvaluator, unknowns: Sequence[Variable], outputs: Sequence[Variable]
    ) -> None:
        self._shapes = [graph.shape(unknown) for unknown in unknowns]
        copier = _Copier(graph, unknowns)
        copies = [copier.copy(output) for output in outputs]
        inputs = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in unknowns]
        batched = vectorize_graph(copies, dict(zip(map(copier.copy, unknowns), inputs, strict=True)))
        self._ranks = [output.ndim for output in outputs]
        self._evaluate = compile_graph(inputs, batched, copier.stored)
        self._rows: int | None = None
        self._steps = partial(_intermediates, inputs, batched, copier.stored)

    def _batch_size(self, nodes: Array) -> int:
        if self._rows is None and len(nodes) > 1:
            with np.errstate(all="ignore"):
                sizes = map(np.size, self._steps()(*split_nodes(nodes[:1], self._shapes)))
            self._rows = max(1, _BATCH // max([1, *sizes]))
        return self._rows or 1

    def __call__(self, nodes: Array, summed: bool = False) -> list[Array]:
        """The outputs at ``(m, d)`` nodes, which hold the unknowns' elements in order; or each one's sum."""
        batches, size = [], self._batch_size(nodes)
        for first in range(0, max(len(nodes), 1), size):
            rows = nodes[first : first + size]
            with np.errstate(all="ignore"):
                values = self._evaluate(*split_nodes(rows, self._shapes))
                values = [
                    np.broadcast_to(value, (len(rows), *np.shape(value)[np.ndim(value) - rank :]))
                    for value, rank in zip(values, self._ranks, strict=True)
                ]
                batches.append([v.sum(axis=tuple(range(1, v.ndim))) for v in values] if summed else values)
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def _intermediates(
    inputs: Sequence[Variable], outputs: Sequence[Variable], stored: Callable[[Variable], Any]
) -> Callable[..., list[Any]]:
    """A function that gives every array on the way to the outputs."""
    return compile_graph(inputs, [x for x in vars_between(inputs, outputs) if x.owner], stored)


def split_nodes(nodes: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """The columns of ``nodes`` as one array for each shape."""
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes])
    columns = np.split(nodes, ends[:-1], axis=1)
    return [part.reshape(len(nodes), *shape) for part, shape in zip(columns, shapes, strict=True)]


class _Copier:
    """Copies expressions into a form that can be vectorised: data folded, checks as values, logs stable."""

    def __init__(self, graph: StaticEvaluator, unknowns: Sequence[Variable]) -> None:
        self._graph = graph
        self._copies: dict[Variable, Variable] = {unknown: unknown.type() for unknown in unknowns}
        self.known: dict[Variable, Any] = {}

    def stored(self, variable: Variable) -> Any:
        return self.known[variable] if variable in self.known else stored_value(variable)

    def copy(self, expression: Variable) -> Variable:
        for x in inputs_first(expression, self._inputs, self._copies):
            if not self._graph.sources(x):
                self._copies[x] = self._fold(x)
            elif is_random(x):
                raise NotConjugateError(f"The model draws random numbers ({x}) outside its named variables.")
            else:
                copies = _rebuild(x.owner, [self._copies[i] for i in x.owner.inputs], self._graph)
                self._copies.update(zip(x.owner.outputs, copies, strict=True))
        return self._copies[expression]

    def _inputs(self, x: Variable) -> list[Variable]:
        if not self._graph.sources(x) or is_random(x):
            return []
        if isinstance(scalar_op(x), scalar.Second):
            # The first operand lends only its shape, and may be any variable of the model.
            like = x.owner.inputs[0]
            if not self._graph.sources(like) <= self._copies.keys():
                self._copies[like] = pt.zeros(self._graph.shape(like), like.dtype)
        return x.owner.inputs

    def _fold(self, x: Variable) -> Variable:
        if not hasattr(x.type, "dtype"):
            return x
        value = self._graph.value(x)
        # Vectorising needs to see axes and lengths. Only whole numbers survive a constant's narrow type.
        is_small = np.size(value) <= 8 and np.all((np.abs(value * 1) < 100) | ("int64" in x.dtype))
        if not isinstance(x, Constant) and is_small and np.all(np.round(value * 1) == value):
            folded = x.type.make_constant(x.type.filter(value, allow_downcast=True))
        else:
            folded = x if isinstance(x, Constant) else x.type()
        self.known[folded] = value
        return folded


def _rebuild(node: Apply, inputs: Sequence[Variable], graph: StaticEvaluator | None = None) -> list[Variable]:
    op, x = node.op, node.outputs[0]
    if isinstance(op, OpFromGraph):
        return _inline(node, inputs, graph)
    if isinstance(op, ViewOp) or (isinstance(op, CheckAndRaise) and not x.dtype.startswith("float")):
        return [inputs[0]]
    if isinstance(op, CheckAndRaise):
        failed = -np.inf if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf else np.nan
        checked = inputs[0]
        for condition in inputs[1:]:
            is_wrapped = isinstance(_op(condition), pt.basic.ScalarFromTensor)
            checked = pt.switch(condition.owner.inputs[0] if is_wrapped else condition, checked, failed)
        return [checked]
    stable = None
    if isinstance(scalar_op(x), scalar.Log):
        stable = _log(inputs[0])
    elif isinstance(scalar_op(x), scalar.Log1p):
        negated = _operand(inputs[0], scalar.Neg)
        stable = _log1p_exp(inputs[0]) if negated is None else _log(negated, of_complement=True)
    return [stable] if stable is not None else op.make_node(*inputs).outputs


def _inline(outer: Apply, inputs: Sequence[Variable], graph: StaticEvaluator | None) -> list[Variable]:
    """The inner graph of an operation. The shapes of its inputs, if known, are the same at every point."""
    op = outer.op
    copies = dict(zip(op.inner_inputs, inputs, strict=True))
    originals = dict(zip(op.inner_inputs, outer.inputs, strict=True))
    for node in toposort(op.inner_outputs):
        if graph and isinstance(node.op, Shape) and node.inputs[0] in originals:
            made = [pt.constant(np.array(graph.shape(originals[node.inputs[0]]), np.int64))]
        else:
            made = _rebuild(node, [copies.get(x, x) for x in node.inputs])
        copies.update(zip(node.outputs, made, strict=True))
    return [copies.get(x, x) for x in op.inner_outputs]


def _op(x: Variable) -> Any:
    return x.owner.op if x.owner else None


def _operand(x: Variable, kind: type) -> Variable | None:
    return x.owner.inputs[0] if isinstance(scalar_op(x), kind) else None


def _log1p_exp(x: Variable) -> Variable | None:
    power = _operand(x, scalar.Exp)
    return None if power is None else pt.softplus(power)


def _is_one(x: Variable) -> bool:
    return isinstance(x, Constant) and x.data.size == 1 and x.data.item() == 1


def _log(x: Variable, of_complement: bool = False) -> Variable | None:
    """``log(x)`` or ``log(1 - x)`` without underflow, if a form for that is known.

    PyMC leaves these to its compiler. Unchanged, a logit of 40 would look like the end of the support.
    """
    if isinstance(_op(x), DimShuffle | Subtensor | AdvancedSubtensor):
        inner = _log(x.owner.inputs[0], of_complement)
        return None if inner is None else x.owner.op(inner, *x.owner.inputs[1:])
    if (logit := _operand(x, scalar.Sigmoid)) is not None:
        return -pt.softplus(logit if of_complement else -logit)
    if (power := _operand(x, scalar.Exp)) is not None:
        return pt.log1mexp(power) if of_complement else power
    if of_complement:
        return None
    if isinstance(_op(x), Sum) and (powers := _log(x.owner.inputs[0])) is not None:
        axis = x.owner.op.axis
        top = pt.clip(powers.max(axis, keepdims=True), -1e300, 1e300)
        return pt.log(pt.exp(powers - top).sum(axis)) + top.sum(axis)
    if isinstance(scalar_op(x), scalar.Sub) and _is_one(x.owner.inputs[0]):
        return _log(x.owner.inputs[1], of_complement=True)
    if isinstance(scalar_op(x), scalar.Add) and len(x.owner.inputs) == 2:
        first, second = (
            pt.zeros_like(part, "float64") if _is_one(part) else _log(part) for part in x.owner.inputs
        )
        if first is not None and second is not None:
            return pt.maximum(first, second) + pt.softplus(-abs(first - second))
    return None
