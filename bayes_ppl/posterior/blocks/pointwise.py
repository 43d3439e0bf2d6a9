"""The predictive density of each observed row under a block: given the other rows, and given all of them.

Leaving a row out is a subtraction. Where that would cancel most digits the result is NaN, and the row is
left out by fitting again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate import dirichlet, gamma, normal, wishart
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.conjugate.normal import Moments, NormalInverseGamma
from bayes_ppl.conjugate.row_stats import RowStats
from bayes_ppl.conjugate.special import LOG_2PI
from bayes_ppl.posterior.blocks.base import Conditional
from bayes_ppl.posterior.blocks.grouped_normal import GroupedNormalPosterior, as_measurements
from bayes_ppl.posterior.blocks.linear import LinearPosterior
from bayes_ppl.posterior.blocks.pair import PairPosterior
from bayes_ppl.posterior.blocks.records import Outcome
from bayes_ppl.posterior.blocks.wishart import WishartPosterior

_LEAST_SHARE = 1e-8


@dataclass(frozen=True)
class Pointwise:
    """Log densities of some rows, on the last axis."""

    outcome: Outcome
    left_out: Array
    left_in: Array


@singledispatch
def pointwise(posterior: Conditional, name: str) -> Iterator[Pointwise]:
    """The rows of an observed variable that this block holds."""
    raise NotImplementedError(type(posterior))


def _less(whole: Array, part: Array | float) -> Array:
    return np.where(whole - part > _LEAST_SHARE * whole, whole - part, np.nan)


@pointwise.register
def _pair(posterior: PairPosterior, name: str) -> Iterator[Pointwise]:
    predict = _simplex if isinstance(posterior.distribution, Dirichlet) else _elementwise
    for sample in posterior.solver.block.samples:
        if sample.outcome.name == name:
            tally = posterior.solver.tally(sample, posterior.at)
            yield Pointwise(sample.outcome, *(x + tally.log_constant for x in predict(posterior, tally)))


def _by_row(values: Array, posterior: PairPosterior, index: Array) -> Array:
    nodes = values.shape[: values.ndim - len(posterior.prior.shape)]
    return values.reshape(*nodes, -1)[..., index]


def _elementwise(posterior: PairPosterior, tally: RowStats) -> Iterator[Array]:
    family, kind = posterior.prior.family, type(posterior.distribution)
    after = [_by_row(np.asarray(x), posterior, tally.index) for x in posterior.distribution.params.values()]
    before = (
        _less(whole, part) if reducer is np.add else np.where(part < whole, whole, np.nan)
        for whole, part, reducer in zip(after, tally.columns, family.reducers, strict=True)
    )
    for parameters in (before, after):
        yield family.formulas.log_evidence(kind(*parameters), family.statistics(*tally.columns))


def _simplex(posterior: PairPosterior, tally: RowStats) -> Iterator[Array]:
    """The categories that a row does not name are merged into one."""
    a, index = posterior.distribution.a, tally.index.reshape(len(tally.index), -1)
    named = _by_row(a, posterior, index)
    total = _by_row(np.broadcast_to(a.sum(axis=-1, keepdims=True), a.shape), posterior, index[:, :1])
    others = np.maximum(total - named.sum(axis=-1, keepdims=True), np.finfo(float).tiny)
    after = np.concatenate([named, others], axis=-1)
    counts = np.pad(np.atleast_2d(tally.columns[0]), ((0, 0), (0, 1)))
    for concentration in (_less(after, counts), after):
        yield dirichlet.log_evidence(Dirichlet(concentration), counts)


@pointwise.register
def _linear(posterior: LinearPosterior, name: str) -> Iterator[Pointwise]:
    for design in posterior.solver.designs:
        outcome = design.equation.outcome
        if outcome is None or outcome.name != name:
            continue
        columns, groups, constants = design.rows_at(posterior.at)
        # An MvNormal row is several rows of the equation, left out together.
        together = design.equation.rows // len(outcome.values)
        residuals, leverage = posterior.fit.influence(columns, groups, together)
        shares, directions = np.linalg.eigh(np.nan_to_num(leverage))
        squares = np.vecmat(residuals, directions) ** 2
        constant = constants.reshape(*constants.shape[:-1], -1, together).sum(axis=-1)
        left_out, left_in = (
            constant + _scaled_normal(posterior.variance, spread, squares, is_left_out)
            for spread, is_left_out in ((_less(np.ones(()), shares), True), (1 + shares, False))
        )
        yield Pointwise(outcome, left_out, left_in)


def _scaled_normal(variance: Any, spread: Array, squares: Array, is_left_out: bool) -> Array:
    """``spread`` is one less the leverage for a row left out, and one more for a row left in."""
    volume = np.log(spread).sum(axis=-1) / (2 if is_left_out else -2)
    row = gamma.Events(np.asarray(spread.shape[-1] / 2), (squares / spread).sum(axis=-1) / 2)
    if variance is None:
        return volume - row.exposure
    alpha, beta = variance.alpha[..., None], variance.beta[..., None]
    if is_left_out:
        alpha, beta = _less(alpha, row.count), _less(beta, row.exposure)
    return volume + gamma.log_evidence(type(variance)(alpha, beta), row)


@pointwise.register
def _grouped_normal(posterior: GroupedNormalPosterior, name: str) -> Iterator[Pointwise]:
    for equation in posterior.solver.samples:
        if equation.outcome and equation.name == name:
            value, weight, constant = as_measurements(equation, {})
            group = np.broadcast_to(np.asarray(equation.variance_index), equation.rows)
            row, prior = Moments(np.ones(()), weight, value, np.zeros(())), posterior.prior
            before = NormalInverseGamma(
                *(x[..., group] for x in (prior.mu, prior.kappa, prior.alpha, prior.beta))
            )
            everything = posterior.data.statistic[group]
            without, within = normal.update(before, everything - row), normal.update(before, everything)
            left_out = np.where(
                without.beta > _LEAST_SHARE * within.beta, normal.log_evidence(without, row), np.nan
            )
            yield Pointwise(
                equation.outcome, constant + left_out, constant + normal.log_evidence(within, row)
            )


@pointwise.register
def _wishart(posterior: WishartPosterior, name: str) -> Iterator[Pointwise]:
    for outcome in posterior.solver.block.samples:
        if outcome.name == name:
            rows, everything = wishart.Scatter.of(outcome.values[None]), posterior.data.statistic
            rest, constant = everything - rows, -outcome.values.shape[-1] * LOG_2PI / 2
            prior: Any = posterior.prior
            left_out, left_in = (
                wishart.log_evidence(wishart.update(prior, s), rows) for s in (rest, everything)
            )
            kept = np.diagonal(rest.products - _LEAST_SHARE * everything.products, axis1=-2, axis2=-1) >= 0
            yield Pointwise(
                outcome, constant + np.where(kept.all(axis=-1), left_out, np.nan), constant + left_in
            )
