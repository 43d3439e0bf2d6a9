"""Which family each column belongs to: the one that the user names, or else the one its values suggest.

The dtype tells labels from numbers. The family of numbers is chosen last, from the statistics of all the
rows, so that it does not depend on how they were stored or split into chunks.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from bayes_ppl.arrays import Array
from bayes_ppl.classifiers.class_stats import ClassStats
from bayes_ppl.classifiers.families import FAMILIES
from bayes_ppl.classifiers.families.base import FeatureFamily, FitSettings
from bayes_ppl.classifiers.families.bernoulli import InferredBernoulli
from bayes_ppl.classifiers.families.counts import remainder
from bayes_ppl.classifiers.families.gaussian import Gaussian
from bayes_ppl.classifiers.families.multinomial import InferredMultinomial
from bayes_ppl.classifiers.features import FeatureNames, Features
from bayes_ppl.conjugate.beta import Trials
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.tables import find_column

type FamilyChoice = str | Sequence[str | None] | Mapping[Any, str] | None

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_LABEL_KINDS = {"string", "bytes", "boolean", "categorical", "interval", "mixed", "mixed-integer"}

#: Stands for the family of a column of numbers until it is chosen.
NUMBERS = "numbers"

_MANY_WORDS = 10  # Fewer columns are no vocabulary.
_WORD_COUNT = 5  # Where a word occurs, its mean count is below this. Prices and durations are larger.
_RARE = 0.1  # A column that is nonzero in fewer rows has a variance that a few of them decide.
_ROUNDING = 1e-6  # Values this close, as a share of their range, are one value in single precision.
_ENOUGH_ROWS = 20  # In fewer rows, a measurement may take just two values by chance.


class CellTypeError(InputError, TypeError):
    """A column holds things that are neither numbers nor labels."""


def choose_families(features: Features, choice: FamilyChoice) -> dict[str, FeatureNames]:
    """The columns of each family that has any."""
    choice = _known(choice) if isinstance(choice, str) else choice
    if features.is_matrix and (choice is None or isinstance(choice, str)):
        # As categories, the zeros of a sparse matrix of booleans would be filled in.
        usual = None if sparse.issparse(features.data) else _for_dtype(features.data.dtype)
        return {choice or usual or NUMBERS: features.names}
    named = _by_column(choice, features.names)
    columns = defaultdict(list)
    for position, name in enumerate(features.names):
        cells = features.data if features.is_matrix else features.data[position]
        usual = _for_dtype(cells.dtype) or _for_contents(name, pd.Series(cells), named.get(name))
        columns[named.get(name, usual)].append(name)
    return {family: tuple(names) if len(columns) > 1 else features.names for family, names in columns.items()}


def fit_numbers(stats: ClassStats, estimate: FitSettings) -> Iterator[FeatureFamily]:
    """The families that suit some columns of numbers, fitted."""
    numbers, moments = stats.values, stats.values.moments
    lowest, highest, sums = numbers.lowest, numbers.highest, moments.count * (moments.mean + moments.rounding)
    rows, total, nonzero = moments.count.sum(axis=0), sums.sum(axis=0), numbers.nonzero.sum(axis=0)
    above_lowest, rows = (
        remainder(rows, numbers.at_lowest.sum(axis=0)),
        np.maximum(rows, np.finfo(float).tiny),
    )
    # Values that differ by less than a few roundings are a constant.
    mean, varies = total / rows, highest - lowest > 1e-14 * np.abs(lowest)
    with np.errstate(invalid="ignore", divide="ignore"):  # A column of gaps has no shares and no extremes.
        nonzero_share, above_share = nonzero / rows, above_lowest / rows
        step = (mean - lowest) / above_share  # From the lowest value to the mean of the others.
        is_two_valued = varies & (step > (1 - _ROUNDING) * (highest - lowest))
        is_binary = is_two_valued & (lowest == 0) & (highest == 1)
        is_word = _words(mean, nonzero_share, lowest, highest, is_binary)
    is_open = varies & (rows >= _ENOUGH_ROWS) & ~is_word
    is_flag = is_binary & ~is_word | is_open & ((nonzero_share < _RARE) | is_two_valued & (lowest == 0))
    # A flag that has been centred has its lowest value in the place of zero.
    is_centred = is_open & ~is_flag & ((above_share < _RARE) | is_two_valued)

    def trials(ones: Array, keep: Array) -> ClassStats:
        return replace(stats, values=Trials(ones, remainder(moments.count, ones))).where(keep)

    if is_word.any():
        # Counts average 1 or more where they occur, but for rounding; weights are scaled up to that.
        unit = total[is_word].sum() / nonzero[is_word].sum()
        words = replace(stats, values=sums).where(is_word)
        yield InferredMultinomial(words, estimate, unit if unit < 1 - _ROUNDING else 1)
    if is_flag.any():
        yield InferredBernoulli(trials(numbers.nonzero, is_flag), estimate)
    if is_centred.any():
        thresholds = lowest[is_centred] + (step * np.where(is_two_valued, 0.5, _ROUNDING))[is_centred]
        above = trials(remainder(moments.count, numbers.at_lowest), is_centred)
        yield InferredBernoulli(above, estimate, thresholds)
    if (rest := ~(is_word | is_flag | is_centred)).any():
        yield Gaussian(stats.where(rest), estimate)


def _words(mean: Array, nonzero_share: Array, lowest: Array, highest: Array, is_binary: Array) -> Array:
    """The columns that form a bag of words. There are none unless most columns look like rare words."""
    is_rare = (lowest >= 0) & (nonzero_share <= 0.5) & (mean <= _WORD_COUNT * nonzero_share)
    if (seen := np.count_nonzero(is_rare & (highest > 0))) < _MANY_WORDS:
        return np.zeros(len(mean), bool)
    # One-hot columns and flags are rare too, but they hold only 0 and 1.
    counted = seen - np.count_nonzero(is_rare & is_binary)
    if seen < np.count_nonzero(lowest < highest) / 2 or counted < min(_MANY_WORDS, seen / 10):
        return np.zeros(len(mean), bool)
    # A frequent word joins them. A length, an age or a price would outweigh them all.
    is_slight = mean <= nonzero_share * mean[is_rare].sum() / 2
    is_whole = (lowest == np.floor(lowest)) & (highest == np.floor(highest))
    is_count = (lowest == 0) | ((lowest > 0) & (lowest < highest) & is_whole)
    return is_rare | (is_slight & is_count)


def _known(family: object) -> str:
    if not isinstance(family, str) or family.casefold() not in FAMILIES:
        raise unknown_name("family", family, FAMILIES)
    return family.casefold()


def _by_column(choice: FamilyChoice, names: FeatureNames) -> dict[Hashable, str]:
    if choice is None or isinstance(choice, str):
        return dict.fromkeys(names, choice) if choice else {}
    if isinstance(choice, Mapping | pd.Series):
        present = set(names)
        return {
            key if key in present else _find(key, names): _known(family) for key, family in choice.items()
        }
    if not isinstance(choice, Sized) or len(choice) != len(names):
        raise InputError(
            f"families must be a name, a mapping from column to name, or a list of {len(names)} names, "
            f"one for each column; got {choice!r}."
        )
    return {name: _known(family) for name, family in zip(names, choice, strict=True) if family is not None}


def _find(key: Hashable, names: FeatureNames) -> Hashable:
    if (found := find_column(names, key)) is None:
        raise unknown_name("column in families:", key, names)
    return found


def _for_dtype(dtype: Any) -> str | None:
    if dtype.kind in "iuf":
        return NUMBERS
    if dtype.kind in "bUS" or isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
        return "categorical"
    return None


def _for_contents(name: Hashable, column: pd.Series, named: str | None) -> str:
    """The family of a column whose dtype does not tell. One that is all gaps fits any."""
    values = column.dropna()
    kind = infer_dtype(values.astype(object) if isinstance(values.dtype, pd.ArrowDtype) else values)
    if kind in _NUMBER_KINDS or values.empty:
        return NUMBERS
    if kind.startswith("mixed"):
        _check_mixture(name, values, named)
    elif kind not in _LABEL_KINDS and (named != "categorical" or kind == "complex"):
        raise CellTypeError(
            f"Column {name!r} holds {kind} values, which are neither numbers nor labels. Drop it, or derive "
            "a feature from it, such as the weekday or the number of days since some date."
        )
    return "categorical"


def _check_mixture(name: Hashable, values: pd.Series, named: str | None) -> None:
    example_of = dict(zip(map(type, values), values, strict=True))
    for kind, example in example_of.items():
        if not issubclass(kind, str | bytes | int | float | np.number | np.bool_):
            raise CellTypeError(
                f"Column {name!r} holds {example!r}, a {kind.__name__}. "
                "The X argument must be made of strings, booleans and numbers."
            )
    if named is None and str in example_of and any(isinstance(x, float) and x % 1 for x in values):
        raise InputError(
            f"Column {name!r} mixes measurements with text such as {example_of[str]!r}. Replace text that "
            f"marks a gap with NaN, or pass families={{{name!r}: 'categorical'}}."
        )
