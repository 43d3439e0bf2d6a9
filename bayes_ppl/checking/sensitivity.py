"""How a conclusion moves with the prior, or with any other setting."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from inspect import signature
from itertools import pairwise
from math import isclose, isnan
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from bayes_ppl.errors import InputError
from bayes_ppl.progress import with_progress
from bayes_ppl.tables import format_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type _Point = tuple[Any, Any]  # A value and the quantity there.


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """A quantity or a decision over a range of values."""

    #: A row a value: ``value``, ``quantity`` and, given a threshold, whether it is ``above``.
    table: pd.DataFrame
    #: Where the conclusion changes: the crossing between two numbers, else the first value past it.
    flips: list[Any]
    threshold: float | None
    #: What the values and the quantity are called.
    labels: tuple[str, str]

    @property
    def reason(self) -> str:
        """The finding in one sentence.

        Returns
        -------
        str

        Examples
        --------
        >>> bp.sensitivity(lambda price: "buy" if price < 3 else "wait", [1, 2]).reason
        'The decision is buy at every value tried.'
        """
        results = self.table["quantity"]
        where = ", ".join(f"{flip:.6g}" if _is_number(flip) else str(flip) for flip in self.flips)
        if not _all_numbers(results):
            if self.flips:
                return f"The decision depends on the value chosen: it flips at {where}."
            return f"The decision is {results.iloc[0]} at every value tried."
        moves = f"The quantity ranges from {results.min():.6g} to {results.max():.6g}"
        if self.threshold is None:
            return f"{moves}."
        if self.flips:
            return f"{moves}, and the conclusion depends on the value: it flips at {where}."
        return f"{moves} and does not cross {self.threshold:g} at the values tried."

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The table.

        Parameters
        ----------
        ci_prob, ci_kind
            Ignored: the table has no intervals.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> bp.sensitivity(lambda prior: 2 / (2 + prior), [1, 4]).summary()["above"].tolist()
        [True, False]
        """
        return self.table.copy()

    def plot(self, ax: "Axes | None" = None, xlabel: str | None = None, ylabel: str | None = None) -> "Axes":
        """Draw the quantity against the values, with the threshold and the flips.

        Parameters
        ----------
        ax
            By default those of a new figure.
        xlabel, ylabel
            By default the names of the function's argument and of the function.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> bp.sensitivity(lambda prior: 2 / (2 + prior), [1, 4]).plot(ylabel="mean").get_xlabel()
        'prior'
        """
        from bayes_ppl.plotting.sensitivity import plot_sensitivity

        kinds = {name: float if _all_numbers(self.table[name]) else str for name in ("value", "quantity")}
        table = self.table.sort_values("value") if kinds["value"] is float else self.table
        values, results = (list(map(kind, table[name])) for name, kind in kinds.items())
        labels = xlabel or self.labels[0], ylabel or self.labels[1]
        flips = list(map(kinds["value"], self.flips))
        return plot_sensitivity(values, results, self.threshold, flips, labels, ax)

    def __repr__(self) -> str:
        return f"{self.reason}\n{format_table(self.table, index=False, digits=6)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.reason)}</p>{self.table.to_html(index=False)}"


