"""Some elements of a distribution, picked by position or by label."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from math import prod

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_ppl.arrays import Array
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution, Elementwise
from bayes_ppl.conjugate.distributions.base import Delegating
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.tables.labels import Labels


def select(whole: Distribution, chosen: Mapping[str, object]) -> Distribution:
    """The elements with these labels, by dim. An axis without labels is numbered."""
    positions = np.arange(prod(whole.shape)).reshape(whole.shape)
    dims, coords = [*whole.dims], {**whole.coords}
    for dim, wanted in chosen.items():
        if dim not in dims:
            raise unknown_name("dim", dim, dims)
        axis = dims.index(dim)
        labels = coords.get(dim, range(positions.shape[axis]))
        index = _find(dim, labels, wanted)
        positions = positions.take(index, axis)
        if index.ndim:
            coords[dim] = [labels[i] for i in index]
        else:
            dims.remove(dim)
    return take(whole, np.asarray(positions))._labelled(dims, coords)


def _find(dim: str, labels: Sequence[Hashable], wanted: object) -> Array:
    known = Labels(labels)

    def position(label: Hashable) -> int:
        if (found := known.position(label)) < 0:
            raise unknown_name(f"label of {dim!r}:", label, labels)
        if labels.count(labels[found]) > 1:
            raise InputError(f"{label!r} labels several elements along {dim!r}.")
        return found

    if isinstance(wanted, slice):
        start = None if wanted.start is None else position(wanted.start)
        stop = None if wanted.stop is None else position(wanted.stop) + 1
        return np.arange(len(labels))[start:stop][:: wanted.step]
    # A tuple is a label of a MultiIndex, or else several labels.
    if isinstance(wanted, Hashable) and (not pd.api.types.is_list_like(wanted) or wanted in labels):
        return np.array(position(wanted))
    cells = np.asarray(wanted, object)[()] if hasattr(wanted, "ndim") else wanted
    if not pd.api.types.is_list_like(cells):
        return np.array(position(cells))
    return np.array([position(label) for label in cells], int)  # type: ignore[attr-defined]


def take(whole: Distribution, positions: Array) -> Distribution:
    """The elements at these flat positions, in their shape, and of the same family if it is a named one."""
    if positions.shape == whole.shape and np.array_equal(positions.ravel(), np.arange(positions.size)):
        return whole
    whole = whole.marginals() if isinstance(whole, Dirichlet) else whole
    if isinstance(whole, Elementwise):
        return type(whole)(**{name: np.ravel(values)[positions] for name, values in whole.params.items()})
    return Selected(whole, positions)


class Selected(Delegating):
    """The elements of ``whole`` at some flat positions, which may repeat."""

    def __init__(self, whole: Distribution, positions: Array) -> None:
        self._whole, self._positions = whole, positions
        flat = pd.Series(positions.ravel())
        # An element that is picked twice may be asked two things at once, so each pick has a turn.
        self._turns = flat.groupby(flat).cumcount().to_numpy().reshape(positions.shape)
        if hasattr(whole, "pmf"):
            self.pmf = partial(self._apply, "pmf")
        if hasattr(whole, "ess"):
            self.ess = whole.ess

    @property
    def shape(self) -> tuple[int, ...]:
        return self._positions.shape

    def _pick(self, values: ArrayLike) -> Array:
        return np.broadcast_to(values, self._whole.shape).ravel()[self._positions]

    def _apply(self, method: str, x: ArrayLike) -> Array:
        x, positions, turns = np.broadcast_arrays(np.asarray(x, float), self._positions, self._turns)
        if not x.size:
            return x.copy()
        # Each value of x that meets the same pick gets a row of its own.
        picks = np.broadcast_to(np.arange(self._positions.size).reshape(self.shape), x.shape).ravel()
        repeats = x.size // self._positions.size
        rows = np.empty(x.size, int)
        rows[np.argsort(picks, kind="stable")] = np.arange(x.size) % repeats
        rows += repeats * turns.ravel()
        # The other elements are asked about 0.5, which is both a value and a probability.
        asked = np.full((rows.max() + 1, prod(self._whole.shape)), 0.5)
        asked[rows, positions.ravel()] = x.ravel()
        answers = getattr(self._whole, method)(asked.reshape(-1, *self._whole.shape)).reshape(asked.shape)
        return answers[rows, positions.ravel()].reshape(x.shape)[()]

    def support(self) -> tuple[Array, Array]:
        lower, upper = map(self._pick, self._whole.support())
        return lower, upper

    def mean(self) -> Array:
        return self._pick(self._whole.mean())

    def var(self) -> Array:
        return self._pick(self._whole.var())

    def mcse(self) -> Array:
        return self._pick(self._whole.mcse())

    def mode(self) -> Array:
        return super().mode() if self._whole.mode_kind == "joint" else self._pick(self._whole.mode())

    def hdi(self, ci_prob: float | None = None) -> Array:
        return self._whole.hdi(ci_prob).reshape(-1, 2)[self._positions]

    def _draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Array:
        return np.reshape(self._whole.rvs(size, rng), (*size, prod(self._whole.shape)))[..., self._positions]
