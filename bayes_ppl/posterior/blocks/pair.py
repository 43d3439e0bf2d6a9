"""A prior of a conjugate family, updated element by element."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution
from bayes_ppl.conjugate.least_squares import sum_by_group
from bayes_ppl.conjugate.row_stats import RowStats, only
from bayes_ppl.posterior.blocks.base import Conditional, Solver, Summaries, Values, sum_elements
from bayes_ppl.posterior.blocks.records import FactorValues, PairBlock, Prior, Sample
from bayes_ppl.posterior.statistics import Key, SufficientStats


class PairSolver(Solver):
    """Sums each sample's rows into the elements of the variable."""

    def __init__(self, block: PairBlock) -> None:
        self.block, self.prior = block, block.prior
        self.names = (block.prior.name,)
        self.coupled = self.names if block.prior.family.link == "simplex" else ()
        self._varying = [sample for sample in block.samples if sample.factors]
        self.has_statistics = not self._varying
        self.width = prod(self.prior.shape) + sum(len(sample.outcome.values) for sample in self._varying)

    def summarise(self) -> Summaries:
        summaries: dict[Key, SufficientStats] = {}
        for sample in self.block.samples:
            if not sample.factors:
                tally, rows = self.tally(sample, {}), len(sample.outcome.values)
                if sample.outcome.repeats is not None:
                    tally = self._repeated(tally, sample.outcome.weights)
                by_row = np.broadcast_to(tally.log_constant, rows)
                if not np.isfinite(log_constant := by_row.sum()):
                    raise sample.outcome.impossible(int(np.argmin(np.isfinite(by_row))))
                summary = SufficientStats(rows, float(log_constant), self._total(tally, sample))
                summaries[sample.outcome.name, (sample.part,)] = summary
        return summaries

    def tally(self, sample: Sample, at: FactorValues) -> RowStats:
        """What each row adds to the statistics."""
        tally = sample.tally(at)
        if self.prior.family.link == "multiple" and np.any(negative := sample.coefficient.at(at) < 0):
            return RowStats(tally.index, tally.columns, only(~negative, tally.log_constant))
        return tally

    def condition(self, summaries: Summaries | None, at: FactorValues) -> "PairPosterior":
        family = self.prior.family
        statistics = family.statistics(*(np.zeros(self.prior.shape) for _ in family.reducers))
        log_constant = np.zeros(())
        for sample in self.block.samples if summaries is not None else ():
            if sample.factors:
                tally = self.tally(sample, at)
                possible = np.isfinite(tally.log_constant)
                columns = tuple(np.where(possible, column, 0) for column in tally.columns)
                statistics = statistics + self._total(
                    RowStats(tally.index, columns, tally.log_constant), sample
                )
                by_row = np.where(possible, tally.log_constant, -np.inf) + np.zeros(
                    len(sample.outcome.values)
                )
                log_constant = log_constant + by_row.sum(axis=-1)
            elif summaries is not None:
                summary = summaries[sample.outcome.name, (sample.part,)]
                statistics, log_constant = statistics + summary.statistic, log_constant + summary.log_constant
        return PairPosterior(self, at, statistics, log_constant)

    def _repeated(self, tally: RowStats, weights: Array) -> RowStats:
        pairs = zip(self.prior.family.reducers, tally.columns, strict=True)
        columns = tuple(column * weights if reducer is np.add else column for reducer, column in pairs)
        return RowStats(tally.index, columns, tally.log_constant * weights)

    def _total(self, tally: RowStats, sample: Sample) -> Any:
        shape, family = self.prior.shape, self.prior.family
        cells = sample.outcome.values.shape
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

    solver: PairSolver
    at: FactorValues
    statistics: Any
    log_constant: Array

    @property
    def prior(self) -> Prior:
        """The variable."""
        return self.solver.prior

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

    @property
    def _batch_axes(self) -> int:
        return len(self.prior.shape) - (self.prior.family.link == "simplex")
