"""Running a random graph forwards on a NumPy generator, one draw at a time and without compiling."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import elementwise_function, perform, stored_value, widen
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.graph.support import is_stock

type _Step = Callable[..., Sequence]

_STATELESS_MODULES = ("pytensor.tensor", "pytensor.raise_op", "pymc.logprob")


class ForwardFunction:
    """Draws ``outputs`` given the values of ``inputs``. Call it with a generator and then those values.

    ``fixed`` holds the inputs that never change; whatever follows from constants alone is computed once.
    Uncompiled PyTensor would loop in Python over the elements of a category, a clip or a softplus.
    """

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], fixed: Mapping[Variable, Array] = {}
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        roots = [x for x in ancestors(outputs, blockers=inputs) if x.owner is None and x not in inputs]
        self._generators = [x for x in roots if isinstance(x.type, RandomType)]
        self._fixed = {x: stored_value(x) for x in roots if x not in self._generators} | dict(fixed)
        self._steps: list[tuple[_Step, Apply]] = []
        #: A loop keeps its storage between calls, and a user's code may hold any state.
        self.is_thread_safe = True
        for node in toposort(outputs, blockers=inputs):
            if all(x in self._fixed for x in node.inputs) and not isinstance(node.op, OpFromGraph):
                results = _perform(node, *(self._fixed[x] for x in node.inputs))
                self._fixed.update(zip(node.outputs, results, strict=True))
            else:
                self._steps.append((self._step(node), node))

    def __call__(self, rng: np.random.Generator | None, *given: Array) -> list[Array]:
        values: dict = self._fixed | dict.fromkeys(self._generators, rng)
        values.update(zip(self._inputs, map(widen, given), strict=True))
        for step, node in self._steps:
            values.update(zip(node.outputs, step(*map(values.get, node.inputs)), strict=True))
        return [values[x] for x in self._outputs]

    def _step(self, node: Apply) -> _Step:
        op = node.op
        if isinstance(op, OpFromGraph):
            pairs = zip(op.inner_inputs, node.inputs, strict=True)
            fixed = {inside: self._fixed[x] for inside, x in pairs if x in self._fixed}
            inner = ForwardFunction(op.inner_inputs, op.inner_outputs, fixed)
            self.is_thread_safe &= inner.is_thread_safe
            return partial(inner, None)
        core = getattr(op, "core_op", op)
        self.is_thread_safe &= is_stock(node.outputs[-1]) or (
            type(core).__module__.startswith(_STATELESS_MODULES) and not hasattr(core, "fgraph")
        )
        if isinstance(op, RandomVariable):
            return partial(_draw, op)
        if isinstance(op, Elemwise) and (function := elementwise_function(node)):
            return lambda *operands: [function(*operands)]
        if isinstance(op, DimShuffle) and op.is_left_expand_dims:
            return lambda x: [np.asarray(x)[(None,) * len(op.augment)]]
        return partial(_perform, node)


def _perform(node: Apply, *operands: Array) -> Sequence:
    if not isinstance(node.op, Scan):
        return perform(node, operands)
    # A loop is compiled for its own types. It advances only a copy of a generator, so it gets a new one.
    typed = [
        np.random.default_rng(value.integers(2**63))
        if isinstance(value, np.random.Generator)
        else x.type.filter(value, allow_downcast=True)
        for x, value in zip(node.inputs, operands, strict=True)
    ]
    return perform(node, typed)


def _draw(op: RandomVariable, rng: np.random.Generator, size: Array | None, *params: Array) -> Sequence:
    shape = None if size is None else tuple(size)
    if not isinstance(op, CategoricalRV):
        return rng, widen(np.asarray(op.rng_fn(rng, *params, shape), op.dtype))
    ends = params[0].cumsum(axis=-1)
    chance = rng.random(ends.shape[:-1] if shape is None else shape) * ends[..., -1]
    if ends.size == ends.shape[-1]:
        return rng, np.asarray(ends.ravel().searchsorted(chance, side="right"))
    return rng, (ends <= chance[..., None]).sum(axis=-1)
