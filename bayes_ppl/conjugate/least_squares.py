"""Sufficient statistics of linear residuals, kept as QR factors because sums of squares lose digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csc_array, sparray

from bayes_ppl.arrays import Array


@dataclass(frozen=True)
class Groups:
    """A block of unknowns ``u`` of which each row touches one: row i holds ``loading[..., i] * u[index[i]]``.

    Such a block is eliminated group by group, so thousands of varying intercepts cost no large matrix.
    """

    index: Array
    loading: Array
    size: int


@dataclass(frozen=True)
class QRFactor:
    """The sum of squares ``|diagonal * u + cross @ v|² + |rest @ v|²``. Leading axes are a batch."""

    diagonal: Array  # (..., groups)
    cross: Array  # (..., groups, columns)
    rest: Array  # (..., rows, columns)

    @classmethod
    def of(cls, columns: Array, groups: Groups | None = None) -> "QRFactor":
        """Compress the rows ``loading * u[index] + columns @ v``."""
        if groups is None:
            return cls(np.zeros(0), np.zeros((0, columns.shape[-1])), triangular_factor(columns))
        loading = groups.loading[..., None]
        diagonal = np.sqrt(sum_by_group(loading**2, groups.index, groups.size))
        divisor = np.where(diagonal > 0, diagonal, 1)
        cross = sum_by_group(loading * columns, groups.index, groups.size) / divisor
        within = columns - loading * (cross / divisor).take(groups.index, axis=-2)
        return cls(diagonal[..., 0], cross, triangular_factor(within))

    def __add__(self, other: "QRFactor") -> "QRFactor":
        return merge([self, other])


def merge(triangles: Sequence[QRFactor]) -> QRFactor:
    """The sum of several sums of squares."""
    grouped = [triangle for triangle in triangles if triangle.diagonal.shape[-1]] or triangles[:1]
    diagonal, cross = grouped[0].diagonal, grouped[0].cross
    rests = [triangle.rest for triangle in triangles]
    for other in grouped[1:]:
        # A Givens rotation per group stays accurate when one row outweighs the other by any factor.
        length = np.hypot(diagonal, other.diagonal)
        divisor = np.where(length > 0, length, 1)
        cosine = np.where(length > 0, diagonal / divisor, 1)[..., None]
        sine = (other.diagonal / divisor)[..., None]
        rests.append(cosine * other.cross - sine * cross)
        diagonal, cross = length, cosine * cross + sine * other.cross
    batch = np.broadcast_shapes(*(rest.shape[:-2] for rest in rests))
    rows = np.concatenate([np.broadcast_to(rest, batch + rest.shape[-2:]) for rest in rests], axis=-2)
    # Householder QR keeps the digits of light rows only if the heavy ones come first.
    order = np.argsort(-abs(rows[..., :-1]).max(axis=-1, initial=0), axis=-1)
    return QRFactor(diagonal, cross, triangular_factor(np.take_along_axis(rows, order[..., None], axis=-2)))


def triangular_factor(rows: Array) -> Array:
    """The square upper triangular R with ``R.T @ R == rows.T @ rows``."""
    missing = rows.shape[-1] - rows.shape[-2]
    if missing > 0:
        rows = np.concatenate([rows, np.zeros((*rows.shape[:-2], missing, rows.shape[-1]))], axis=-2)
    return np.linalg.qr(rows, mode="r")


def sum_by_group(values: Array, index: Array, size: int) -> Array:
    """Sum ``values`` of shape (..., rows, columns) over the rows of each group."""
    members = csc_array((np.ones(len(index)), index, np.arange(len(index) + 1)), shape=(size, len(index)))
    return sparse_product(members, values)


def sparse_product(matrix: sparray, values: Array) -> Array:
    """``matrix @ values`` over the batch axes of ``values``."""
    rows = np.moveaxis(values, -2, 0)
    product = matrix @ rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    return np.moveaxis(product.reshape(matrix.shape[0], *rows.shape[1:]), 0, -2)


@dataclass(frozen=True)
class LeastSquares:
    """Compressed rows that add. They are stored about an origin, so data at 1e8 ± 1 keep every digit."""

    origin: Array
    shifted: QRFactor  # of the columns [1, columns - origin]

    def __post_init__(self) -> None:
        # Group intercepts leave nothing of the column of ones but rounding, which the origin would magnify.
        ones = self.shifted.rest[:, 0]
        if np.linalg.norm(ones) < 1e-14 * np.linalg.norm(self.shifted.cross[:, 0]):
            ones[:] = 0

    @classmethod
    def of(cls, columns: Array, weights: Array, groups: Groups | None = None) -> "LeastSquares":
        """Compress the rows ``weights * (loading * u[index] + columns @ v)``."""
        origin = _nearest_zero(columns) if len(columns) else np.zeros(columns.shape[1])
        shifted = np.empty((len(columns), 1 + columns.shape[1]), order="F")
        shifted[:, 0] = 1
        np.subtract(columns, origin, out=shifted[:, 1:])
        shifted *= weights[:, None]
        return cls(origin, QRFactor.of(shifted, groups and replace(groups, loading=groups.loading * weights)))

    def __add__(self, other: "LeastSquares") -> "LeastSquares":
        origin = _nearest_zero(np.stack([self.origin, other.origin]))
        return LeastSquares(origin, self._about(origin) + other._about(origin))

    def triangle(self) -> QRFactor:
        """The sum of squares in the original columns."""
        whole = self._about(np.zeros_like(self.origin))
        return QRFactor(whole.diagonal, whole.cross[:, 1:], whole.rest[:, 1:])

    def residuals(self, v: Array) -> tuple[Array, Array]:
        """``cross @ v`` and ``rest @ v``. A large offset that ``v`` explains cancels before any rounding."""
        weights = np.concatenate([np.vecdot(v, self.origin)[..., None], v], axis=-1)
        return weights @ self.shifted.cross.T, weights @ self.shifted.rest.T

    def _about(self, origin: Array) -> QRFactor:
        shift = np.append(0, self.origin - origin)
        cross, rest = (rows + rows[:, :1] * shift for rows in (self.shifted.cross, self.shifted.rest))
        return QRFactor(self.shifted.diagonal, cross, rest)


def _nearest_zero(columns: Array) -> Array:
    """The point of each column's range nearest zero: subtracting it makes no value larger."""
    return np.clip(0, columns.min(axis=0), columns.max(axis=0))
