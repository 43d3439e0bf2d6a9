"""Walking a graph and asking about its nodes, so that no other package needs to."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from pytensor.compile import SharedVariable
from pytensor.graph.basic import Apply
from pytensor.graph.basic import Variable as Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.scalar import Cast, Mul, Second
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

from bayes_ppl.graph.pymc_internals import distribution_name as distribution_name

# ``isinstance`` is slow on PyTensor's abstract classes, and every walk asks it of every node.
_is_a: Callable[[type, Any], bool] = cache(issubclass)


def op_of(variable: Variable) -> Any:
    """The operation that makes a variable; None for a constant, data or an input."""
    return variable.owner.op if variable.owner else None


def operands(variable: Variable) -> list[Variable]:
    """The inputs of the operation that makes a variable."""
    return list(variable.owner.inputs) if variable.owner else []


def parameters(variable: Variable) -> list[Variable]:
    """A distribution's parameters, in PyTensor's order."""
    return list(variable.owner.op.dist_params(variable.owner))


def upstream(expressions: Iterable[Variable], stop_at: Collection[Variable] = ()) -> list[Variable]:
    """The expressions and all that they are made from, not looking behind ``stop_at``."""
    return list(ancestors(expressions, blockers=stop_at))


def upstream_values(expressions: Iterable[Variable]) -> list[Variable]:
    """The expressions and all whose values they need, as far as the nearest random variables."""
    return list(walk(expressions, value_inputs))


def is_random(variable: Variable) -> bool:
    """Whether this is the output of a distribution."""
    return variable.owner is not None and _is_a(type(variable.owner.op), RNGConsumerOp)


def is_tensor(variable: Variable) -> bool:
    """Whether this is a dense array without named dims."""
    return isinstance(variable.type, TensorType)


def scalar_op(variable: Variable) -> Any:
    """The operation applied to each element, if the variable comes from one."""
    op = variable.owner.op if variable.owner else None
    return variable.owner.op.scalar_op if _is_a(type(op), Elemwise) else None


def behind(expression: Variable, *kinds: type) -> Variable:
    """What is left after stepping back through operations of these kinds, each to its first operand."""
    while expression.owner and isinstance(scalar_op(expression) or expression.owner.op, kinds):
        expression = expression.owner.inputs[0]
    return expression


def before_cast(expression: Variable) -> Variable:
    """The expression behind any casts; PyMC's cast of observed data would turn 0.9 into 0."""
    return behind(expression, Cast)


def value_inputs(variable: Variable) -> list[Variable]:
    """The inputs whose values matter, as opposed to their shapes alone."""
    node = variable.owner
    if node is None or _is_a(type(node.op), (RNGConsumerOp, Shape, Shape_i)):
        return []
    return node.inputs[1:] if type(scalar_op(variable)) is Second else node.inputs


def inputs_first(
    root: Variable, inputs: Callable[[Variable], Iterable[Variable]], done: Container[Variable]
) -> Iterator[Variable]:
    """Walk up to ``root``, as the caller adds each variable to ``done``. Recursion would overflow."""
    stack = [root]
    while stack:
        if stack[-1] in done:
            stack.pop()
        elif waiting := [x for x in inputs(stack[-1]) if x not in done]:
            stack += waiting
        else:
            yield stack.pop()


def rebuilt(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The outputs of an operation on other inputs. PyTensor's own cloning takes three times as long."""
    if inputs == node.inputs:
        return node.outputs
    if any(new.type != old.type for new, old in zip(inputs, node.inputs, strict=True) if new is not old):
        outputs = node.op.make_node(*inputs).outputs
    else:
        outputs = Apply(node.op, inputs, [x.type.make_variable() for x in node.outputs]).outputs
    vars(outputs[0].tag).update(vars(node.outputs[0].tag))  # It may say that a matrix is triangular.
    return outputs


def rewritten(
    outputs: Sequence[Variable],
    copies: Mapping[Variable, Variable],
    substitutes: Mapping[Variable, Variable] | None = None,
    rebuild: Callable[[Apply, list[Variable]], Sequence[Variable]] = rebuilt,
) -> list[Variable]:
    """The outputs with ``copies`` put in as they are, and ``substitutes`` put in and rewritten in turn."""
    done, others = dict(copies), substitutes or {}
    for output in outputs:
        for x in inputs_first(output, lambda x: [others[x]] if x in others else operands(x), done):
            if x in others:
                done[x] = done[others[x]]
            elif x.owner is None:
                done[x] = x
            else:
                made = zip(x.owner.outputs, rebuild(x.owner, [done[i] for i in x.owner.inputs]), strict=True)
                done |= {old: new for old, new in made if old not in done and old not in others}
    return [done[output] for output in outputs]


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
        is_product = isinstance(scalar_op(x), Mul) or isinstance(core_op(x), Dot)
        if is_product and len(operands(x)) == 2:
            first, second = (before_broadcast(before_cast(factor)) for factor in operands(x))
            yield from ((first, second), (second, first))


def is_data(variable: Variable) -> bool:
    """Whether this is a ``pm.Data``, or the length of a dim, whose value can be replaced."""
    return isinstance(variable, SharedVariable)


def data_behind(expression: Variable) -> list[Variable]:
    """The ``pm.Data`` on which the value of an expression depends."""
    return [x for x in upstream_values([expression]) if is_data(x)]


def core_op(variable: Variable) -> object:
    """The operation that makes a variable, without the wrapper that batches it."""
    op = variable.owner.op if variable.owner else None
    return op.core_op if isinstance(op, Blockwise) else op
