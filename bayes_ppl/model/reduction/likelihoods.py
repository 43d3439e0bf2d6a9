"""Likelihoods whose cost does not depend on the number of rows, held against the original's logp.

Each family has a rule, which takes the observed values by row and the distribution's parameters. It declares
the sufficient statistics and gives the log likelihood in terms of them, up to a constant. Wherever it can, it
hands the statistics to PyMC's own logp, as one observation that stands for a whole cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytensor.tensor.random.basic as families

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.logp import family_logp, logp_expression, with_known_shapes
from bayes_ppl.graph.nodes import Variable, op_of, operands, parameters, upstream
from bayes_ppl.graph.predictors import read_predictor, split_scale
from bayes_ppl.graph.row_picking import RowPicker, placeholder
from bayes_ppl.model.log_density import REDUCED, LogDensity, Points
from bayes_ppl.model.reduction.tables import CellSquares, CellSums
from bayes_ppl.model.view import ModelView


@dataclass(frozen=True)
class ReducedLikelihood:
    """The log likelihood of one observed variable, up to a constant, as a graph of the free variables."""

    terms: Variable
    density: LogDensity
    original: LogDensity

    def offset(self, points: Points) -> float | None:
        """The original log likelihood minus this one, or None if that differs between the points."""
        return self.original.offset(points, self.density(points), REDUCED, up_to_constant=True)


def reduce_likelihoods(
    view: ModelView, points: Points
) -> tuple[dict[Variable, ReducedLikelihood], list[str]]:
    """Each observed variable that can be compressed to half its rows or fewer, verified at ``points``.

    Also returns a sentence for each variable on which the attempt failed.
    """
    model, reductions, failures = view.model, {}, []
    for rv in leaf_observations(model, [*model.basic_RVs, *model.potentials, *model.deterministics]):
        try:
            reduced = _reduce(view, rv) if view.observed[rv].size > 1 else None
            if reduced and reduced.offset(points) is None:
                failures.append(f"{rv.name!r} was not reduced: its statistics gave another log density.")
            elif reduced:
                reductions[rv] = reduced
        except Exception as error:  # A model may hold any operation, and can always be sampled as written.
            failures.append(f"{rv.name!r} was not reduced: {first_line(error)}.")
    return reductions, failures


def first_line(error: Exception) -> str:
    """An error as a clause of a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def leaf_observations(model: pm.Model, others: Sequence[Variable]) -> list[Variable]:
    """The observed variables on which none of the ``others`` depends."""
    used = set(upstream([x for variable in others for x in operands(variable)]))
    return [rv for rv in model.observed_RVs if rv not in used]


def _reduce(view: ModelView, rv: Variable) -> ReducedLikelihood | None:
    # Copies of the evaluator, so that the view keeps no value from before the rows were compressed.
    likelihood = read_likelihood(view.model, rv, view.graph.with_inputs({}))
    most = len(likelihood.table) / 2
    table = likelihood.table.compressed(most)
    if len(table) > most:
        return None
    terms = with_known_shapes(likelihood.loaded(table).terms, view.graph.with_inputs({}))
    return ReducedLikelihood(terms, LogDensity(view, [terms]), LogDensity(view, [rv]))


@dataclass(frozen=True)
class Likelihood:
    """A log likelihood by row of a table, for whichever table of the same layout was loaded last."""

    terms: Variable
    table: CellSums
    keys: Sequence[Variable]
    values: Variable

    def loaded(self, table: CellSums) -> "Likelihood":
        """Point the terms at another table."""
        for holder, array in zip([*self.keys, self.values], [*table.keys, table.values], strict=True):
            holder.set_value(array, borrow=True)
        return replace(self, table=table)


def read_likelihood(model: pm.Model, rv: Variable, graph: StaticEvaluator) -> Likelihood:
    """An observed variable's log likelihood over a table that is ready to be compressed."""
    op, observed = op_of(rv), graph.value(model.rvs_to_values[rv])
    batch = observed.shape[: observed.ndim - op.ndim_supp] or (1,)
    reader = _Reader(RowPicker(graph, batch), rv)
    rule = next((rule for family, rule in _RULES.items() if isinstance(op, family)), None)
    rows = reader.picker.column(observed, observed.shape[observed.ndim - op.ndim_supp :])
    with np.errstate(all="ignore"):
        terms = rule(reader, rows, *parameters(rv)) if rule else None
    if terms is None:  # Any likelihood gains from rows that repeat.
        terms = reader.sums()[0] * reader.picker.rows(logp_expression(model, rv, model.rvs_to_values[rv]))
    return reader.finish(terms)


