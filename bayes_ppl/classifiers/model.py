"""The fitted model, and its joint log likelihood, from which every prediction derives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.choosing import NUMBERS, fit_numbers
from bayes_ppl.classifiers.families import FAMILIES
from bayes_ppl.classifiers.families.base import FeatureFamily, FitSettings, Shares
from bayes_ppl.classifiers.features import FeatureNames, Features
from bayes_ppl.classifiers.matrices import map_blocks
from bayes_ppl.classifiers.training import Training
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.errors import InputError, unknown_name


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Class probabilities and the families of the columns. Results have the classes on their first axis."""

    classes: Array
    names: FeatureNames
    estimate: FitSettings
    log_prior: Array
    #: The posterior of the class probabilities, unless they are given or a point estimate.
    class_posterior: Dirichlet | None
    families: list[FeatureFamily]

    @classmethod
    def fitted(cls, training: Training, estimate: FitSettings, class_prior: Any) -> Self:
        """Estimate the parameters from the statistics."""
        classes, counts = training.rows.classes, training.rows.values[:, 0]
        if not counts.any():
            raise InputError("There is nothing to learn from: X has no rows, or every weight is zero.")
        posterior = None
        if class_prior is None and estimate.is_bayes:
            shares = Shares(counts, estimate)
            log_prior, posterior = shares.log_p, shares.posterior
        else:
            with np.errstate(divide="ignore"):
                log_prior = np.log(
                    counts / counts.sum() if class_prior is None else _given(class_prior, classes)
                )
        families: list[FeatureFamily] = []
        for name, stats in training.by_family.items():
            families += fit_numbers(stats, estimate) if name == NUMBERS else [FAMILIES[name](stats, estimate)]
        informative = [family for family in families if family.columns]
        return cls(classes, training.names, estimate, log_prior, posterior, informative)

    def read(self, features: Features) -> list[Any]:
        """Each family's cells."""
        return [family.read(features.select(family.columns)) for family in self.families]

    def row_cells(self, features: Features) -> int:
        """How many numbers it takes to read one row."""
        return round(sum(features.row_cells(family.columns, family.keeps_sparse) for family in self.families))

    def joint_log_likelihood(self, cells: list[Any], n_rows: int) -> Array:
        """``log P(class) + log P(row | class)``, up to a constant for each row; shape (classes, rows)."""
        joint = np.repeat(self.log_prior[:, None], n_rows, axis=1)
        for family, values in zip(self.families, cells, strict=True):
            joint += family.log_likelihood(values)
        return joint

    def predict(self, features: Features, finish: Callable[[Array], Array]) -> Array:
        """``finish`` of the joint log likelihood, with the rows first; worked out a block at a time."""
        n_classes = len(self.classes)
        example = finish(self.log_prior[:, None])
        out = np.empty((len(features), *example.shape[:-1]), example.dtype)

        def fill(rows: slice) -> None:
            block = features.take(rows)
            out[rows] = finish(self.joint_log_likelihood(self.read(block), len(block))).T

        width = n_classes + self.row_cells(features)
        list(map_blocks(fill, len(features), width, 2 * n_classes * len(self.names)))
        return out

    def features(self, X: Any) -> Features:
        """The columns of a table that the model was fitted on."""
        return Features.of(X).matched_to(self.names)

    def drawn(self, rng: np.random.Generator) -> "FittedModel":
        """The model with every parameter fixed at one draw from the posterior."""
        log_prior = self.log_prior
        if self.class_posterior is not None:
            with np.errstate(divide="ignore"):
                log_prior = np.log(self.class_posterior.rvs(random_seed=rng))
        families = [family.drawn(rng) for family in self.families]
        return FittedModel(self.classes, self.names, self.estimate, log_prior, None, families)

    def position_of(self, label: Any) -> int:
        """Where a class stands among the classes."""
        return _position(label, self.classes)


def probabilities(joint: Array) -> Array:
    """Normalise a joint log likelihood over the classes."""
    weights = np.exp(joint - joint.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


def log_probabilities(joint: Array) -> Array:
    """The logarithm of ``probabilities``, without underflow."""
    shifted = joint - joint.max(axis=0)
    return shifted - np.log(np.exp(shifted).sum(axis=0))


def _position(label: Any, classes: Array) -> int:
    labels = classes.tolist()
    if label not in labels:
        raise unknown_name("class", label, labels)
    return labels.index(label)


def _given(class_prior: Any, classes: Array) -> Array:
    """The user's class probabilities, in the order of the classes."""
    if isinstance(class_prior, Mapping | pd.Series):
        by_position = {_position(label, classes): share for label, share in class_prior.items()}
        class_prior = [by_position[position] for position in sorted(by_position)]
    shares = np.asarray(class_prior)
    if shares.shape != classes.shape or shares.dtype.kind not in "iuf":
        raise InputError(f"class_prior needs a number for each of the classes {classes.tolist()}.")
    if not (shares.min() >= 0 and np.isclose(shares.sum(), 1)):
        raise InputError(f"class_prior must be probabilities that sum to 1, got {shares.tolist()}.")
    return shares / shares.sum()
