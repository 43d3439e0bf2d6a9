"""A Bayesian network as a scikit-learn classifier, so that its learning can be cross-validated."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.learning.binning import Bins
from bayes_ppl.networks.learning.structure import Edge
from bayes_ppl.networks.network import BayesianNetwork
from bayes_ppl.networks.nodes import State
from bayes_ppl.networks.states import bins_of, find_states


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """Learn a Bayesian network over the features and the class, and predict the class from it.

    Bins, edges and tables are all learned in ``fit``, so no fold of a cross-validation sees its test rows.

    Parameters
    ----------
    edges : list of (parent, child), optional
        The graph. By default ``BayesianNetwork.discover`` searches for one.
    target : str, optional
        The name of the class in the edges. By default the name of ``y``, or else "class".
    required, forbidden, max_parents, edge_odds, equivalent_sample_size
        As in ``BayesianNetwork.discover``, if no edges are given.
    states, bins
        As in ``BayesianNetwork.learn``.
    random_state : int, optional
        The seed of the search.

    Attributes
    ----------
    network_ : BayesianNetwork
        What was learned.
    classes_ : ndarray
        The classes, sorted.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> rows = pd.DataFrame({"size": np.linspace(0.5, 9.5, 60), "ripe": ["no"] * 30 + ["yes"] * 30})
    >>> model = bp.NetworkClassifier([("size", "ripe")], bins={"size": [5]})
    >>> cross_val_score(model, rows[["size"]], rows["ripe"], cv=3)
    array([1., 1., 1.])
    """

    def __init__(
        self,
        edges: Iterable[Edge] | None = None,
        *,
        target: str | None = None,
        required: Iterable[Edge] = (),
        forbidden: Iterable[Edge] = (),
        max_parents: int | None = None,
        states: Mapping[str, Sequence[State]] | None = None,
        bins: Bins = None,
        edge_odds: float | None = None,
        equivalent_sample_size: float = 4.0,
        random_state: int | None = None,
    ) -> None:
        self.edges, self.target, self.required, self.forbidden = edges, target, required, forbidden
        self.max_parents, self.states, self.bins, self.edge_odds = max_parents, states, bins, edge_odds
        self.equivalent_sample_size, self.random_state = equivalent_sample_size, random_state

    def fit(self, X: pd.DataFrame | ArrayLike, y: ArrayLike) -> Self:
        """Learn the network.

        Parameters
        ----------
        X : DataFrame or array
            The features, which may have gaps. The columns of an array are named 0, 1 and so on.
        y : array
            The class of each row.

        Returns
        -------
        NetworkClassifier

        Examples
        --------
        >>> bp.NetworkClassifier([(0, "class")]).fit([["a"], ["b"]], [0, 1]).network_.edges
        [(0, 'class')]
        """
        features, labels = self._features(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(features, labels)
        if pd.isna(labels).any():
            raise InputError("y has gaps. Leave out the rows whose class is not known.")
        check_classification_targets(labels)
        self._target = self.target or getattr(y, "name", None) or "class"
        if self._target in features:
            raise InputError(
                f"X has a column {self._target!r}, the name of the class. Drop it, or set target=."
            )
        self.classes_, table = np.unique(labels), features.copy()
        table[self._target] = labels
        states = {**(self.states or {}), self._target: self.classes_.tolist()}
        if self.edges is not None:
            self.network_ = BayesianNetwork.learn(
                self.edges, table, states=states, bins=self.bins, random_seed=self.random_state
            )
        else:
            self.network_ = BayesianNetwork.discover(
                table,
                required=self.required,
                forbidden=self.forbidden,
                max_parents=self.max_parents,
                states=states,
                bins=self.bins,
                edge_odds=self.edge_odds,
                equivalent_sample_size=self.equivalent_sample_size,
                random_seed=self.random_state,
            )
        return self

    def predict_proba(self, X: pd.DataFrame | ArrayLike) -> Array:
        """The probability of each class. A label that ``fit`` never saw counts as a gap.

        Parameters
        ----------
        X : DataFrame or array
            With the columns that ``fit`` was given.

        Returns
        -------
        ndarray
            A row for each row of ``X``, and a column for each of ``classes_``.

        Examples
        --------
        >>> model = bp.NetworkClassifier([(0, "class")]).fit([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1])
        >>> model.predict_proba([["a"], ["new"]])
        array([[0.75, 0.25],
               [0.5 , 0.5 ]])
        """
        check_is_fitted(self)
        features, nodes = self._features(X, reset=False), self.network_.nodes
        cases = features[[name for name in features if name in nodes]].copy()
        for name in cases:
            if not bins_of(states := nodes[name].states):
                which, labels = cases[name].factorize()
                codes = np.append(find_states(states, labels.tolist()), -1)[which]
                cases[name] = pd.Categorical.from_codes(codes.clip(-1), pd.Index(states, tupleize_cols=False))
        return self.network_.predict_proba(cases, self._target).to_numpy()

    def predict(self, X: pd.DataFrame | ArrayLike) -> Array:
        """The most probable class.

        Parameters
        ----------
        X : DataFrame or array
            As in ``predict_proba``.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> bp.NetworkClassifier([(0, "class")]).fit([["a"], ["b"]], [0, 1]).predict([["b"]])
        array([1])
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _features(self, X: pd.DataFrame | ArrayLike, *, reset: bool) -> pd.DataFrame:
        is_frame = isinstance(X, pd.DataFrame)
        checked = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, dtype=None, ensure_all_finite=False
        )
        frame = pd.DataFrame(checked)
        if reset:
            self._columns = frame.columns
        return frame.set_axis(self._columns, axis=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
