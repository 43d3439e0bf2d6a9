"""Arrays whose elements are sums of products of powers of unknowns, such as c · θ[index]^k or A θ + b."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from bayes_ppl.arrays import Array


@dataclass(frozen=True, eq=False)
class Power:
    """``unknown.flat[index] ** exponent``."""

    unknown: Any
    #: The number of elements of the unknown.
    size: int
    index: Array
    exponent: float = 1.0


@dataclass(frozen=True, eq=False)
class Term:
    """``(coefficient * the product of the powers).sum(axis=-1)``; a zero coefficient drops its summand.

    The arrays have one axis more than the form, and broadcast: ``X @ beta`` holds ``X`` and a single row of
    indices, ``effect[group]`` a single coefficient and a column of indices.
    """

    coefficient: Array
    powers: tuple[Power, ...] = ()

    @property
    def extent(self) -> tuple[int, ...]:
        """The shape to which the arrays broadcast."""
        return np.broadcast_shapes(self.coefficient.shape, *(power.index.shape for power in self.powers))

    @property
    def width(self) -> int:
        """The number of summands."""
        return self.extent[-1]

    def map(self, function: Callable[[Array], Array]) -> "Term":
        """Rearrange the coefficients and every index alike."""
        powers = tuple(replace(power, index=function(power.index)) for power in self.powers)
        return Term(function(self.coefficient), powers)

    def __mul__(self, other: "Term") -> "Term":
        if self.width > 1 and other.width > 1:
            repeated = self._each_summand(lambda x: np.repeat(x, other.width, axis=-1))
            return repeated._times(other._each_summand(lambda x: np.tile(x, self.width)))
        return self._times(other)

    def _each_summand(self, function: Callable[[Array], Array]) -> "Term":
        return self.map(lambda x: function(np.broadcast_to(x, (*x.shape[:-1], self.width))))

    def _times(self, other: "Term") -> "Term":
        powers = list(self.powers)
        for new in other.powers:
            for position, old in enumerate(powers):
                if old.unknown is new.unknown and np.all(old.index == new.index):
                    powers[position] = replace(old, exponent=old.exponent + new.exponent)
                    break
            else:
                powers.append(new)
        small, large = sorted([self.coefficient, other.coefficient], key=np.size)
        coefficient = large if small.size == 1 and small.item() == 1 else large * small
        product = Term(coefficient, tuple(power for power in powers if power.exponent))
        # A cancelled power may have been all that spanned the summands.
        width = max(self.width, other.width)
        if product.width < width:
            return replace(product, coefficient=coefficient * np.ones(width))
        return product


@dataclass(frozen=True, eq=False)
class Form:
    """An array-valued sum of terms. Operands of ``+`` and ``*`` have equally many axes, and broadcast."""

    shape: tuple[int, ...]
    terms: tuple[Term, ...]

    @classmethod
    def constant(cls, value: Array) -> "Form":
        """A form without unknowns."""
        value = np.asarray(value, float)
        return cls(value.shape, (Term(value[..., None]),))

    @classmethod
    def of(cls, unknown: Any, shape: tuple[int, ...]) -> "Form":
        """An unknown itself."""
        index = np.arange(prod(shape)).reshape(*shape, 1)
        return cls(shape, (Term(np.ones((1,) * index.ndim), (Power(unknown, index.size, index),)),))

    @property
    def unknowns(self) -> list[Any]:
        """Each unknown once, in order of appearance."""
        return list(dict.fromkeys(power.unknown for term in self.terms for power in term.powers))

    def __add__(self, other: "Form") -> "Form":
        terms = self.terms + other.terms
        constants = [term.coefficient.sum(-1, keepdims=True) for term in terms if not term.powers]
        offset = [Term(reduce(np.add, constants))] if constants else []
        shape = np.broadcast_shapes(self.shape, other.shape)
        return Form(shape, (*(term for term in terms if term.powers), *offset))

    def __mul__(self, other: "Form") -> "Form":
        shape = np.broadcast_shapes(self.shape, other.shape)
        return Form(shape, tuple(a * b for a in self.terms for b in other.terms))

    def __neg__(self) -> "Form":
        return Form(self.shape, tuple(replace(term, coefficient=-term.coefficient) for term in self.terms))

    def where(self, kept: Array) -> "Form":
        """Zero the other elements, even those that are not finite."""
        terms = (replace(t, coefficient=np.where(kept[..., None], t.coefficient, 0)) for t in self.terms)
        return Form(np.broadcast_shapes(self.shape, kept.shape), tuple(terms))

    def is_monomial(self) -> bool:
        """Whether each element has at most one summand: ``stack([a, b])[group]`` has, ``a + b`` has not."""
        if any(term.width > 1 for term in self.terms):
            return False
        return len(self.terms) == 1 or bool(np.all(sum(term.coefficient != 0 for term in self.terms) <= 1))

    def power(self, exponent: float) -> "Form":
        """Raise a monomial to a power; its unknowns must be positive unless the exponent is whole."""
        terms = []
        for term in self.terms:
            with np.errstate(all="ignore"):
                coefficient = np.where(term.coefficient == 0, 0, term.coefficient**exponent)
            powers = tuple(replace(power, exponent=power.exponent * exponent) for power in term.powers)
            terms.append(Term(coefficient, powers))
        return Form(self.shape, tuple(terms))

    def transpose(self, order: Sequence[int | None]) -> "Form":
        """Reorder the axes. ``None`` inserts one, and those left out must have length one."""
        dropped = [axis for axis in range(len(self.shape)) if axis not in order]
        kept = [axis for axis in order if axis is not None]

        def move(x: Array) -> Array:
            lengths = [1 if axis is None else x.shape[axis] for axis in order]
            return x.transpose(*kept, *dropped, -1).reshape(*lengths, x.shape[-1])

        shape = tuple(1 if axis is None else self.shape[axis] for axis in order)
        return Form(shape, tuple(term.map(move) for term in self.terms))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Form":
        """Broadcast without copying."""
        leading = [None] * (len(shape) - len(self.shape))
        return Form(shape, self.transpose([*leading, *range(len(self.shape))]).terms)

    def ravel(self, keep: int = 0) -> "Form":
        """Merge all but the last ``keep`` axes into rows. An array that is alike in all keeps one row."""
        merged = self.shape[: len(self.shape) - keep]

        def flatten(x: Array) -> Array:
            inner = x.shape[len(merged) :]
            if prod(x.shape[: len(merged)]) == 1:
                return x.reshape(1, *inner)
            return np.broadcast_to(x, merged + inner).reshape(prod(merged), *inner)

        return Form(
            (prod(merged), *self.shape[len(merged) :]), tuple(term.map(flatten) for term in self.terms)
        )

    def take(self, positions: Array) -> "Form":
        """Index the first axis."""

        def pick(x: Array) -> Array:
            return (
                x.reshape((1,) * positions.ndim + x.shape[1:]) if len(x) == 1 else x.take(positions, axis=0)
            )

        return Form(positions.shape + self.shape[1:], tuple(term.map(pick) for term in self.terms))

    def sum(self, axes: Sequence[int]) -> "Form":
        """Sum over axes, which become summands."""
        kept = [axis for axis in range(len(self.shape)) if axis not in axes]

        def summed(term: Term) -> Term:
            inner = (*(self.shape[axis] for axis in axes), term.width)

            def fold(x: Array) -> Array:
                outer = tuple(x.shape[axis] for axis in kept)
                return np.broadcast_to(x.transpose(*kept, *axes, -1), outer + inner).reshape(
                    *outer, prod(inner)
                )

            folded = term.map(fold)
            return folded if term.powers else Term(folded.coefficient.sum(-1, keepdims=True))

        return Form(tuple(self.shape[axis] for axis in kept), tuple(map(summed, self.terms)))

    def __matmul__(self, other: "Form") -> "Form":
        *batch, rows, columns = range(len(self.shape))
        left = self.transpose([*batch, rows, None, columns])
        right = other.transpose([*batch, None, columns, rows])
        return (left * right).sum([len(self.shape)])


def concatenate(forms: Sequence[Form]) -> Form:
    """All elements of the forms along one axis. Like terms merge, so that a stack of many stays small."""
    starts = np.cumsum([0, *(prod(form.shape) for form in forms)])
    alike: dict[Hashable, list[tuple[int, Term]]] = defaultdict(list)
    for piece, form in enumerate(forms):
        for term in form.ravel().terms:
            alike[tuple((power.unknown, power.exponent) for power in term.powers)].append((piece, term))

    def merge(parts: list[tuple[int, Term]]) -> Term:
        used = np.zeros(len(forms), int)
        slots = []
        for piece, term in parts:
            slots.append((slice(*starts[piece : piece + 2]), slice(used[piece], used[piece] + term.width)))
            used[piece] += term.width
        coefficient = np.zeros((starts[-1], used.max()))
        powers = tuple(replace(power, index=np.zeros(coefficient.shape, int)) for power in parts[0][1].powers)
        for slot, (_, term) in zip(slots, parts, strict=True):
            coefficient[slot] = term.coefficient
            for merged, power in zip(powers, term.powers, strict=True):
                merged.index[slot] = power.index
        return Term(coefficient, powers)

    return Form((int(starts[-1]),), tuple(map(merge, alike.values())))
