"""Gaussian variables as equations that are linear in the jointly Normal variables."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.cumulative import Summed
from bayes_ppl.graph.nodes import Variable, op_of, parameters
from bayes_ppl.graph.polynomial import Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Outcome, listed
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial, mismatch, product_at
from bayes_ppl.posterior.blocks.families import GAMMA, PRIORS, Prior, read_prior
from bayes_ppl.posterior.blocks.gaussians import NormalRows, is_gaussian, normal_rows
from bayes_ppl.posterior.blocks.regimes import Regime

#: Rows are compressed apart for each element of a factor, if no factor has more elements than this.
MOST_STRATA = 16


@dataclass(frozen=True, eq=False)
class LinearTerm:
    """``(coefficient * θ.flat[index] * factors).sum(axis=1)``. Without a variable, θ is one."""

    variable: str | None
    coefficient: Array
    index: Array
    factors: tuple[Power, ...]
    #: Set if θ is not the variable but its cumulative sums.
    sums: Summed | None = None

    def scales_columns(self, factor: Power) -> bool:
        """Whether a long factor has an element for each of the variable's, as in ``X @ (scales * z)``."""
        is_long = factor.size > MOST_STRATA and self.variable is not None and not self.sums
        return is_long and bool(np.all(factor.index == self.index))


def offset_at(terms: Iterable[LinearTerm], at: FactorValues) -> Array:
    """The sum of the terms that hold no variable."""
    offsets = ((t.coefficient * product_at(t.factors, at)).sum(axis=-1) for t in terms if not t.variable)
    return sum(offsets, np.zeros(1))


@dataclass(frozen=True, eq=False)
class Equation:
    """Rows whose terms sum to a Normal about zero: data less their mean, or a variable less its own."""

    name: str
    #: Tells apart the equations of one variable, if it has several.
    part: tuple[int, ...]
    rows: int
    terms: tuple[LinearTerm, ...]
    #: The sd is ``noise``, times the root of the block's ``variance`` at ``variance_index`` if it has one.
    noise: Monomial
    variance: Variable | None = None
    variance_index: Array | None = None
    #: As in ``NormalRows``.
    log_jacobian: Array | float = 0.0
    freedom: float = 1.0
    #: None for a prior.
    outcome: Outcome | None = None
    stand_in: "StandIn | None" = None

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the rows depend on the nonconjugate variables; those of the noise come last."""
        if self.stand_in:
            return self.stand_in.factors
        parts: list[LinearTerm | Monomial] = [*self.terms, self.noise]
        return tuple(factor for part in parts for factor in part.factors)

    def columns(self) -> Array:
        """The coefficient of each summand of each term, by row."""
        return np.hstack([np.broadcast_to(t.coefficient, (self.rows, t.index.shape[1])) for t in self.terms])


class StandIn(ABC):
    """A few rows, computed for each node, that have the same sum of squares as an equation's many.

    Every row of the equation must hold the same elements of its variables and of its factors.
    """

    #: If set, the equation's rows count only while they are in this regime.
    regime: Regime | None = None
    #: As a block's, for the work of ``at``.
    width = cost = 0

    def __init__(self, equation: Equation, pattern: Array, factors: tuple[Power, ...]) -> None:
        """``pattern`` marks the entries of the rows that may not be zero. ``at`` needs the ``factors``."""

        def first_row(powers: tuple[Power, ...]) -> tuple[Power, ...]:
            return tuple(replace(power, index=power.index[:1]) for power in powers)

        ends = np.cumsum([term.index.shape[1] for term in equation.terms])
        cells = np.split(np.arange(pattern.size).reshape(pattern.shape), ends[:-1], axis=1)
        # Each entry is a factor, whose values are found under this object.
        terms = tuple(
            LinearTerm(
                term.variable,
                pattern.flat[own] * 1.0,
                term.index[:1],
                (*first_row(term.factors), Power(self, pattern.size, own)),
                term.sums,
            )
            for term, own in zip(equation.terms, cells, strict=True)
        )
        noise = Monomial(np.ones(1), first_row(equation.noise.factors))
        #: The few rows. They count as no observations, since ``at`` gives the number and the constant.
        self.equation = replace(
            equation, rows=len(pattern), terms=terms, noise=noise, log_jacobian=0.0, freedom=0.0
        )
        self.factors = factors

    @abstractmethod
    def at(self, at: FactorValues) -> tuple[Array, Array, Array]:
        """By node: the rows, the number of observations, and their log density at zero residuals."""


def layouts_of(names: Iterable[str], equations: Iterable[Equation]) -> dict[str, str]:
    """For each observed equation, the variable and the factors of each term, and the factors of the noise."""

    def describe(part: LinearTerm | Monomial) -> object:
        variable = part.variable if isinstance(part, LinearTerm) else None
        return variable, [(f.unknown.name, f.size, float(f.exponent)) for f in part.factors]

    layouts: dict[str, str] = {}
    for equation in equations:
        if equation.outcome:
            columns = [*map(describe, equation.terms), describe(equation.noise)]
            layouts[equation.name] = f"{layouts.get(equation.name, '')}{sorted(names)}{columns}"
    return layouts


def has_normal_prior(view: ModelView, variable: Variable) -> bool:
    """Whether the prior of a free variable is Gaussian or flat."""
    return type(op_of(variable)) is pm.Flat.rv_type or is_gaussian(view, variable)


def read_equations(
    view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
) -> tuple[list[Equation], Prior | None]:
    """The equations of a group's proper priors and of its children, and the variance that scales them all."""
    others = [variable for variable in group if not has_normal_prior(view, variable)]
    linear = set(group).difference(others)
    if (key := tuple(group)) not in view.equations_read:
        priors = [read_prior(view, variable, group) for variable in others]
        proper = (x for x in group if x in linear and type(op_of(x)) is not pm.Flat.rv_type)
        view.equations_read[key] = priors, [e for x in proper for e in read_variable(view, x, linear, others)]
    priors, of_priors = view.equations_read[key]
    equations = of_priors + [e for x in children for e in _read_child(view, x, linear, others)]
    for variance in others:
        if unscaled := list(
            dict.fromkeys(view.model[e.name] for e in equations if e.variance is not variance)
        ):
            reason = (
                f"'{variance.name}' is conjugate only if it also scales the variance of {listed(unscaled)}"
            )
            raise Obstacle(reason, [variance, *(variable for variable in unscaled if variable in linear)])
    return equations, priors[0] if priors else None


