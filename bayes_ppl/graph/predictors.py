"""Separating what is known about each row, an exposure or a covariate, from the parameters it multiplies."""

from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, field
from functools import reduce
from operator import mul

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.variable import TensorVariable

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator, perform
from bayes_ppl.graph.forms import Forms
from bayes_ppl.graph.nodes import (
    core_op,
    is_tensor,
    op_of,
    scalar_op,
    upstream_values,
    value_inputs,
)
from bayes_ppl.graph.polynomial import Power
from bayes_ppl.graph.row_picking import RowPicker

# f(c * x, d * y) = f(c, d) * f(x, y) for positive c and d.
_MULTIPLICATIVE = (
    scalar.Mul,
    scalar.TrueDiv,
    scalar.Reciprocal,
    scalar.Sqrt,
    scalar.Sqr,
    scalar.Abs,
    scalar.Sign,
)
_ADDITIVE = (scalar.Add, scalar.Sub, scalar.Neg)
# More single columns than this are joined into one matrix, which compiles and runs faster than a long sum.
FEW_COLUMNS = 8
# A sum whose parts are shared, as in x = x + x, doubles in length with each step.
_MOST_PARTS = 10_000
type Split = tuple[Array, Variable]


def split_scale(x: Variable, graph: StaticEvaluator) -> Split:
    """Known non-negative numbers and an expression whose product is ``x``."""
    ones = np.ones((1,) * x.ndim)
    op = scalar_op(x)
    if all(x.type.broadcastable):
        return ones, x
    if not graph.sources(x):
        return (graph.value(x), pt.constant(ones)) if np.all(graph.value(x) >= 0) else (ones, x)
    if isinstance(x.owner.op, ViewOp):
        return split_scale(x.owner.inputs[0], graph)
    if isinstance(op, _MULTIPLICATIVE):
        return _split_operands(x, split_scale, graph)
    if isinstance(op, scalar.Exp):
        shift, rest = _split_shift(x.owner.inputs[0], graph)
        return np.exp(shift), pt.exp(rest)
    if isinstance(op, scalar.Pow) and not graph.sources(exponent := x.owner.inputs[1]):
        scale, rest = split_scale(x.owner.inputs[0], graph)
        return scale ** np.asarray(graph.value(exponent), float), rest**exponent
    return ones, x


def _split_shift(x: Variable, graph: StaticEvaluator) -> Split:
    """Known numbers and an expression whose sum is ``x``."""
    zeros = np.zeros((1,) * x.ndim)
    if all(x.type.broadcastable):
        return zeros, x
    if not graph.sources(x):
        return graph.value(x), pt.constant(zeros)
    if isinstance(x.owner.op, ViewOp):
        return _split_shift(x.owner.inputs[0], graph)
    return _split_operands(x, _split_shift, graph) if isinstance(scalar_op(x), _ADDITIVE) else (zeros, x)


def _split_operands(
    x: Variable, split: Callable[[Variable, StaticEvaluator], Split], graph: StaticEvaluator
) -> Split:
    known, rests = zip(*(split(operand, graph) for operand in x.owner.inputs), strict=True)
    return perform(x.owner, known)[0], x.owner.op(*rests)


@dataclass
class LinearPredictor:
    """``offset + sum(columns @ multiplier)``, with a row of each block of columns for each observation.

    A cell is a set of rows that share their parameters, such as the rows of one group.
    """

    offset: Array | float = 0.0
    local: list[tuple[Array, Variable]] = field(default_factory=list)  # One column; each cell's own slope.
    shared: list[tuple[Array, Variable]] = field(default_factory=list)  # Slopes that all cells share.


def read_predictor(mean: Variable, picker: RowPicker) -> LinearPredictor:
    """Any expression as covariates times functions of the parameters and the picker's keys."""
    form = Forms(picker.graph, _coefficients(mean)).read(mean).broadcast_to(picker.shape).ravel()
    predictor = LinearPredictor()
    for term in form.terms:
        columns = np.broadcast_to(term.coefficient, (picker.size, term.width))
        if not term.powers:
            predictor.offset = predictor.offset + columns.sum(axis=1)
        elif all(len(power.index) == 1 for power in term.powers):
            factors = (_raised(_elements(power, picker.graph), power) for power in term.powers)
            predictor.shared.append((columns, reduce(mul, factors)))
        else:
            for position in range(term.width):
                factors = (_raised(_by_cell(power, position, picker), power) for power in term.powers)
                predictor.local.append((columns[:, position, None], reduce(mul, factors)))
    single = [(x, slope) for x, slope in predictor.shared if slope.type.shape == (1,) and x.shape[1] == 1]
    if len(single) > FEW_COLUMNS:
        columns, slopes = np.hstack([x for x, _ in single]), pt.stack([b.squeeze(0) for _, b in single])
        joined = {id(x) for x, _ in single}
        predictor.shared = [(columns, slopes), *((x, b) for x, b in predictor.shared if id(x) not in joined)]
    return predictor


