"""Running a PyMC model forwards at new rows, once for each draw of its parameters."""

from collections.abc import Collection, Mapping

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import from_dict
from pymc.distributions.moments.means import mean
from pymc.distributions.shape_utils import change_dist_size
from pymc.exceptions import UndefinedMomentException

from bayes_ppl.arrays import Array, require_memory
from bayes_ppl.errors import InputError
from bayes_ppl.graph.axes import SameAxes
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable, is_random, is_tensor, op_of, operands, upstream, upstream_values
from bayes_ppl.graph.pymc_internals import coords_and_dims_for_inferencedata, distribution_name
from bayes_ppl.model.simulation import simulate
from bayes_ppl.posterior.prediction.groups import has_plain_array, regroup
from bayes_ppl.posterior.prediction.new_rows import NewRows


def predict(
    rows: NewRows, drawn: Mapping[str, Array], count: int, noise: bool, rng: np.random.Generator
) -> xr.DataTree:
    """The outcomes, and all else that depends on the table, for ``count`` draws of the parameters."""
    declared = rows.declared
    lengths = _outcome_lengths(rows)
    model, padded = rows.model()
    # Variables on which no data depend are drawn anew, since the table may change their distribution.
    fitted, resized = rows.fitted, {name for axis in rows.axes for name in axis.parameters}
    supplied = {declared[name] for name in rows.values}
    kept = [x for x in declared.free_RVs if x.name in drawn]
    anew = [
        x
        for x in kept
        if x not in fitted and (x.name in resized or supplied.intersection(_behind(x, fitted)))
    ]
    given = regroup(rows, model, {x.name: drawn[x.name] for x in kept if x not in anew}, rng)
    graph = StaticEvaluator()
    for name in rows.values:  # An outcome in the table is a predictor of the others.
        for rv in (model[x] for x in rows.variables[name].outcomes if not rows.variables[name].is_predictor):
            value = graph.value(model.rvs_to_values[rv])
            given[rv.name] = np.broadcast_to(value, (count, *value.shape))

    wanted, shapes = _wanted(rows, model, lengths, given, padded, noise)
    require_memory(count, shapes)
    try:
        values = simulate(model, wanted, given, count, rng)
    except InputError as error:
        cause = str(error.__cause__ or error).splitlines()[0].rstrip(".")
        raise InputError(
            f"{list(shapes)} cannot be drawn at these rows: {cause}. Check the columns {list(rows.values)}."
        ) from error
    coords, dims = coords_and_dims_for_inferencedata(model)
    for axis in (x for x in rows.axes if not x.dims):  # The variables share the rows' unnamed axis.
        name = f"{(*axis.outcomes, rows.along(axis)[0].name)[0]}_dim_0"
        same = SameAxes(declared)
        group = same.of(declared[rows.along(axis)[0].name], 0)
        along = [x.name for x, k in same.members(group) if k == 0 and declared.named_vars.get(x.name) is x]
        dims |= {x: [name, *dims.get(x, ())[1:]] for x in along}
        coords[name] = _coordinate(rows.labels[axis])
    for name in (x for x in lengths if not any(x in axis.outcomes for axis in rows.axes)):
        dims[name] = [next(iter(dims.get(name, ())), None) or f"{name}_dim_0", *dims.get(name, ())[1:]]
        coords[dims[name][0]] = _coordinate(rows.index(lengths[name]))
    groups = {
        "predictions": {name: x[None] for name, x in values.items()},
        "predictions_constant_data": {name: graph.value(model[name]) for name in rows.values},
    }
    tree = from_dict(
        {name: group for name, group in groups.items() if group},
        coords=coords,
        dims=dims,
        pred_coords=coords,
        pred_dims=dims,
        sample_dims=["chain", "draw"],
    )
    if unseen := [str(label) for groups in rows.groups for label in groups.new]:
        tree["predictions"].attrs["unseen_groups"] = unseen
    return tree


def _coordinate(labels: Collection[object]) -> Array:
    return np.array([", ".join(map(str, x)) if isinstance(x, tuple) else x for x in labels])


