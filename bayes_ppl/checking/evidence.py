"""Bayes factors from exact evidences."""

import warnings
from typing import Any

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import op_of, parameters
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.exact import ExactPosterior, exact
from bayes_ppl.tables import is_one_shot

# Their first parameter is the number of trials, which is part of the data.
_OUT_OF_TRIALS = ("binomial", "beta_binomial")


def bayes_factor(
    model: pm.Model | ExactPosterior,
    other_model: pm.Model | ExactPosterior,
    *,
    log: bool = False,
    data: Any = None,
) -> float:
    """The evidence of ``model`` over that of ``other_model``, or with ``log=True`` its natural logarithm.

    Both must be models of the same data, with proper priors. A point null is a model whose parameter is a
    number. ``data`` replaces the ``pm.Data`` of both, as in ``exact``.
    """
    if data is not None and (is_one_shot(data) or ExactPosterior in (type(model), type(other_model))):
        raise InputError("data= needs two models, and a table that can be read once for each.")
    first, second = (
        x if isinstance(x, ExactPosterior) else exact(x, data=data) for x in (model, other_model)
    )
    _require_same_data(first, second, is_shared=data is not None)
    if first.log_evidence == second.log_evidence == -np.inf:
        raise InputError("The data are impossible under both models, so they have no Bayes factor.")
    log_factor = first.log_evidence - second.log_evidence
    if log:
        return float(log_factor)
    if 700 < abs(log_factor) < np.inf:
        warnings.warn(
            f"The Bayes factor is exp({log_factor:.6g}), beyond a float; pass log=True.", stacklevel=2
        )
    with np.errstate(over="ignore"):
        return float(np.exp(log_factor))


def _require_same_data(first: ExactPosterior, second: ExactPosterior, is_shared: bool) -> None:
    for posterior in (first, second):
        if potentials := posterior.model.potentials:
            raise InputError(
                f"The potential '{potentials[0].name}' may hold data or leave the prior unnormalised, and "
                "either distorts a Bayes factor. Write it as an observed variable or a pm.Truncated prior."
            )
        if not (posterior.has_rows or is_shared):
            raise InputError(
                "A posterior that holds only statistics cannot show that its data are the other's. Pass both "
                "models with data=, or subtract their log_evidence."
            )
    ours, theirs = _outcomes(first), _outcomes(second)
    if len(ours) == len(theirs):
        # Variables may be renamed and listed in any order, but reordered rows may be other rows.
        ours, theirs = (sorted(parts, key=lambda rows: rows[:, 0].tobytes()) for parts in (ours, theirs))
        is_same = all(map(_match, ours, theirs))
    else:
        # One model has split its rows over several variables, perhaps by group.
        joined = (np.concatenate([np.empty((0, 3)), *parts]) for parts in (ours, theirs))
        is_same = _match(*(rows[np.lexsort(rows.T[::-1])] for rows in joined))
    if not is_same:
        raise InputError(
            f"A Bayes factor compares models of the same data, but the first has {_describe(first)} and the "
            f"second {_describe(second)}. Values, their order and numbers of trials must be equal, and both "
            "likelihoods discrete or both continuous."
        )


def _outcomes(posterior: ExactPosterior) -> list[Array]:
    """For each observed variable, rows of a value, whether it is a count, and its trials or NaN."""
    graph, tables = ModelView(posterior.model).graph, []
    for variable in posterior.model.observed_RVs:
        values, trials = posterior.observed[variable.name], np.nan
        if op_of(variable).name in _OUT_OF_TRIALS and not graph.sources(n := parameters(variable)[0]):
            trials = graph.value(n)
        columns = np.broadcast_arrays(values + 0.0, "float" not in variable.dtype, trials)
        rows = np.stack(columns, axis=-1).reshape(-1, 3)
        tables.append(rows[~np.isnan(rows[:, 0])])
    return tables


def _match(ours: Array, theirs: Array) -> bool:
    return ours.shape == theirs.shape and bool(np.all((ours == theirs) | np.isnan(ours + theirs)))


def _describe(posterior: ExactPosterior) -> str:
    listed = (
        f"{name} = {np.array2string(np.ravel(values), threshold=6, separator=', ')}"
        for name, values in posterior.observed.items()
    )
    return ", ".join(listed) or "no data"
