"""The draws of the parameters of each group, with those of unseen groups taken from their prior."""

import warnings
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.graph.axes import SameAxes
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.fractions import is_scaled_by_unknown
from bayes_ppl.graph.nodes import Variable, is_data, is_random, is_tensor, op_of, operands, upstream
from bayes_ppl.graph.pymc_internals import default_transform
from bayes_ppl.graph.vectorized import VectorizedFunction
from bayes_ppl.model.simulation import simulate
from bayes_ppl.posterior.prediction.new_rows import Groups, NewRows


def regroup(
    rows: NewRows, model: pm.Model, drawn: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """The draws for ``model``, which is at the new rows and has an element for each of their groups."""
    result, same = dict(drawn), SameAxes(rows.declared)
    for rv in (x for x in rows.declared.free_RVs if x.name in drawn):
        along = [(groups, _position(rows.declared, rv, groups)) for groups in rows.groups]
        along = [(groups, k) for groups, k in along if rv.name in groups.axis.parameters]
        if not along:
            continue
        for groups, k in along:
            if reason := _obstacle(rows.declared, same, model, rv, groups, k):
                raise _refusal(groups, reason)
        values, is_new = drawn[rv.name], np.zeros([1] * (rv.ndim + 1), bool)
        for groups, k in along:
            values = values.take(np.minimum(groups.positions, groups.axis.length - 1), k + 1)
            is_new = is_new | (groups.positions >= groups.axis.length).reshape(-1, *[1] * (rv.ndim - k - 1))
        if is_new.any():
            earlier = {x.name: result[x.name] for x in upstream(operands(rv)) if x in rows.declared.free_RVs}
            [prior] = simulate(model, [model[rv.name]], earlier, len(values), rng).values()
            for groups, k in along:  # Rows that name the same new group share its draw.
                _, first, which = np.unique(groups.positions, return_index=True, return_inverse=True)
                prior = prior.take(first[which], k + 1)
            values = np.where(is_new, prior, values)
        result[rv.name] = values
    if added := [groups for groups in rows.groups if groups.new and not groups.axis.outcomes]:
        _require_same_fit(rows, added, drawn, result)
    for groups in (x for x in rows.groups if x.new):
        warn_of_unseen(groups.new, groups.axis.name)
    return result


def warn_of_unseen(labels: Sequence[Hashable], where: str) -> None:
    """Name the new groups, since a misspelled label looks just like one."""
    shown = ", ".join(map(repr, labels[:5])) + (f" and {len(labels) - 5:,} more" if len(labels) > 5 else "")
    warnings.warn(
        f"The fit did not see {shown} along {where}. Their effects are drawn from the prior, given the "
        "posterior of its hyperparameters.",
        stacklevel=5,
    )


def _position(model: pm.Model, rv: Variable, groups: Groups) -> int:
    dims = model.named_vars_to_dims.get(rv.name, ())
    return next((k for k, dim in enumerate(dims) if dim in groups.axis.dims), 0)


def _refusal(groups: Groups, reason: str) -> InputError:
    if not groups.new:
        return InputError(f"Cannot predict for other rows along {groups.axis.name}: {reason}.")
    unknown = unknown_name(f"label of {groups.axis.name}:", groups.new[0], groups.axis.labels or ())
    return InputError(f"{unknown} It cannot be predicted as a new group, because {reason}.")


def _obstacle(
    declared: pm.Model, same: SameAxes, model: pm.Model, rv: Variable, groups: Groups, k: int
) -> str | None:
    """Why ``rv`` cannot be laid out for these groups along its axis ``k``, if so."""
    graph = StaticEvaluator()
    if groups.new:
        inputs = [x for other in declared.basic_RVs for x in operands(other)]
        if k >= rv.ndim - op_of(rv).ndim_supp or rv in upstream(declared.potentials, declared.free_RVs):
            return f"the elements of {rv.name!r} depend on each other"
        if not isinstance(declared.rvs_to_transforms[rv], type(None) | type(default_transform(rv))):
            return f"{rv.name!r} has a transform of its own"
        if not any(map(graph.sources, operands(rv))) and not is_scaled_by_unknown(graph, rv, inputs):
            return f"the prior of {rv.name!r} has no hyperparameters, so the other groups say nothing of it"
        if has_plain_array(same, rv, k, upstream(inputs)):
            return "the model holds a plain array with a value for each group; declare that as a pm.Data"
    try:
        if graph.shape(model[rv.name])[k] == len(groups.positions):
            return None
    except ValueError:
        pass
    return f"{rv.name!r} has a fixed number of elements; size it with dims= alone"


def has_plain_array(same: SameAxes, variable: Variable, k: int, among: Sequence[Variable]) -> bool:
    """Whether one of some expressions is an array along an axis of a variable, and no ``pm.Data``."""
    constants = {x for x in among if op_of(x) is None and not is_data(x)}
    return any(x in constants and x.type.shape[i] != 1 for x, i in same.members(same.of(variable, k)))


def _require_same_fit(
    rows: NewRows, added: list[Groups], before: Mapping[str, Array], after: Mapping[str, Array]
) -> None:
    """Adding groups must not move the likelihood of the old rows, as it would in ``a - a.mean()``."""
    model, longer = rows.declared, dict[str, Array]()
    for groups in added:
        longer |= {dim: np.array(len(groups.positions)) for dim in groups.axis.dims}
        for x in rows.along(groups.axis):
            if x.name in rows.values:
                longer[x.name] = rows.values[x.name].astype(x.dtype)
    if any(groups.axis.outcomes for groups in rows.groups):  # The rows' own parameters have changed too.
        own = {name for groups in rows.groups if groups.axis.outcomes for name in groups.axis.parameters}
        after = {**after, **{name: before[name] for name in own if name in before}}
    inputs = [rv for rv in model.free_RVs if rv.name in before]
    outputs = [x for rv in model.observed_RVs for x in operands(rv) if is_tensor(x) and not is_random(x)]
    graph = StaticEvaluator()
    outputs = [x for x in outputs if graph.sources(x) and graph.sources(x).issubset(inputs)]
    old, new = (
        VectorizedFunction(evaluator, inputs, outputs)(*(draws[rv.name][:2] for rv in inputs))
        for evaluator, draws in ((graph, before), (StaticEvaluator(longer), after))
    )
    if not all(np.allclose(x, y, rtol=1e-9, atol=0, equal_nan=True) for x, y in zip(old, new, strict=True)):
        raise _refusal(added[0], "the model combines its groups, as a mean over them does")
