"""What a family of features provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.features import FeatureNames, Features
from bayes_ppl.classifiers.targets import Targets
from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution

# Stands for the logarithm of a zero count. Its exponential is exactly 0, yet a row that rules out
# every class still has an answer: the limit of ever less smoothing.
LOG_ZERO = -1e4


@dataclass(frozen=True)
class FitSettings:
    """How statistics become parameters."""

    is_bayes: bool
    #: The pseudo-count added to every count.
    alpha: float


@dataclass(frozen=True)
class Parameter:
    """A fitted array of shape (classes, labels), for summaries."""

    name: str
    labels: Sequence[Any]
    #: The posterior, or the point estimate.
    value: Distribution | Array


class FeatureFamily(ABC):
    """The fitted class-conditional distributions of the columns of one family.

    Log likelihoods may leave out terms that are the same for every class. A gap adds nothing.
    """

    #: What ``families=`` calls it.
    name: ClassVar[str]
    #: Whether sparse input is read without filling in its zeros.
    keeps_sparse = False
    #: The columns that carry evidence. Only these are read when predicting.
    columns: FeatureNames

    @classmethod
    @abstractmethod
    def collect(cls, features: Features, targets: Targets) -> ClassStats:
        """The sufficient statistics of some training rows."""

    @abstractmethod
    def __init__(self, stats: ClassStats, estimate: FitSettings) -> None:
        """Fit to the statistics of all training rows."""

    @abstractmethod
    def read(self, features: Features) -> Any:
        """Validate the cells, and return them as ``log_likelihood`` and ``terms`` take them."""

    @abstractmethod
    def terms(self, values: Any) -> Array:
        """The log likelihood of each cell, of shape (classes, rows, columns).

        For a sparse matrix, that of each stored cell, of shape (classes, cells).
        """

    @abstractmethod
    def log_likelihood(self, values: Any) -> Array:
        """The sum of ``terms`` over columns, found without forming them."""

    @abstractmethod
    def drawn(self, rng: np.random.Generator) -> Self:
        """This family with its parameters fixed at one draw from their posterior."""

    @abstractmethod
    def parameters(self) -> Iterator[Parameter]:
        """The fitted parameters."""

    def _with(self, **changes: Any) -> Self:
        changed = copy(self)
        vars(changed).update(changes)
        return changed


class Shares:
    """Probabilities along the last axis, from counts."""

    def __init__(self, counts: Array, estimate: FitSettings) -> None:
        self.posterior: Dirichlet | None = None
        if estimate.is_bayes:
            self.posterior = dirichlet.update(Dirichlet([estimate.alpha]), counts)
        else:
            smoothed = counts + estimate.alpha
            # With nothing counted, ever less smoothing leaves equal shares.
            smoothed += ~smoothed.any(axis=-1, keepdims=True)
            self.log_p = floored_log(smoothed) - np.log(smoothed.sum(axis=-1, keepdims=True))

    @cached_property
    def log_p(self) -> Array:
        """The logarithms of the posterior mean, unless a point estimate has taken their place."""
        assert self.posterior is not None
        return np.log(self.posterior.mean())

    def draw_log_p(self, rng: np.random.Generator) -> Array:
        """The logarithms of one draw from the posterior."""
        assert self.posterior is not None
        return floored_log(self.posterior.rvs(random_seed=rng))

    def fitted(self) -> Distribution | Array:
        """The posterior if there is one, or else the point estimate."""
        return np.exp(self.log_p) if self.posterior is None else self.posterior


def floored_log(values: Array) -> Array:
    """The logarithm, with ``LOG_ZERO`` at zero."""
    return np.log(values, out=np.full(values.shape, LOG_ZERO), where=values > 0)
