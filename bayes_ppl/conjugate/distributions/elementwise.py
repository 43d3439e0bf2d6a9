"""Named families whose elements are independent."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions.base import Distribution
from bayes_ppl.errors import InputError


def positive(name: str, values: ArrayLike) -> Array:
    """``values`` as floats, which unlike integers cannot overflow; an error unless above zero."""
    array = np.asarray(values, float)
    if (array <= 0).any():
        raise InputError(f"{name} must be positive, got {array[array <= 0][0]:g}.")
    return array


class Elementwise(Distribution):
    """A family whose parameters are attributes, each broadcast to ``shape``. It can be indexed."""

    _names: ClassVar[tuple[str, ...]]
    _bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @property
    def params(self) -> dict[str, Array]:
        return {name: getattr(self, name)[()] for name in self._names}

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self, self._names[0]).shape

    def __getitem__(self, index: Any) -> Self:
        return type(self)(**{name: getattr(self, name)[index] for name in self._names})

    def support(self) -> tuple[Array, Array]:
        return np.full(self.shape, self._bounds[0])[()], np.full(self.shape, self._bounds[1])[()]

    @abstractmethod
    def _logpdf(self, x: Array) -> Array:
        """The log density at finite points of the support; other points may give anything."""

    def logpdf(self, x: ArrayLike) -> Array:
        x = np.asarray(x, float)
        lower, upper = self.support()
        with np.errstate(all="ignore"):
            return np.where((x < lower) | (x > upper) | np.isinf(x), -np.inf, self._logpdf(x))[()]

    def pdf(self, x: ArrayLike) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def _is_split(self, lower: Array, upper: Array) -> Array:
        return np.zeros(self.shape, bool)
