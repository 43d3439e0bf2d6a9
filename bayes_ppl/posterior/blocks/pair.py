"""A prior of a conjugate family, updated element by element."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution
from bayes_ppl.conjugate.row_stats import RowStats, group_sum
from bayes_ppl.conjugate.special import only
from bayes_ppl.graph.nodes import Variable, op_of, parameters
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.blocks.base import (
    Block,
    Conditional,
    FactorValues,
    Pointwise,
    Summaries,
    Values,
    inside,
    subtract_or_nan,
    sum_elements,
)
from bayes_ppl.posterior.blocks.families import GAMMA, PRIORS, Prior, read_prior
from bayes_ppl.posterior.blocks.gaussians import is_gaussian
from bayes_ppl.posterior.blocks.pair_likelihoods import PairLikelihood, read_likelihoods
from bayes_ppl.posterior.statistics import Key, SufficientStats

# Running sums hold every element at every row, so they are kept for a variable with at most this many.
_FEW = 32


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
        if not (group and all(cls.takes_prior(view, variable) for variable in group)):
            return False
        # The linear block compresses Normal data on one variance, whatever their mean depends on.
        is_scalar = sum(map(view.graph.size, group)) <= 1 and PRIORS[type(op_of(group[0]))].family is GAMMA
        return not (is_scalar and children and all(is_gaussian(view, child) for child in children))

    @classmethod
    def read(
        cls, view: ModelView, group: Sequence[Variable], children: Sequence[Variable]
    ) -> Sequence[Block]:
        priors = {variable: read_prior(view, variable, group) for variable in group}
        found: dict[Variable, list[PairLikelihood]] = {variable: [] for variable in group}
        for child in children:
            for variable, likelihood in read_likelihoods(view, child, group):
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
                is_counted = likelihood.regime.mask(at) if likelihood.regime else np.ones(1, bool)
                by_row = np.where(is_counted, tally.log_constant, np.zeros(len(likelihood.outcome.values)))
                is_possible = np.isfinite(by_row)
                cells = tuple(range(1 - likelihood.outcome.values.ndim, 0))
                kept = np.expand_dims(is_counted & is_possible, cells)
                columns = tuple(np.where(kept, column, 0) for column in tally.columns)
                statistics = statistics + self._total(replace(tally, columns=columns), likelihood)
                log_constant = log_constant + only(is_possible, by_row).sum(axis=-1)
            elif summaries is not None:
                summary = summaries[likelihood.outcome.name, (likelihood.part,)]
                statistics, log_constant = statistics + summary.statistic, log_constant + summary.log_constant
        return PairPosterior(self, at, statistics, log_constant)

    def _running_sums(self, likelihood: PairLikelihood) -> list[Array]:
        """Up to each row in its order: the statistics, the log constant, and how many are impossible."""
        tally, cells = self.tally(likelihood, {}), likelihood.outcome.values.shape
        size = prod(self.prior.shape)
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
    if not nodes and column.size == 1:
        return np.bincount(index, minlength=size) * column.item()
    return group_sum(values.T, index, size).T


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
