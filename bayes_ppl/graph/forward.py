"""Running a random graph forwards on a NumPy generator, one draw at a time and without compiling."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import (
    NodeFunction,
    compile_graph,
    elementwise_function,
    is_stateless,
    perform,
    stored_value,
    widen,
)
from bayes_ppl.graph.nodes import Variable, rewritten
from bayes_ppl.graph.stabilize import with_stable_log
from bayes_ppl.graph.support import is_stock


class ForwardFunction:
    """Draws ``outputs`` given the values of ``inputs``. Call it with a generator and then those values.

    Uncompiled PyTensor would loop in Python over the elements of a category, a clip or a softplus.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        # An imputed vector's gaps come from one node with its observed part, which would draw them anew.
        given = {x: x.type() for x in inputs}
        outputs = rewritten(outputs, given, rebuild=with_stable_log)
        self._generators = [x for x in ancestors(outputs) if isinstance(x.type, RandomType) and not x.owner]
        self.is_thread_safe = True
        self._function = compile_graph([*self._generators, *given.values()], outputs, step_of=self._step)

    def __call__(self, rng: np.random.Generator, *given: Array) -> list[Array]:
        return self._function(*[rng] * len(self._generators), *given)

    def _step(self, node: Apply, fixed: Mapping[Variable, Array]) -> NodeFunction:
        op = node.op
        if isinstance(op, OpFromGraph):
            known = {
                inside: fixed[x] for inside, x in zip(op.inner_inputs, node.inputs, strict=True) if x in fixed
            }
            varying = [k for k, x in enumerate(node.inputs) if x not in fixed]
            inner = compile_graph(
                [op.inner_inputs[k] for k in varying],
                op.inner_outputs,
                lambda x: known[x] if x in known else stored_value(x),
                self._step,
            )
            return lambda operands: inner(*(operands[k] for k in varying))
        self.is_thread_safe &= is_stock(node.outputs[-1]) or is_stateless(op)
        if isinstance(op, RandomVariable):
            return partial(_draw, op)
        if isinstance(op, Elemwise) and (function := elementwise_function(node)):
            return lambda operands: [function(*operands)]
        if isinstance(op, DimShuffle) and op.is_left_expand_dims:
            return lambda operands: [np.asarray(operands[0])[(None,) * len(op.augment)]]
        return partial(perform, node)


def _draw(op: RandomVariable, operands: Sequence) -> Sequence:
    rng, size, *params = operands
    shape = None if size is None else tuple(size)
    if not isinstance(op, CategoricalRV):
        return rng, widen(np.asarray(op.rng_fn(rng, *params, shape), op.dtype))
    ends = params[0].cumsum(axis=-1)
    if not np.isfinite(ends[..., -1]).all():
        raise ValueError("the probabilities of a Categorical are not finite")
    chance = rng.random(ends.shape[:-1] if shape is None else shape) * ends[..., -1]
    if ends.size == ends.shape[-1]:
        return rng, np.asarray(ends.ravel().searchsorted(chance, side="right"))
    return rng, (ends <= chance[..., None]).sum(axis=-1)
