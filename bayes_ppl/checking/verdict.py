"""``check``: do these draws come from this model's posterior?"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pymc as pm
from xarray import DataArray, DataTree

from bayes_ppl.arrays import Seed
from bayes_ppl.checking.deterministics import find_mismatch
from bayes_ppl.checking.gradient import compare_with_gradient
from bayes_ppl.checking.reasons import Decision, Reasons, of_stopped_run, reference_name
from bayes_ppl.checking.remedies import find_remedies
from bayes_ppl.checking.result import CheckResult
from bayes_ppl.checking.routes import Routes, both_routes
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import Comparison, compare
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.bambi import in_bambi_terms
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.bambi_traces import read_draws_for
from bayes_ppl.sampling.convergence import Diagnostics, keeping_diagnostics
from bayes_ppl.sampling.draws import Trace, read_draws, was_interrupted
from bayes_ppl.tables import Source, is_chunked


def check(
    model: pm.Model | Posterior | None = None,
    trace: Trace | None = None,
    *,
    data: Source | None = None,
    var_names: str | Sequence[str] | None = None,
    random_seed: Seed = None,
    **sample_options: Any,
) -> CheckResult:
    """Judge whether draws come from a model's posterior.

    The draws are held against the model's ``reference``: its exact posterior, or else independent weighted
    draws. Where there is neither, they are tested against the gradient of the log density.

    Parameters
    ----------
    model
        A PyMC or Bambi model, or a posterior from ``exact``, ``reference``, ``update`` or ``load``.
    trace
        Anyone's draws: a ``DataTree``, or a dict of (chain, draw, ...) arrays. By default the model is
        sampled.
    data
        Replaces the model's data for both the reference and the sampler, as in ``exact``. Chunks are read
        once.
    var_names
        Compare only these variables, or with ``"~z"`` all but these. By default the trace must hold every
        free variable.
    random_seed
        Seeds the sampler. The verdict on a given trace is always the same.
    sample_options
        Passed to ``sample``: ``draws``, ``chains``, ``target_accept`` and so on.

    Returns
    -------
    CheckResult
        Its ``verdict`` is "agree", "disagree" or "inconclusive"; ``reason`` and ``remedies`` say more.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     heads = pm.Binomial("heads", 3, pm.Beta("p", 1, 1), observed=2)
    >>> rng = np.random.default_rng(0)
    >>> bp.check(model, {"p": rng.beta(3, 2, (4, 1000))}).verdict
    'agree'
    >>> bp.check(model, {"p": rng.beta(6, 4, (4, 1000))}).reason
    'The draws differ from the exact posterior: the spread of p is too narrow ...'
    """
    if trace is not None and sample_options:
        raise InputError(
            f"A trace is given, so nothing is sampled and {list(sample_options)} would do nothing."
        )
    if trace is not None:
        read_draws(trace)  # A bad trace is refused before any time goes into the reference.
    with keeping_diagnostics() as known:
        routes = both_routes(model, data, trace, random_seed, sample_options)
    given = read_draws_for(routes.model, routes.trace)
    if trace is None:
        in_bambi_terms(cast(DataTree, routes.trace), routes.model)
    return judge(routes, given, var_names, known, has_rows=not is_chunked(data))


def judge(
    routes: Routes,
    given: dict[str, DataArray],
    var_names: str | Sequence[str] | None,
    known: Mapping[str, Diagnostics],
    has_rows: bool = True,
) -> CheckResult:
    """The verdict on the draws ``given``. Unless ``has_rows``, the model lacks the data behind them."""
    first, view = routes.posterior, _view_of(routes, has_rows)
    chosen = Selection(routes.model, view, first, given, var_names)
    routes, remarks = _corrected_by_draws(routes, chosen), []
    if (posterior := routes.posterior) is not first:
        view = _view_of(routes, has_rows and first is not None and first.has_rows)
        chosen = Selection(routes.model, view, posterior, given, var_names)
        if posterior is not None:
            remarks.append(
                "The draws showed a peak that the first integral had missed, so it was done again."
            )
    known = {} if chosen.has_copies else known
    if posterior is None:
        comparison, obstacle = compare_with_gradient(view, chosen, known)
        method = None if obstacle else "gradient tests"
    else:
        comparison = compare(posterior, chosen.values(list(chosen.compared)), chosen.parameters, known)
        method, obstacle = posterior.method, ""
    mismatches = dict(x for name in chosen.recomputed if view and (x := find_mismatch(view, chosen, name)))
    if chosen.recomputed:
        remarks.append(f"Recomputed from the trace's free variables: {', '.join(chosen.recomputed)}.")
    comparison.findings = list(map(mismatches.get, comparison.labels, comparison.findings))
    unseen = _unseen_errors(comparison, chosen.parameters)
    reasons = Reasons(comparison, reference_name(posterior))
    if mismatches:  # The plainest cause of all.
        label, finding = next(iter(mismatches.items()))
        decision = Decision(
            "disagree", f"The trace does not follow the model: {finding.description}.", label, "value"
        )
    elif posterior is None:
        decision = reasons.disagreement() or reasons.without_reference(routes.refusal, obstacle)
    else:
        decision = reasons.disagreement() or reasons.doubt() or reasons.agreement(*unseen)
    if was_interrupted(routes.trace):
        decision = of_stopped_run(decision)
    return CheckResult(
        *decision,
        table=comparison.table(),
        model=routes.model,
        posterior=posterior,
        trace=routes.trace,
        draws=chosen.with_support(),
        method=method,
        unseen_shift=unseen[0],
        unseen_spread=unseen[1],
        remedies=[]
        if decision.verdict == "agree"
        else find_remedies(routes, view, chosen, comparison, decision),
        left_out=chosen.left_out,
        remarks=remarks + comparison.notes,
    )


def _view_of(routes: Routes, has_rows: bool) -> ModelView | None:
    if routes.posterior is not None:
        return routes.posterior.view
    with suppress(NotConjugateError):
        return ModelView(routes.model) if has_rows else None
    return None


def _corrected_by_draws(routes: Routes, chosen: Selection) -> Routes:
    """Draws are never blamed for a peak that the reference missed: it is found again, or given up."""
    posterior = routes.posterior
    if posterior is None:
        return routes
    held = [name for name in posterior.parameters if not chosen.lacking([name])]
    values = {name: np.concatenate(x) for name, x in chosen.values(held).items()}
    try:
        return routes._replace(posterior=posterior.checked_against(values))
    except NotConjugateError as error:
        return routes._replace(posterior=None, refusal=str(error))


def _unseen_errors(comparison: Comparison, parameters: list[str]) -> tuple[float, float]:
    """The largest over the parameters, from which all else follows."""
    rows = [row for name in parameters for row in comparison.rows.get(name, ())] or slice(None)
    shift, spread = (np.fmax.reduce(comparison.columns[x][rows]) for x in ("unseen_shift", "unseen_spread"))
    return float(np.fmax(shift, comparison.combined_shift)), float(spread)
