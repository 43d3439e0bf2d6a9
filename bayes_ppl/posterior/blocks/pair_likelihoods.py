"""Reading the observed variables that are conjugate to a prior from the table of families."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.row_stats import Link, RowStats
from bayes_ppl.errors import InputError
from bayes_ppl.graph.logp import as_lookup
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Outcome, Rows, listed
from bayes_ppl.posterior.blocks.base import FactorValues, Monomial, mismatch
from bayes_ppl.posterior.blocks.families import LIKELIHOODS, PRIORS, LikelihoodRule, read_monomial
from bayes_ppl.posterior.blocks.regimes import Regime, read_regimes


@dataclass(frozen=True, eq=False)
class PairLikelihood:
    """Rows whose likelihood is conjugate to one variable."""

    #: Tells apart the parts into which one observed variable is split.
    part: int
    outcome: Outcome
    rule: Callable[..., RowStats]
    index: Array
    coefficient: Monomial
    known: tuple[Monomial, ...]
    #: As in ``Link``.
    lookup: Array | None = None
    #: The rows count only while they are in this regime.
    regime: Regime | None = None

    def tally(self, at: FactorValues) -> RowStats:
        """What each row adds to the variable's statistics."""
        link = Link(self.index, self.coefficient.at(at), self.lookup)
        with np.errstate(all="ignore"):
            return self.rule(self.outcome.values, link, *(given.at(at) for given in self.known))

    @property
    def factors(self) -> tuple[Power, ...]:
        """How the rows depend on the nonconjugate variables."""
        return self._row_factors + (self.regime.factors if self.regime else ())

    @property
    def _row_factors(self) -> tuple[Power, ...]:
        return tuple(factor for x in (self.coefficient, *self.known) for factor in x.factors)

    @property
    def order(self) -> Array | None:
        """An order of the rows whose running sums give the statistics at every node, if there is one."""
        return None if self._row_factors or self.regime is None else self.regime.order


def read_likelihoods(
    view: ModelView, child: Variable, group: Sequence[Variable]
) -> list[tuple[Variable, PairLikelihood]]:
    """The likelihoods as they stand or, failing that, for each choice that discrete unknowns can make."""
    try:
        return list(_read_by_variable(view, child, group))
    except Obstacle:
        families = [PRIORS[type(op_of(x))].family for x in group]
        can_sum = child in view.observed and type(op_of(child)) in LIKELIHOODS
        can_sum = can_sum and all(set(x.reducers) == {np.add} for x in families)
        found = [
            (variable, replace(likelihood, regime=Regime(settings, likelihood.outcome)))
            for settings, fixed in (read_regimes(view, child) if can_sum else ())
            for variable, likelihood in _read_by_variable(fixed, child, group)
        ]
        if not found:
            raise
        return found


def _read_by_variable(
    view: ModelView, child: Variable, group: Sequence[Variable]
) -> Iterator[tuple[Variable, PairLikelihood]]:
    """Split an observed variable by the variable that each row depends on; mostly that is one."""
    parents = [parent for parent in view.parents[child] if parent in group]
    rule = _likelihood_rule(view, child, parents)
    known = parameters(child)
    parameter = known.pop(rule.position)
    core = int(rule.family.link == "simplex")
    cores = [core * (position == rule.position) for position in range(len(known) + 1)]
    rows = view.rows(child, cores, op_of(child).ndim_supp)

    form, lookup = _read_parameter(view, parameter, rows, core, rule.tally is dirichlet.categorical)
    terms = [term for term in form.terms if term.powers]
    offset = sum(term.coefficient.sum(axis=-1) for term in form.terms if not term.powers)
    wrong_link = Obstacle(
        f"{listed(parents)} must enter the {distribution_name(child)} likelihood of '{child.name}' "
        f"{_describe_link(rule, parents[0])}",
        parents,
    )
    if not terms or not Form(form.shape, tuple(terms)).is_monomial() or (core and len(terms) > 1):
        raise wrong_link
    owners = (
        np.argmax(np.broadcast_arrays(*(t.coefficient[:, 0] != 0 for t in terms)), 0) if terms[1:] else None
    )

    for part, term in enumerate(terms):
        own_rows, own_offset = rows, np.asarray(offset)
        if owners is not None:
            chosen = np.flatnonzero(np.broadcast_to(owners, rows.count) == part)
            [term] = Form(form.shape, (term,)).take(chosen).terms
            own_rows, own_offset = rows.subset(chosen), np.broadcast_to(offset, rows.count)[chosen]
        held = [power for power in term.powers if set(view.random_in([power.unknown])) & set(group)]
        if len(held) != 1 or held[0].unknown not in group:
            raise wrong_link
        [power] = held
        given = tuple(read_monomial(view, expression, own_rows) for expression in known)
        if not (_has_power(rule, power, given) and _is_link(view, rule, term, power, own_offset)):
            raise wrong_link
        if not np.all(np.isfinite(term.coefficient)):
            raise InputError(f"A parameter of '{child.name}' is missing or infinite in some row.")
        factors = tuple(replace(p, index=p.index[:, 0]) for p in term.powers if p is not power)
        coefficient = Monomial(term.coefficient[..., 0], factors)
        assert own_rows.outcome is not None
        yield (
            power.unknown,
            PairLikelihood(
                part, own_rows.outcome, rule.tally, power.index[..., 0], coefficient, given, lookup
            ),
        )


