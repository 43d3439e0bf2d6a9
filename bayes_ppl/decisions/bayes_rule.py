"""Bayes' rule over named hypotheses."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImpossibleEvidenceError, InputError, unknown_name

type ByHypothesis = Mapping[Any, Any] | pd.Series

# Probabilities typed to two places, such as three of 0.33, miss a total of 1 by this much.
_ROUNDING = 0.01 + 1e-12


def bayes_rule(
    prior: ByHypothesis, likelihood: ByHypothesis | pd.DataFrame | Iterable[ByHypothesis], *more: ByHypothesis
) -> pd.DataFrame:
    """Weigh hypotheses by evidence.

    Parameters
    ----------
    prior : mapping or Series
        The probability of each hypothesis.
    likelihood : mapping, Series, DataFrame or list of mappings
        The probability (or density) of the evidence under each hypothesis. Several pieces must be
        independent given the hypothesis; a mapping may hold a list of them for each.
    *more : mapping or Series
        Further pieces of evidence.

    Returns
    -------
    DataFrame
        The prior, likelihood, joint, marginal and posterior of each hypothesis. The posterior and
        ``attrs["log_marginal"]`` stay right where the other columns underflow to zero.

    Examples
    --------
    >>> table = bp.bayes_rule({"ill": 0.01, "well": 0.99}, {"ill": 0.9, "well": 0.05})
    >>> table["posterior"].round(3).to_dict()
    {'ill': 0.154, 'well': 0.846}
    """
    hypotheses = list(_as_dict(prior, "prior"))
    probabilities = _prior_probabilities(prior, hypotheses)
    pieces = [*_split(likelihood, hypotheses), *more]
    with np.errstate(divide="ignore", over="ignore"):
        log_likelihood = np.zeros(len(hypotheses))
        for piece in pieces:
            log_likelihood += np.log(_values(piece, hypotheses, "likelihood")).sum(axis=1)
        log_joint = np.log(probabilities) + log_likelihood
        if np.isneginf(log_joint).all():
            raise ImpossibleEvidenceError(
                "The evidence has probability zero under every possible hypothesis."
            )
        log_marginal = float(logsumexp(log_joint))
        columns = {
            "prior": probabilities,
            "likelihood": np.exp(log_likelihood),
            "joint": np.exp(log_joint),
            "marginal": np.exp(log_marginal),
            "posterior": softmax(log_joint),
        }
    table = pd.DataFrame(columns, pd.Index(hypotheses, name="hypothesis", tupleize_cols=False))
    table.attrs["log_marginal"] = log_marginal
    return table


def _prior_probabilities(prior: ByHypothesis, hypotheses: list[Any]) -> Array:
    values = _values(prior, hypotheses, "prior")
    if values.shape[1] != 1:
        raise InputError("The prior needs one probability for each hypothesis.")
    if abs(values.sum() - 1) > _ROUNDING:
        raise InputError(f"The prior must sum to 1, but sums to {values.sum():g}. Is a hypothesis missing?")
    return values[:, 0] / values.sum()


def _split(likelihood: Any, hypotheses: list[Any]) -> Iterable[Any]:
    """The pieces of evidence, each by hypothesis."""
    if isinstance(likelihood, pd.DataFrame):
        by_row, by_column = (set(axis) == set(hypotheses) for axis in likelihood.axes)
        if by_row and by_column:
            raise InputError("Both axes of the likelihood name the hypotheses. Pass a list of mappings.")
        return [piece for _, piece in (likelihood.items() if by_row else likelihood.iterrows())]
    is_one = isinstance(likelihood, Mapping | pd.Series) or not isinstance(likelihood, Iterable)
    return [likelihood] if is_one else likelihood


def _as_dict(given: object, what: str) -> dict[Any, Any]:
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"The {what} must map each hypothesis to a number, got {type(given).__name__}.")
    by_name = dict(given.items())
    if len(by_name) != len(given) or not by_name:
        raise InputError(f"The {what} must name each hypothesis once.")
    return by_name


def _values(given: ByHypothesis, hypotheses: list[Any], what: str) -> Array:
    """Validated numbers, a row for each hypothesis."""
    by_name = _as_dict(given, what)
    for name in by_name.keys() - hypotheses:
        raise unknown_name("hypothesis", name, hypotheses)
    try:
        values = np.array([by_name[name] for name in hypotheses], float).reshape(len(hypotheses), -1)
    except KeyError as error:
        raise InputError(f"The {what} has no value for the hypothesis {error}.") from None
    except (TypeError, ValueError):
        raise InputError(f"The {what} must hold numbers, equally many for each hypothesis.") from None
    bad = ~np.isfinite(values) | (values < 0)
    if bad.any():
        name = hypotheses[bad.any(axis=1).argmax()]
        raise InputError(f"The {what} of {name!r} must be finite and not negative, got {values[bad][0]:g}.")
    return values
