"""The errors that bayes_ppl raises."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class BayesPPLError(Exception):
    """Base of every error raised by bayes_ppl.

    Examples
    --------
    >>> try:
    ...     bp.bayes_rule({"ill": -1, "well": 2}, {"ill": 0.9, "well": 0.1})
    ... except bp.BayesPPLError as error:
    ...     isinstance(error, ValueError)
    True
    """


class InputError(BayesPPLError, ValueError):
    """An argument, table or file is not valid."""


class NotConjugateError(BayesPPLError):
    """The model has no exact posterior, or no reference, that bayes_ppl can vouch for.

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Bernoulli("y", logit_p=pm.Normal("b", shape=4), observed=[0, 1, 1, 0])
    ...     bp.exact()
    Traceback (most recent call last):
    bayes_ppl.errors.NotConjugateError: No exact posterior: ...
    """


class ImproperPosteriorError(NotConjugateError):
    """The posterior has no finite mass, so no other route to it is tried."""


class ImpossibleEvidenceError(InputError):
    """The evidence has probability zero.

    Examples
    --------
    >>> coins = bp.BayesianNetwork({"a": ["H", "T"], "b": ["H", "T"]}, {}, {"a": [1, 0], "b": [0.5, 0.5]})
    >>> coins.marginals({"a": "T"})
    Traceback (most recent call last):
    bayes_ppl.errors.ImpossibleEvidenceError: ...
    """


class UnknownNameError(InputError, KeyError):
    """A variable, state, column or label does not exist."""

    # KeyError would print the message in quotes.
    __str__ = BaseException.__str__


def abridged(parts: Sequence[object], most: int = 12) -> str:
    """A list for a message: the first few parts, and how many more there are."""
    rest = f" and {len(parts) - most:,} more" if len(parts) > most else ""
    return ", ".join(map(str, parts[:most])) + rest


def listed_names(names: Iterable[object]) -> str:
    """Quoted names for a message."""
    return abridged([f"'{name}'" for name in names], 6)


def unknown_name(kind: str, name: object, known: Iterable[object]) -> UnknownNameError:
    """Build the error for a failed look-up, listing near matches or else the first known names."""
    by_text = {str(item).casefold(): item for item in known}
    near = get_close_matches(str(name).casefold(), by_text)
    listed = ", ".join(repr(by_text[text]) for text in near or list(by_text)[:10])
    if near:
        return UnknownNameError(f"Unknown {kind} {name!r}. Did you mean {listed}?")
    more = ", ..." if len(by_text) > 10 else ""
    return UnknownNameError(f"Unknown {kind} {name!r}. Known: {listed or 'none'}{more}.")