def _read_parameter(
    view: ModelView, parameter: Variable, rows: Rows, core: int, may_look_up: bool
) -> tuple[Form, Array | None]:
    """The parameter by row; or else the distinct vectors that the rows take, and which each takes."""
    lookup = as_lookup(parameter) if may_look_up else None
    if lookup is None or view.graph.sources(lookup[1]):
        return rows.of(view.forms.read(parameter), core), None
    [numbers] = rows.of(Form.constant(view.graph.value(lookup[1]))).terms
    taken = numbers.coefficient[:, 0].astype(np.intp)
    is_taken = np.bincount(taken) > 0
    return view.forms.read(lookup[0]).take(np.flatnonzero(is_taken)), is_taken.cumsum()[taken] - 1


def _likelihood_rule(view: ModelView, child: Variable, parents: Sequence[Variable]) -> LikelihoodRule:
    rule = LIKELIHOODS.get(type(op_of(child)))
    for parent in parents:
        if child not in view.observed or not rule or PRIORS[type(op_of(parent))].family is not rule.family:
            raise Obstacle(mismatch(parent, child), [parent])
    assert rule is not None
    known = [parameter for position, parameter in enumerate(parameters(child)) if position != rule.position]
    if misplaced := [parent for parent in view.random_in(known) if parent in parents]:
        reason = f"{listed(misplaced)} is a parameter of '{child.name}' that has no conjugate prior"
        raise Obstacle(reason, misplaced)
    if not all(map(view.equals, known, rule.only or ())):
        raise Obstacle(f"the other parameter of '{child.name}' is not {rule.only}", parents)
    return rule


def _has_power(rule: LikelihoodRule, power: Power, known: Sequence[Monomial]) -> bool:
    needed = rule.power
    if callable(needed):
        if known[0].factors:
            return False
        needed = needed(known[0].coefficient)  # type: ignore[assignment]
    exponent = power.exponent * PRIORS[type(op_of(power.unknown))].orientation
    return bool(np.all(abs(exponent - np.asarray(needed)) < 1e-14))


def _is_link(view: ModelView, rule: LikelihoodRule, term: Term, power: Power, offset: Array) -> bool:
    coefficient, alone = term.coefficient[..., 0], len(term.powers) == 1
    if rule.family.link == "multiple":
        # Only sums can be taken afresh at every node.
        return (alone or set(rule.family.reducers) == {np.add}) and not np.any(offset)
    if rule.family.link == "probability":
        return alone and bool(np.all((abs(coefficient) == 1) & (offset == (coefficient < 0))))
    categories = view.graph.shape(power.unknown)[-1]
    index = np.sort(power.index[..., 0], axis=-1)
    is_whole = index.shape[-1] == categories and np.all(
        index == index[:, :1] // categories * categories + np.arange(categories)
    )
    return alone and bool(is_whole and np.all(coefficient == 1)) and not np.any(offset)


def _describe_link(rule: LikelihoodRule, variable: Variable) -> str:
    if rule.family.link == "probability":
        return "as θ or 1 - θ, one element a row"
    if rule.family.link == "simplex":
        return "as a whole probability vector"
    orientation = PRIORS[type(op_of(variable))].orientation
    if callable(rule.power):
        return f"with a scale of c · θ^({-orientation}/alpha), for a known alpha"
    parameter = "sigma" if rule.power == -0.5 else "mean or scale"
    return f"with a {parameter} of c · θ^{rule.power * orientation:g}, one element a row"
