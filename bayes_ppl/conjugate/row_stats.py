"""What each row of data adds to the sufficient statistics of one variable, and the sums of that."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError


@dataclass(frozen=True)
class Link:
    """How a likelihood's parameter holds the variable: ``coefficient * θ.flat[index] ** k``, row by row.

    The likelihood fixes k. For a probability, a coefficient of -1 stands for ``1 - θ``.
    """

    index: Array
    coefficient: Array
    #: If ``index`` is a table of probability vectors, the one that each row takes.
    lookup: Array | None = None


@dataclass(frozen=True)
class RowStats:
    """Row i adds ``columns[j][i]`` to field j of the statistics of ``θ.flat[index[i]]``. Arrays broadcast."""

    index: Array
    columns: tuple[Array | float, ...]
    #: The part of each row's log likelihood that is free of θ; not finite if the row is impossible.
    log_constant: Array


def non_negative(name: str, values: ArrayLike) -> Array:
    """``values`` as floats; an error if any is below zero."""
    array = np.asarray(values, float)
    if (array < 0).any():
        raise InputError(f"{name} cannot be negative, got {array[array < 0][0]:g}.")
    return array


def group_sum(values: Array, group: Array | None, size: int) -> Array:
    """Sum rows (the first axis) into ``size`` groups by index, or all into one if ``group`` is None."""
    if group is None:
        return values.sum(axis=0, dtype=float)
    if values.ndim == 1:
        return np.bincount(group, values, minlength=size).astype(float, copy=False)
    members = csc_array((np.ones(len(group)), group, np.arange(len(group) + 1)), shape=(size, len(group)))
    return (members @ values.reshape(len(values), prod(values.shape[1:]))).reshape(size, *values.shape[1:])


@dataclass(frozen=True, eq=False)
class Sums:
    """Base of records whose fields are non-negative arrays that add, subtract and index alike."""

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, non_negative(field.name, getattr(self, field.name)))

    def _arrays(self) -> Iterator[Array]:
        return (getattr(self, field.name) for field in fields(self))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, self._arrays(), other._arrays()))

    def __sub__(self, part: Self) -> Self:
        """Remove rows that were added. Rounding cannot take a sum below zero."""
        return type(self)(*(np.maximum(rest, 0) for rest in map(np.subtract, self._arrays(), part._arrays())))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in np.broadcast_arrays(*self._arrays())))
