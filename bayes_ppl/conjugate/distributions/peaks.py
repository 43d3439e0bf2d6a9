"""Beta densities on the logit scale and Gamma densities on the log scale.

There each is smooth and has one peak, whatever its parameters, which suits quadrature.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Beta, Gamma
from bayes_ppl.conjugate.special import log_gamma_kernel

_NEGLIGIBLE = 45  # A density this far below its peak on the log scale holds no mass.
_GAMMA_SHARE = 1e-40  # Stands for zero, by which ``drop`` could not divide.
_LARGEST_EXPONENT = 500  # Beyond this, exp would near overflow, and the density's log is a straight line.


def to_scale(items: Beta | Gamma, x: Array) -> Array:
    """Values on the transformed scale; infinite if outside the support."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(x, 0)) if isinstance(items, Gamma) else logit(np.clip(x, 0, 1))


def from_scale(items: Beta | Gamma, t: Array) -> Array:
    """The inverse of ``to_scale``."""
    return np.exp(t) if isinstance(items, Gamma) else expit(t)


@dataclass(frozen=True)
class Peaks:
    """Densities on the transformed scale, a row an item. With ``sign`` -1, the scale is reversed."""

    center: Array
    log_height: Array
    #: The smaller of the Beta parameters, or the Gamma shape.
    shape: Array
    #: ``shape`` over the sum of the Beta parameters. A Gamma is the limit as this goes to zero.
    share: Array
    #: +1 where ``shape`` governs the lower tail, -1 where the upper.
    side: Array

    @classmethod
    def of(cls, items: Beta | Gamma, sign: int = 1) -> "Peaks":
        a, b = items.alpha.reshape(-1, 1), items.beta.reshape(-1, 1)
        center, height = sign * np.log(a / b), log_gamma_kernel(a, a)
        if isinstance(items, Gamma):
            return cls(center, height, a, np.full(a.shape, _GAMMA_SHARE), np.full(a.shape, sign))
        height += log_gamma_kernel(b, b) - log_gamma_kernel(a + b, a + b)
        return cls(
            center, height, np.minimum(a, b), np.minimum(a, b) / (a + b), np.where(a <= b, sign, -sign)
        )

    def __getitem__(self, rows: Array | slice) -> "Peaks":
        return Peaks(*(values[rows] for values in vars(self).values()))

    def drop(self, offset: Array) -> Array:
        """How far the log density lies below its peak, without the cancellation of large counts."""
        offset = self.side * offset
        tame = np.minimum(offset, _LARGEST_EXPONENT)
        return self.shape * ((np.log1p(self.share * np.expm1(tame)) + (offset - tame)) / self.share - offset)

    def reach(self, direction: int) -> Array:
        """A point above (+1) or below (-1) which each item has no mass."""
        offset = direction * 10 * np.minimum(np.sqrt(1 / (self.shape * (1 - self.share))), 1)
        while (short := self.drop(offset) < _NEGLIGIBLE).any():
            offset[short] *= 1.5
        return (self.center + offset)[:, 0]
