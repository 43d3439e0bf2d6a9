"""PyMC's own log density of a variable, as an expression."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pymc as pm
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable, equal_computations
from pytensor.graph.traversal import ancestors, walk
from pytensor.scalar import Add, Exp, GammaLn, Identity, Pow, Sigmoid, Sqrt, Sub
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import random_generator_type
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, IncSubtensor, Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import (
    behind,
    distribution_name,
    op_of,
    operands,
    parameters,
    rewritten,
    scalar_op,
    upstream,
    upstream_values,
    value_inputs,
)
from bayes_ppl.graph.pymc_internals import is_custom
from bayes_ppl.graph.row_wise import indices
from bayes_ppl.graph.support import is_stock

# The first must see that a bound is open, or its gradient is NaN. The second builds a spline.
_READS_CONSTANTS = (pm.TruncatedNormal.rv_type, pm.Interpolated.rv_type)
# These can come nearer to one than floats can tell.
_SATURATING = (
    *(Sigmoid, Softmax, Exp, Pow, scalar.TrueDiv, scalar.Reciprocal, scalar.Expm1, scalar.Tanh),
    *(scalar.Erf, scalar.Erfc, scalar.GammaInc, scalar.GammaIncC, scalar.BetaInc),
)


def logp_expression(model: pm.Model, rv: Variable, value: Variable) -> Variable:
    """The log density of each element of ``rv`` at ``value``, given the model's other variables."""
    if isinstance(rv.owner.op, pm.Categorical.rv_type) and (lookup := as_lookup(parameters(rv)[0])):
        return _looked_up_logp(*lookup, value)
    return plain_logp(model, rv, value)


def plain_logp(model: pm.Model, rv: Variable, value: Variable) -> Variable:
    """The same, with every row's probabilities written out as PyMC does."""
    is_categorical = isinstance(rv.owner.op, pm.Categorical.rv_type)
    if is_categorical and (logits := _ordered_logits(parameters(rv)[0])) is not None:
        return _ordered_logp(logits, value)
    if isinstance(rv.owner.op, _READS_CONSTANTS):
        return pm.logp(rv.owner.op.make_node(*map(_folded, operands(rv))).outputs[1], value, warn_rvs=False)
    if is_stock(rv) and isinstance(rv.owner.op, RandomVariable) and not any(rv.owner.op.ndims_params):
        return family_logp(rv.owner.op, value, *parameters(rv))
    if is_stock(rv):
        return pm.logp(rv, value, warn_rvs=False)
    # To derive a logp, as for Censored, PyMC copies every random variable in sight; so hide the parents.
    others = set(model.basic_RVs) - {rv}
    stand_ins = {x: x.type() for x in ancestors([rv], blockers=others) if x in others}
    point = rv.type()
    logp = pm.logp(rewritten([rv], stand_ins)[0], point, warn_rvs=False)
    if distribution_name(rv) == "_lkjcholeskycov":
        logp = _with_stable_variances(logp, rv, point)
    return rewritten([logp], {point: value} | {new: old for old, new in stand_ins.items()})[0]


def _folded(x: Variable) -> Variable:
    """A constant with its added axes, as ``model.logp()`` would pass it."""
    is_constant = isinstance(op_of(x), DimShuffle) and isinstance(behind(x, DimShuffle), Constant)
    return pt.constant(StaticEvaluator().value(x)) if is_constant else x


def family_logp(family: RandomVariable, value: Variable, *params: Variable | float) -> Variable:
    """PyMC's log density of a distribution with these parameters, in PyTensor's order."""
    given = [pt.as_tensor(x) for x in (value, *params)]
    stand_ins, logp = _template(family, *(x.type for x in given))
    return rewritten([logp], dict(zip(stand_ins, given, strict=True)))[0]


@lru_cache(maxsize=256)
def _template(op: RandomVariable, *types: pt.TensorType) -> tuple[list[Variable], Variable]:
    """A value and parameters of some types, and their logp, which is quicker to copy than to build."""
    value, *params = stand_ins = [kind() for kind in types]
    logp = pm.logp(op.make_node(random_generator_type(), None, *params).outputs[1], value, warn_rvs=False)
    for x in ancestors([logp]):
        if set(stand_ins).isdisjoint(ancestors([x])):
            x.tag.is_formula_constant = True
    return stand_ins, logp


def is_formula_constant(x: Variable) -> bool:
    """Whether a number belongs to a distribution's formula, as log(2 pi) does, and not to the model."""
    return getattr(x.tag, "is_formula_constant", False)


def log_gammas(expressions: Sequence[Variable]) -> list[Variable]:
    """The log-gammas in some expressions. They cancel, so they and not the result set its rounding error."""
    return [x for x in upstream_values(expressions) if isinstance(scalar_op(x), GammaLn)]


def overflow_tests(graph: StaticEvaluator, model: pm.Model, unknowns: Sequence[Variable]) -> list[Variable]:
    """For each exponential of the unknowns, whether it has left the range that floats can work with."""
    tests = []
    for x in ancestors([*model.basic_RVs, *model.potentials]):
        op = scalar_op(x)
        if isinstance(op, Exp | Pow | Sigmoid) and set() < graph.sources(x) <= set(unknowns):
            # A power of a number that is zero or negative fails for a reason of its own.
            is_due = x.owner.inputs[0] > 0 if isinstance(op, Pow) else x >= 0
            tests.append(is_due & ((x < 1e-150) | (x > (1 - 1e-15 if isinstance(op, Sigmoid) else 1e150))))
    return tests + rounding_tests(graph, model, [*model.observed_RVs, *model.potentials], unknowns)


