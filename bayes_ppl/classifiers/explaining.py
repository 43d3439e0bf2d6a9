"""What lies behind a prediction: its uncertainty, each feature's part in it, and the parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval, element_labels
from bayes_ppl.classifiers.blocks import map_blocks
from bayes_ppl.classifiers.families.base import Parameter
from bayes_ppl.classifiers.features import Features
from bayes_ppl.classifiers.model import Model, probabilities
from bayes_ppl.conjugate.distributions import Distribution
from bayes_ppl.errors import InputError

_DRAWN_CELLS = 2**24
_MAX_CONTRIBUTIONS = 250_000_000


def probability_intervals(
    model: Model, features: Features, interval: Interval, draws: int, random_seed: Seed
) -> pd.DataFrame:
    """Each row's predicted probabilities, with their bounds over posterior draws of the parameters."""
    if not model.estimate.is_bayes:
        raise InputError("Credible intervals need a posterior: fit with estimate='bayes'.")
    n_rows, n_classes = len(features), len(model.classes)
    if not isinstance(draws, int | np.integer) or not 2 <= draws <= 16 * _DRAWN_CELLS // n_classes:
        raise InputError(f"draws must be from 2 to {16 * _DRAWN_CELLS // n_classes:,}, got {draws!r}.")
    table = np.empty((n_rows, n_classes, 3))
    model.predict(features, probabilities, table[..., 0])
    # Every block sees the same draws, so a row's interval does not depend on the other rows.
    seed = np.random.default_rng(random_seed).integers(2**63)
    width = sum(features.row_cells(family.columns, family.keeps_sparse) for family in model.families)
    length = max(1, int(_DRAWN_CELLS / (draws * n_classes + width)))
    for start in range(0, n_rows, length):
        rows = slice(start, start + length)
        table[rows, :, 1:] = _bounds(_draw_probabilities(model, features.take(rows), draws, seed), interval)
    index = _extended(pd.Index(features.rows).repeat(n_classes), {"class": np.tile(model.classes, n_rows)})
    return pd.DataFrame(table.reshape(-1, 3), index, ["probability", *interval.columns])


def _draw_probabilities(model: Model, features: Features, draws: int, seed: Any) -> Array:
    rng, cells = np.random.default_rng(seed), model.read(features)
    drawn = np.empty((len(features), len(model.classes), draws))
    for draw in range(draws):
        drawn[..., draw] = probabilities(model.drawn(rng).joint_log_likelihood(cells, len(features))).T
    return drawn


def _bounds(drawn: Array, interval: Interval) -> Array:
    from arviz_stats.base import array_stats

    return getattr(array_stats, interval.kind)(drawn, interval.prob, axis=-1)


def contributions(model: Model, features: Features, of: Any, against: Any) -> pd.DataFrame:
    """The terms of the log odds of one class against another."""
    n_classes, n_columns = len(model.classes), len(model.names)
    if n_classes < 2:
        raise InputError("Log odds need two classes, and the classifier has seen one.")
    if len(features) * n_columns > _MAX_CONTRIBUTIONS:
        raise InputError(
            f"{len(features):,} rows of {n_columns:,} features make more than {_MAX_CONTRIBUTIONS:,} "
            "contributions. Ask for fewer rows at a time."
        )
    first, second = _rivals(model, features, of, against)
    table = np.zeros((len(features), 1 + n_columns))
    table[:, 0] = model.log_prior[first] - model.log_prior[second]
    position_of = {name: position for position, name in enumerate(model.names, start=1)}
    positions = [[position_of[name] for name in family.columns] for family in model.families]

    def fill(rows: slice) -> None:
        block = features.take(rows)
        each = np.arange(len(block))
        for family, values, columns in zip(model.families, model.read(block), positions, strict=True):
            terms = family.terms(values)
            table[rows, columns] = terms[first[rows], each] - terms[second[rows], each]

    list(map_blocks(fill, len(features), n_classes * n_columns))
    index = _extended(pd.Index(features.rows), {"of": model.classes[first], "against": model.classes[second]})
    return pd.DataFrame(table, index, ["(prior)", *model.names], copy=False)


def _rivals(model: Model, features: Features, of: Any, against: Any) -> tuple[Array, Array]:
    """The two classes to compare in each row; where not named, the most probable that are left."""
    n_rows, n_classes = len(features), len(model.classes)
    if of is None and against is None and n_classes == 2:
        of = model.classes[1]
    if of is not None and of == against:
        raise InputError(f"of and against must be different classes, got {of!r} for both.")
    scores = model.predict(features, np.nan_to_num, np.empty((n_rows, n_classes)))
    if against is not None:
        scores[:, model.position_of(against)] = -np.inf
    first = scores.argmax(axis=1) if of is None else np.full(n_rows, model.position_of(of))
    scores[np.arange(n_rows), first] = -np.inf
    return first, scores.argmax(axis=1) if against is None else np.full(n_rows, model.position_of(against))


def _extended(rows: pd.Index, levels: dict[str, Array]) -> pd.MultiIndex:
    own = [rows.get_level_values(level) for level in range(rows.nlevels)]
    return pd.MultiIndex.from_arrays([*own, *levels.values()], names=[*rows.names, *levels])


def parameter_table(model: Model, interval: Interval) -> pd.DataFrame:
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


def _labelled_parameters(model: Model) -> Iterator[tuple[list[str], Distribution | Array]]:
    def labels(parameter: Parameter) -> list[str]:
        coords = {"class": model.classes, "label": parameter.labels}
        return element_labels(parameter.name, [len(axis) for axis in coords.values()], list(coords), coords)

    class_labels = element_labels("class", model.classes.shape, ["class"], {"class": model.classes})
    yield class_labels, np.exp(model.log_prior) if model.class_posterior is None else model.class_posterior
    for family in model.families:
        yield from ((labels(parameter), parameter.value) for parameter in family.parameters())
