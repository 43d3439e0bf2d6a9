"""A prior of a conjugate family, updated element by element."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution
from bayes_ppl.conjugate.least_squares import sum_by_group
from bayes_ppl.conjugate.row_stats import Link, RowStats, only
from bayes_ppl.errors import InputError
from bayes_ppl.graph.lookup import as_lookup
from bayes_ppl.graph.nodes import Variable, distribution_name, op_of, parameters
from bayes_ppl.graph.polynomial import Form, Power, Term
from bayes_ppl.model.view import ModelView, Obstacle, Outcome, Rows, listed
from bayes_ppl.posterior.blocks.base import (
    Block,
    Conditional,
    FactorValues,
    Monomial,
    Pointwise,
    Summaries,
    Values,
    inside,
    subtract_or_nan,
    sum_elements,
)
from bayes_ppl.posterior.blocks.families import (
    LIKELIHOODS,
    PRIORS,
    LikelihoodRule,
    Prior,
    read_monomial,
    read_prior,
)
from bayes_ppl.posterior.blocks.regimes import Regime, read_regimes
from bayes_ppl.posterior.statistics import Key, SufficientStats

# Running sums hold every element at every row, so they are kept for a variable with at most this many.
_FEW = 32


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


class PairBlock(Block):
    """A prior from the table of families. Each row of data is summed into one element of the variable."""

    stored_records: ClassVar = {
        rule.family.statistics.__name__: rule.family.statistics
        for rule in PRIORS.values()
        if isinstance(rule.family.statistics, type)
    }

    def __init__(self, prior: Prior, likelihoods: Sequence[PairLikelihood]) -> None:
        self.prior, self.likelihoods = prior, likelihoods
        self.names = (prior.name,)
        self.coupled = self.names if prior.family.link == "simplex" else ()
        self.data_factors = tuple(factor for likelihood in likelihoods for factor in likelihood.factors)
        self.factors = prior.factors + self.data_factors
        self.has_statistics = not self.data_factors
        size = prod(prior.shape)
        self._running = {
            x: self._running_sums(x) for x in likelihoods if x.order is not None and size <= _FEW
        }
        self.width = size + sum(
            len(x.outcome.values) for x in likelihoods if x.factors and x not in self._running
        )

    @staticmethod
    def takes_prior(view: ModelView, variable: Variable) -> bool:
        rule = PRIORS.get(type(op_of(variable)))
        return rule is not None and all(map(view.equals, parameters(variable), rule.only or ()))

    @classmethod
    def claims(cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]) -> bool:
        return True

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        priors = {variable: read_prior(view, variable, group) for variable in group}
        found: dict[Variable, list[PairLikelihood]] = {variable: [] for variable in group}
        for child in children if group else ():
            for variable, likelihood in _read_by_regime(view, child, group):
                found[variable].append(likelihood)
        return [cls(priors[variable], found[variable]) for variable in group]

    def layouts(self) -> dict[str, str]:
        names = [likelihood.outcome.name for likelihood in self.likelihoods]
        return {name: f"{list(self.names)}[]" * names.count(name) for name in names}

    def summarise(self) -> Summaries:
        summaries: dict[Key, SufficientStats] = {}
        for likelihood in self.likelihoods:
            if not likelihood.factors:
                tally, rows = self.tally(likelihood, {}), len(likelihood.outcome.values)
                if likelihood.outcome.repeats is not None:
                    tally = self._repeated(tally, likelihood.outcome.weights)
                by_row = np.broadcast_to(tally.log_constant, rows)
                if not np.isfinite(log_constant := by_row.sum()):
                    raise likelihood.outcome.impossible(int(np.argmin(np.isfinite(by_row))))
                summary = SufficientStats(rows, float(log_constant), self._total(tally, likelihood))
                summaries[likelihood.outcome.name, (likelihood.part,)] = summary
        return summaries

    def tally(self, likelihood: PairLikelihood, at: FactorValues) -> RowStats:
        """What each row adds to the statistics."""
        tally = likelihood.tally(at)
        if self.prior.family.link == "multiple" and np.any(negative := likelihood.coefficient.at(at) < 0):
            return RowStats(tally.index, tally.columns, only(~negative, tally.log_constant))
        return tally

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "PairPosterior":
        family = self.prior.family
        statistics = family.statistics(*(np.zeros(self.prior.shape) for _ in family.reducers))
        log_constant = np.zeros(())
        for likelihood in self.likelihoods if summaries is not None else ():
            if likelihood in self._running and likelihood.regime:
                start, stop = likelihood.regime.run(at)
                *fields, constant, impossible = (
                    sums[stop] - sums[start] for sums in self._running[likelihood]
                )
                statistics = statistics + family.statistics(*fields)
                log_constant = log_constant + only(impossible == 0, constant)
            elif likelihood.factors:
                tally = self.tally(likelihood, at)
                if likelihood.regime:
                    tally = _masked(tally, likelihood.regime.mask(at), likelihood.outcome.values.ndim)
                possible = np.isfinite(tally.log_constant)
                by_cell = possible.reshape(possible.shape + (1,) * (likelihood.outcome.values.ndim - 1))
                columns = tuple(np.where(by_cell, column, 0) for column in tally.columns)
                statistics = statistics + self._total(
                    RowStats(tally.index, columns, tally.log_constant), likelihood
                )
                by_row = np.where(possible, tally.log_constant, -np.inf) + np.zeros(
                    len(likelihood.outcome.values)
                )
                log_constant = log_constant + by_row.sum(axis=-1)
            elif summaries is not None:
                summary = summaries[likelihood.outcome.name, (likelihood.part,)]
                statistics, log_constant = statistics + summary.statistic, log_constant + summary.log_constant
        return PairPosterior(self, at, statistics, log_constant)

    def _running_sums(self, likelihood: PairLikelihood) -> list[Array]:
        """Up to each row in its order: the statistics, the log constant, and how many are impossible."""
        tally, cells, size = (
            self.tally(likelihood, {}),
            likelihood.outcome.values.shape,
            prod(self.prior.shape),
        )
        constants = np.broadcast_to(tally.log_constant, cells[0])
        rows = np.arange(cells[0]).reshape(-1, *[1] * (len(cells) - 1))
        possible = np.isfinite(constants)
        fields = [
            _reduce(
                np.add, np.where(possible[rows], column, 0), rows * size + tally.index, cells, cells[0] * size
            )
            for column in tally.columns
        ]
        by_row = [
            *(x.reshape(-1, *self.prior.shape) for x in fields),
            np.where(possible, constants, 0),
            ~possible,
        ]
        return [np.cumulative_sum(x[likelihood.order], axis=0, include_initial=True) for x in by_row]

    def _repeated(self, tally: RowStats, weights: Array) -> RowStats:
        pairs = zip(self.prior.family.reducers, tally.columns, strict=True)
        columns = tuple(column * weights if reducer is np.add else column for reducer, column in pairs)
        return RowStats(tally.index, columns, tally.log_constant * weights)

    def _total(self, tally: RowStats, likelihood: PairLikelihood) -> Any:
        shape, family = self.prior.shape, self.prior.family
        cells = likelihood.outcome.values.shape
        totals = (
            _reduce(reducer, np.asarray(column), tally.index, cells, prod(shape))
            for reducer, column in zip(family.reducers, tally.columns, strict=True)
        )
        return family.statistics(*(total.reshape(total.shape[:-1] + shape) for total in totals))


def _masked(tally: RowStats, mask: Array, axes: int) -> RowStats:
    """The tally of the rows in a mask, which has an axis of nodes. The data have that many axes."""
    by_cell = mask.reshape(mask.shape + (1,) * (axes - 1))
    columns = tuple(np.where(by_cell, column, 0) for column in tally.columns)
    return RowStats(tally.index, columns, np.where(mask, tally.log_constant, 0))


def _reduce(reducer: np.ufunc, column: Array, index: Array, cells: tuple[int, ...], size: int) -> Array:
    """Combine the cells of the data by index. The column may have a leading axis of nodes."""
    nodes = column.shape[: max(column.ndim - len(cells), 0)]
    values = np.broadcast_to(column, nodes + cells).reshape(*nodes, prod(cells))
    totals = np.zeros((*nodes, size))
    if index.size == 1:
        totals[..., index.item()] = reducer.reduce(values, axis=-1, initial=0, dtype=float)
        return totals
    index = np.broadcast_to(index, cells).ravel()
    if reducer is not np.add:
        reducer.at(totals, index, values)
        return totals
    if nodes:
        return sum_by_group(values[..., None], index, size)[..., 0]
    return (
        np.bincount(index, minlength=size) * column.item()
        if column.size == 1
        else np.bincount(index, values, size)
    )


@dataclass(frozen=True, eq=False)
class PairPosterior(Conditional):
    """A prior and the statistics of its data."""

    block: PairBlock
    at: FactorValues
    statistics: Any
    log_constant: Array

    @property
    def prior(self) -> Prior:
        """The variable."""
        return self.block.prior

    @cached_property
    def distribution(self) -> Any:
        """The posterior."""
        return self.prior.family.formulas.update(self.prior.at(self.at), self.statistics)

    def log_evidence(self) -> Array:
        by_element = self.prior.family.formulas.log_evidence(self.prior.compact_at(self.at), self.statistics)
        return only(
            self.prior.is_valid(self.at), sum_elements(by_element, self._batch_axes) + self.log_constant
        )

    def marginal(self, name: str) -> Distribution:
        return self.distribution

    def log_density(self, values: Values) -> Array:
        posterior = self.distribution
        logpdf = posterior.joint_logpdf if isinstance(posterior, Dirichlet) else posterior.logpdf
        return sum_elements(logpdf(values[self.prior.name]), self._batch_axes)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {self.prior.name: self.distribution.rvs(size, rng)}

    def test_point(self, rng: np.random.Generator) -> Values:
        value = inside(self.distribution.rvs((), rng), self.distribution)
        is_simplex = self.prior.family.link == "simplex"
        return {self.prior.name: value / value.sum(axis=-1, keepdims=True) if is_simplex else value}

    def pointwise(self, name: str) -> Iterator[Pointwise]:
        predict = _predict_simplex if self.prior.family.link == "simplex" else _predict_elements
        for likelihood in self.block.likelihoods:
            if likelihood.outcome.name == name:
                tally = self.block.tally(likelihood, self.at)
                counted = likelihood.regime.mask(self.at) if likelihood.regime else True
                densities = (np.where(counted, x + tally.log_constant, 0) for x in predict(self, tally))
                yield Pointwise(likelihood.outcome, *densities)

    @property
    def _batch_axes(self) -> int:
        return len(self.prior.shape) - (self.prior.family.link == "simplex")


def _by_row(values: Array, posterior: PairPosterior, index: Array) -> Array:
    nodes = values.shape[: values.ndim - len(posterior.prior.shape)]
    return values.reshape(*nodes, -1)[..., index]


def _predict_elements(posterior: PairPosterior, tally: RowStats) -> Iterator[Array]:
    family, kind = posterior.prior.family, type(posterior.distribution)
    after = [_by_row(np.asarray(x), posterior, tally.index) for x in posterior.distribution.params.values()]
    before = (
        subtract_or_nan(whole, part) if reducer is np.add else np.where(part < whole, whole, np.nan)
        for whole, part, reducer in zip(after, tally.columns, family.reducers, strict=True)
    )
    for prior in (before, after):
        yield family.formulas.log_evidence(kind(*prior), family.statistics(*tally.columns))


def _predict_simplex(posterior: PairPosterior, tally: RowStats) -> Iterator[Array]:
    """The categories that a row does not name are merged into one."""
    a, index = posterior.distribution.a, tally.index.reshape(len(tally.index), -1)
    named = _by_row(a, posterior, index)
    total = _by_row(np.broadcast_to(a.sum(axis=-1, keepdims=True), a.shape), posterior, index[:, :1])
    others = np.maximum(total - named.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    after = np.concatenate([named, others], axis=-1)
    counts = np.pad(np.atleast_2d(tally.columns[0]), ((0, 0), (0, 1)))
    for concentration in (subtract_or_nan(after, counts), after):
        yield dirichlet.log_evidence(Dirichlet(concentration), counts)


def _read_by_regime(
    view: ModelView, child: Variable, group: Sequence[Variable]
) -> list[tuple[Variable, PairLikelihood]]:
    """The likelihoods as they stand or, failing that, for each choice that discrete unknowns can make."""
    try:
        return list(_read_likelihoods(view, child, group))
    except Obstacle:
        families = [PRIORS[type(op_of(x))].family for x in group]
        can_sum = child in view.observed and type(op_of(child)) in LIKELIHOODS
        can_sum = can_sum and all(set(x.reducers) == {np.add} for x in families)
        found = [
            (variable, replace(likelihood, regime=Regime(settings, likelihood.outcome)))
            for settings, fixed in (read_regimes(view, child) if can_sum else ())
            for variable, likelihood in _read_likelihoods(fixed, child, group)
        ]
        if not found:
            raise
        return found


def _read_likelihoods(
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
            raise Obstacle(
                f"the {distribution_name(parent)} prior of '{parent.name}' is not conjugate to "
                f"the {distribution_name(child)} distribution of '{child.name}'",
                [parent],
            )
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
        # Only sums can be taken afresh at every quadrature node.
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
