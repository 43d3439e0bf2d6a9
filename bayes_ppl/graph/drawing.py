"""Drawing from a distribution in batches, by running its graph on NumPy's generator without compiling."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pymc as pm
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorType
from pytensor.tensor.random.op import RandomVariable

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator, compile_graph, perform
from bayes_ppl.graph.nodes import Variable, op_of


def is_mixture(rv: Variable) -> bool:
    """Whether this is a ``pm.Mixture`` or a ``pm.NormalMixture``."""
    return isinstance(op_of(rv), pm.Mixture.rv_type)


class Drawer:
    """Draws of scalar distributions, each of shape ``(count, *shape)``.

    ``value`` gives a parameter, behind an axis of draws if it is random.
    """

    def __init__(self, graph: StaticEvaluator, value: Callable[[Variable], Array], count: int) -> None:
        self._graph, self._value, self._count = graph, value, count
        self._rng = np.random.default_rng(0)

    def draw(self, rv: Variable) -> Array:
        """Raises an error of any kind if the distribution cannot be drawn from this way."""
        shape = (self._count, *self._graph.shape(rv))
        if is_mixture(rv):
            return self._mixture(rv, shape)
        inputs = [self._parameter(x, len(shape)) for x in rv.owner.inputs]
        return np.broadcast_to(self._run(rv.owner, shape, inputs)[rv.index], shape)

    def _parameter(self, x: Variable, ndim: int) -> Array | None:
        if not isinstance(x.type, TensorType):
            return None
        value = np.asarray(self._value(x))
        if not self._graph.sources(x):
            return value
        return value.reshape(self._count, *[1] * (ndim - value.ndim), *value.shape[1:])

    def components(self, rv: Variable) -> Array:
        """Draws of every component of a mixture, along a further last axis."""
        _, *parts = (x for x in rv.owner.inputs if isinstance(x.type, TensorType))
        return np.stack(list(map(self.draw, parts)), axis=-1) if parts[1:] else self.draw(parts[0])

    def _mixture(self, rv: Variable, shape: tuple[int, ...]) -> Array:
        weights, drawn = (
            next(x for x in rv.owner.inputs if isinstance(x.type, TensorType)),
            self.components(rv),
        )
        shares = np.asarray(self._parameter(weights, drawn.ndim))
        ends = np.cumsum(np.broadcast_to(shares, drawn.shape), axis=-1)
        chosen = (ends < self._rng.random((*shape, 1)) * ends[..., -1:]).sum(axis=-1, keepdims=True)
        return np.take_along_axis(drawn, chosen, axis=-1)[..., 0]

    def _run(self, node: Apply, shape: tuple[int, ...], inputs: Sequence) -> Sequence:
        """The outputs of a node. Every draw inside a symbolic distribution takes the whole ``shape``."""
        if isinstance(node.op, RandomVariable):
            return [None, node.op.rng_fn(self._rng, *inputs[2:], shape)]
        if not isinstance(node.op, OpFromGraph):
            return perform(node, inputs)
        op = node.op
        return compile_graph(
            op.inner_inputs, op.inner_outputs, step_of=lambda inner, _: partial(self._run, inner, shape)
        )(*inputs)
