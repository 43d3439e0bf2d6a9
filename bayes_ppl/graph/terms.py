"""The pieces of an expression that a message can name: data that are parameters, and factors of products."""

from collections.abc import Collection, Iterable, Iterator

from pytensor.scalar import Mul
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from bayes_ppl.graph.nodes import Variable, before_cast, is_random, op_of, operands, scalar_op, upstream


def before_broadcast(expression: Variable) -> Variable:
    """The expression behind any added axes."""
    while expression.name is None and isinstance(op_of(expression), DimShuffle):
        expression = operands(expression)[0]
    return expression


def data_parameters(rv: Variable, data: Collection[Variable]) -> Iterator[Variable]:
    """In order, those of ``data`` that are whole parameters of a distribution or of its components."""
    for operand in map(before_broadcast, operands(rv)):
        if operand in data:
            yield operand
        elif operand.name is None and is_random(operand):
            yield from data_parameters(operand, data)


def factor_pairs(expressions: Iterable[Variable]) -> Iterator[tuple[Variable, Variable]]:
    """The two factors of each product or matrix product upstream, in both orders."""
    for x in upstream(expressions):
        is_product = isinstance(scalar_op(x), Mul) or isinstance(getattr(op_of(x), "core_op", op_of(x)), Dot)
        if is_product and len(operands(x)) == 2:
            first, second = (before_broadcast(before_cast(factor)) for factor in operands(x))
            yield from ((first, second), (second, first))
