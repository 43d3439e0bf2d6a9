"""How rows depend on discrete unknowns: on which element of one, and through which comparisons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.scalar as scalar
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator, perform
from bayes_ppl.graph.nodes import (
    Variable,
    behind,
    is_random,
    op_of,
    parameters,
    scalar_op,
    upstream,
    value_inputs,
)
from bayes_ppl.graph.row_wise import PASS_THROUGH, indices

_ORDERINGS = (scalar.LT, scalar.LE, scalar.GT, scalar.GE)


class Entangled(Exception):
    """Some element depends on several elements of the source, or may do so."""


def is_discrete_only(graph: StaticEvaluator, expression: Variable) -> bool:
    """Whether an expression holds unknowns, and all of them are discrete."""
    sources = graph.sources(expression)
    return bool(sources) and all("int" in x.dtype for x in sources)


def row_sources(graph: StaticEvaluator, source: Variable, rv: Variable, shape: tuple[int, ...]) -> Array:
    """For each row of a distribution, of that shape, the one element of ``source`` that it depends on, or -1.

    Only operations that are known to keep elements apart are followed. Any other raises ``Entangled``.
    """
    found: dict[Variable, Array | None] = {source: np.arange(graph.size(source)).reshape(graph.shape(source))}

    def trace(x: Variable) -> Array | None:
        if x not in found:
            if is_random(x) and x.name is None:
                found[x] = of_distribution(x)
            else:
                traced = [trace(i) for i in value_inputs(x)] if graph.sources(x) else []
                found[x] = None if all(i is None for i in traced) else _moved(graph, x, traced)
        return found[x]

    def of_distribution(x: Variable) -> Array | None:
        cores = getattr(op_of(x), "ndims_params", None)
        operands = parameters(x) if cores is not None else x.owner.inputs
        traced = [trace(i) if hasattr(i.type, "ndim") else None for i in operands]
        if all(i is None for i in traced):
            return None
        if cores is None:
            raise Entangled
        return _merged(
            [_reduced(i, range(-core, 0)) for i, core in zip(traced, cores, strict=True) if i is not None]
        )

    rows = of_distribution(rv)
    try:
        return np.broadcast_to(-1 if rows is None else rows, shape)
    except ValueError:
        raise Entangled from None


def _moved(graph: StaticEvaluator, x: Variable, traced: Sequence[Array | None]) -> Array:
    """Where one operation takes the positions of the source."""
    op, inputs, shape = x.owner.op, x.owner.inputs, graph.shape(x)
    present = [i for i in traced if i is not None]
    if scalar_op(x):
        return np.broadcast_to(_merged(present), shape)
    if isinstance(op, PASS_THROUGH) and traced[0] is not None:
        return np.broadcast_to(traced[0], shape)
    if isinstance(op, CAReduce):
        return _reduced(present[0], range(present[0].ndim) if op.axis is None else op.axis)
    if isinstance(op, Join):
        pieces = [
            np.full(graph.shape(i), -1) if t is None else t for i, t in zip(inputs, traced, strict=True)
        ]
        return perform(x.owner, pieces)[0]
    if isinstance(op, DimShuffle | Subtensor | AdvancedSubtensor):
        if traced[0] is not None and not any(map(graph.sources, inputs[1:])):
            return perform(x.owner, [traced[0], *map(graph.value, inputs[1:])])[0]
        entries = indices(x.owner)
        picks = [i for i in entries if not isinstance(i, slice)]
        # In table[z] the index's axes come first, and each of its elements brings whole trailing axes.
        is_leading = (
            not any(isinstance(i, slice) for i in entries[: len(picks)]) and len(picks) == len(inputs) - 1
        )
        if traced[0] is None and is_leading and all(i.dtype != "bool" for i in picks):
            trailing = [1] * (inputs[0].ndim - len(picks))
            return np.broadcast_to(_merged([i.reshape((*i.shape, *trailing)) for i in present]), shape)
    raise Entangled


def _merged(positions: Sequence[Array]) -> Array:
    return _reduced(np.array(np.broadcast_arrays(*positions)), [0])


def _reduced(positions: Array, axes: Sequence[int]) -> Array:
    top = positions.max(axis=tuple(axes), keepdims=True, initial=-1)
    if np.any((positions >= 0) & (positions != top)):
        raise Entangled
    return top.squeeze(tuple(axes))


def selectors(graph: StaticEvaluator, expression: Variable) -> list[Variable]:
    """The comparisons of discrete unknowns in an expression, and those unknowns that occur otherwise."""

    def is_selector(x: Variable) -> bool:
        is_comparison = isinstance(scalar_op(x), scalar.LogicalComparison)
        return (is_random(x) or is_comparison) and is_discrete_only(graph, x)

    stops = [x for x in upstream([expression]) if is_random(x) or is_selector(x)]
    return [x for x in upstream([expression], stops) if is_selector(x)]


@dataclass(frozen=True)
class Threshold:
    """The comparison ``known < limit``, with ``<=`` if it is not ``strict``, or the opposite of that."""

    known: Variable
    limit: Variable
    strict: bool
    opposite: bool


def as_threshold(graph: StaticEvaluator, comparison: Variable) -> Threshold | None:
    """Read a comparison of known values with one unknown number."""
    if not isinstance(op := scalar_op(comparison), _ORDERINGS):
        return None
    known, limit = comparison.owner.inputs
    is_less, strict = isinstance(op, scalar.LT | scalar.LE), isinstance(op, scalar.LT | scalar.GT)
    if graph.sources(known):
        known, limit, is_less = limit, known, not is_less
    if graph.sources(known) or graph.size(limit) != 1:
        return None
    return Threshold(known, behind(limit, DimShuffle), strict == is_less, not is_less)
