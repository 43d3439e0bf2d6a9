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
from bayes_ppl.classifiers.choosing import NUMBERS, FamilyChoice
from bayes_ppl.classifiers.families.base import FitSettings
from bayes_ppl.classifiers.features import Features, comes_in_chunks
from bayes_ppl.classifiers.model import FittedModel, log_probabilities, probabilities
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
        or by column name. By default labels are categorical, word counts and tf-idf multinomial, flags
        and rare values bernoulli, and other numbers gaussian.
    alpha : float, optional
        The pseudo-count added to every count: by default 1 under "bayes" and 0 under "mle".
    class_prior : list or mapping, optional
        Class probabilities to use in place of those in the training rows.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray
        The sorted labels, the weight of each one's rows, and its probability before any feature is seen.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> days = {"sky": ["sun", "sun", "rain", None], "degrees": [24, 27, 11, 14]}
    >>> classifier = bp.NaiveBayes().fit(days, ["play", "play", "stay", "stay"])
    >>> classifier.predict({"sky": "fog", "degrees": 25}).tolist()
    ['play']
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
        """Learn from all the rows, in one pass.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, mapping, iterable of chunks or Dask DataFrame
            The features.
        y : array or column name
            The class of each row.
        sample_weight : array or column name, optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        NaiveBayes
            This classifier.

        Examples
        --------
        >>> days = pd.DataFrame({"degrees": [24, 27, 11], "play": ["yes", "yes", "no"]})
        >>> bp.NaiveBayes().fit(days, "play").families_
        {'degrees': 'gaussian'}
        """
        estimate = self._estimate()
        return self._learn(summarise(X, y, sample_weight, self.families, None), estimate, ())

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one ``fit`` to all the rows so far.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``.
        classes : list, optional
            Classes to include before any row has them.

        Returns
        -------
        NaiveBayes
            This classifier.

        Examples
        --------
        >>> bp.NaiveBayes().partial_fit([[1.5]], ["a"]).partial_fit([[4.0]], ["b"]).class_count_
        array([1., 1.])
        """
        estimate, earlier = self._estimate(), getattr(self, "_training", None)
        batch = summarise(X, y, sample_weight, self.families, None if earlier is None else earlier.names)
        training = batch if earlier is None else earlier + batch
        return self._learn(training, estimate, () if classes is None else list(classes))

    def _estimate(self) -> FitSettings:
        if self.estimate not in ("bayes", "mle"):
            raise InputError(f"estimate must be 'bayes' or 'mle', got {self.estimate!r}.")
        is_bayes = self.estimate == "bayes"
        alpha = float(is_bayes) if self.alpha is None else self.alpha
        if not (isinstance(alpha, Real) and 0 <= alpha < np.inf) or (is_bayes and alpha == 0):
            raise InputError(f"alpha must be a positive number, or 0 with estimate='mle'; got {alpha!r}.")
        return FitSettings(is_bayes, float(alpha))

    def _learn(self, training: Training, estimate: FitSettings, classes: Sequence[Any]) -> Self:
        training = training.among(classes)
        # Nothing changes until this has succeeded, so a bad batch loses no earlier one.
        self._model = model = FittedModel.fitted(training, estimate, self.class_prior)
        self._training = training
        self.classes_ = model.classes
        self.class_count_ = training.rows.values[:, 0]
        self.class_prior_ = np.exp(model.log_prior)
        self.n_features_in_ = len(model.names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in model.names):
            self.feature_names_in_ = np.array(model.names, dtype=object)
        return self

    @property
    def families_(self) -> dict[Hashable, str]:
        """The family of each column.

        Examples
        --------
        >>> bp.NaiveBayes().fit({"sky": ["sun", "rain"], "degrees": [24, 11]}, ["play", "stay"]).families_
        {'sky': 'categorical', 'degrees': 'gaussian'}
        """
        model, named = self._fitted(), self._training.by_family
        # A column without evidence, such as a constant one, is in no fitted family.
        usual = "gaussian" if named.keys() & {NUMBERS, "gaussian"} else "categorical"
        found = dict.fromkeys(named["poisson"].keys if "poisson" in named else (), "poisson")
        found |= {column: family.name for family in model.families for column in family.columns}
        return {column: found.get(column, usual) for column in model.names}

    def _fitted(self) -> FittedModel:
        if not hasattr(self, "_model"):
            check_is_fitted(self, "_model")
        return self._model

    def predict(self, X: Any) -> Any:
        """The most probable class of each row.

        Parameters
        ----------
        X : table, or chunks of one
            The features, as in ``fit``.

        Returns
        -------
        ndarray
            For chunks, an iterator of Series; for a Dask DataFrame, a Dask Series.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.predict({"sky": ["rain"]}).tolist()
        ['stay']
        """
        model = self._fitted()
        if not comes_in_chunks(X):
            return _labels(model, model.features(X))
        return map_chunks(X, partial(_chunk_labels, model))

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class.

        Parameters
        ----------
        X : table, or chunks of one
            The features, as in ``fit``.

        Returns
        -------
        ndarray
            Of shape (rows, classes). For chunks, an iterator of DataFrames; for a Dask DataFrame, another.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.predict_proba({"sky": ["rain"]})
        array([[0.36, 0.64]])
        """
        return self._by_class(X, probabilities)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of ``predict_proba``, without underflow.

        Parameters
        ----------
        X : table, or chunks of one
            The features, as in ``fit``.

        Returns
        -------
        ndarray
            As for ``predict_proba``.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.predict_log_proba({"sky": ["rain"]}).round(2)
        array([[-1.02, -0.45]])
        """
        return self._by_class(X, log_probabilities)

    def _by_class(self, X: Any, finish: Callable[[Array], Array]) -> Any:
        model = self._fitted()
        if not comes_in_chunks(X):
            return model.predict(model.features(X), finish)
        return map_chunks(X, partial(_chunk_scores, model, finish))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``, but not in chunks.

        Returns
        -------
        float
            The share of the rows whose class is predicted rightly.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.score({"sky": ["rain", "sun"]}, ["stay", "stay"])
        0.5
        """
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
        """Probabilities with credible intervals, from posterior draws of the parameters.

        Parameters
        ----------
        X : table
            The features, as in ``fit``.
        ci_prob : float, optional
            The interval's mass; by default ArviZ's setting.
        ci_kind : {"eti", "hdi"}, optional
            Equal-tailed or highest-density.
        draws : int
            The number of draws.
        random_seed : int or Generator, optional
            Makes the draws repeatable.

        Returns
        -------
        DataFrame
            The probability and its bounds, by row and class.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> list(classifier.predict_interval({"sky": ["rain"]}, draws=50))
        ['probability', 'eti89_lb', 'eti89_ub']
        """
        interval = Interval.resolve(ci_prob, ci_kind)
        return explaining.probability_intervals(
            self._fitted(), self._fitted().features(X), interval, draws, random_seed
        )

    def contributions(
        self, X: Any, of: Any = None, against: Any = None, *, feature_names: Sequence[Hashable] | None = None
    ) -> pd.DataFrame:
        """What the prior and each feature add to the log odds of one class against another.

        Parameters
        ----------
        X : table
            The features, as in ``fit``.
        of, against : class labels, optional
            With two classes the default is the second against the first. With more, it is each row's
            predicted class against the runner-up.
        feature_names : list, optional
            A name for each column, such as a vectorizer's ``get_feature_names_out()``.

        Returns
        -------
        DataFrame
            Rows that sum to the log odds, indexed also by the two classes. It is sparse if ``X`` is; the
            zeros of bernoulli and poisson columns are then summed in the column "(zeros)".

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.contributions({"sky": ["rain"]}).iloc[0].round(2).to_dict()
        {'(prior)': -0.41, 'sky': 0.98}
        """
        return explaining.contributions(
            self._fitted(), self._fitted().features(X), of, against, feature_names
        )

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The posterior of each parameter.

        Parameters
        ----------
        ci_prob : float, optional
            The interval's mass; by default ArviZ's setting.
        ci_kind : {"eti", "hdi"}, optional
            Equal-tailed or highest-density.

        Returns
        -------
        DataFrame
            A row for each parameter. Under "mle" the column ``mean`` holds the estimate, and the rest NaN.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> print(classifier.summary().loc["p[play, sky=sun]", "mean"])
        0.75
        """
        return explaining.parameter_table(self._fitted(), Interval.resolve(ci_prob, ci_kind))

    def to_network(self, target: str = "class") -> "BayesianNetwork":
        """A classifier of categorical and bernoulli columns as a network that gives the same answers.

        Parameters
        ----------
        target : str
            The name of the class variable.

        Returns
        -------
        BayesianNetwork
            The class is the one parent of every feature.

        Examples
        --------
        >>> classifier = bp.NaiveBayes().fit({"sky": ["sun", "sun", "rain"]}, ["play", "play", "stay"])
        >>> classifier.to_network("plan").query("plan", evidence={"sky": "rain"}).round(2).to_dict()
        {'play': 0.36, 'stay': 0.64}
        """
        from bayes_ppl.classifiers.conversion import to_network

        return to_network(self._fitted(), target)

    def plot_boundary(
        self, X: Any, y: Any = None, features: Sequence[Hashable] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the rows and the decision boundary over two features, leaving any others unobserved.

        Parameters
        ----------
        X : table
            The features, as in ``fit``.
        y : array or column name, optional
            The classes, which colour the rows.
        features : pair of column names, optional
            Needed if there are more than two.
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        Axes

        Examples
        --------
        >>> X, y = [[1.0, 2.0], [2.0, 1.5], [5.0, 6.0]], ["a", "a", "b"]
        >>> bp.NaiveBayes().fit(X, y).plot_boundary(X, y).get_xlabel()
        'feature 0'
        """
        from bayes_ppl.classifiers.boundary import plot_boundary

        return plot_boundary(self._fitted(), self._fitted().features(X), _named(X, y), features, ax)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _named(X: Any, values: Any) -> Any:
    return column(X, values) if isinstance(values, str) else values


def _labels(model: FittedModel, features: Features) -> Array:
    return model.classes[model.predict(features, lambda joint: joint.argmax(axis=0))]


def _chunk_scores(model: FittedModel, finish: Callable[[Array], Array], chunk: Any) -> pd.DataFrame:
    features = model.features(chunk)
    return pd.DataFrame(model.predict(features, finish), features.rows, model.classes, copy=False)


def _chunk_labels(model: FittedModel, chunk: Any) -> pd.Series:
    features = model.features(chunk)
    return pd.Series(_labels(model, features), features.rows, name="class")
