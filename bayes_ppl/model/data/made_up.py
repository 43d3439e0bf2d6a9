"""Made-up rows, on which a model can be read and verified where its real rows must stay out of a file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.graph.data_variables import DataVariable
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.data.binding import EXAMPLE_ROWS
from bayes_ppl.model.data.model_data import ModelData
from bayes_ppl.model.validation import Limit, outcome_limits

#: By ``pm.Data``: a few made-up rows, and the shape that they are repeated to fill.
type Patterns = Mapping[str, tuple[Array, tuple[int, ...]]]


def variables_of_rows(data: ModelData) -> list[DataVariable]:
    """The ``pm.Data`` that may have a value for each observation."""
    variables = data.variables.values()
    # A long matrix of outcomes has them along any axis, and what only Deterministics use may lie along any.
    axes = {axis for x in variables if x.outcomes for axis in x.axes if axis.length > EXAMPLE_ROWS}
    axes |= {axis for x in variables if not x.in_density for axis in x.axes if not axis.has_fixed_labels}
    rows = {
        axis for x in variables for axis in x.axes if axis.outcomes or (axis in axes and not axis.parameters)
    }
    return [x for x in variables if x.outcomes or not rows.isdisjoint(x.axes)]


def candidate_patterns(data: ModelData, variables: list[DataVariable]) -> Iterator[Patterns]:
    """Rows that the model may accept, the least revealing first.

    They are arbitrary small numbers; then 0 and 1, for indicators; then the means, for ``log(year - 1900)``.
    """
    shapes = {name: values.shape for name, values in data.examples().values.items()}
    for style in ("arbitrary", "indicators", "means"):
        yield {
            x.name: (_pattern(x, data.values[x.name], shapes[x.name], style, seed), shapes[x.name])
            for seed, x in enumerate(variables)
        }


def with_patterns(data: ModelData, patterns: Patterns) -> ModelData:
    """The data with each pattern repeated to its shape, and with outcomes moved into their support."""
    values = dict(data.values)
    for name, (pattern, shape) in patterns.items():
        repeats = (np.arange(n) % max(k, 1) for n, k in zip(shape, pattern.shape, strict=True))
        values[name] = np.asarray(pattern[np.ix_(*repeats)])
    graph = StaticEvaluator({dim: np.array(len(labels)) for dim, labels in data.coords.items()} | values)
    for limit in outcome_limits(data.template, graph).values():
        if limit.expression.name in patterns and limit.violation(graph):
            values[limit.expression.name] = _inside(values[limit.expression.name], limit, graph)
    return replace(data, values=values, supplied=data.supplied.union(patterns), made_up=frozenset(patterns))


def _pattern(variable: DataVariable, real: Array, shape: tuple[int, ...], style: str, seed: int) -> Array:
    # An axis that is summed over, such as the features or the categories, is not shortened.
    is_short = [bool(axis.outcomes) or not axis.is_mixed for axis in variable.axes]
    shape = tuple(min(n, EXAMPLE_ROWS) if short else n for n, short in zip(shape, is_short, strict=True))
    rng = np.random.default_rng(seed)
    is_count = variable.dtype.kind != "f" or variable.is_cast_to_integer
    # A model that is given whole numbers may be declared with integers when it is loaded.
    is_whole = is_count or not np.any(np.floor(real) < real)
    if variable.picks_from:
        return rng.integers(variable.picks_from.length, size=shape)
    if style == "means" and np.isfinite(real).any():
        means = np.nanmean(real, axis=tuple(np.flatnonzero(is_short)), keepdims=True)
        return np.broadcast_to(np.round(means) if is_whole else means, shape)
    if variable.dtype.kind == "b" or (is_count if variable.outcomes else style == "indicators"):
        if len(shape) == 2 and not variable.outcomes:  # One 1 in each row, as in dummy coding.
            return np.eye(shape[1])[rng.integers(shape[1], size=shape[0])]
        return rng.integers(2, size=shape)
    return rng.integers(1, 4, size=shape) if is_whole else rng.uniform(0.1, 0.9, size=shape)


def _inside(values: Array, limit: Limit, graph: StaticEvaluator) -> Array:
    low, high = limit.bounds(graph)
    if limit.is_total:
        return np.asarray(high)[..., None] * (np.arange(values.shape[-1]) == 0) + np.zeros_like(values)
    if limit.is_whole:
        return np.clip(values, low, high)
    # The patterns of continuous outcomes lie between 0 and 1.
    return low + values * np.minimum(high - low, 1)
