"""Copies of a model that hold other data."""

import warnings
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.fgraph import clone_model

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable, data_behind, is_data, op_of, operands, upstream, upstream_values
from bayes_ppl.graph.pymc_internals import create_partial_observed_rv


def copy_model(model: pm.Model) -> pm.Model:
    """An independent copy. PyMC's own refuses a model with an ``initval``."""
    bare = object.__new__(type(model))
    vars(bare).update(vars(model), rvs_to_initial_values={})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected variables likely created by GP")  # We use no GP object.
        copy = clone_model(bare)
    copy.check_bounds = model.check_bounds
    order = {name: position for position, name in enumerate(model.named_vars)}
    for variables in (copy.free_RVs, copy.observed_RVs, copy.deterministics):  # Cloning shuffles them.
        variables.sort(key=lambda variable: order[variable.name])
    for name in order:
        copy.named_vars[name] = copy.named_vars.pop(name)
    for rv, initval in model.rvs_to_initial_values.items():
        if not isinstance(initval, Variable):  # An expression would belong to the original.
            copy.rvs_to_initial_values[copy[rv.name]] = initval
    # The length of a dim that no variable uses would go on following the original's data.
    originals = set(model.data_vars)
    for dim, length in copy.dim_lengths.items():
        if not originals.isdisjoint(upstream([length])):
            copy.dim_lengths[dim] = pytensor.shared(int(StaticEvaluator().value(length)), name=dim)
    return copy


def copy_with(
    model: pm.Model,
    values: Mapping[str, Array],
    coords: Mapping[str, Sequence[Hashable]],
    gaps: Mapping[str, Array],
    n_dropped: int,
) -> pm.Model:
    """A copy with these ``pm.Data`` values and labels, which does not observe the ``gaps``."""
    copy = copy_model(model)
    for name, value in values.items():
        filled = value if copy[name].dtype.startswith("float") else np.nan_to_num(value)
        copy[name].set_value(np.array(filled, dtype=copy[name].dtype), borrow=True)
    for dim, labels in coords.items():
        if is_data(copy.dim_lengths[dim]):
            copy.dim_lengths[dim].set_value(len(labels))
        if copy.coords[dim] is not None or not isinstance(labels, range):
            copy.coords[dim] = tuple(labels.tolist() if hasattr(labels, "tolist") else labels)
    _check_shapes(copy)
    for name, mask in gaps.items():
        _leave_out(copy, copy[name], mask)
    for rv in copy.observed_RVs:
        rv.tag.n_left_out = n_dropped + sum(int(mask.sum()) for mask in gaps.values())
    return copy


def count_left_out(model: pm.Model) -> int:
    """How many missing outcomes ``with_data`` left out of this model."""
    return max((getattr(rv.tag, "n_left_out", 0) for rv in model.observed_RVs), default=0)


def cannot_leave_out(name: str) -> InputError:
    """The error for missing outcomes that other values need."""
    return InputError(
        f"{name!r} has missing values, which cannot be left out because other values depend on them. "
        "Fill them in, or drop their rows."
    )


def _check_shapes(model: pm.Model) -> None:
    graph = StaticEvaluator()
    for rv, initval in model.rvs_to_initial_values.items():
        if isinstance(initval, np.ndarray) and initval.shape != graph.shape(rv):
            model.rvs_to_initial_values[rv] = None
    for rv in model.observed_RVs:
        try:
            declared, given = graph.shape(rv), graph.shape(model.rvs_to_values[rv])
        except (AttributeError, NotImplementedError):  # An operation that cannot tell its shape.
            continue
        except ValueError as error:
            raise InputError(f"The new data does not fit the shapes behind {rv.name!r}: {error}") from error
        if declared != given:
            raise InputError(
                f"The model gives {rv.name!r} the shape {declared}, but its new data has {given}."
            )


def _leave_out(model: pm.Model, rv: Variable, gaps: Array) -> None:
    """Observe only the rest. Unlike PyMC's imputation, this adds no variable and so keeps the sampler."""
    value = model.rvs_to_values[rv]
    parameters = [x for other in model.basic_RVs if other is not rv for x in operands(other)]
    needed = set(upstream_values([*parameters, *model.potentials]))
    is_needed = rv in upstream(model.deterministics) or not needed.isdisjoint([rv, *data_behind(value)])
    events = tuple(range(rv.ndim - op_of(rv).ndim_supp, rv.ndim))
    is_partly_missing = (gaps.any(axis=events) != gaps.all(axis=events)).any()
    if is_needed or is_partly_missing or rv.ndim == len(events):
        raise cannot_leave_out(rv.name)
    gaps = gaps.all(axis=events)
    (rest, _), _, _ = create_partial_observed_rv(rv, gaps)
    rest.name = rv.name
    del model.values_to_rvs[model.rvs_to_values.pop(rv)], model.rvs_to_transforms[rv]
    model.named_vars_to_dims.pop(rv.name, None)
    model.observed_RVs.remove(rv)
    model.observed_RVs.append(rest)
    model.named_vars[rv.name] = rest
    kept = pt.as_tensor(StaticEvaluator().value(value)[~gaps].astype(rv.dtype))
    model.create_value_var(rest, transform=None, default_transform=None, value_var=kept)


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
