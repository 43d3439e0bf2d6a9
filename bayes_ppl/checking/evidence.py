"""Bayes factors, from the evidences of two references."""

import warnings

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.errors import InputError
from bayes_ppl.graph.nodes import op_of, parameters
from bayes_ppl.posterior.exact import reference
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.tables import Source, is_one_shot

# Their first parameter is the number of trials, which is part of the data.
_OUT_OF_TRIALS = ("binomial", "beta_binomial")
# The logarithm of nearly the largest float.
_LARGEST_EXPONENT = 700


class BayesFactor(float):
    """A number that also has the ``method`` behind it and its ``error``, on its own scale.

    The error is a standard error if either evidence rests on draws, and is then printed with it.
    """

    method: str
    error: float
    _is_exact: bool

    def __repr__(self) -> str:
        return (
            repr(float(self)) if self._is_exact else f"{float(self):.6g} ± {self.error:.2g} ({self.method})"
        )


def bayes_factor(
    model: pm.Model | Posterior,
    other_model: pm.Model | Posterior,
    *,
    log: bool = False,
    data: Source | None = None,
    random_seed: Seed = None,
) -> BayesFactor:
    """The evidence of ``model`` over that of ``other_model``.

    Parameters
    ----------
    model, other_model
        Models or posteriors of the same data, with proper priors. A point null is a model whose parameter is
        a number.
    log
        Whether to return the natural logarithm.
    data
        Replaces the ``pm.Data`` of both, as in ``exact``.
    random_seed
        Seeds the ``reference`` of a model that has no exact posterior.

    Returns
    -------
    BayesFactor
        A float, with its ``error`` and ``method``.

    Examples
    --------
    >>> with pm.Model() as biased:
    ...     heads = pm.Binomial("heads", 100, pm.Beta("p", 1, 1), observed=60)
    >>> with pm.Model() as fair:
    ...     heads = pm.Binomial("heads", 100, 0.5, observed=60)
    >>> factor = bp.bayes_factor(biased, fair)
    >>> round(factor, 3), factor.method
    (0.913, 'closed form')
    """
    if data is not None and (
        is_one_shot(data) or any(isinstance(x, Posterior) for x in (model, other_model))
    ):
        raise InputError("data= needs two models, and a table that can be read once for each.")
    rng = np.random.default_rng(random_seed)
    first, second = (x if isinstance(x, Posterior) else reference(x, data, rng) for x in (model, other_model))
    _require_same_data(first, second, is_shared=data is not None)
    if first.log_evidence == second.log_evidence == -np.inf:
        raise InputError("The data are impossible under both models, so they have no Bayes factor.")
    log_factor = first.log_evidence - second.log_evidence
    if not log and _LARGEST_EXPONENT < abs(log_factor) < np.inf:
        warnings.warn(
            f"The Bayes factor is exp({log_factor:.6g}), beyond a float; pass log=True.", stacklevel=2
        )
    with np.errstate(over="ignore"):
        factor = BayesFactor(log_factor if log else np.exp(log_factor))
    error = float(np.hypot(first.log_evidence_error, second.log_evidence_error))
    factor.error = error if log or not error else error * factor
    factor.method = " and ".join(dict.fromkeys([first.method, second.method]))
    factor._is_exact = first.ess == second.ess == np.inf
    return factor


def _require_same_data(first: Posterior, second: Posterior, is_shared: bool) -> None:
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


def _outcomes(posterior: Posterior) -> list[Array]:
    """For each observed variable, rows of a value, whether it is a count, and its trials or NaN."""
    graph, tables = posterior.view.graph, []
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


def _describe(posterior: Posterior) -> str:
    listed = (
        f"{name} = {np.array2string(np.ravel(values), threshold=6, separator=', ')}"
        for name, values in posterior.observed.items()
    )
    return ", ".join(listed) or "no data"