def sensitivity(
    quantity: Callable[[Any], Any], over: Iterable[Any] | Mapping[Any, Any], threshold: float | None = 0.5
) -> Sensitivity:
    """Evaluate ``quantity(value)`` for each value in ``over``, and find where the conclusion flips.

    A number flips where it crosses ``threshold``; anything else, such as the name of a winner, flips
    where it changes. Between numeric values, the flip is located by further calls. Other values (pairs
    of parameters, or a mapping from names to priors) are taken in the order given.

    Parameters
    ----------
    quantity
        A function of one value that returns a number or a decision.
    over
        The values to try, or a mapping from names to values.
    threshold
        Where a number flips; None to look for no flip.

    Returns
    -------
    Sensitivity
        With a ``table``, the ``flips`` and a ``reason``.

    Examples
    --------
    >>> bp.sensitivity(lambda prior: 2 / (2 + prior), [1, 4]).reason
    'The quantity ranges from 0.333333 to 0.666667, and the conclusion depends on the value: it flips at 2.'
    """
    if not isinstance(over, Iterable) or isinstance(over, str) or not callable(quantity):
        raise InputError("sensitivity needs a function of one value, and over= a list of values to try.")
    if threshold is not None and (not _is_number(threshold) or isnan(threshold)):
        raise InputError(f"threshold must be a number or None, got {threshold!r}.")
    values = list(over.values() if isinstance(over, Mapping) else over)
    if not values:
        raise InputError("over holds no values to try.")
    names = list(over) if isinstance(over, Mapping) else values
    results = [_evaluate(quantity, value) for value in with_progress(values, "Sensitivity", len(values))]
    table = pd.DataFrame({"value": pd.Series(names), "quantity": pd.Series(results)})
    labels = _labels(quantity, "quantity" if _all_numbers(results) else "decision")
    points = list(zip(names, results, strict=True))
    if _all_numbers(names):
        points.sort(key=lambda point: point[0])
    if _all_numbers(results):
        if threshold is None:
            return Sensitivity(table, [], None, labels)
        # A quantity that equals the threshold up to rounding is on neither side.
        tied = [isclose(result, threshold, rel_tol=1e-9) for result in results]
        table["above"] = (table["quantity"] > threshold) & ~np.array(tied)
        points = [point for point in points if not isclose(point[1], threshold, rel_tol=1e-9)]
    else:
        threshold = None
    search = _FlipSearch(quantity, threshold, refine=_all_numbers(names) and names is values)
    return Sensitivity(table, search.flips(points), threshold, labels)


def _labels(quantity: Callable[[Any], Any], unnamed: str) -> tuple[str, str]:
    """The names of a function's argument and of the function, as words."""
    argument, name = "value", getattr(quantity, "__name__", "<lambda>")
    with suppress(ValueError, TypeError):  # Some built-in functions have no signature.
        argument = next(iter(signature(quantity).parameters), argument)
    return argument.replace("_", " "), unnamed if name == "<lambda>" else name.replace("_", " ")


@dataclass(frozen=True)
class _FlipSearch:
    quantity: Callable[[Any], Any]
    #: None if the quantity is itself the decision.
    threshold: float | None
    #: Whether there are values between those given.
    refine: bool

    def flips(self, points: list[_Point]) -> list[Any]:
        changes = [pair for pair in pairwise(points) if self._side(pair[0][1]) != self._side(pair[1][1])]
        return [self._locate(*pair) if self.refine else pair[1][0] for pair in changes]

    def _side(self, result: Any) -> Any:
        return result if self.threshold is None else result > self.threshold

    def _locate(self, before: _Point, after: _Point) -> Any:
        try:
            return self._crossing(before, after)
        except (TypeError, ValueError, LookupError):
            if not (isinstance(before[0], Integral) and isinstance(after[0], Integral)):
                raise
            return after[0]  # The quantity takes whole numbers only.

    def _crossing(self, before: _Point, after: _Point) -> float:
        # The ends are not evaluated again: a simulated quantity might then fail to cross.
        known = dict([before, after])

        def excess(value: float) -> float:
            result = known[value] if value in known else _evaluate(self.quantity, value)
            if self.threshold is None:
                return 1 if result == before[1] else -1
            return result - self.threshold

        return brentq(excess, before[0], after[0], xtol=1e-12 * (after[0] - before[0]), rtol=1e-8)


def _evaluate(quantity: Callable[[Any], Any], value: Any) -> Any:
    result = quantity(value)
    if hasattr(result, "shape") and np.size(result) == 1:
        result = np.asarray(result).item()
    if result is None or hasattr(result, "shape") or (_is_number(result) and isnan(result)):
        raise InputError(
            f"quantity must return one number or one decision, but for {value!r} gave {result!r}."
        )
    return result


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _all_numbers(values: Iterable[Any]) -> bool:
    return all(map(_is_number, values))
