"""Which family each column belongs to: the one that the user names, or else the one its dtype suggests."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayes_ppl.classifiers.families import FAMILIES
from bayes_ppl.classifiers.features import Features, Names
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.tables import find_column

type FamilyChoice = str | Sequence[str | None] | Mapping[Any, str] | None

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_LABELS = {"string", "bytes", "boolean", "categorical", "interval", "mixed", "mixed-integer"}


class CellTypeError(InputError, TypeError):
    """A column holds things that are neither numbers nor labels."""


def choose_families(features: Features, choice: FamilyChoice) -> dict[str, Names]:
    """The columns of each family that has any."""
    choice = _known(choice) if isinstance(choice, str) else choice
    if features.is_matrix and (choice is None or isinstance(choice, str)):
        return {choice or _for_dtype(features.data.dtype) or "gaussian": features.names}
    named = _by_column(choice, features.names)
    columns = defaultdict(list)
    for position, name in enumerate(features.names):
        cells = features.data if features.is_matrix else features.data[position]
        usual = _for_dtype(cells.dtype) or _for_contents(name, pd.Series(cells), named.get(name))
        columns[named.get(name, usual)].append(name)
    return {family: tuple(names) if len(columns) > 1 else features.names for family, names in columns.items()}


def _known(family: object) -> str:
    if not isinstance(family, str) or family.casefold() not in FAMILIES:
        raise unknown_name("family", family, FAMILIES)
    return family.casefold()


def _by_column(choice: FamilyChoice, names: Names) -> dict[Hashable, str]:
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


def _find(key: Hashable, names: Names) -> Hashable:
    if (found := find_column(names, key)) is None:
        raise unknown_name("column in families:", key, names)
    return found


def _for_dtype(dtype: Any) -> str | None:
    if dtype.kind in "iuf":
        return "gaussian"
    if dtype.kind in "bUS" or isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
        return "categorical"
    return None


def _for_contents(name: Hashable, column: pd.Series, named: str | None) -> str:
    """The family of a column whose dtype does not tell. One that is all gaps fits any."""
    values = column.dropna()
    kind = infer_dtype(values.astype(object) if isinstance(values.dtype, pd.ArrowDtype) else values)
    if kind in _NUMBERS or values.empty:
        return "gaussian"
    if kind.startswith("mixed"):
        _check_mixture(name, values, named)
    elif kind not in _LABELS and (named != "categorical" or kind == "complex"):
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
