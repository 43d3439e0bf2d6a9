"""Word counts, which together are one multinomial draw; Dirichlet-multinomial once it is integrated out."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.families.base import KERNEL_TERMS, Estimate, Family, Parameter, Shares
from bayes_ppl.classifiers.families.lookup import sum_count_terms
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import Matrix, dense, stored, without_gaps
from bayes_ppl.classifiers.tally import Tally
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate.special import log_rising


class Multinomial(Family):
    """Each class's probabilities of the words.

    The predictive is ``conjugate.dirichlet.log_evidence``, taken apart so that only the words
    which occur are visited: a rising factorial for each word, over one for the row's length.
    """

    keeps_sparse = True

    @staticmethod
    def read(features: Features) -> Matrix:
        values = features.numbers()
        bad = (stored(values) < 0) | (stored(values) > 2**63)
        features.refuse(values, bad, "is not a count, as the multinomial family needs")
        return without_gaps(values)

    @classmethod
    def tally(cls, features: Features, targets: Targets) -> Tally:
        return Tally(targets.classes, features.names, targets.sums(cls.read(features)))

    def __init__(self, tally: Tally, estimate: Estimate) -> None:
        self.columns = tally.keys
        self._shares = Shares(tally.statistics, estimate)
        self._log_p = self._shares.log_p
        #: The posterior's pseudo-counts, or None when the probabilities are fixed.
        self._a = None if self._shares.posterior is None else self._shares.posterior.a
        self._by_word = None if self._a is None else np.ascontiguousarray(self._a.T)

    def _word_terms(self, columns: Array, counts: Array) -> Array:
        assert self._a is not None
        return log_rising(self._a.take(columns, axis=1), counts)

    def _word_sums(self, values: Any) -> Array:
        if not sparse.issparse(values) or len(self._log_p) * values.nnz < KERNEL_TERMS:
            return sum_count_terms(self._word_terms, values)
        from bayes_ppl.classifiers.families.multinomial_kernel import sum_log_rising

        sums = np.zeros((values.shape[0], len(self._log_p)))
        sum_log_rising(values.indptr, values.indices, values.data, self._by_word, sums)
        return sums.T

    def _length_terms(self, lengths: Array) -> Array:
        assert self._a is not None
        distinct, codes = np.unique(lengths, return_inverse=True)
        return log_rising(self._a.sum(axis=1, keepdims=True), distinct)[:, codes]

    def terms(self, values: Matrix) -> Array:
        counts = dense(values)
        if self._a is None:
            return self._log_p[:, None] * counts
        lengths = counts.sum(axis=1)
        # The length's term is shared among the words in proportion to their counts.
        per_word = self._length_terms(lengths) / np.where(lengths > 0, lengths, 1)
        terms = -per_word[..., None] * counts
        rows, columns = counts.nonzero()
        terms[:, rows, columns] += self._word_terms(columns, counts[rows, columns])
        return terms

    def log_likelihood(self, values: Matrix) -> Array:
        if self._a is None:
            return (values @ self._log_p.T).T
        return self._word_sums(values) - self._length_terms(values.sum(axis=1))

    def drawn(self, rng: np.random.Generator) -> Self:
        return self._with(_a=None, _log_p=self._shares.draw_log_p(rng))

    def parameters(self) -> Iterator[Parameter]:
        yield Parameter("p", self.columns, self._shares.fitted())
