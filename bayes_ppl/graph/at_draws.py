"""Evaluating expressions, such as Deterministics, for thousands of draws at once."""

import os
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
import pytensor
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import compile_graph
from bayes_ppl.graph.nodes import is_random, scalar_op
from bayes_ppl.graph.static import StaticEvaluator

_VALUES_PER_BATCH = 1_000_000


class BatchFunction:
    """From draws of the inputs to draws of the outputs, each along a first axis."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._outputs = outputs
        graph, parts = StaticEvaluator(), list(ancestors(outputs, blockers=inputs))
        data = [x for x in parts if x.owner is None and x not in inputs and isinstance(x.type, pt.TensorType)]
        self._longest_data = max(map(graph.size, data), default=1)
        if any(x.owner and isinstance(x.owner.op, Scan) for x in parts):  # A loop is worth compiling.
            one = pytensor.function(inputs, outputs, on_unused_input="ignore")
            self._function = lambda *batch: list(map(np.stack, zip(*map(one, *batch), strict=True)))
            return
        if any(isinstance(scalar_op(x), scalar.Log | scalar.Log1p) for x in parts) and not any(
            map(is_random, inputs)
        ):
            # Users count on PyTensor to rewrite log(sigmoid(x)) and the like into stable forms.
            outputs = rewrite_graph(outputs, include=("canonicalize", "stabilize"))
        batched = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in inputs}
        self._function = compile_graph(list(batched.values()), vectorize_graph(outputs, batched))

    def __call__(self, draws: Sequence[Array]) -> list[Array]:
        """Work through a few draws at a time, since an expression may be as long as the data."""
        count = len(draws[0])
        first = list(map(np.asarray, self._function(*(values[:1] for values in draws))))
        shapes = [x.shape[x.ndim - output.ndim :] for output, x in zip(self._outputs, first, strict=True)]
        require_memory(
            count, {output.name: shape for output, shape in zip(self._outputs, shapes, strict=True)}
        )
        results = [np.empty((count, *shape), x.dtype) for shape, x in zip(shapes, first, strict=True)]
        step = max(1, _VALUES_PER_BATCH // max(1, self._longest_data, *map(prod, shapes)))
        for start in range(0, count, step):
            batch = self._function(*(values[start : start + step] for values in draws))
            for result, values in zip(results, batch, strict=True):
                result[start : start + step] = values
        return results


def require_memory(count: int, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse ``count`` draws of variables of these shapes if they could not be held."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else np.inf
    needed = 8 * count * sum(map(prod, shapes.values()))
    if needed > memory:
        largest = max(shapes, key=lambda name: prod(shapes[name]))
        raise InputError(
            f"{count:,} draws of {largest!r} and the rest need {needed / 1e9:,.0f} GB, "
            "more than this machine has. Take fewer, or choose what to keep with var_names=."
        )
