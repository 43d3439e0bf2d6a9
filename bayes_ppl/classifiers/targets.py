"""The class and the weight of each training row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError

_FEW_CELLS = 5000  # A dense matrix this small is used before SciPy has made a sparse one.


@dataclass(frozen=True)
class Targets:
    """Sorted class labels, each row's position among them, and each row's weight unless all are 1."""

    classes: Array
    codes: Array
    weights: Array | None

    @classmethod
    def of(cls, y: Any, sample_weight: Any, n_rows: int) -> Self:
        """Validate and encode. A class whose rows all weigh nothing is left out, as if they were absent."""
        codes, labels = _factorize(y, n_rows)
        weights = None if sample_weight is None else _weights(sample_weight, n_rows)
        classes = sorted_classes(labels if weights is None else labels[np.bincount(codes, weights) > 0])
        position_of = {label: position for position, label in enumerate(classes.tolist())}
        positions = np.array([position_of.get(label, 0) for label in labels.tolist()], np.int32)
        return cls(classes, positions[codes], weights)

    def take(self, rows: slice | Array) -> "Targets":
        """Some of the rows, with all of the classes."""
        return Targets(self.classes, self.codes[rows], None if self.weights is None else self.weights[rows])

    @property
    def row_weights(self) -> Array:
        """The weights, also where all are 1."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def counts(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes))[: len(self.classes)].astype(float)

    def sums(self, values: Any) -> Array:
        """Weighted column sums by class, of shape (classes, columns)."""
        if sparse.issparse(values):
            return self.slot_sums(values, self.slots(values), values.data)
        return self._membership @ values

    def slots(self, values: sparse.csr_array) -> Array:
        """Where each stored cell belongs in a flattened array by class and column."""
        slots = (self.codes * np.intp(values.shape[1])).repeat(np.diff(values.indptr))
        slots += values.indices
        return slots

    def slot_sums(self, values: sparse.csr_array, slots: Array, cells: Array) -> Array:
        """``sums`` of a matrix like ``values`` that stores ``cells``."""
        shape = len(self.classes), values.shape[1]
        weighted = cells if self.weights is None else cells * self.weights.repeat(np.diff(values.indptr))
        return np.bincount(slots, weighted, shape[0] * shape[1]).astype(float, copy=False).reshape(shape)

    @cached_property
    def _membership(self) -> Array | sparse.csc_array:
        n_rows, weights = len(self.codes), self.row_weights
        if n_rows * len(self.classes) < _FEW_CELLS:
            return (self.codes == np.arange(len(self.classes))[:, None]) * weights
        starts = np.arange(n_rows + 1, dtype=np.int32)
        return sparse.csc_array((weights, self.codes, starts), shape=(len(self.classes), n_rows))


def sorted_classes(*groups: Any) -> Array:
    """The distinct labels of all the groups, in order."""
    arrays = [_natural_type(np.asarray(group)) for group in groups if len(group)] or [np.empty(0)]
    if len({array.dtype.kind in "biuf" for array in arrays}) > 1:
        raise InputError(f"The class labels mix numbers and text: {arrays[0][0]} and {arrays[-1][0]}.")
    if len({array.dtype for array in arrays}) > 1 and arrays[0].dtype.kind in "biuf":
        return np.unique(_exact_array([label for array in arrays for label in array.tolist()]))
    return np.unique(np.concatenate(arrays))


def _exact_array(labels: list[Any]) -> Array:
    """Labels as an array. NumPy would round large integers that stand beside a float, and so merge them."""
    array = np.array(labels)
    if array.dtype.kind != "f" or array.tolist() == labels or (array != np.rint(array)).any():
        return array
    whole = [int(label) for label in labels]
    if (array := np.array(whole)).dtype.kind not in "iu":
        raise InputError(
            f"The class labels {min(whole)} to {max(whole)} fit no integer type. Give them as text."
        )
    return array


def _natural_type(labels: Array) -> Array:
    if labels.dtype.kind == "O" and not all(isinstance(label, str) for label in labels):
        labels = _exact_array([label.item() if isinstance(label, np.number) else label for label in labels])
        if labels.dtype.kind not in "biuf" or labels.ndim != 1:
            raise InputError("Unknown label type: class labels must be all text or all whole numbers.")
    if labels.dtype.kind == "f" and (odd := np.isinf(labels) | (labels != np.rint(labels))).any():
        raise InputError(f"Unknown label type: y is continuous (it holds {labels[odd][0]}), not classes.")
    if labels.dtype.kind not in "biufOUST":
        raise InputError(f"Unknown label type: classes must be text or whole numbers, got {labels.dtype}.")
    return labels


def _factorize(y: Any, n_rows: int) -> tuple[Array, Array]:
    if y is None:
        raise InputError("NaiveBayes requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple) and np.asarray(y).dtype.kind in "Uf" and len(set(map(type, y))) > 1:
        # NumPy would turn NaN among text into the class "nan", and round large integers among floats.
        y = np.asarray(y, dtype=object)
    if not (isinstance(y, pd.Series | np.ndarray) and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has {len(y)}.")
    codes, labels = pd.factorize(y)
    if (codes < 0).any():
        position = int(codes.argmin())
        row = y.index[position] if isinstance(y, pd.Series) else position
        raise InputError(f"Row {row} has no class: y is missing there. Drop the rows without a label.")
    return codes, np.asarray(labels)


def _weights(sample_weight: Any, n_rows: int) -> Array:
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}.") from error
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    weights = np.full(n_rows, weights)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(f"sample_weight must be finite and not negative, got {weights[bad][0]}.")
    return weights