class _Reader:
    """What the rules share: picking parameters by cell, and declaring the statistics."""

    def __init__(self, picker: RowPicker, rv: Variable) -> None:
        self.picker = picker
        self.op = op_of(rv)
        self._local: int | None = None

    def known(self, x: Variable) -> Array | None:
        """A parameter's value for each row, unless it is random."""
        graph = self.picker.graph
        return None if graph.sources(x) else self.picker.column(graph.value(x))

    def scaled(self, x: Variable) -> tuple[Array, Variable]:
        """A parameter as a known factor for each row times a value for each cell."""
        scale, rest = split_scale(x, self.picker.graph)
        return self.picker.column(scale), self.picker.rows(rest)

    def sums(self, *statistics: Array) -> list[Variable]:
        """The number of rows in each cell, and its sum of each statistic."""
        blocks = [np.ones(self.picker.size), *statistics]
        self._values = placeholder(np.column_stack(blocks))
        ends = np.cumsum([block.size // len(block) for block in blocks])
        return [
            self._values[:, end - 1 if block.ndim == 1 else slice(end - block.shape[1], end)]
            for block, end in zip(blocks, ends, strict=True)
        ]

    def squares(self, blocks: list[Array], local: int) -> list[Variable]:
        """The count, and blocks of columns that keep their sums of squares; see ``CellSquares``."""
        self._local = local
        return self.sums(*blocks)

    def finish(self, terms: Variable) -> Likelihood:
        keys = tuple(key.get_value(borrow=True) for key in self.picker.keys)
        values = self._values.get_value(borrow=True)
        table = CellSums(keys, values) if self._local is None else CellSquares(keys, values, self._local)
        return Likelihood(terms, table, self.picker.keys, self._values)


def _bernoulli(reader: _Reader, y: Array, p: Variable) -> Variable | None:
    return _binomial(reader, y, pt.constant(1), p)


def _binomial(reader: _Reader, y: Array, n: Variable, p: Variable) -> Variable | None:
    """Written out, because PyMC's own logp takes longer to build than a small model takes to sample."""
    if (trials := reader.known(n)) is None:
        return None
    _, successes, failures = reader.sums(y, trials - y)
    p = reader.picker.rows(p)
    terms = pt.switch(successes > 0, successes * pt.log(p), 0) + pt.switch(
        failures > 0, failures * pt.log1p(-p), 0
    )
    return pt.switch((p >= 0) & (p <= 1), terms, -np.inf)


def _trials(reader: _Reader, y: Array, n: Variable, p: Variable) -> Variable | None:
    """NegativeBinomial and Multinomial counts add, and so do their ``n``."""
    if (known := reader.known(n)) is None:
        return None
    _, trials, total = reader.sums(known, y)
    return family_logp(reader.op, total, trials, reader.picker.rows(p, reader.op.ndim_supp))


def _geometric(reader: _Reader, y: Array, p: Variable) -> Variable:
    count, failures = reader.sums(y - 1)
    return family_logp(families.nbinom, failures, count, reader.picker.rows(p))


def _categorical(reader: _Reader, y: Array, p: Variable) -> Variable:
    return reader.sums()[0] * family_logp(reader.op, reader.picker.key(y), reader.picker.rows(p, 1))


def _poisson(reader: _Reader, y: Array, mu: Variable) -> Variable:
    exposure, rate = reader.scaled(mu)
    _, time, events = reader.sums(exposure, y)
    return family_logp(reader.op, events, time * rate)


def _exponential(reader: _Reader, y: Array, scale: Variable) -> Variable:
    factor, scale = reader.scaled(scale)
    count, total = reader.sums(y / factor)
    return count * family_logp(reader.op, total / count, scale)


def _half_normal(reader: _Reader, y: Array, location: Variable, scale: Variable) -> Variable | None:
    if (known := reader.known(location)) is None or known.any():
        return None
    factor, scale = reader.scaled(scale)
    count, squares = reader.sums((y / factor) ** 2)
    return count * family_logp(reader.op, pt.sqrt(squares / count), 0.0, scale)


def _gamma(reader: _Reader, y: Array, alpha: Variable, scale: Variable) -> Variable:
    """An InverseGamma variable's reciprocal is Gamma."""
    power = -1.0 if isinstance(reader.op, families.InvGammaRV) else 1.0
    factor, scale = reader.scaled(scale)
    standard = (y / factor) ** power
    count, total, logs = reader.sums(standard, np.log(standard))
    mean, shape = total / count, reader.picker.rows(alpha)
    return count * family_logp(reader.op, mean**power, shape, scale) + shape * (logs - count * pt.log(mean))


def _beta(reader: _Reader, y: Array, alpha: Variable, beta: Variable) -> Variable:
    count, logs, complement_logs = reader.sums(np.log(2 * y), np.log(2) + np.log1p(-y))
    alpha, beta = reader.picker.rows(alpha), reader.picker.rows(beta)
    return (
        count * family_logp(reader.op, pt.constant([0.5]), alpha, beta)
        + alpha * logs
        + beta * complement_logs
    )


def _dirichlet(reader: _Reader, y: Array, a: Variable) -> Variable:
    centre = np.full((1, y.shape[1]), 1 / y.shape[1])
    count, logs = reader.sums(np.log(y / centre))
    a = reader.picker.rows(a, 1)
    return count * family_logp(reader.op, pt.constant(centre), a) + (a * logs).sum(axis=1)


def _normal(reader: _Reader, y: Array, mu: Variable, sigma: Variable) -> Variable:
    """Also LogNormal, on the log scale."""
    y = np.log(y) if isinstance(reader.op, families.LogNormalRV) else y
    factor, sigma = reader.scaled(sigma)
    mean = read_predictor(mu, reader.picker)
    parts = [*mean.local, *mean.shared]
    blocks = [*(columns for columns, _ in parts), (y - mean.offset)[:, None]]
    if (factor != 1).any():
        blocks = [block / factor[:, None] for block in blocks]
    # Residuals can be pooled only over cells that share a sigma.
    local = len(mean.local) if sigma.type.broadcastable[0] else sum(block.shape[1] for block in blocks)
    count, *columns, response = reader.squares(blocks, local)
    residual = response[:, 0]
    for (block, multiplier), column in zip(parts, columns, strict=True):
        # A matrix product would take seconds longer to compile, and gains little on so few rows.
        residual -= column[:, 0] * multiplier if block.shape[1] == 1 else (column * multiplier).sum(axis=1)
    return pt.switch(sigma > 0, -count * pt.log(sigma) - 0.5 * pt.sqr(residual / sigma), -np.inf)


def _multivariate_normal(reader: _Reader, y: Array, mu: Variable, covariance: Variable) -> Variable:
    mu, covariance = reader.picker.rows(mu, 1), reader.picker.rows(covariance, 2)
    # Each cell keeps size + 1 rows. A column of zeros adds a row at the mean, to stand for all the others.
    size = y.shape[1]
    count, _, loading, response = reader.squares([np.zeros((len(y), 1)), np.ones((len(y), 1)), y], size + 2)
    logp = family_logp(reader.op, response - loading * mu, pt.constant(np.zeros((1, size))), covariance)
    return pt.switch(count > 0, count - size - 1, 1) * logp


_RULES: dict[type, Callable[..., Variable | None]] = {
    families.BernoulliRV: _bernoulli,
    families.BinomialRV: _binomial,
    families.NegBinomialRV: _trials,
    families.MultinomialRV: _trials,
    families.GeometricRV: _geometric,
    families.CategoricalRV: _categorical,
    families.PoissonRV: _poisson,
    families.ExponentialRV: _exponential,
    families.HalfNormalRV: _half_normal,
    families.GammaRV: _gamma,
    families.InvGammaRV: _gamma,
    families.BetaRV: _beta,
    families.DirichletRV: _dirichlet,
    families.NormalRV: _normal,
    families.LogNormalRV: _normal,
    families.MvNormalRV: _multivariate_normal,
}
