"""Rewriting expressions so that their logarithms neither underflow nor cancel.

PyMC leaves this to its compiler. Unchanged, a logit of 40 would look like the end of the support.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.math import Sum, variadic_add

from bayes_ppl.errors import NotConjugateError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.links import KEEPS_VALUES, log_of_link, number, with_stable_link
from bayes_ppl.graph.nodes import (
    behind,
    inputs_first,
    is_random,
    op_of,
    rewritten,
    scalar_op,
    value_inputs,
)
from bayes_ppl.graph.predictors import read_long_sum

_OPPOSITE_TAILS: dict[type, Callable[..., Variable]] = {
    scalar.GammaInc: pt.gammaincc,
    scalar.GammaIncC: pt.gammainc,
    scalar.BetaInc: lambda a, b, x: pt.betainc(b, a, _complement(x)),
}


def stabilize(
    graph: StaticEvaluator,
    inputs: Collection[Variable],
    outputs: Sequence[Variable],
    substitutes: Mapping[Variable, Variable],
) -> list[Variable]:
    """The outputs with wrapped graphs inlined, stable logarithms, and ``substitutes`` put in.

    A long sum of named coefficients times their columns becomes one matrix product.
    """
    copies, substitutes = {x: x for x in inputs}, dict(substitutes)

    def needed(x: Variable) -> list[Variable]:
        has_rows = not all(getattr(x.type, "broadcastable", ()))
        if has_rows and x not in substitutes and (found := read_long_sum(graph, x, inputs)):
            matrix, slopes, others = found
            substitutes[x] = variadic_add(matrix @ pt.stack([slope.squeeze() for slope in slopes]), *others)
        if x in substitutes:
            return [substitutes[x]]
        return value_inputs(x) if graph.sources(x) else []

    for output in outputs:
        for x in inputs_first(output, needed, copies):
            if x in substitutes:
                copies[x] = copies[substitutes[x]]
            elif not graph.sources(x):
                copies[x] = x
            elif is_random(x) or x.owner is None:
                raise NotConjugateError(f"The model draws random numbers ({x}) outside its named variables.")
            else:
                made = _rebuild(graph, x.owner, [copies.get(i, i) for i in x.owner.inputs])
                copies.update(zip(x.owner.outputs, made, strict=True))
    return [copies[output] for output in outputs]


def _rebuild(graph: StaticEvaluator, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    if isinstance(node.op, OpFromGraph):
        copies = dict(zip(node.op.inner_inputs, inputs, strict=True))
        return rewritten(node.op.inner_outputs, copies, rebuild=partial(_rebuild, graph))
    # CAR sums a scalar over an axis that it lacks.
    if isinstance(node.op, ViewOp) or (
        isinstance(node.op, Sum) and inputs[0].type == node.outputs[0].type == pt.dscalar
    ):
        return inputs
    if (simpler := _simplify(graph, scalar_op(node.outputs[0]), inputs)) is not None:
        return [simpler]
    return with_stable_log(node, inputs)


def with_stable_log(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The outputs of an operation on other inputs; if it is a logarithm, in a form that stays finite."""
    op, stable = scalar_op(node.outputs[0]), None
    if isinstance(op, scalar.Log):
        stable = _log(inputs[0])
        stable = _log_of_ratio(inputs[0]) if stable is None else stable
    elif isinstance(op, scalar.Log1p) and (power := _operand(inputs[0], scalar.Exp)) is not None:
        stable = pt.softplus(power)
    return with_stable_link(node, inputs) if stable is None else [stable]


def _simplify(graph: StaticEvaluator, op: object, inputs: list[Variable]) -> Variable | None:
    match op:
        case scalar.Log1mexp():
            return _other_tail(inputs[0])
        case scalar.Add() if len(inputs) == 2:
            return _log_mass_between(*inputs)
        case scalar.Switch():
            return _one_branch(graph, *inputs)
        case scalar.GE() | scalar.LE():
            # Checking that a sigmoid is a probability would cost as much as the likelihood itself.
            low, high = inputs[::-1] if isinstance(op, scalar.GE) else inputs
            for bound, value, other in ((low, 0, high), (high, 1, low)):
                if isinstance(scalar_op(other), scalar.Sigmoid) and _equals(graph, bound, value):
                    return pt.ones_like(other, "bool")
    return None


def _one_branch(graph: StaticEvaluator, condition: Variable, *branches: Variable) -> Variable | None:
    """A switch that computes less: its only branch, or one logarithm for both outcomes of a Bernoulli."""
    if graph.sources(condition):
        return None
    chosen = graph.value(condition) != 0
    if chosen.all() or not chosen.any():
        taken, other = branches if chosen.all() else branches[::-1]
        spans = np.logical_and(condition.type.broadcastable, other.type.broadcastable)
        if taken.dtype == "float64" and np.all(spans >= taken.type.broadcastable):
            return taken
    negated = [_operand(branch, scalar.Neg) for branch in branches]
    first, second = (None if x is None else _operand(x, scalar.Softplus) for x in negated)
    if first is None or second is None or _operand(first, scalar.Neg) is not second:
        return None
    return -pt.softplus(pt.switch(condition, -1.0, 1.0).astype("float64") * second)


