"""Evaluating expressions at many points at once, in bounded memory and without compiling."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayes_ppl.arrays import Array, batches, require_memory
from bayes_ppl.graph.batch_rules import Step, batched_step
from bayes_ppl.graph.evaluation import StaticEvaluator, widen
from bayes_ppl.graph.nodes import inputs_first, scalar_op, value_inputs
from bayes_ppl.graph.stabilize import stabilize

# Every step reads and writes whole arrays, so they should stay in the processor's nearest large cache.
_CACHED_VALUES = 2**16


class VectorizedFunction:
    """``outputs`` as a function of ``inputs``, all with a leading axis of points.

    An input is any expression whose shape ``graph`` knows. ``substitutes`` stand for variables wherever
    those occur. With ``gradient``, the derivatives of the sum of all outputs follow the outputs.
    """

    def __init__(
        self,
        graph: StaticEvaluator,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        substitutes: Mapping[Variable, Variable] | None = None,
        gradient: bool = False,
    ) -> None:
        self.shapes = [graph.shape(x) for x in inputs]
        self._inputs, self._names = inputs, [x.name or "an expression" for x in outputs]
        graph = graph.with_inputs(dict(zip(inputs, self.shapes, strict=True)))
        self._known: dict[Variable, Any] = {}
        self._steps: list[tuple[Step, Sequence[Variable], Sequence[Variable]]] = []
        self._planned, self._n_outputs = set(inputs), len(outputs)
        with np.errstate(all="ignore"):
            self._outputs = stabilize(graph, inputs, outputs, substitutes or {})
            self._plan(graph, self._outputs, is_gradient=False)
            if gradient:
                slopes = stabilize(graph, self._planned, _slopes(self._outputs, inputs), {})
                self._plan(graph, slopes, is_gradient=True)
                self._outputs += slopes
                self._names += ["a gradient"] * len(slopes)
        last_use = {x: position for position, (_, operands, _) in enumerate(self._steps) for x in operands}
        self._spent: list[list[Variable]] = [[] for _ in self._steps]
        for x in last_use.keys() - self._outputs:
            self._spent[last_use[x]].append(x)
        self._width: int | None = None
        self._is_small = all(np.size(x) <= _CACHED_VALUES for x in self._known.values())

    def _plan(self, graph: StaticEvaluator, outputs: Sequence[Variable], is_gradient: bool) -> None:
        def needed(x: Variable) -> list[Variable]:
            return value_inputs(x) if graph.sources(x) else []

        for output in outputs:
            for x in inputs_first(output, needed, self._planned):
                if not graph.sources(x):
                    self._known[x] = graph.value(x)
                    self._planned.add(x)
                    continue
                step = batched_step(x.owner, self._known, graph.shape)
                if is_gradient and isinstance(scalar_op(x), scalar.Mul | scalar.TrueDiv):
                    step = _with_zero_over_nan(step)
                self._steps.append((step, x.owner.inputs, x.owner.outputs))
                self._planned.update(x.owner.outputs)

    def __call__(self, *values: Array, summed: bool = False) -> list[Array]:
        """The outputs at each point or, if ``summed``, each one's sum. Derivatives stay whole."""
        count = len(values[0]) if values else 1
        results: list[Array] = []
        for rows in self._batches(count):
            parts = self._run([x[rows] for x in values], rows.stop - rows.start, summed)
            if rows.stop - rows.start == count:
                return [np.array(part) for part in parts]
            if not results:
                require_memory(count, {name: x.shape[1:] for name, x in zip(self._names, parts, strict=True)})
                results = [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results

    def at_nodes(self, nodes: Array, summed: bool = False) -> list[Array]:
        """The same for ``(m, d)`` nodes, whose columns are the inputs' elements in order."""
        return self(*split_nodes(nodes, self.shapes), summed=summed)

    def _batches(self, count: int) -> Iterator[slice]:
        # The first batch ever is small. It measures the largest array of one point, which sizes the others.
        done = min(count, 3 if self._is_small else 1) if self._width is None else 0
        if done or not count:
            yield slice(0, done)
        for rows in batches(count - done, self._width or 1, _CACHED_VALUES):
            yield slice(rows.start + done, rows.stop + done)

    def _run(self, arguments: Sequence[Array], count: int, summed: bool) -> list[Array]:
        values = self._known | dict(zip(self._inputs, map(_as_input, self._inputs, arguments), strict=True))
        largest = 1
        with np.errstate(all="ignore"):
            for (step, operands, outputs), spent in zip(self._steps, self._spent, strict=True):
                results = step(*map(values.get, operands))
                values.update(zip(outputs, results, strict=True))
                largest = max(largest, results[0].size)
                for x in spent:
                    values.pop(x, None)
            if self._width is None and count:
                self._width = largest // count
            found = [
                np.broadcast_to(values[x], (count, *np.shape(values[x]))) if x in self._known else values[x]
                for x in self._outputs
            ]
            sums = [x.sum(axis=tuple(range(1, x.ndim))) for x in found[: self._n_outputs if summed else 0]]
            return sums + found[len(sums) :]


def _slopes(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> list[Variable]:
    """The derivatives of the sum of the outputs; zero for a discrete input."""
    total, continuous = pt.add(0.0, *(x.sum() for x in outputs)), [x for x in inputs if "int" not in x.dtype]
    found = iter(pytensor.grad(total, continuous, disconnected_inputs="ignore"))
    return [pt.zeros_like(x, "float64") if "int" in x.dtype else next(found) for x in inputs]


def _as_input(variable: Variable, values: Array) -> Array:
    """Nodes hold whole numbers as floats, which cannot index."""
    return widen(values.astype(np.int64) if "int" in variable.dtype and values.dtype.kind == "f" else values)


def _with_zero_over_nan(step: Step) -> Step:
    """Let 0 * NaN be 0: the derivative of the branch that a switch did not take is multiplied by zero."""

    def guarded(*operands: Array) -> Sequence[Array]:
        [result] = step(*operands)
        if (unknown := np.isnan(result)).any():
            result = np.where(unknown & (sum(x == 0 for x in operands) > 0), 0, result)
        return [result]

    return guarded


def split_nodes(nodes: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """The columns of ``nodes`` as one array for each shape."""
    ends = np.cumsum([0, *map(prod, shapes)])
    return [nodes[:, ends[i] : ends[i + 1]].reshape(len(nodes), *shape) for i, shape in enumerate(shapes)]


def join_nodes(values: Sequence[Array]) -> Array:
    """The inverse of ``split_nodes``."""
    return np.concatenate([x.reshape(len(x), prod(x.shape[1:])) for x in values], axis=1, dtype=float)
