"""Labels, with a probability for each category in each class."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families.base import FeatureFamily, FitSettings, Parameter, Shares
from bayes_ppl.classifiers.families.categories import CategoryCodes, encode
from bayes_ppl.classifiers.families.lookup import sum_rows
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.errors import InputError
from bayes_ppl.tables.labels import UNKNOWN, Labels


class Categorical(FeatureFamily):
    """Category probabilities for each class and column. A category never met counts as a gap."""

    name = "categorical"
    read = staticmethod(encode)

    @classmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        cells = encode(features)
        n_classes, n_pairs = len(targets.classes), len(cells.pairs)
        slots = cells.codes + targets.codes[:, None] * np.intp(n_pairs)
        weights = None if targets.weights is None else targets.weights.repeat(slots.shape[1])
        counts = np.bincount(slots.ravel(), weights, n_classes * n_pairs).reshape(n_classes, n_pairs)
        exists = counts.any(axis=0) & [category is not None for _, category in cells.pairs]
        for pairs in cells.declared:
            exists[pairs] = True
        return ClassStats(targets.classes, tuple(cells.pairs), counts.astype(float)).where(exists)

    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        positions: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        for position, (name, category) in enumerate(stats.keys):
            positions[name][category] = position
        self.columns = tuple(positions)
        self.categories = {name: _in_order(name, list(known)) for name, known in positions.items()}
        self.shares = {
            name: Shares(stats.values[:, [positions[name][each] for each in categories]], estimate)
            for name, categories in self.categories.items()
        }
        pairs = [(name, each) for name, categories in self.categories.items() for each in categories]
        self._row_of = {pair: row for row, pair in enumerate(pairs, start=1)}
        self._labels: dict[Hashable, Labels] = {}
        self._table = _stacked([shares.log_p for shares in self.shares.values()], len(stats.classes))

    def _lookup(self, cells: CategoryCodes) -> Array:
        """The log probabilities of each pair, of shape (pairs, classes)."""
        return self._table[[self._row_of.get(pair) or self._row_by_spelling(*pair) for pair in cells.pairs]]

    def _row_by_spelling(self, name: Hashable, category: Hashable) -> int:
        """One file may give "7" where another gave 7. What is still unknown gets the row of a gap."""
        if category is None:
            return 0
        if name not in self._labels:
            self._labels[name] = Labels(self.categories[name])
        position = self._labels[name].position(category)
        return 0 if position == UNKNOWN else self._row_of[name, self.categories[name][position]]

    def terms(self, values: CategoryCodes) -> Array:
        return self._lookup(values).T[:, values.codes]

    def log_likelihood(self, values: CategoryCodes) -> Array:
        return sum_rows(self._lookup(values), values.codes)

    def drawn(self, rng: np.random.Generator) -> Self:
        draws = [shares.draw_log_p(rng) for shares in self.shares.values()]
        return self._with(_table=_stacked(draws, self._table.shape[1]))

    def parameters(self) -> Iterator[Parameter]:
        for name, categories in self.categories.items():
            yield Parameter("p", [f"{name}={each}" for each in categories], self.shares[name].fitted())


def _stacked(log_p: list[Array], n_classes: int) -> Array:
    """A row for each pair, after a row of zeros for gaps."""
    return np.hstack([np.zeros((n_classes, 1)), *log_p]).T


def _in_order(name: Hashable, categories: list) -> list[Hashable]:
    """Sorted, so that the order of the rows does not matter."""
    try:
        return sorted(categories)
    except TypeError:
        texts = {category for category in categories if isinstance(category, str)}
    spelled = Labels(list(texts))
    for category in set(categories) - texts:
        if spelled.position(category) != UNKNOWN:
            raise InputError(
                f"Column {name!r} holds {category!r} both as text and as a value. Read it with one dtype."
            )
    return sorted(categories, key=str)