def rounding_tests(
    graph: StaticEvaluator, model: pm.Model, terms: Sequence[Variable], unknowns: Sequence[Variable]
) -> list[Variable]:
    """For each step behind the terms that could round a probability to 0 or 1, whether it has."""
    tests, continuous = [], {x for x in unknowns if "float" in x.dtype}
    # The link of a CustomDist may be inside its logp.
    own = [plain_logp(model, x, model.rvs_to_values[x]) for x in terms if is_custom(x)]
    for x in ancestors([*terms, *own], blockers=set(unknowns).difference(terms)):
        op, inputs = scalar_op(x) or op_of(x), operands(x)
        if not (graph.sources(x) & continuous and graph.sources(x) <= set(unknowns)):
            continue
        if isinstance(op, _SATURATING):
            is_full = abs(abs(x) - (2 if isinstance(op, scalar.Erfc) else 1)) < 1e-15
            # At a dose of zero, an exponential or a power is exactly one.
            tests.append(is_full & pt.neq(inputs[-1], 0) if isinstance(op, Exp | Pow) else is_full)
        elif isinstance(op, Add | Sub) and not all(map(graph.sources, inputs)):
            tests += [pt.neq(term, 0) & (abs(term) < 1e-15 * abs(x)) for term in inputs]
    return tests


def without_rows(logp: Variable, rv: Variable, gaps: Array) -> Variable:
    """The log density of ``rv`` by row, with zero for each row that has a gap."""
    return pt.switch(gaps.any(axis=tuple(range(-rv.owner.op.ndim_supp, 0))), 0.0, logp)


def _with_stable_variances(logp: Variable, rv: Variable, packed: Variable) -> Variable:
    """The logp of ``LKJCholeskyCov``, with each row's squares summed on their own.

    PyMC takes differences of one cumulative sum, so an sd below 1e-8 of an earlier one is zero, and its log
    density +inf.
    """
    size = operands(rv)[1]
    rows = pt.repeat(pt.arange(size), pt.arange(1, size + 1))
    variances = (pt.eq(rows, pt.arange(size)[:, None]) * packed**2).sum(axis=1)
    squares = [operands(x)[0] for x in ancestors([logp], [packed]) if isinstance(scalar_op(x), Sqrt)]
    found = [x for x in squares if isinstance(op_of(x), IncSubtensor)]
    return rewritten([logp], {x: x.type.filter_variable(variances) for x in found})[0]


def as_lookup(vectors: Variable) -> tuple[Variable, Variable] | None:
    """A matrix and row numbers with ``matrix[numbers] == vectors``, if the vectors come from indexing.

    The probabilities of a Markov chain, ``P[previous]``, then need not be written out for every step.
    """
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


def _looked_up_logp(matrix: Variable, numbers: Variable, value: Variable) -> Variable:
    """PyMC's logp of ``Categorical(matrix[numbers])``, taken once for each row and category."""
    categories = matrix.shape[-1]
    table = pm.logp(pm.Categorical.dist(matrix[:, None, :]), pt.arange(categories), warn_rvs=False)
    clipped = pt.clip(value, 0, categories - 1)
    return pt.switch(pt.eq(value, clipped), table[numbers, clipped.astype("int64")], -np.inf)


def _ordered_logits(vectors: Variable) -> Variable | None:
    """The logits of the cumulative probabilities, if the vectors are those of an ``OrderedLogistic``."""

    def nearest_sigmoid(x: Variable) -> Variable | None:
        return next((y for y in walk([x], value_inputs) if isinstance(scalar_op(y), Sigmoid)), None)

    if isinstance(op := op_of(vectors), DimShuffle) and op.is_left_expand_dims:
        vectors = operands(vectors)[0]
    vectors = behind(vectors, ViewOp, Identity)
    if (
        not isinstance(scalar_op(vectors), Sub)
        or (found := nearest_sigmoid(vectors)) is None
        or not found.ndim
    ):
        return None
    own = pm.OrderedLogistic.compute_p(0.0, found.type())
    expected = rewritten([own], {nearest_sigmoid(own): found})
    return operands(found)[0] if equal_computations([vectors], expected, [found], [found]) else None


def _ordered_logp(logits: Variable, value: Variable) -> Variable:
    """PyMC subtracts two sigmoids, which both round to one beyond a logit of 37."""
    last = logits.shape[-1]

    def logit_of(category: Variable) -> Variable:
        return pt.switch(pt.eq(category[..., None], pt.arange(last)), logits, 0).sum(axis=-1)

    upper = pt.switch(value < last, logit_of(value), np.inf)
    lower = pt.switch(value > 0, logit_of(value - 1), -np.inf)
    logp = pt.log1mexp(lower - upper) - pt.softplus(-upper) - pt.softplus(lower)
    is_ordered = (logits[..., 1:] >= logits[..., :-1]).all()
    return pt.switch(is_ordered & (value >= 0) & (value <= last), logp, -np.inf)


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


def with_known_shapes(terms: Variable, graph: StaticEvaluator) -> Variable:
    """With numbers for the shapes of a mixture's components, which PyMC would otherwise draw to find them."""
    lengths = [x for x in upstream([terms]) if isinstance(op_of(x), Shape | Shape_i)]
    known = {x: pt.constant(graph.value(x)) for x in lengths if graph.sources(x.owner.inputs[0])}
    return rewritten([terms], known)[0]
