"""Dividing a log density into few skeletons with few inputs, however many variables the model names."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, variadic_add
from pytensor.tensor.subtensor import Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import op_of, upstream
from bayes_ppl.graph.skeleton import Skeleton, split_numbers
from bayes_ppl.graph.static import StaticEvaluator

# From this many terms of one structure, a loop over them compiles sooner than their sum.
_REPEATS = 4
_CHEAP = (Elemwise, DimShuffle, Subtensor, ViewOp, CheckAndRaise, ScalarFromTensor, MakeVector, All)


@dataclass(frozen=True)
class TermInputs:
    """What one term passes to its skeleton: slices of the unconstrained point, and numbers."""

    parameters: list[tuple[int, tuple[int, ...]]]  # Where each starts in the point, and its shape.
    numbers: list[Array]


def split_terms(
    terms: Sequence[Variable], parameters: Sequence[Variable], shapes: Sequence[tuple[int, ...]]
) -> dict[Skeleton, list[TermInputs]]:
    """Skeletons whose values, each for all its inputs, add up to the sum of the terms.

    Terms that repeat one structure, as variables declared in a loop do, share a skeleton. Compiling then
    costs the same however many they are. All other terms make up one skeleton together.

    Raises ``NotImplementedError`` for a graph that cannot be described by its structure alone.
    """
    starts = np.cumsum([0, *map(prod, shapes)]).tolist()
    graph, point = StaticEvaluator(), pt.dvector("point")
    places = dict(zip(parameters, zip(starts, shapes, strict=False), strict=True))
    terms = _with_stacks_indexed(_without_copies(terms), point, {x: at for x, (at, _) in places.items()})
    places[point] = (0, (starts[-1],))

    def split(logp: Variable) -> tuple[Skeleton, TermInputs]:
        used = sorted(places.keys() & set(upstream([logp])), key=places.__getitem__)
        skeleton, numbers = split_numbers(logp, used, graph)
        return skeleton, TermInputs([places[x] for x in used], numbers)

    alike: dict[Skeleton, dict[int, TermInputs]] = defaultdict(dict)
    for position in _separable(terms, places):
        skeleton, inputs = split(terms[position].sum())
        alike[skeleton][position] = inputs
    repeated = {skeleton: found for skeleton, found in alike.items() if len(found) >= _REPEATS}
    result = {skeleton: list(found.values()) for skeleton, found in repeated.items()}
    taken = {position for found in repeated.values() for position in found}
    if rest := [term.sum() for position, term in enumerate(terms) if position not in taken]:
        is_constant = places.keys().isdisjoint(upstream(rest))
        skeleton, inputs = split(variadic_add(*rest, *([0 * parameters[0].sum()] if is_constant else [])))
        result.setdefault(skeleton, []).append(inputs)
    return result


def _without_copies(terms: Sequence[Variable]) -> list[Variable]:
    """PyMC gives each term its own copy of an expression that several use; make those one again.

    PyTensor's own merging would also join constants that are equal by chance, and so change the structure.
    """
    merged: dict[Variable, Variable] = {}
    first: dict[tuple[Hashable, ...], Apply] = {}
    for node in toposort(terms):
        inputs = [merged.get(x, x) for x in node.inputs]
        if (key := (node.op, *inputs)) not in first:
            first[key] = node if inputs == node.inputs else node.clone_with_new_inputs(inputs)
        merged.update(zip(node.outputs, first[key].outputs, strict=True))
    return [merged.get(term, term) for term in terms]


def _with_stacks_indexed(
    terms: Sequence[Variable], point: Variable, starts: Mapping[Variable, int]
) -> list[Variable]:
    """Read a long stack of scalar parameters straight from the point, as one input rather than many."""

    def start(x: Variable) -> int | None:
        while isinstance(op_of(x), DimShuffle | ViewOp):
            x = x.owner.inputs[0]
        return starts.get(x)

    indexed = {}
    for x in upstream(terms):
        if isinstance(op_of(x), MakeVector) and len(x.owner.inputs) >= _REPEATS:
            positions = list(map(start, x.owner.inputs))
            if None not in positions:
                indexed[x] = point[np.array(positions)]
    return graph_replace(terms, indexed) if indexed else list(terms)


def _separable(terms: Sequence[Variable], parameters: Collection[Variable]) -> list[int]:
    """The terms that are as long as several others, and share no costly step that each would have to redo."""
    varying = set(parameters)
    for node in toposort(terms):
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    steps = [[x for x in upstream([term]) if x in varying] for term in terms]
    users = Counter(x for own in steps for x in own if x.owner and not isinstance(x.owner.op, _CHEAP))
    sizes = Counter(map(len, steps))
    return [
        k
        for k, own in enumerate(steps)
        if own and sizes[len(own)] >= _REPEATS and all(users[x] < 2 for x in own)
    ]
