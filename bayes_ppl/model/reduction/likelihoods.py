"""An equivalent model whose cost does not depend on the number of rows, held against the original's logp."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import Variable, operands, upstream
from bayes_ppl.graph.predictors import with_known_shapes
from bayes_ppl.model.log_density import REDUCED, LogDensity, Points
from bayes_ppl.model.reduction.rules import read_likelihood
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


def with_likelihoods(
    model: pm.Model,
    terms: Mapping[Variable, Variable] | None = None,
    outcomes: Mapping[str, Array] | None = None,
) -> pm.Model:
    """A model over the same variables, in which ``terms`` stand for some of the observed ones.

    Others may take new ``outcomes``.
    """
    terms, outcomes = terms or {}, outcomes or {}
    new = pm.Model(model=None, check_bounds=model.check_bounds)
    new.coords.update(model.coords)
    new.dim_lengths.update(model.dim_lengths)
    new.free_RVs += model.free_RVs
    new.observed_RVs += [rv for rv in model.observed_RVs if rv not in terms]
    new.potentials += model.potentials
    new.deterministics += model.deterministics
    new.rvs_to_initial_values.update(model.rvs_to_initial_values)
    for rv in new.basic_RVs:
        value = model.rvs_to_values[rv]
        if rv.name in outcomes:
            value = rv.type.filter_variable(np.asarray(outcomes[rv.name], rv.dtype))
        new.rvs_to_values[rv], new.values_to_rvs[value] = value, rv
        new.rvs_to_transforms[rv] = model.rvs_to_transforms[rv]
    for variable in [*new.basic_RVs, *new.potentials, *new.deterministics]:
        new.add_named_variable(variable, model.named_vars_to_dims.get(variable.name))
    for rv, reduced in terms.items():
        pm.Potential(rv.name, reduced, model=new)
    return new