def _operand(x: Variable, kind: type) -> Variable | None:
    return x.owner.inputs[0] if isinstance(scalar_op(x), kind) else None


def _equals(graph: StaticEvaluator, x: Variable, value: float) -> bool:
    return all(x.type.broadcastable) and not graph.sources(x) and graph.value(x).item() == value


def _complement(x: Variable) -> Variable:
    return 1 - x if (log := log_of_link(x, -1, 1)) is None else pt.exp(log)


def _log(x: Variable) -> Variable | None:
    """``log(x)`` without underflow, if a form for that is known."""
    if isinstance(op_of(x), KEEPS_VALUES):
        inner = _log(x.owner.inputs[0])
        return None if inner is None else x.owner.op(inner, *x.owner.inputs[1:])
    if (log := log_of_link(x, is_part=True)) is not None:
        return log
    if opposite := _OPPOSITE_TAILS.get(type(scalar_op(x))):  # Near one, only the other tail keeps its digits.
        return pt.switch(x < 0.5, pt.log(x), pt.log1p(-opposite(*x.owner.inputs)))
    if isinstance(op_of(x), Sum) and (powers := _log(x.owner.inputs[0])) is not None:
        axis = x.owner.op.axis
        top = pt.clip(powers.max(axis, keepdims=True), -1e300, 1e300)
        return pt.log(pt.exp(powers - top).sum(axis)) + top.sum(axis)
    if isinstance(scalar_op(x), scalar.Add | scalar.TrueDiv) and len(x.owner.inputs) == 2:
        first, second = (
            pt.zeros_like(part, "float64") if number(part) == 1 else _log(part) for part in x.owner.inputs
        )
        if first is None or second is None:
            return None
        if isinstance(scalar_op(x), scalar.TrueDiv):
            # Unless one is known to be positive, both may be negative.
            return first - second if any(map(_is_positive, x.owner.inputs)) else None
        # With maximum and abs, the slope would be wrong where both are equal, as at a start of zeros.
        is_first = first > second
        larger, smaller = pt.switch(is_first, first, second), pt.switch(is_first, second, first)
        return larger + pt.softplus(smaller - larger)
    return None


def _log_of_ratio(x: Variable) -> Variable | None:
    """``log(y / exp(z))``, which a Weibull with a log link holds, would be infinite for a large z."""
    if not isinstance(scalar_op(x), scalar.TrueDiv):
        return None
    numerator, denominator = x.owner.inputs
    power = _log(denominator) if _is_positive(denominator) else None
    if power is None:
        return None
    return (pt.log(numerator) if (log := log_of_link(numerator)) is None else log) - power


def _is_positive(x: Variable) -> bool:
    return number(x) == 1 or isinstance(scalar_op(behind(x, *KEEPS_VALUES)), scalar.Exp | scalar.Sigmoid)


def _other_tail(x: Variable) -> Variable | None:
    """``log(1 - exp(x))``, if ``x`` was made from that. PyMC gets most log survival functions this way."""
    if isinstance(op_of(x), KEEPS_VALUES):
        inner = _other_tail(x.owner.inputs[0])
        return None if inner is None else x.owner.op(inner, *x.owner.inputs[1:])
    if isinstance(scalar_op(x), scalar.Switch):
        condition, *branches = x.owner.inputs
        tails = list(map(_other_tail, branches))
        if tails == [None, None]:
            return None
        pairs = zip(branches, tails, strict=True)
        return pt.switch(
            condition, *(pt.log1mexp(branch) if tail is None else tail for branch, tail in pairs)
        )
    negated = _operand(x, scalar.Neg)
    if negated is not None and (logit := _operand(negated, scalar.Softplus)) is not None:
        return -pt.softplus(-logit)
    return _operand(x, scalar.Log1mexp)


def _log_mass_between(upper: Variable, rest: Variable) -> Variable | None:
    """PyMC's ``logdiffexp`` of two log CDFs, from the survival functions where both CDFs round to one."""
    ratio = _operand(rest, scalar.Log1mexp)
    if ratio is None or not isinstance(scalar_op(ratio), scalar.Sub) or ratio.owner.inputs[1] is not upper:
        return None
    lower = ratio.owner.inputs[0]
    above_lower, above_upper = _other_tail(lower), _other_tail(upper)
    if above_lower is None or above_upper is None:
        return None
    return pt.switch(lower < above_lower, upper + rest, above_lower + pt.log1mexp(above_upper - above_lower))
