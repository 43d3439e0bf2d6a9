"""Dividing a log density into few skeletons with few inputs, however many variables the model names."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, variadic_add
from pytensor.tensor.subtensor import Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.nodes import upstream_values
from bayes_ppl.graph.skeleton import Skeleton, split_numbers
from bayes_ppl.graph.stacking import Place, Stacker, graph_of
from bayes_ppl.graph.static import StaticEvaluator

# From this many terms of one structure, a loop over them compiles sooner than their sum.
_REPEATS = 4
_CHEAP = (Elemwise, DimShuffle, Subtensor, ViewOp, CheckAndRaise, ScalarFromTensor, MakeVector, All)


@dataclass(frozen=True)
class TermInputs:
    """What one term passes to its skeleton: slices of the unconstrained point, and numbers."""

    parameters: list[Place]
    numbers: list[Array]


def split_terms(
    terms: Sequence[Variable], parameters: Sequence[Variable], shapes: Sequence[tuple[int, ...]]
) -> dict[Skeleton, list[TermInputs]]:
    """Skeletons whose values, each for all its inputs, add up to the sum of the scalar terms.

    Terms that repeat one structure, as variables declared in a loop do, share a skeleton. Compiling then
    costs the same however many they are. All other terms make up one skeleton together.

    Raises ``NotImplementedError`` for a graph that cannot be described by its structure alone.
    """
    starts = np.cumsum([0, *map(prod, shapes)]).tolist()
    places = dict(zip(parameters, zip(starts, shapes, strict=False), strict=True))
    terms = Stacker(places).rewrite(terms)
    graph = graph_of(places)

    def split(logp: Variable) -> tuple[Skeleton, TermInputs]:
        used = sorted(filter(places.__contains__, graph.sources(logp)), key=places.__getitem__)
        skeleton, numbers = split_numbers(logp, used, graph)
        return skeleton, TermInputs([places[x] for x in used], numbers)

    alike: dict[Skeleton, dict[int, TermInputs]] = defaultdict(dict)
    for position in _separable(graph, terms):
        skeleton, inputs = split(terms[position])
        alike[skeleton][position] = inputs
    repeated = {skeleton: found for skeleton, found in alike.items() if len(found) >= _REPEATS}
    result = {skeleton: list(found.values()) for skeleton, found in repeated.items()}
    taken = {position for found in repeated.values() for position in found}
    if rest := [term for position, term in enumerate(terms) if position not in taken]:
        is_constant = not any(map(graph.sources, rest))
        skeleton, inputs = split(variadic_add(*rest, *([0 * parameters[0].sum()] if is_constant else [])))
        result.setdefault(skeleton, []).append(inputs)
    return result


def _separable(graph: StaticEvaluator, terms: Sequence[Variable]) -> list[int]:
    """The terms that are as long as several others, and share no costly step that each would have to redo."""
    steps = [list(filter(graph.sources, upstream_values([term]))) for term in terms]
    users = Counter(x for own in steps for x in own if x.owner and not isinstance(x.owner.op, _CHEAP))
    sizes = Counter(map(len, steps))
    return [
        k
        for k, own in enumerate(steps)
        if own and sizes[len(own)] >= _REPEATS and all(users[x] < 2 for x in own)
    ]
