"""The errors that bayes_ppl raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class BayesPPLError(Exception):
    """Base of every error raised by bayes_ppl."""


class InputError(BayesPPLError, ValueError):
    """An argument, table or file is not valid."""


class NotConjugateError(BayesPPLError):
    """The model has no exact posterior that bayes_ppl can vouch for."""


class ImpossibleEvidenceError(InputError):
    """The evidence has probability zero."""


class UnknownNameError(InputError, KeyError):
    """A variable, state, column or label does not exist."""

    # KeyError would print the message in quotes.
    __str__ = BaseException.__str__


def unknown_name(kind: str, name: object, known: Iterable[object]) -> UnknownNameError:
    """Build the error for a failed look-up, listing near matches or else the first known names."""
    by_text = {str(item).casefold(): item for item in known}
    near = get_close_matches(str(name).casefold(), by_text)
    listed = ", ".join(repr(by_text[text]) for text in near or list(by_text)[:10])
    if near:
        return UnknownNameError(f"Unknown {kind} {name!r}. Did you mean {listed}?")
    more = ", ..." if len(by_text) > 10 else ""
    return UnknownNameError(f"Unknown {kind} {name!r}. Known: {listed or 'none'}{more}.")