def _read_child(
    view: ModelView, child: Variable, normals: Collection[Variable], others: Collection[Variable]
) -> list[Equation]:
    """A refit changes only the outcomes, which are the last term if a Normal's mean has no constant."""
    key, values = (child, *normals, *others), view.observed.get(child)
    if type(op_of(child)) is not pm.Normal.rv_type or values is None or np.isnan(values).any():
        return read_variable(view, child, normals, others)
    if (known := view.equations_read.get(key)) and known.outcome.shape == values.shape:
        offsets = replace(known.terms[-1], coefficient=values.reshape(-1, 1).astype(float))
        return [
            replace(
                known,
                terms=(*known.terms[:-1], offsets),
                outcome=replace(known.outcome, values=values.ravel()),
            )
        ]
    [equation] = read_variable(view, child, normals, others)
    if all(term.powers for term in view.forms.read(parameters(child)[0]).terms):
        view.equations_read[key] = equation
    return [equation]


def read_variable(
    view: ModelView, variable: Variable, normals: Collection[Variable], others: Collection[Variable]
) -> list[Equation]:
    """The equations of one variable in the ``normals``. One of the ``others`` may be its variance."""
    if not is_gaussian(view, variable):
        parent = next(x for x in view.parents[variable] if x in normals or x in others)
        raise Obstacle(mismatch(parent, variable), [parent])
    parts = normal_rows(view, variable)
    return [
        _read_equation(view, variable, (number,) if parts[1:] else (), rows, normals, others)
        for number, rows in enumerate(parts)
    ]


def _read_equation(
    view: ModelView,
    variable: Variable,
    part: tuple[int, ...],
    rows: NormalRows,
    normals: Collection[Variable],
    others: Collection[Variable],
) -> Equation:
    noise = rows.sd
    held = [power for power in noise.powers if _holds(view, power, normals, others)]
    if held and not (len(held) == 1 and held[0].unknown in others and _is_root_of_variance(held[0])):
        culprits = [x for x in view.random_in(p.unknown for p in held) if x in normals or x in others]
        raise Obstacle(
            f"the sd of '{variable.name}' depends on {listed(culprits)}, but not as the root of an "
            "InverseGamma variance or of the reciprocal of a Gamma precision",
            culprits,
        )
    terms = [x for term in rows.residuals.terms for x in linear_terms(view, variable, term, normals, others)]
    if not all(np.isfinite(term.coefficient).all() for term in terms):
        raise InputError(f"The mean of '{variable.name}' is missing or infinite in some row.")
    if not (np.isfinite(noise.coefficient) & (noise.coefficient > 0)).all():
        raise InputError(f"The sd of '{variable.name}' must be positive and finite in every row.")
    factors = tuple(replace(power, index=power.index[:, 0]) for power in noise.powers if power not in held)
    return Equation(
        name=variable.name,
        part=part,
        rows=rows.residuals.shape[0],
        terms=tuple(terms),
        noise=Monomial(noise.coefficient[:, 0], factors),
        variance=held[0].unknown if held else None,
        variance_index=held[0].index[:, 0] if held else None,
        log_jacobian=rows.log_jacobian,
        freedom=rows.freedom,
        outcome=rows.rows.outcome,
    )


def _holds(
    view: ModelView, power: Power, normals: Collection[Variable], others: Collection[Variable]
) -> bool:
    return any(source in normals or source in others for source in view.random_in([power.unknown]))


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
    held = [power for power in term.powers if _holds(view, power, normals, others)]
    sums = view.forms.sums.origins.get(held[0].unknown) if held else None
    source = sums.source if sums else held[0].unknown if held else None
    if held and not (len(held) == 1 and source in normals and held[0].exponent == 1):
        sources = view.random_in(power.unknown for power in held)
        culprits = [x for x in sources if x in others] or [x for x in sources if x in normals]
        reason = (
            f"the mean of '{variable.name}' holds {listed(culprits)}, and is not linear in Normal variables"
        )
        raise Obstacle(reason, culprits)
    factors = [
        replace(power, index=power.index[:, :1]) if np.all(power.index == power.index[:, :1]) else power
        for power in term.powers
        if power not in held
    ]
    index = held[0].index if held else np.zeros((1, 1), int)
    coefficient, index = (np.broadcast_to(x, (len(x), term.width)) for x in (term.coefficient, index))
    name = source.name if source is not None else None
    if any(power.size > MOST_STRATA for power in factors) or all(p.index.shape[1] == 1 for p in factors):
        yield LinearTerm(name, coefficient, index, tuple(factors), sums)
        return
    # Summands with different factors, as in X @ (tau * z) for a short vector tau, are compressed apart.
    for k in range(term.width):
        own = tuple(replace(p, index=p.index[:, [min(k, p.index.shape[1] - 1)]]) for p in factors)
        yield LinearTerm(name, coefficient[:, [k]], index[:, [k]], own, sums)
