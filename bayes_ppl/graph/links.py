"""Reading a link however it is spelled, so that the logarithm of either tail keeps its digits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.scalar as scalar
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable, equal_computations
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy.special import erfc, log_ndtr

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import behind, op_of, operands, rebuilt, rewritten, scalar_op

#: These only move or repeat the values of their first operand, so a logarithm can be taken before them.
KEEPS_VALUES = (
    *(DimShuffle, Subtensor, AdvancedSubtensor, Alloc, Reshape),
    *(CheckAndRaise, SpecifyShape, ViewOp, scalar.Identity),
)
# A longer chain of operations is no link, and reading it would overflow the stack.
_DEEPEST = 16
# A floor that is a larger share of a link's range hides its rounding.
_LOW_FLOOR = 1e-9
# Beyond 26.5, erfc underflows.
_ERFC_END = 26


def log_normal_cdf(x: Array) -> Array:
    """SciPy's takes twice as long, so it is left for where ``erfc`` underflows."""
    logs = np.log(erfc(x * -np.sqrt(0.5)) / 2)
    return np.where(x < -35, log_ndtr(x), logs) if np.any(x < -35) else logs


class LogNormalCdf(scalar.UnaryScalarOp):
    """PyTensor has no such operation, and its formula from ``erfcx`` takes several times as long."""

    name, nfunc_spec = "log_ndtr", (f"{__name__}.log_normal_cdf", 1, 1)
    resolve_dtypes = scalar.Erf.resolve_dtypes

    def impl(self, x: Array) -> Array:
        return log_normal_cdf(x)

    def pullback(self, inputs: Sequence, outputs: Sequence, slopes: Sequence) -> list[Variable]:
        return [slopes[0] * np.sqrt(2 / np.pi) / pt.erfcx.scalar_op(-inputs[0] / np.sqrt(2))]


