"""Refusing the values, shapes and names that PyMC accepts in a model, but that no posterior can have."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.data_variables import computed_indices
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import (
    Variable,
    before_cast,
    data_behind,
    distribution_name,
    is_random,
    op_of,
    parameters,
)
from bayes_ppl.graph.support import Bound, Support


@dataclass(frozen=True)
class Limit:
    """A range that an expression of the data must stay in."""

    expression: Variable
    low: Bound
    high: Bound
    is_whole: bool
    purpose: str  # Completes "is not possible for ...".
    is_total: bool = False  # The last axis must add up to ``high``.

    @property
    def data(self) -> list[Variable]:
        """The ``pm.Data`` behind the expression, and then those behind its bounds."""
        parts = (x for x in (self.expression, self.low, self.high) if isinstance(x, Variable))
        return [data for x in parts for data in data_behind(x)]

    def bounds(self, graph: StaticEvaluator) -> list[Array | float]:
        """The least and the greatest possible values."""
        return [graph.value(x) if isinstance(x, Variable) else x for x in (self.low, self.high)]

    def violation(self, graph: StaticEvaluator, given: Array | None = None) -> tuple[Array, str] | None:
        """Where its values, or the ``given`` ones, are impossible and why. Missing values pass."""
        values = np.asarray(graph.value(self.expression) if given is None else given)
        sources = data_behind(self.expression) if given is None and op_of(self.expression) else []
        is_computed = bool(sources) and graph.shape(sources[0]) == values.shape
        if is_computed and (bad := ~np.isfinite(values) & ~np.isnan(graph.value(sources[0]))).any():
            return bad, "what the model computes from it is not finite"
        if values.dtype.kind == "f" and (bad := np.isinf(values)).any():
            return bad, "it is not finite"
        if self.is_whole and values.dtype.kind == "f" and (bad := np.floor(values) < values).any():
            return bad, "it is not a whole number"
        low, high = self.bounds(graph)
        try:
            np.broadcast_shapes(values.shape[: -1 if self.is_total else None], np.shape(low), np.shape(high))
        except ValueError:  # Shapes that do not fit are reported where the model is read.
            return None
        if np.any(low > -np.inf) and (bad := values < low).any():
            return bad, f"{_taken_as(values, bad, is_computed)}the least is {_at_first(low, bad):g}"
        if self.is_total:
            totals = values.sum(axis=-1)
            if (bad := abs(totals - high) > 0).any():
                reason = f"the counts add up to {_at_first(totals, bad):g}, not {_at_first(high, bad):g}"
                return bad[..., None] & (np.arange(values.shape[-1]) == 0), reason
        elif np.any(high < np.inf) and (bad := values > high).any():
            return bad, f"{_taken_as(values, bad, is_computed)}the most is {_at_first(high, bad):g}"
        return None


def check_observed(
    model: pm.Model, graph: StaticEvaluator | None = None, outcomes: Mapping[str, Array] | None = None
) -> None:
    """Refuse an observed value that its variable cannot take: PyMC would truncate 0.9 to 0 without a word.

    ``graph`` is that of a view of the model, if there is one. ``outcomes`` replace observed values by name.
    """
    graph = graph or StaticEvaluator()
    for name, limit in outcome_limits(model, graph).items():
        if not model.free_RVs:  # With no unknowns, impossible data are an answer: the evidence is zero.
            limit = Limit(limit.expression, -np.inf, np.inf, limit.is_whole, limit.purpose)
        given = (outcomes or {}).get(name)
        if violation := limit.violation(graph, given):
            bad, reason = violation
            holders = data_behind(limit.expression) if given is None else []
            value = _at_first(graph.value(limit.expression) if given is None else given, bad)
            raise InputError(
                f"{holders[0].name if holders else name!r} is {value:g} at position "
                f"{np.argwhere(np.atleast_1d(bad))[0].tolist()}, which is outside the support of the "
                f"{distribution_name(model[name])} likelihood of {name!r}: {reason}."
            )


def outcome_limits(model: pm.Model, graph: StaticEvaluator) -> dict[str, Limit]:
    """The support of each observed variable, as far as it does not depend on unknowns."""
    limits = {}
    for rv in model.observed_RVs:
        value = before_cast(model.rvs_to_values[rv])
        if is_random(rv) and not graph.sources(value):  # Else a minibatch or the like, which we cannot read.
            support = Support(graph, rv)
            with warnings.catch_warnings(action="ignore"):  # About sampling a mixture, which data are not.
                ends = support.ends
            # A bound that is itself unknown rules nothing out yet.
            low, high = (
                no_bound if isinstance(end, Variable) and graph.sources(end) else end
                for end, no_bound in zip(ends, (-np.inf, np.inf), strict=True)
            )
            is_total = "multinomial" in (op_of(rv).name or "") and isinstance(high, Variable)
            limits[rv.name] = Limit(value, low, high, support.is_discrete, repr(rv.name), is_total)
    return limits


def read_limits(model: pm.Model) -> list[Limit]:
    """The limits that new values of the ``pm.Data`` must keep: of outcomes, and of computed indices."""
    graph = StaticEvaluator()
    indices = [
        Limit(index, 0, graph.shape(target)[position] - 1, False, "the index made from it")
        for index, target, position in computed_indices(model)
        if not graph.sources(index) and not set(data_behind(target)).intersection(data_behind(index))
    ]
    return [limit for limit in (*outcome_limits(model, graph).values(), *indices) if limit.data]


def _taken_as(values: Array, bad: Array, is_computed: bool) -> str:
    return f"the model makes it {_at_first(values, bad):g}, and " if is_computed else ""


def _at_first(bound: Array | float, bad: Array) -> float:
    return float(np.broadcast_to(bound, bad.shape)[bad][0])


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
