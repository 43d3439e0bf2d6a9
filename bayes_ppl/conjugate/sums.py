"""Sufficient statistics that are plain sums over rows."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError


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
    sums = np.zeros((size, *values.shape[1:]))
    for column in np.ndindex(values.shape[1:]):
        sums[:, *column] = np.bincount(group, values[:, *column], minlength=size)
    return sums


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