def with_compilable_links(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The outputs of an operation on other inputs, with ``LogNormalCdf`` in PyTensor's own operations."""
    if not isinstance(scalar_op(node.outputs[0]), LogNormalCdf):
        return rebuilt(node, inputs)
    w, end = inputs[0] * -np.sqrt(0.5), np.float64(_ERFC_END)
    near, far = pt.switch(w < end, w, end), pt.switch(w < end, end, w)
    # From its end, erfc is continued by its continued fraction.
    ratio = (end + 0.5 / (end + 1 / end)) / (far + 0.5 / (far + 1 / far))
    return [pt.log(pt.erfc(near) * ratio / 2) + (end - far) * (end + far)]


#: ``log(F(z))``, or with a true flag ``log(1 - F(z))``.
type _LogTail = Callable[[Variable, bool], Variable]


def _logistic(z: Variable, is_upper: bool) -> Variable:
    return -pt.softplus(z if is_upper else -z)


def _normal(z: Variable, is_upper: bool) -> Variable:
    return Elemwise(LogNormalCdf())(-z if is_upper else z)


def _exponential(z: Variable, is_upper: bool) -> Variable:
    return pt.log1mexp(z) if is_upper else z


def _uniform(z: Variable, is_upper: bool) -> Variable:
    return pt.log1p(-z) if is_upper else pt.log(z)


class _Link(NamedTuple):
    """``low * (1 - F(z)) + high * F(z)``, with its elements then picked or repeated by ``moves``."""

    low: float
    high: float
    log_tail: _LogTail
    z: Variable
    moves: tuple[Apply, ...] = ()

    def times(self, factor: float, plus: float = 0) -> "_Link":
        return self._replace(low=self.low * factor + plus, high=self.high * factor + plus)


# The ends and the F of each function, and the factor that turns its argument into z.
_FUNCTIONS: dict[type, tuple[float, float, _LogTail, float]] = {
    scalar.Sigmoid: (0, 1, _logistic, 1),
    scalar.Tanh: (-1, 1, _logistic, 2),
    scalar.Erf: (-1, 1, _normal, np.sqrt(2)),
    scalar.Erfc: (0, 2, _normal, -np.sqrt(2)),
    scalar.Exp: (0, 1, _exponential, 1),
    scalar.Expm1: (-1, 0, _exponential, 1),
}


def with_stable_link(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
    """The outputs of an operation on other inputs; if it is the logarithm of a link, in a stable form."""
    op, stable = scalar_op(node.outputs[0]), None
    if isinstance(op, scalar.Log | scalar.Log1p):
        stable = log_of_link(inputs[0], plus=isinstance(op, scalar.Log1p))
    elif isinstance(op, scalar.Switch) and all(isinstance(scalar_op(x), LogNormalCdf) for x in inputs[1:]):
        # One logarithm serves both outcomes of a Bernoulli.
        stable = op_of(inputs[1])(pt.switch(inputs[0], *(operands(x)[0] for x in inputs[1:])))
    return rebuilt(node, inputs) if stable is None else [stable]


def for_compiler(logp: Variable, variables: Sequence[Variable]) -> Variable:
    """A log density of some random variables with stable links, in PyTensor's own operations."""
    for rebuild in (with_stable_link, with_compilable_links):
        [logp] = rewritten([logp], {x: x for x in variables}, rebuild=rebuild)
    return logp


def log_of_link(x: Variable, factor: float = 1, plus: float = 0, is_part: bool = False) -> Variable | None:
    """``log(factor * x + plus)``, if ``x`` is a link and rounding could make that zero.

    A part of a sum must also be known not to be negative.
    """
    if (link := _read(x, _DEEPEST)) is None:
        return None
    low, high, log_tail, z, moves = link.times(factor, plus)
    floor, rise = min(low, high), abs(high - low)
    is_signed = log_tail is _uniform or (log_tail is _exponential and high < low)
    if not 0 <= floor < _LOW_FLOOR * rise or (is_signed and (is_part or floor)):
        return None
    log = log_tail(z, high < low)
    log = log if rise == 1 else log + np.log(rise)
    log = pt.log(floor + pt.exp(log)) if floor else log
    for move in moves:
        log = move.op(log, *move.inputs[1:])
    return log


def _read(x: Variable, depth: int) -> _Link | None:
    op, inputs = scalar_op(x) or op_of(x), operands(x)
    if type(op) in _FUNCTIONS:
        low, high, log_tail, factor = _FUNCTIONS[type(op)]
        z = inputs[0].astype(x.dtype)
        return _Link(low, high, log_tail, z if factor == 1 else factor * z)
    if not depth:
        return None
    if isinstance(op, KEEPS_VALUES):
        link = _read(inputs[0], depth - 1)
        return link and link._replace(moves=(*link.moves, x.owner))
    if (link := _read_ratio(op, inputs)) is not None:
        return link
    numbers = list(map(number, inputs))
    if numbers.count(None) != 1:
        return None
    if (link := _read(inputs[numbers.index(None)], depth - 1)) is None:
        # Whatever q is, the complement of 1 - q is q.
        is_complement = isinstance(op, scalar.Sub) and numbers[0] == 1 and "float" in inputs[1].dtype
        return _Link(1, 0, _uniform, inputs[1]) if is_complement else None
    match op, numbers:
        case scalar.Neg(), _:
            return link.times(-1)
        case scalar.Add(), [None, float(c)] | [float(c), None]:
            return link.times(1, c)
        case scalar.Sub(), [None, float(c)]:
            return link.times(1, -c)
        case scalar.Sub(), [float(c), None]:
            return link.times(-1, c)
        case scalar.Mul(), [None, float(c)] | [float(c), None]:
            return link.times(c)
        case scalar.TrueDiv(), [None, float(c)] if c:
            return link.times(1 / c)
    return None


def _read_ratio(op: object, inputs: list[Variable]) -> _Link | None:
    """A logistic link that is spelled with a sum of exponentials below the line."""
    if isinstance(op, scalar.TrueDiv):
        top, bottom = inputs
    elif isinstance(op, scalar.Reciprocal) or (isinstance(op, scalar.Pow) and number(inputs[1]) == -1):
        top, bottom = pt.constant(1), inputs[0]
    else:
        return None
    terms = operands(bottom) if isinstance(scalar_op(bottom), scalar.Add) else []
    for own, other in (terms, terms[::-1]) if len(terms) == 2 else ():
        if (power := _exponent(other)) is None:
            continue
        if number(own) == 1 and (high := number(top)) is not None:
            return _Link(0, high, _logistic, -power)
        if number(own) == 1 and equal_computations([top], [other]):
            return _Link(0, 1, _logistic, power)
        if (own_power := _exponent(own)) is not None and equal_computations([top], [own]):
            return _Link(0, 1, _logistic, own_power - power)
    return None


def _exponent(x: Variable) -> Variable | None:
    """A ``z`` with ``x == exp(z)``. Elo ratings take powers of ten."""
    op, inputs = scalar_op(x), operands(x)
    if isinstance(op, scalar.Pow) and (base := number(inputs[0])) and base > 0:
        return np.log(base) * inputs[1]
    return inputs[0].astype(x.dtype) if isinstance(op, scalar.Exp) else None


def number(x: Variable) -> float | None:
    """The value of a constant that has only one."""
    x = behind(x, DimShuffle)
    is_number = isinstance(x, Constant) and isinstance(x.type, pt.TensorType) and x.data.size == 1
    return float(x.data.item()) if is_number else None
