"""The table of Gaussian distributions, each written as rows of independent Normal residuals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable, op_of, operands, parameters
from bayes_ppl.graph.polynomial import Form, Term
from bayes_ppl.graph.whitening import inverted, whitening
from bayes_ppl.model.view import ModelView, Rows

#: Lays out a parameter by row, given how many of its last axes belong to one row.
type ByRow = Callable[[Form, int], Form]

_NORMAL, _MV_NORMAL, _FLAT = pm.Normal.rv_type, pm.MvNormal.rv_type, pm.Flat.rv_type


@dataclass(frozen=True, eq=False)
class NormalRows:
    """Flat ``residuals``, independent and Normal about zero. Those of one observation are adjacent."""

    rows: Rows
    residuals: Form
    sd: Term
    #: The log Jacobian of the map from the variable to the residuals, by row.
    log_jacobian: Array | float = 0.0
    #: The degrees of freedom of each row: less than one under a constraint.
    freedom: float = 1.0


def is_gaussian(view: ModelView, variable: Variable) -> bool:
    """Whether the variable, or the logarithm of its data, is Normal or jointly Normal."""
    op, is_observed = type(op_of(variable)), variable in view.observed
    if op is pm.ZeroSumNormal.rv_type:
        shape = view.graph.shape(variable)
        return not is_observed and all(shape[axis] > 1 for axis in zero_sum_axes(variable))
    if op is pm.RandomWalk.rv_type:
        start, step = (type(op_of(x)) for x in operands(variable)[:2])
        return start in (_NORMAL, _MV_NORMAL, _FLAT) and step in (_NORMAL, _MV_NORMAL)
    if op is pm.AR.rv_type:
        return type(op_of(operands(variable)[2])) in (_NORMAL, _MV_NORMAL, _FLAT)
    return op in (_NORMAL, _MV_NORMAL) or (op is pm.LogNormal.rv_type and is_observed)


def zero_sum_axes(variable: Variable) -> tuple[int, ...]:
    """The axes along which the variable sums to zero."""
    is_constrained = type(op_of(variable)) is pm.ZeroSumNormal.rv_type
    return tuple(range(variable.ndim - is_constrained * op_of(variable).ndim_supp, variable.ndim))


def normal_rows(view: ModelView, variable: Variable) -> list[NormalRows]:
    """The residuals of a variable that ``is_gaussian``. A series has two parts: a proper start, and steps."""
    return list(_READERS[type(op_of(variable))](view, variable))


def _plain(view: ModelView, variable: Variable) -> Iterator[NormalRows]:
    axes = op_of(variable).ndim_supp
    rows = view.rows(variable, (axes, 2 * axes), axes)
    yield _standardised(view, variable.name, variable, rows, _value(view, variable, rows), rows.of)


def _log_normal(view: ModelView, variable: Variable) -> Iterator[NormalRows]:
    rows = view.rows(variable, (0, 0))
    assert rows.outcome is not None
    if np.any(impossible := rows.outcome.values <= 0):
        raise rows.outcome.impossible(int(np.argmax(impossible)))
    logs = np.log(rows.outcome.values)
    normal = _standardised(view, variable.name, variable, rows, Form.constant(logs), rows.of)
    yield replace(normal, log_jacobian=-logs)


def _zero_sum(view: ModelView, variable: Variable) -> Iterator[NormalRows]:
    rows = Rows(view.graph.shape(variable), None)
    freedom = prod(1 - 1 / rows.shape[axis] for axis in zero_sum_axes(variable))
    sd = _sd(view, parameters(variable)[0], rows.of)
    yield NormalRows(rows, rows.of(view.forms.read(variable)), sd, freedom=freedom)


def _random_walk(view: ModelView, variable: Variable) -> Iterator[NormalRows]:
    start, step = operands(variable)[:2]
    axes = op_of(variable).ndim_supp
    rows = view.rows(variable, (), axes)
    value = _value(view, variable, rows)
    length = value.shape[1]

    def by_step(steps: int) -> ByRow:
        def by_row(form: Form, core: int) -> Form:
            # The components have time as their first axis, and their parameters are constant along it.
            lacking = 1 + len(rows.shape) + core - len(form.shape)
            form = form.transpose([*[None] * lacking, *range(len(form.shape))])
            batch = range(1, 1 + len(rows.shape))
            moved = form.transpose([*batch, 0, *range(batch.stop, len(form.shape))])
            return _by_step(variable, rows, steps)(moved, core)

        return by_row

    changes = _steps(value, 1, length) + -_steps(value, 0, length - 1)
    for component, values in ((start, _steps(value, 0, 1)), (step, changes)):
        if type(op_of(component)) is not _FLAT:
            by_row = by_step(values.shape[1])
            yield _standardised(view, variable.name, component, rows, values.ravel(axes - 1), by_row)


def _autoregression(view: ModelView, variable: Variable) -> Iterator[NormalRows]:
    rho, sigma, start = operands(variable)[:3]
    op, rows = op_of(variable), view.rows(variable, (1, 0), 1)
    value = _value(view, variable, rows)
    order, length = op.ar_order, value.shape[1]
    first = _steps(value, 0, order)
    if op_of(start).ndim_supp:
        yield _standardised(view, variable.name, start, rows, first, rows.of)
    elif type(op_of(start)) is not _FLAT:
        yield _standardised(view, variable.name, start, rows, first.ravel(), _by_step(variable, rows, order))

    weights, residuals = rows.of(view.forms.read(rho), 1), _steps(value, order, length)
    for lag in range(0 if op.constant_term else 1, order + 1):
        position = lag if op.constant_term else lag - 1
        weight = -_steps(weights, position, position + 1)
        # Of stack([constant, rho]), each lag holds one; the constant must not seem to multiply the series.
        weight = replace(weight, terms=tuple(term for term in weight.terms if term.coefficient.any()))
        residuals += weight * _steps(value, order - lag, length - lag) if lag else weight
    by_step = _by_step(variable, rows, length - order)
    sd = _sd(view, sigma, lambda form, core: by_step(form.transpose([*range(len(form.shape)), None]), core))
    yield NormalRows(rows, residuals.ravel(), sd)


_READERS = {
    _NORMAL: _plain,
    _MV_NORMAL: _plain,
    pm.LogNormal.rv_type: _log_normal,
    pm.ZeroSumNormal.rv_type: _zero_sum,
    pm.RandomWalk.rv_type: _random_walk,
    pm.AR.rv_type: _autoregression,
}


def _value(view: ModelView, variable: Variable, rows: Rows) -> Form:
    if rows.outcome is None:
        return rows.of(view.forms.read(variable), op_of(variable).ndim_supp)
    return Form.constant(rows.outcome.values)


def _steps(series: Form, start: int, stop: int) -> Form:
    """A slice along the second axis."""
    swap = [1, 0, *range(2, len(series.shape))]
    return series.transpose(swap).take(np.arange(start, stop)).transpose(swap)


def _by_step(variable: Variable, rows: Rows, steps: int) -> ByRow:
    """One row for each step of each series, from a parameter with axes (series..., step, core...)."""

    def by_row(form: Form, core: int) -> Form:
        shape, own = (*rows.shape, steps), form.shape[: len(form.shape) - core]
        if len(own) > len(shape) or any(
            n not in (1, m) for n, m in zip(own[::-1], shape[::-1], strict=False)
        ):
            raise InputError(f"The series '{variable.name}' have shape {rows.shape}, but a parameter {own}.")
        return rows.of(form.broadcast_to(shape + form.shape[len(own) :]), 1 + core).ravel(core)

    return by_row


def _standardised(
    view: ModelView, name: str, distribution: Variable, rows: Rows, value: Form, by_row: ByRow
) -> NormalRows:
    """Values by row, less the mean of a Normal or MvNormal, and with its correlations taken out."""
    (mean, spread), axes = parameters(distribution), op_of(distribution).ndim_supp
    residuals = value + -by_row(view.forms.read(mean), axes)
    if not axes:
        return NormalRows(rows, residuals, _sd(view, spread, by_row))
    size, log_jacobian = residuals.shape[-1], np.zeros(1)
    if split := _split_scale(view, spread):
        try:
            root = np.linalg.cholesky(split[0])
        except np.linalg.LinAlgError:
            raise InputError(f"The covariance of '{name}' is not positive definite.") from None
        matrix = by_row(Form.constant(np.linalg.inv(root)), 2)
        [logs] = by_row(Form.constant(-np.log(np.diagonal(root, 0, -2, -1))), 1).terms
        log_jacobian = np.broadcast_to(logs.coefficient[..., 0], residuals.shape).ravel()
        sd = Term(np.ones((1, 1)), tuple(replace(p, exponent=p.exponent / 2) for p in split[1].powers))
    else:
        # Row i is element i less its mean given the earlier ones, and its sd is 1 / W[i, i].
        matrix = by_row(view.forms.whole(whitening(spread)), 2)
        [sd] = matrix.power(-1).terms
        sd = sd.map(lambda x: np.broadcast_to(x, (len(x), size, size, 1))[:, range(size), range(size)])
        sds = Form(residuals.shape, (sd,))
        matrix = (matrix * sds.transpose([0, 1, None])).where(np.tri(size, dtype=bool)[None])
        [sd] = sds.ravel().terms
    white = (matrix * residuals.transpose([0, None, 1])).sum([2])
    return NormalRows(rows, white.ravel(), sd, log_jacobian)


def _sd(view: ModelView, sd: Variable, by_row: ByRow) -> Term:
    """An sd as one product; as a single unknown if it is a sum."""
    [first, *more] = by_row(view.forms.read(sd), 0).terms
    if view.graph.sources(sd) and (more or first.width > 1 or np.any(first.coefficient <= 0)):
        [first] = by_row(view.forms.whole(sd), 0).terms
    return first


def _split_scale(view: ModelView, matrix: Variable) -> tuple[Array, Term] | None:
    """A matrix as known numbers times powers of scalars, if it is that."""
    sign = 1
    if view.graph.sources(matrix) and (precision := inverted(matrix)) is not None:
        matrix, sign = precision, -1
    form = view.forms.read(matrix)
    [term, *more] = form.terms
    if more or any(np.ptp(power.index) for power in term.powers):
        return None
    known = np.broadcast_to(term.coefficient, (*form.shape, term.width)).sum(axis=-1)
    powers = (
        replace(p, index=np.full((1, 1), p.index.flat[0]), exponent=sign * p.exponent) for p in term.powers
    )
    return known if sign > 0 else np.linalg.inv(known), Term(np.ones((1, 1)), tuple(powers))