def _behind(variable: Variable, stop_at: Collection[Variable]) -> list[Variable]:
    """All on whose values a variable depends, through random variables other than ``stop_at``."""
    found = upstream_values(operands(variable) if is_random(variable) else [variable])
    return found + [y for x in found if is_random(x) and x not in stop_at for y in _behind(x, stop_at)]


def _outcome_lengths(rows: NewRows) -> dict[str, int]:
    """The number of new rows of each observed variable that the table is about."""
    model, same, graph = rows.declared, SameAxes(rows.declared), StaticEvaluator()
    lengths = {name: len(rows.labels[axis]) for axis in rows.axes for name in axis.outcomes}
    with_data = {name for x in rows.variables.values() for axis in x.axes for name in axis.outcomes}
    for rv in model.observed_RVs:
        if rows.is_bare and rv.name not in with_data:
            lengths[rv.name] = rows.length
        if rv.name not in lengths or rv.ndim == op_of(rv).ndim_supp:
            continue
        inputs = upstream([x for x in operands(rv) if is_tensor(x)], model.basic_RVs)
        along = {x for x, k in same.members(same.of(rv, 0)) if graph.shape(x)[k] > 1}
        is_fixed = rv.name not in with_data and any(x in along and x in model.free_RVs for x in inputs)
        if is_fixed or has_plain_array(same, rv, 0, inputs):
            raise InputError(
                f"The rows of {rv.name!r} depend on a plain array or have a fixed layout, so a table cannot "
                'replace them. Declare each predictor as a pm.Data, as in pm.Data("x", values), and leave '
                "missing outcomes out, or give them through data=."
            )
    return lengths


def _wanted(
    rows: NewRows,
    model: pm.Model,
    lengths: Mapping[str, int],
    given: Collection[str],
    padded: Collection[str],
    noise: bool,
) -> tuple[list[Variable], dict[str, tuple[int, ...]]]:
    """The expressions to predict, by their names in the model, and their shapes."""
    graph, known = StaticEvaluator(), {model[name] for name in given}
    outcomes = {model[name]: length for name, length in lengths.items()}
    changed = {*(model[name] for name in rows.values), *outcomes}
    # These hold no real values at the new rows, or not as many.
    stale = {model[name] for name in padded} | {rv for rv in model.observed_RVs if rv not in outcomes}
    stale |= {rv for rv, length in outcomes.items() if rv.type.shape[:1] not in ((None,), (length,))}
    wanted, shapes = [], {}
    for rv, length in outcomes.items():
        if rv in known:
            continue
        if blocking := [x.name for x in _behind(rv, known) if x in stale]:
            raise InputError(
                f"{rv.name!r} depends on {blocking[0]!r}, which has no values at the new rows. Size it with "
                "dims=, and declare its values as a pm.Data."
            )
        old = graph.shape(rows.declared[rv.name])
        batch = old[: len(old) - op_of(rv).ndim_supp]
        shapes[rv.name] = (length, *old[len(batch[:1]) :])
        if rv in stale or graph.shape(rv) != shapes[rv.name]:
            stale.add(rv)
            resized = change_dist_size(rv, (length, *batch[1:]))
        else:
            resized = rv
        expression = resized if noise else _expected(resized, rv.name)
        wanted.append(rv if expression is rv else expression.copy(name=rv.name))
    # Where the rows are groups in the table's order, a contrast such as ``x[1] - x[0]`` would mean another.
    is_reordered = any(groups.axis in rows.axes for groups in rows.groups)
    for x in (*model.deterministics, *model.free_RVs):
        if x in known or (is_reordered and not x.ndim):
            continue
        behind = _behind(x, known)
        if not changed.isdisjoint(behind) and stale.isdisjoint(behind):
            wanted.append(x)
            shapes[x.name] = graph.shape(x)
    if not wanted:
        raise InputError(f"Nothing in the model is predicted from the columns {list(rows.values)}.")
    return wanted, shapes


def _expected(rv: Variable, name: str) -> Variable:
    try:
        return mean(rv)
    except (NotImplementedError, UndefinedMomentException):
        raise InputError(
            f"noise=False needs the mean of {name!r}, and PyMC gives none for a {distribution_name(rv)}. "
            "Declare what you want as a pm.Deterministic: predictions hold those too."
        ) from None