def _coefficients(mean: Variable) -> set[Variable]:
    """What is indexed, multiplied by a matrix or broadcast to reach the rows; expanding it gains nothing."""
    found = set()

    def along_rows(x: Variable) -> list[Variable]:
        if x.owner is None:
            return []
        if all(x.type.broadcastable):
            found.add(x)
        elif isinstance(core_op(x), AdvancedSubtensor | Dot):
            found.update(x.owner.inputs)
        elif scalar_op(x) or isinstance(x.owner.op, DimShuffle | ViewOp | Sum):
            return value_inputs(x)
        return []

    list(walk([mean], along_rows))
    return found


def _elements(power: Power, graph: StaticEvaluator) -> Variable:
    # Dropping axes of length one spares a reshape, for which the sampler would compile each size anew.
    axes = [axis for axis, is_single in enumerate(power.unknown.type.broadcastable) if not is_single]
    flat = power.unknown.dimshuffle(*(axes or "x")) if len(axes) < 2 else power.unknown.ravel()
    index = power.index[0]
    size = graph.size(power.unknown)
    # Compiled code broadcasts only an axis whose type has length one, and a dim's length is not in the type.
    is_whole = flat.type.broadcastable[0] or (size > 1 and np.array_equal(index, np.arange(size)))
    return flat if is_whole else flat[index]


def _by_cell(power: Power, position: int, picker: RowPicker) -> Variable:
    index = power.index[:, position % power.index.shape[1]]
    if len(index) == 1:
        return power.unknown.ravel()[index]
    if not power.unknown.ndim:
        return power.unknown[None]
    return picker.pick(power.unknown, np.unravel_index(index, picker.graph.shape(power.unknown)))


def _raised(base: Variable, power: Power) -> Variable:
    return base if power.exponent == 1 else base**power.exponent


def read_long_sum(
    graph: StaticEvaluator, x: Variable, whole: Container[Variable] = ()
) -> tuple[Array, list[Variable], list[Variable]] | None:
    """A sum of many known columns times unknown scalars: the matrix, the scalars, and its other summands.

    The expressions in ``whole`` are not looked into.
    """

    def flattened(root: Variable, kind: type) -> list[Variable]:
        parts: list[Variable] = []
        waiting = [root]
        while waiting:
            part = waiting.pop()
            is_nested = isinstance(scalar_op(part), kind) and graph.sources(part) and part not in whole
            if is_nested and len(parts) < _MOST_PARTS:
                waiting += part.owner.inputs[::-1]
            else:
                parts.append(part)
        return parts

    is_sum = isinstance(scalar_op(x), scalar.Add) and x.ndim <= 1 and x.dtype == "float64"
    if not is_sum or len(summands := flattened(x, scalar.Add)) <= FEW_COLUMNS:
        return None
    products, others = [], []
    for summand in summands:
        factors = flattened(summand, scalar.Mul)
        unknown = list(filter(graph.sources, factors))
        if unknown and all(all(factor.type.broadcastable) for factor in unknown):
            products.append(([graph.value(y) for y in factors if not graph.sources(y)], unknown))
        else:
            others.append(summand)
    if len(products) <= FEW_COLUMNS:
        return None
    columns = np.broadcast_arrays(*(reduce(mul, known, np.ones((1,) * x.ndim)) for known, _ in products))
    return np.stack(columns, axis=-1), [reduce(mul, unknown) for _, unknown in products], others


def find_predictor(
    forms: Forms, logp: Variable, normals: Collection[Variable]
) -> tuple[Variable, list[Variable]] | None:
    """The expression with a value for each row of ``logp`` that is linear in the most ``normals``.

    Returns it with those of the ``normals`` that reach ``logp`` in no other way.
    """
    graph, parts = forms.graph, set(upstream_values([logp]))
    candidates = [x for node in toposort([logp]) for x in node.outputs if x in parts]
    best, most = None, 0
    for candidate in reversed(candidates):
        if not (is_tensor(candidate) and candidate.ndim == logp.ndim and candidate.dtype == "float64"):
            continue
        held = graph.sources(candidate).intersection(normals)
        if sum(map(graph.size, held)) <= most or graph.shape(candidate) != graph.shape(logp):
            continue
        # A residual is linear too, but holds the outcome, which only this density's evaluator knows.
        if any(type(x) is TensorVariable and x.owner is None for x in upstream_values([candidate])):
            continue
        around = walk([logp], lambda x, skipped=candidate: [] if x is skipped else value_inputs(x))
        linear = _linear_in(forms, candidate, held - (set(around) - {candidate}))
        if (size := sum(map(graph.size, linear))) > most:
            best, most = (candidate, linear), size
    return best


def _linear_in(forms: Forms, expression: Variable, variables: frozenset[Variable]) -> list[Variable]:
    """Those of the variables in which an expression is jointly linear. Of a product, the larger one stays."""
    graph, kept = forms.graph, set(variables)
    for term in forms.read(expression).terms if kept else ():
        # A running sum of a variable is an unknown of its own in a form, but linear all the same.
        unknowns = [
            x.owner.inputs[0] if isinstance(op_of(x := power.unknown), CumOp) else x for power in term.powers
        ]
        for unknown, power in zip(unknowns, term.powers, strict=True):
            if unknown not in variables or power.exponent != 1:
                kept -= graph.sources(unknown)
        factors = sorted(kept.intersection(unknowns), key=lambda x: (graph.size(x), x.name))
        kept -= set(factors[:-1])
    return sorted(kept, key=lambda x: x.name)
