"""Class probabilities over a grid of two features, for the picture of the decision boundary."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_ppl.arrays import Array, batches
from bayes_ppl.classifiers.families.bernoulli import Bernoulli
from bayes_ppl.classifiers.families.categorical import Categorical
from bayes_ppl.classifiers.families.multinomial import Multinomial
from bayes_ppl.classifiers.families.poisson import Poisson
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.matrices import dense
from bayes_ppl.classifiers.model import FittedModel, log_probabilities
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.plotting.boundary import FeatureAxis, plot_regions

_GRID = 300  # Points along each axis.
_MAX_LABELS = 50


def plot_boundary(
    model: FittedModel, features: Features, y: Any, pair: Sequence[Hashable] | None, ax: Axes | None
) -> Axes:
    """Draw the rows over the regions of the classes. The other features are left unobserved."""
    pair = _two_names(model, pair)
    (horizontal, xs), (vertical, ys) = (_axis(model, features.select((name,))) for name in pair)
    grid = {pair[0]: np.tile(xs, len(ys)), pair[1]: np.repeat(ys, len(xs))}
    log_p = _log_probabilities(model, pd.DataFrame(grid)).reshape(-1, len(ys), len(xs))
    if y is not None and len(y) != len(features):
        raise InputError(f"X has {len(features)} rows, but y has {len(y)}.")
    codes = None if y is None else _codes(np.asarray(y).ravel(), model.position_of)
    return plot_regions(horizontal, vertical, log_p, model.classes.tolist(), codes, ax)


def _two_names(model: FittedModel, pair: Sequence[Hashable] | None) -> Sequence[Hashable]:
    names = model.names if pair is None else pair
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise InputError("The picture shows two features: choose them with features=[first, second].")
    for name in names:
        if name not in model.names:
            raise unknown_name("feature", name, model.names)
    return names


def _axis(model: FittedModel, column: Features) -> tuple[FeatureAxis, Array]:
    """An axis, and the feature's value at each of its grid points."""
    name = column.names[0]
    family = next((family for family in model.families if name in family.columns), None)
    values = pd.Series(column.columns()[0])
    if values.isna().all():
        raise InputError(f"Column {name!r} has no values to show.")
    is_count = isinstance(family, Poisson | Multinomial)
    is_flag = isinstance(family, Bernoulli) and values.nunique() <= 2
    if values.dtype.kind in "iuf" if family is None else not (is_flag or isinstance(family, Categorical)):
        points = dense(column.numbers())[:, 0]
        low, high = np.nanmin(points), np.nanmax(points)
        margin = 0.1 * (high - low) or 1.0
        grid = np.linspace(max(low - margin, -0.5) if is_count else low - margin, high + margin, _GRID)
        return FeatureAxis(name, grid, points), np.rint(grid) if is_count else grid
    codes, labels = pd.factorize(values, sort=True)
    if len(labels) > _MAX_LABELS:
        raise InputError(f"Column {name!r} has {len(labels)} values; at most {_MAX_LABELS} fit on an axis.")
    grid = np.linspace(-0.5, len(labels) - 0.5, _GRID + 2)[1:-1]
    axis = FeatureAxis(name, grid, np.where(codes < 0, np.nan, codes), labels.tolist())
    return axis, np.asarray(labels)[np.rint(grid).astype(int)]


def _log_probabilities(model: FittedModel, grid: pd.DataFrame) -> Array:
    """The prediction with every other column empty, a few grid lines at a time for a wide table."""
    tables = (grid.iloc[rows].reindex(columns=model.names) for rows in batches(len(grid), len(model.names)))
    return np.vstack([model.predict(model.features(table), log_probabilities) for table in tables]).T


def _codes(labels: Array, position_of: Callable[[Any], int]) -> Array:
    codes, distinct = pd.factorize(labels, use_na_sentinel=False)
    return np.array([position_of(label) for label in distinct.tolist()])[codes]
