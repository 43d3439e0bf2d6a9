"""What lies behind a prediction: its uncertainty, each feature's part in it, and the parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_ppl.arrays import Array, Seed, batches
from bayes_ppl.arviz_conventions import Interval, element_labels
from bayes_ppl.classifiers.families.base import Parameter
from bayes_ppl.classifiers.families.counts import Counts
from bayes_ppl.classifiers.features import FeatureNames, Features
from bayes_ppl.classifiers.matrices import canonical
from bayes_ppl.classifiers.model import FittedModel, probabilities
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError

_DRAWN_CELLS = 2**24  # Probabilities held at a time: 128 MB.
_MAX_DRAWN_CELLS = 2**28  # Those of one row cannot be split: 2 GB.
_MAX_CONTRIBUTIONS = 250_000_000  # 2 GB.


def probability_intervals(
    model: FittedModel, features: Features, interval: Interval, draws: int, random_seed: Seed
) -> pd.DataFrame:
    """Each row's predicted probabilities, with their bounds over posterior draws of the parameters."""
    if not model.estimate.is_bayes:
        raise InputError("Credible intervals need a posterior: fit with estimate='bayes'.")
    n_rows, n_classes = len(features), len(model.classes)
    if not isinstance(draws, int | np.integer) or not 2 <= draws <= _MAX_DRAWN_CELLS // n_classes:
        raise InputError(f"draws must be from 2 to {_MAX_DRAWN_CELLS // n_classes:,}, got {draws!r}.")
    table = np.empty((n_rows, n_classes, 3))
    table[..., 0] = model.predict(features, probabilities)
    # Every block sees the same draws, so a row's interval does not depend on the other rows.
    seed = np.random.default_rng(random_seed).integers(2**63)
    for rows in batches(n_rows, draws * n_classes + model.row_cells(features), _DRAWN_CELLS):
        table[rows, :, 1:] = _bounds(_draw_probabilities(model, features.take(rows), draws, seed), interval)
    index = _extended(pd.Index(features.rows).repeat(n_classes), {"class": np.tile(model.classes, n_rows)})
    return pd.DataFrame(table.reshape(-1, 3), index, ["probability", *interval.columns])


def _draw_probabilities(model: FittedModel, features: Features, draws: int, seed: Any) -> Array:
    rng, cells = np.random.default_rng(seed), model.read(features)
    drawn = np.empty((len(features), len(model.classes), draws))
    for draw in range(draws):
        drawn[..., draw] = probabilities(model.drawn(rng).joint_log_likelihood(cells, len(features))).T
    return drawn


def _bounds(drawn: Array, interval: Interval) -> Array:
    from arviz_stats.base import array_stats

    return getattr(array_stats, interval.kind)(drawn, interval.prob, axis=-1)


def contributions(
    model: FittedModel, features: Features, of: Any, against: Any, names: FeatureNames | None
) -> pd.DataFrame:
    """The terms of the log odds of one class against another; sparse for sparse features."""
    if len(model.classes) < 2:
        raise InputError("Log odds need two classes, and the classifier has seen one.")
    names = model.names if names is None else list(names)
    if len(names) != len(model.names):
        raise InputError(f"feature_names has {len(names)} names, but X has {len(model.names)} features.")
    is_sparse, width = sparse.issparse(features.data), model.row_cells(features)
    if len(features) * (width if is_sparse else len(names)) > _MAX_CONTRIBUTIONS:
        raise InputError(
            f"{len(features):,} rows of {len(names):,} features make more than {_MAX_CONTRIBUTIONS:,} "
            "contributions. Ask for fewer rows at a time."
        )
    first, second, log_odds = _rivals(model, features, of, against)
    position_of = {name: position for position, name in enumerate(model.names)}
    positions = [np.array([position_of[name] for name in family.columns]) for family in model.families]

    def of_block(rows: slice) -> Iterator[tuple[Array, Array, Array]]:
        """For each family, some rows and columns that broadcast together, and their contributions."""
        block = features.take(rows)
        where: tuple[Array, ...]
        for family, values, columns in zip(model.families, model.read(block), positions, strict=True):
            if sparse.issparse(values):
                cells = sparse.coo_array(values := canonical(values))
                row, columns, where = rows.start + cells.row, columns[cells.col], (np.arange(cells.nnz),)
            else:
                where = np.ix_(np.arange(len(block)), np.arange(len(columns)))
                row = rows.start + where[0]
            terms = family.terms(values)
            yield row, columns, terms[first[row], *where] - terms[second[row], *where]

    parts = (part for rows in batches(len(features), len(model.classes) * width) for part in of_block(rows))
    whole = {"(prior)": model.log_prior[first] - model.log_prior[second]}
    if is_sparse:
        flat = [np.reshape(np.broadcast_arrays(*part), (3, -1)) for part in parts]
        row, column, cells = np.hstack([np.empty((3, 0)), *flat])
        table = sparse.csc_array((cells, (row.astype(int), column.astype(int))), (len(features), len(names)))
        if any(isinstance(family, Counts) for family in model.families):
            whole["(zeros)"] = log_odds - whole["(prior)"] - table.sum(axis=1)
        result = _sparse_frame(sparse.hstack([np.column_stack([*whole.values()]), table], format="csc"))
    else:
        table = np.zeros((len(features), 1 + len(names)))
        table[:, 0] = whole["(prior)"]
        for row, column, cells in parts:
            table[row, 1 + column] = cells
        result = pd.DataFrame(table, copy=False)
    index = _extended(pd.Index(features.rows), {"of": model.classes[first], "against": model.classes[second]})
    return result.set_axis(index).set_axis([*whole, *names], axis=1)


