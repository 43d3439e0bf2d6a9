"""Reading ``P[previous]`` as a table and row numbers, so that it is never written out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.scalar import Identity
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.graph.nodes import op_of, scalar_op
from bayes_ppl.graph.row_wise import indices


def as_lookup(vectors: Variable) -> tuple[Variable, Variable] | None:
    """A matrix and row numbers with ``matrix[numbers] == vectors``, if the vectors come from indexing."""
    source, axis, steps = vectors, vectors.ndim - 1, []
    while (earlier := _axis_before(source, axis)) is not None:
        if isinstance(op_of(source), DimShuffle | Subtensor | AdvancedSubtensor):
            steps.append(source.owner)
        source, axis = source.owner.inputs[0], earlier
    if not any(isinstance(step.op, AdvancedSubtensor) for step in steps):
        return None
    lengths = [1 if other == axis else source.shape[other] for other in range(source.ndim)]
    numbers = pt.arange(pt.prod(lengths)).reshape(lengths)
    for step in reversed(steps):
        numbers = step.op(numbers, *step.inputs[1:])
    return pt.moveaxis(source, axis, -1).reshape((-1, source.shape[axis])), numbers[..., 0]


def looked_up_logp(matrix: Variable, numbers: Variable, value: Variable) -> Variable:
    """PyMC's logp of ``Categorical(matrix[numbers])``, taken once for each row and category."""
    categories = matrix.shape[-1]
    table = pm.logp(pm.Categorical.dist(matrix[:, None, :]), pt.arange(categories), warn_rvs=False)
    clipped = pt.clip(value, 0, categories - 1)
    return pt.switch(pt.eq(value, clipped), table[numbers, clipped.astype("int64")], -np.inf)


def _axis_before(x: Variable, axis: int) -> int | None:
    """The axis of the first operand that becomes this one, whole and in order."""
    op = op_of(x)
    if isinstance(op, ViewOp | SpecifyShape) or isinstance(scalar_op(x), Identity):
        return axis
    if isinstance(op, DimShuffle):
        return None if op.drop or op.new_order[axis] == "x" else op.new_order[axis]
    return _unindexed_axis(x.owner, axis) if isinstance(op, Subtensor | AdvancedSubtensor) else None


def _unindexed_axis(node: Apply, axis: int) -> int | None:
    entries = indices(node)
    used = [k for k, entry in enumerate(entries) if not (isinstance(entry, slice) and entry == slice(None))]
    if not used or any(getattr(entry, "dtype", None) == "bool" for entry in entries):
        return None
    from_end = axis + node.inputs[0].ndim - node.outputs[0].ndim
    # NumPy moves the axes of indices that are not adjacent to the front.
    is_adjacent = len(used) == 1 or not any(isinstance(x, slice) for x in entries[used[0] : used[-1] + 1])
    return from_end if from_end > used[-1] else axis if is_adjacent and axis < used[0] else None
