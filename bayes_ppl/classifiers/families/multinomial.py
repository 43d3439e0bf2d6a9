"""Word counts, which together are one multinomial draw; Dirichlet-multinomial once it is integrated out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families.base import FeatureFamily, FitSettings, Parameter, Shares
from bayes_ppl.classifiers.families.kernels import KERNEL_TERMS, compiled, log_gamma_pieces, sum_log_rising
from bayes_ppl.classifiers.families.lookup import sum_count_terms
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import Matrix, canonical, stored, with_stored, without_gaps
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.special import log_rising

_LARGEST_COUNT = np.float64(2**63)


class Multinomial(FeatureFamily):
    """Each class's probabilities of the words.

    The predictive is ``conjugate.dirichlet.log_evidence``, taken apart so that only the words
    which occur are visited: a rising factorial for each word, over one for the row's length.
    """

    name = "multinomial"
    keeps_sparse = True

    @classmethod
    def read(cls, features: Features) -> Matrix:
        if sparse.issparse(features.data):
            cells = features.data.data.astype(float, copy=False)
            # Read as integers, the bits of negative numbers, NaN and infinity exceed those of any count.
            if cells.view(np.uint64).max(initial=0) <= _LARGEST_COUNT.view(np.uint64):
                return with_stored(features.data, cells)
        return cls._checked(features, without_gaps(features.numbers()))

    @staticmethod
    def _checked(features: Features, values: Matrix) -> Matrix:
        bad = (stored(values) < 0) | (stored(values) > _LARGEST_COUNT)
        features.refuse(values, bad, "is not a count, as the multinomial family needs")
        return values

    @classmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        return ClassStats(targets.classes, features.names, targets.sums(cls.read(features)))

    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        self.columns = stats.keys
        self._shares = Shares(stats.values, estimate)
        posterior = self._shares.posterior
        #: Either the posterior's pseudo-counts or fixed log probabilities; the other is None.
        self._a = None if posterior is None else posterior.a
        self._log_p: Any = self._shares.log_p if posterior is None else None

    def _word_terms(self, columns: Array, counts: Array) -> Array:
        assert self._a is not None
        return log_rising(self._a.take(columns, axis=1), counts)

    @cached_property
    def _a_by_word(self) -> Array | None:
        """The pseudo-counts as ``sum_log_rising`` takes them, if it can."""
        assert self._a is not None
        return np.stack(list(self._a), axis=1) if self._a.min() > 1e-30 and self._a.max() < 1e30 else None

    def _word_sums_and_lengths(self, values: Any) -> tuple[Array, Array]:
        assert self._a is not None
        is_large = sparse.issparse(values) and len(self._a) * values.nnz >= KERNEL_TERMS
        if is_large and (a := self._a_by_word) is not None:
            sums = np.zeros((values.shape[0], len(self._a) + 1))
            if compiled(sum_log_rising)(
                values.indptr, values.indices, values.data, a, log_gamma_pieces(), sums
            ):
                return sums.T[:-1], sums.T[-1]
        return sum_count_terms(self._word_terms, canonical(values)), values.sum(axis=1)

    def _length_terms(self, lengths: Array) -> Array:
        assert self._a is not None
        codes, distinct = pd.factorize(lengths)
        return log_rising(self._a.sum(axis=1, keepdims=True), distinct)[:, codes]

    def terms(self, values: Any) -> Array:
        cells = sparse.coo_array(values)
        if self._a is None:
            terms = self._log_p[:, cells.col] * cells.data
        else:
            lengths = values.sum(axis=1)
            # The length's term is shared among the words in proportion to their counts.
            per_word = self._length_terms(lengths) / np.where(lengths > 0, lengths, 1)
            terms = self._word_terms(cells.col, cells.data) - per_word[:, cells.row] * cells.data
        if sparse.issparse(values):
            return terms
        filled = np.zeros((len(terms), *values.shape))
        filled[:, cells.row, cells.col] = terms
        return filled

    def log_likelihood(self, values: Matrix) -> Array:
        if self._a is None:
            return (values @ self._log_p.T).T
        sums, lengths = self._word_sums_and_lengths(values)
        return sums - self._length_terms(lengths)

    def drawn(self, rng: np.random.Generator) -> Self:
        return self._with(_a=None, _log_p=self._shares.draw_log_p(rng))

    def parameters(self) -> Iterator[Parameter]:
        yield Parameter("p", self.columns, self._shares.fitted())


class InferredMultinomial(Multinomial):
    """Columns that looked like words in training. Nobody promised that, so a negative value is a gap.

    ``unit`` is the value that counts as one occurrence. Taken as counts, the small weights of tf-idf would be
    drowned by the pseudo-counts and the class probabilities.
    """

    def __init__(self, stats: ClassStats, estimate: FitSettings, unit: float) -> None:
        super().__init__(stats if unit == 1 else replace(stats, values=stats.values / unit), estimate)
        self._unit = unit

    def read(self, features: Features) -> Matrix:  # type: ignore[override]
        values = super().read(features)
        return values if self._unit == 1 else with_stored(values, stored(values) / self._unit)

    @staticmethod
    def _checked(features: Features, values: Matrix) -> Matrix:
        return with_stored(values, np.clip(stored(values), 0, _LARGEST_COUNT))
