"""Refusing names and shapes that PyMC accepts in a declaration, but that no posterior or trace can have."""

from collections.abc import Iterable
from contextlib import suppress

import pymc as pm

from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import Variable, op_of, parameters
from bayes_ppl.graph.static import StaticEvaluator


def check_layout(model: pm.Model, graph: StaticEvaluator) -> None:
    """Raise an ``InputError`` that names a variable whose shape is at fault."""
    for rv in model.observed_RVs:
        _check_parameter_shapes(rv, graph)
    check_dims(model, [*model.basic_RVs, *model.deterministics], graph)


def check_trace_names(model: pm.Model) -> None:
    """Refuse the names that a trace cannot hold. Marginals and the evidence do not mind them."""
    for variable in model.unobserved_RVs:
        if variable.name in ("chain", "draw"):
            raise InputError(
                f"A variable cannot be named {variable.name!r}, which names an axis of all draws. Rename it."
            )


def check_dims(model: pm.Model, variables: Iterable[Variable], graph: StaticEvaluator) -> None:
    """Refuse a variable whose shape, or that of its observed values, is not the one that its dims give."""
    for variable in variables:
        if not (dims := model.named_vars_to_dims.get(variable.name)):
            continue
        values = model.rvs_to_values[variable] if variable in model.observed_RVs else variable
        for dim, length in zip(dims, _shape(values, graph) or (), strict=False):
            expected = length
            with suppress(Exception):  # As in _shape; a dim may also be unnamed.
                expected = int(graph.value(model.dim_lengths[dim]))
            if length != expected:
                raise InputError(
                    f"{variable.name!r} has length {length} along its dim {dim!r}, but that dim has "
                    f"length {expected}. Check its dims=."
                )


def _check_parameter_shapes(rv: Variable, graph: StaticEvaluator) -> None:
    """A column of outcomes beside a vector of means is the usual case."""
    op, shape = op_of(rv), _shape(rv, graph)
    if shape is None or getattr(op, "ndims_params", None) is None:
        return
    rows = shape[: len(shape) - op.ndim_supp]
    for parameter, core in zip(parameters(rv), op.ndims_params, strict=False):
        given = _shape(parameter, graph) or ()
        given = given[: len(given) - core]
        if any(length not in (1, own) for length, own in zip(given[::-1], rows[::-1], strict=False)):
            raise InputError(
                f"{rv.name!r} has shape {shape}, but one of its parameters has shape {given}. Give them the "
                "same shape; .ravel() turns a column into a vector."
            )


def _shape(variable: Variable, graph: StaticEvaluator) -> tuple[int, ...] | None:
    """None where the shape is known only by running the model."""
    try:
        return graph.shape(variable)
    except Exception:  # A model may hold any operation, and not all can tell their shape.
        return None
