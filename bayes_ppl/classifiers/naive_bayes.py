"""The naive Bayes classifier, as scikit-learn sees it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.classifiers import explaining
from bayes_ppl.classifiers.choosing import FamilyChoice
from bayes_ppl.classifiers.families.base import Estimate
from bayes_ppl.classifiers.features import Features, comes_in_chunks
from bayes_ppl.classifiers.model import Model, log_probabilities, probabilities
from bayes_ppl.classifiers.training import Training, summarise
from bayes_ppl.errors import InputError
from bayes_ppl.tables import column, map_chunks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayes_ppl.networks.network import BayesianNetwork


class NaiveBayes(ClassifierMixin, BaseEstimator):
    """Naive Bayes for tables of mixed column types, with gaps.

    Parameters
    ----------
    estimate : "bayes" or "mle"
        Predict with the exact posterior predictive, or with the textbook's point estimates.
    families : str, list or mapping, optional
        "gaussian", "categorical", "bernoulli", "poisson" or "multinomial": for all columns, for each,
        or by column name. By default numbers are gaussian and all else is categorical.
    alpha : float, optional
        The pseudo-count added to every count: by default 1 under "bayes" and 0 under "mle".
    class_prior : list or mapping, optional
        Class probabilities to use in place of those in the training rows.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray
        The sorted labels, the weight of each one's rows, and its probability before any feature is seen.
    families_ : dict
        The family of each column.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        estimate: str = "bayes",
        *,
        families: FamilyChoice = None,
        alpha: float | None = None,
        class_prior: Any = None,
    ) -> None:
        self.estimate = estimate
        self.families = families
        self.alpha = alpha
        self.class_prior = class_prior

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from a table, an iterable of chunks or a Dask DataFrame, in one pass.

        ``y`` and ``sample_weight`` may name columns of ``X``. A row of weight 2 counts as two rows.
        """
        estimate = self._estimate()
        return self._learn(summarise(X, y, sample_weight, self.families, None), estimate, ())

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows; the result is that of one ``fit`` to all. Classes need not be listed in advance."""
        estimate, earlier = self._estimate(), getattr(self, "_training", None)
        batch = summarise(X, y, sample_weight, self.families, None if earlier is None else earlier.names)
        training = batch if earlier is None else earlier + batch
        return self._learn(training, estimate, () if classes is None else list(classes))

    def _estimate(self) -> Estimate:
        if self.estimate not in ("bayes", "mle"):
            raise InputError(f"estimate must be 'bayes' or 'mle', got {self.estimate!r}.")
        is_bayes = self.estimate == "bayes"
        alpha = float(is_bayes) if self.alpha is None else self.alpha
        if not (isinstance(alpha, Real) and 0 <= alpha < np.inf) or (is_bayes and alpha == 0):
            raise InputError(f"alpha must be a positive number, or 0 with estimate='mle'; got {alpha!r}.")
        return Estimate(is_bayes, float(alpha))

    def _learn(self, training: Training, estimate: Estimate, classes: Sequence[Any]) -> Self:
        training = training.among(classes)
        # Nothing changes until this has succeeded, so a bad batch loses no earlier one.
        self._model = model = Model.fitted(training, estimate, self.class_prior)
        self._training = training
        self.classes_ = model.classes
        self.class_count_ = training.rows.statistics[:, 0]
        self.class_prior_ = np.exp(model.log_prior)
        self.n_features_in_ = len(model.names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in model.names):
            self.feature_names_in_ = np.array(model.names, dtype=object)
        return self

    @property
    def families_(self) -> dict[Hashable, str]:
        self._fitted()
        return self._training.family_of()

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        return self._model

    def _features(self, X: Any) -> Features:
        return _matched(self._fitted(), X)

    def predict(self, X: Any) -> Any:
        """The most probable class of each row; for chunks or a Dask DataFrame, lazily, as Series."""
        model = self._fitted()
        if not comes_in_chunks(X):
            return _labels(model, _matched(model, X))
        return map_chunks(X, partial(_chunk_labels, model))

    def predict_proba(self, X: Any) -> Any:
        """Probabilities by row and class; for chunks or a Dask DataFrame, lazily, as DataFrames."""
        return self._by_class(X, probabilities)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``, without underflow."""
        return self._by_class(X, log_probabilities)

    def _by_class(self, X: Any, finish: Callable[[Array], Array]) -> Any:
        model = self._fitted()
        if not comes_in_chunks(X):
            return _scores(model, _matched(model, X), finish)
        return map_chunks(X, partial(_chunk_scores, model, finish))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. As in ``fit``, ``y`` and ``sample_weight`` may name columns of ``X``."""
        return super().score(X, _named(X, y), _named(X, sample_weight))

    def predict_interval(
        self,
        X: Any,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        *,
        draws: int = 1000,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Probabilities by (row, class), with credible intervals from posterior draws of the parameters."""
        interval = Interval.resolve(ci_prob, ci_kind)
        return explaining.probability_intervals(
            self._fitted(), self._features(X), interval, draws, random_seed
        )

    def contributions(self, X: Any, of: Any = None, against: Any = None) -> pd.DataFrame:
        """What the prior and each feature add to the log odds of the class ``of`` against another.

        With two classes the default is the second against the first. With more, it is each row's
        predicted class against the runner-up. The index says which were compared.
        """
        return explaining.contributions(self._fitted(), self._features(X), of, against)

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The posterior of each parameter; under "mle", the estimate alone, in the column ``mean``."""
        return explaining.parameter_table(self._fitted(), Interval.resolve(ci_prob, ci_kind))

    def to_network(self, target: str = "class") -> "BayesianNetwork":
        """A classifier of categorical and bernoulli columns as a network that gives the same answers."""
        from bayes_ppl.classifiers.conversion import to_network

        return to_network(self._fitted(), target)

    def plot_boundary(
        self, X: Any, y: Any = None, features: Sequence[Hashable] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the rows and the decision boundary over two ``features``, leaving any others unobserved."""
        from bayes_ppl.classifiers.boundary import plot_boundary

        return plot_boundary(self._fitted(), self._features(X), _named(X, y), features, ax)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _named(X: Any, values: Any) -> Any:
    return column(X, values) if isinstance(values, str) else values


def _matched(model: Model, X: Any) -> Features:
    return Features.of(X).matched_to(model.names)


def _scores(model: Model, features: Features, finish: Callable[[Array], Array]) -> Array:
    return model.predict(features, finish, np.empty((len(features), len(model.classes))))


def _labels(model: Model, features: Features) -> Array:
    best = model.predict(features, lambda joint: joint.argmax(axis=0), np.empty(len(features), np.intp))
    return model.classes[best]


def _chunk_scores(model: Model, finish: Callable[[Array], Array], chunk: Any) -> pd.DataFrame:
    features = _matched(model, chunk)
    return pd.DataFrame(_scores(model, features, finish), features.rows, model.classes, copy=False)


def _chunk_labels(model: Model, chunk: Any) -> pd.Series:
    features = _matched(model, chunk)
    return pd.Series(_labels(model, features), features.rows, name="class")