def _sparse_frame(table: sparse.csc_array) -> pd.DataFrame:
    """pandas' own conversion would show each zero as NaN."""
    columns = {position: cells.array for position, cells in pd.DataFrame.sparse.from_spmatrix(table).items()}
    for cells in columns.values():
        cells.fill_value = 0.0
    return pd.DataFrame(columns, copy=False)


def _rivals(model: FittedModel, features: Features, of: Any, against: Any) -> tuple[Array, Array, Array]:
    """The two classes to compare in each row, and their log odds. Unless named, the most probable."""
    n_rows, n_classes = len(features), len(model.classes)
    if of is None and against is None and n_classes == 2:
        of = model.classes[1]
    if of is not None and of == against:
        raise InputError(f"of and against must be different classes, got {of!r} for both.")
    joint = model.predict(features, np.nan_to_num)
    scores, rows = joint.copy(), np.arange(n_rows)
    if against is not None:
        scores[:, model.position_of(against)] = -np.inf
    first = scores.argmax(axis=1) if of is None else np.full(n_rows, model.position_of(of))
    scores[rows, first] = -np.inf
    second = scores.argmax(axis=1) if against is None else np.full(n_rows, model.position_of(against))
    return first, second, joint[rows, first] - joint[rows, second]


def _extended(rows: pd.Index, levels: dict[str, Array]) -> pd.MultiIndex:
    own = [rows.get_level_values(level) for level in range(rows.nlevels)]
    return pd.MultiIndex.from_arrays([*own, *levels.values()], names=[*rows.names, *levels])


def parameter_table(model: FittedModel, interval: Interval) -> pd.DataFrame:
    """A row for each parameter. A point estimate fills only the column ``mean``."""
    parts = [
        pd.DataFrame(
            {column: values.ravel() for column, values in _described(value, interval).items()}, labels
        )
        for labels, value in _labelled_parameters(model)
    ]
    return pd.concat(parts).reindex(columns=["mean", "sd", *interval.columns, "mode"])


def _described(value: Distribution | Array, interval: Interval) -> dict[str, Array]:
    return value.describe(interval) if isinstance(value, Distribution) else {"mean": value}


def _labelled_parameters(model: FittedModel) -> Iterator[tuple[list[str], Distribution | Array]]:
    def labels(parameter: Parameter) -> list[str]:
        coords = {"class": model.classes, "label": parameter.labels}
        return element_labels(parameter.name, [len(axis) for axis in coords.values()], list(coords), coords)

    class_labels = element_labels("class", model.classes.shape, ["class"], {"class": model.classes})
    yield class_labels, np.exp(model.log_prior) if model.class_posterior is None else model.class_posterior
    for family in model.families:
        yield from ((labels(parameter), parameter.value) for parameter in family.parameters())
