"""Dividing a log density into few skeletons with few inputs, however many variables the model names.

Terms of one structure share a skeleton. Within a term, ``b0 * x0 + b1 * x1 + ...`` becomes ``X @ b``, where
``b`` is a stretch of the point: the vector of all parameters.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, variadic_add
from pytensor.tensor.subtensor import Subtensor

from bayes_ppl.arrays import Array
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.fractions import read_pick
from bayes_ppl.graph.nodes import op_of, operands, rewritten, scalar_op, upstream_values, value_inputs
from bayes_ppl.graph.predictors import FEW_COLUMNS, read_long_sum
from bayes_ppl.graph.skeleton import Skeleton, split_numbers

# From this many terms of one structure, a loop over them compiles sooner than their sum.
_REPEATS = 4
_CHEAP = (Elemwise, DimShuffle, Subtensor, ViewOp, CheckAndRaise, ScalarFromTensor, MakeVector, All)
# Enough for PyMC's transforms. A longer chain, as of a random walk, would be repeated in every element.
_DEEPEST = 8


#: Where an input starts in the point, and its shape.
type Place = tuple[int, tuple[int, ...]]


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
    terms = _Stacker(places).rewrite(terms)
    graph = _graph_of(places)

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


def _graph_of(places: Mapping[Variable, Place]) -> StaticEvaluator:
    """An evaluator for which these inputs are unknown."""
    return StaticEvaluator().with_inputs({x: shape for x, (_, shape) in places.items()})


class _Stacker:
    """Adds an input to ``places`` for each stretch of the point that it reads as one vector."""

    def __init__(self, places: dict[Variable, Place]) -> None:
        self._graph, self._places = _graph_of(places), places

    def rewrite(self, terms: Sequence[Variable]) -> list[Variable]:
        """The terms, with their long sums and stacks of scalars vectorised."""
        substitutes: dict[Variable, Variable] = {}

        def visit(x: Variable) -> list[Variable]:
            parts = value_inputs(x)
            if found := read_long_sum(self._graph, x):
                matrix, slopes, parts = found
                # This runs as fast as a matrix product, which would take seconds longer to compile.
                total = variadic_add((self._stack(slopes) * matrix).sum(axis=-1), *parts)
                substitutes[x] = x.type.filter_variable(total)
            elif isinstance(op_of(x), MakeVector) and len(parts) > FEW_COLUMNS and x.dtype == "float64":
                substitutes[x] = x.type.filter_variable(self._stack(parts))
            return list(filter(self._graph.sources, parts))

        list(walk(terms, visit))
        return rewritten(terms, {}, substitutes) if substitutes else list(terms)

    def _stack(self, scalars: Sequence[Variable]) -> Variable:
        """One vector of expressions that have one element each."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for position, x in enumerate(scalars):
            groups[self._kind(x)].append(position)
        parts = []
        for group in groups.values():
            part = self._alike([scalars[k] for k in group], _DEEPEST)
            parts.append(part if part.ndim else pt.alloc(part, len(group)))
        order = np.concatenate(list(groups.values()))
        return pt.concatenate(parts)[order.argsort()] if parts[1:] else parts[0]

    def _kind(self, x: Variable) -> Hashable:
        """Scalars of one kind can be computed together."""
        if not self._graph.sources(x):
            return "known"
        source = read_pick(self._graph, x).source
        if source in self._places:
            return "parameter"
        is_step = scalar_op(source) and all(source.type.broadcastable)
        return (op_of(source), len(operands(source))) if is_step else source

    def _alike(self, scalars: Sequence[Variable], depth: int) -> Variable:
        """Their vector, or one scalar if they are all the same."""
        kinds = set(map(self._kind, scalars))
        if kinds == {"known"}:
            values = np.array([self._graph.value(x).item() for x in scalars])
            # A condition that all share, such as that a bound is finite, can settle a switch.
            return pt.constant(values[0] if values.dtype == bool and len(set(values)) == 1 else values)
        if len(set(scalars)) == 1:
            return scalars[0].squeeze()
        if len(kinds) > 1 or not depth:
            return pt.stack([x.squeeze() for x in scalars])
        sources, positions = zip(*(read_pick(self._graph, x) for x in scalars), strict=True)
        index = np.ravel([position.item() for position in positions])
        if kinds == {"parameter"}:
            index += [self._places[source][0] for source in sources]
            start = int(index.min())
            place = start, (int(index.max()) + 1 - start,)
            stretch = next((x for x, other in self._places.items() if other == place), pt.dvector())
            self._places[stretch] = place
            # Indexing takes a second to compile, and variables declared in one loop need none.
            return stretch if np.all(np.diff(index) == 1) else stretch[index - start]
        if len(set(sources)) == 1:
            return sources[0].squeeze() if all(sources[0].type.broadcastable) else sources[0].ravel()[index]
        columns = zip(*map(operands, sources), strict=True)
        return op_of(sources[0])(*(self._alike(column, depth - 1) for column in columns))
