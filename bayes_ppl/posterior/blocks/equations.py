"""Reading Normal, LogNormal and MvNormal variables as rows of linear residuals."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.linalg import MatrixInverse
from pytensor.tensor.random.basic import LogNormalRV, MvNormalRV, NormalRV

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.forms import core_op
from bayes_ppl.graph.nodes import Variable, distribution_name, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Rows, listed
from bayes_ppl.posterior.blocks.pairs import GAMMA, PRIORS
from bayes_ppl.posterior.blocks.records import Equation, Given, LinearTerm, Outcome


def has_equation(view: ModelView, variable: Variable) -> bool:
    """Whether the variable, or the logarithm of its data, is Normal."""
    op = type(variable.owner.op)
    return op in (NormalRV, MvNormalRV) or (op is LogNormalRV and variable in view.observed)


def read_equation(
    view: ModelView, variable: Variable, normals: Collection[Variable], others: Collection[Variable]
) -> tuple[Equation, Variable | None]:
    """The equation in the jointly Normal variables, and which of the ``others`` is its conjugate variance."""
    conjugate = [*normals, *others]
    if not has_equation(view, variable):
        # A Normal parent has to go to quadrature; without it the others may form a pair with this variable.
        parents = [parent for parent in conjugate if parent in view.parents[variable]]
        raise Obstacle(
            f"the {distribution_name(parents[0])} prior of '{parents[0].name}' is not conjugate to "
            f"the {distribution_name(variable)} distribution of '{variable.name}'",
            parents[:1],
        )
    lay_out = _whitened if type(variable.owner.op) is MvNormalRV else _univariate
    rows, residual, noise, log_jacobian = lay_out(view, variable, conjugate)
    terms = [part for term in residual.terms for part in linear_terms(view, variable, term, normals, others)]
    if not all(np.all(np.isfinite(term.coefficient)) for term in terms):
        raise InputError(f"The mean of '{variable.name}' is missing or infinite in some row.")
    if not np.all(np.isfinite(noise.coefficient) & (noise.coefficient > 0)):
        raise InputError(f"The sd of '{variable.name}' must be positive and finite in every row.")

    held = [power for power in noise.powers if _holds(view, power, conjugate)]
    if held and not (len(held) == 1 and held[0].unknown in others and _is_root_of_variance(held[0])):
        culprits = [x for x in view.random_in(power.unknown for power in held) if x in conjugate]
        raise Obstacle(
            f"the sd of '{variable.name}' depends on {listed(culprits)}, but not as the root of an "
            "InverseGamma variance or of the reciprocal of a Gamma precision",
            culprits,
        )
    factors = tuple(replace(power, index=power.index[:, 0]) for power in noise.powers if power not in held)
    index = held[0].index[:, 0] if held else None
    given = Given(noise.coefficient[:, 0], factors)
    equation = Equation(
        variable.name, residual.shape[0], tuple(terms), given, index, log_jacobian, rows.outcome
    )
    return equation, held[0].unknown if held else None


def _holds(view: ModelView, power: Power, conjugate: Collection[Variable]) -> bool:
    return any(source in conjugate for source in view.random_in([power.unknown]))


def _is_root_of_variance(power: Power) -> bool:
    rule = PRIORS[type(power.unknown.owner.op)]
    return rule.family is GAMMA and power.exponent * rule.orientation == -0.5


def linear_terms(
    view: ModelView,
    variable: Variable,
    term: Term,
    normals: Collection[Variable],
    others: Collection[Variable],
) -> Iterator[LinearTerm]:
    """A term of a flat form as linear in one of the ``normals`` at most, and free of the ``others``."""
    held = [power for power in term.powers if _holds(view, power, [*normals, *others])]
    if held and not (len(held) == 1 and held[0].unknown in normals and held[0].exponent == 1):
        sources = view.random_in(power.unknown for power in held)
        culprits = [x for x in sources if x in others] or [x for x in sources if x in normals]
        reason = (
            f"the mean of '{variable.name}' holds {listed(culprits)}, and is not linear in Normal variables"
        )
        raise Obstacle(reason, culprits)
    factors = [power for power in term.powers if power not in held]
    index = held[0].index if held else np.zeros((1, 1), int)
    coefficient, index = (np.broadcast_to(x, (len(x), term.width)) for x in (term.coefficient, index))
    # Summands with different factors, as in X @ (tau * z) for a vector tau, become terms of their own.
    alike = all(np.all(power.index == power.index[:, :1]) for power in factors)
    for columns in [slice(0, None)] if alike else (slice(k, k + 1) for k in range(term.width)):
        own = tuple(replace(p, index=p.index[:, min(columns.start, p.index.shape[1] - 1)]) for p in factors)
        yield LinearTerm(
            held[0].unknown.name if held else None, coefficient[:, columns], index[:, columns], own
        )


def _value(view: ModelView, variable: Variable, rows: Rows, core: int) -> Form:
    if rows.outcome is None:
        return rows.of(view.forms.read(variable), core)
    return Form.constant(rows.outcome.values)


def _univariate(
    view: ModelView, variable: Variable, _: Collection[Variable]
) -> tuple[Rows, Form, Term, Array]:
    mean, sd = parameters(variable)
    rows = view.rows(variable, (0, 0))
    value, log_jacobian = _value(view, variable, rows, 0), np.zeros(1)
    if rows.outcome is not None and type(variable.owner.op) is LogNormalRV:
        logs = _logarithms(rows.outcome)
        value, log_jacobian = Form.constant(logs), -logs
    noise = rows.of(view.forms.read(sd))
    [first, *more] = noise.terms
    if view.graph.sources(sd) and (more or first.width > 1 or np.any(first.coefficient <= 0)):
        [first] = rows.of(view.forms.whole(sd)).terms
    return rows, value + -rows.of(view.forms.read(mean)), first, log_jacobian


def _logarithms(outcome: Outcome) -> Array:
    if np.any(impossible := outcome.values <= 0):
        raise outcome.impossible(int(np.argmax(impossible)))
    return np.log(outcome.values)


def _whitened(
    view: ModelView, variable: Variable, conjugate: Collection[Variable]
) -> tuple[Rows, Form, Term, Array]:
    """Multiply by the inverse Cholesky factor, which leaves independent rows."""
    mean, covariance = parameters(variable)
    rows = view.rows(variable, (1, 2), event_axes=1)
    split = _split_scale(view, covariance)
    if split is None:
        culprits = [x for x in view.random_in([covariance]) if x in conjugate]
        raise Obstacle(
            f"the covariance of '{variable.name}' is not a known matrix times a scalar",
            culprits or [x for x in (variable, *view.parents[variable]) if x in conjugate],
        )
    matrix, powers = split
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"The covariance of '{variable.name}' is not positive definite.") from None
    residual = _value(view, variable, rows, 1) + -rows.of(view.forms.read(mean), 1)
    white = (rows.of(Form.constant(np.linalg.inv(root)), 2) * residual.transpose([0, None, 1])).sum([2])
    [pivots] = rows.of(Form.constant(np.diagonal(root, axis1=-2, axis2=-1)), 1).terms
    log_jacobian = np.broadcast_to(-np.log(pivots.coefficient[..., 0]), white.shape).ravel()
    noise = Term(np.ones((1, 1)), tuple(replace(power, exponent=power.exponent / 2) for power in powers))
    return rows, white.ravel(), noise, log_jacobian


def inverted(matrix: Variable) -> Variable | None:
    """The matrix of which this one is the inverse, as a precision is of a covariance."""
    while isinstance(op := core_op(matrix), DimShuffle) and op.is_left_expand_dims:
        matrix = matrix.owner.inputs[0]
    return matrix.owner.inputs[0] if isinstance(core_op(matrix), MatrixInverse) else None


def _split_scale(view: ModelView, matrix: Variable) -> tuple[Array, tuple[Power, ...]] | None:
    """A matrix as known numbers times powers of scalars, if it is that."""
    if view.graph.sources(matrix) and (precision := inverted(matrix)) is not None:
        split = _split_scale(view, precision)
        return split and (np.linalg.inv(split[0]), tuple(replace(p, exponent=-p.exponent) for p in split[1]))
    form = view.forms.read(matrix)
    [term, *more] = form.terms
    if more or any(np.ptp(power.index) for power in term.powers):
        return None
    known = np.broadcast_to(term.coefficient, (*form.shape, term.width)).sum(axis=-1)
    return known, tuple(replace(power, index=np.full((1, 1), power.index.flat[0])) for power in term.powers)
