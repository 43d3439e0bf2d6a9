"""Reading Normal, LogNormal and MvNormal variables as rows of linear residuals."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.forms import inverted
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Outcome, Rows, listed
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial, product_at
from bayes_ppl.posterior.blocks.families import (
    GAMMA,
    PRIORS,
    Prior,
    read_prior,
)


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """``(coefficient * θ.flat[index]).sum(axis=1)`` times the factors. Without a variable, θ is one."""

    variable: str | None
    coefficient: Array
    index: Array
    factors: tuple[Power, ...]


def offset_at(terms: Iterable[LinearTerm], at: FactorValues) -> Array:
    """The sum of the terms that hold no variable."""
    offsets = (
        term.coefficient.sum(axis=1) * product_at(term.factors, at) for term in terms if not term.variable
    )
    return sum(offsets, np.zeros(1))


@dataclass(frozen=True, eq=False)
class Equation:
    """Rows whose terms sum to a Normal about zero: data less their mean, or a variable less its own."""

    name: str
    rows: int
    terms: tuple[LinearTerm, ...]
    #: The sd is ``noise``, times the root of the block's variance at ``variance_index`` if it has one.
    noise: Monomial
    variance_index: Array | None
    #: The log Jacobian of the map from the variable to these rows.
    log_jacobian: Array
    #: None for a prior.
    outcome: Outcome | None

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the rows depend on the nonconjugate variables; those of the noise come last."""
        return tuple(factor for part in (*self.terms, self.noise) for factor in part.factors)


def layouts_of(names: Iterable[str], equations: Iterable[Equation]) -> dict[str, str]:
    """For each observed equation, the variable and the factors of each term, and the factors of the noise."""

    def describe(part: LinearTerm | Monomial) -> object:
        variable = part.variable if isinstance(part, LinearTerm) else None
        return variable, [(f.unknown.name, f.size, float(f.exponent)) for f in part.factors]

    return {
        e.name: f"{sorted(names)}{[*map(describe, e.terms), describe(e.noise)]}"
        for e in equations
        if e.outcome
    }


def has_normal_prior(variable: Variable) -> bool:
    """Whether the prior is Normal, MvNormal or flat."""
    return type(op_of(variable)) in (pm.Normal.rv_type, pm.MvNormal.rv_type, pm.Flat.rv_type)


def read_equations(
    view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
) -> tuple[list[Equation], Prior | None]:
    """The equations of a group's proper priors and of its children, and the variance that scales them all."""
    normals = [variable for variable in group if has_normal_prior(variable)]
    others = [variable for variable in group if not has_normal_prior(variable)]
    priors = [read_prior(view, variable, group) for variable in others]
    members = [x for x in normals if type(op_of(x)) is not pm.Flat.rv_type] + list(children)
    read = [_equation(view, member, normals, others) for member in members]
    for variance in others:
        if unscaled := [
            member for member, (_, used) in zip(members, read, strict=True) if used is not variance
        ]:
            small = [variable for variable in normals if variable in unscaled]
            reason = (
                f"'{variance.name}' is conjugate only if it also scales the variance of {listed(unscaled)}"
            )
            raise Obstacle(reason, [variance, *small])
    return [equation for equation, _ in read], priors[0] if priors else None


def _equation(
    view: ModelView, member: Variable, normals: Sequence[Variable], others: Sequence[Variable]
) -> tuple[Equation, Variable | None]:
    if member in view.observed:
        return _read_equation(view, member, normals, others)
    if (key := (member, *normals, *others)) not in view.priors_read:
        view.priors_read[key] = _read_equation(view, member, normals, others)
    return view.priors_read[key]


def has_equation(view: ModelView, variable: Variable) -> bool:
    """Whether the variable, or the logarithm of its data, is Normal."""
    op = type(op_of(variable))
    return op in (pm.Normal.rv_type, pm.MvNormal.rv_type) or (
        op is pm.LogNormal.rv_type and variable in view.observed
    )


def _read_equation(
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
    lay_out = _whitened if type(op_of(variable)) is pm.MvNormal.rv_type else _univariate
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
    given = Monomial(noise.coefficient[:, 0], factors)
    equation = Equation(
        variable.name, residual.shape[0], tuple(terms), given, index, log_jacobian, rows.outcome
    )
    return equation, held[0].unknown if held else None


def _holds(view: ModelView, power: Power, conjugate: Collection[Variable]) -> bool:
    return any(source in conjugate for source in view.random_in([power.unknown]))


def _is_root_of_variance(power: Power) -> bool:
    rule = PRIORS[type(op_of(power.unknown))]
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
    if rows.outcome is not None and type(op_of(variable)) is pm.LogNormal.rv_type:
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
