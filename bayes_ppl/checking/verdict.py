"""``check``: do these draws come from this model's posterior?"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from xarray import DataArray

from bayes_ppl.arrays import Seed
from bayes_ppl.checking.deterministics import first_mismatch
from bayes_ppl.checking.display import Verdict
from bayes_ppl.checking.gradient import Untestable, untested, with_gradient_tests
from bayes_ppl.checking.reasons import Decision, Reasons, judged_table, poor_mixing
from bayes_ppl.checking.remedies import reparametrisations
from bayes_ppl.checking.result import CheckResult, reference_name
from bayes_ppl.checking.routes import Routes, both_routes
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED, Comparison, compare
from bayes_ppl.checking.statistics.significance import Finding
from bayes_ppl.errors import InputError, NotConjugateError
from bayes_ppl.model.view import ModelView
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.sampling.convergence import ENOUGH_ESS, keeping_diagnostics
from bayes_ppl.sampling.diagnostics import Diagnostics
from bayes_ppl.sampling.draws import Trace, count_divergences, labels_of, read_draws, was_interrupted
from bayes_ppl.tables import Source, is_chunked

GRADIENT_TESTS = "gradient tests"
# Enough to see a funnel or a ridge.
REMEDY_DRAWS = 500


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
        A PyMC model, or a posterior from ``exact``, ``reference``, ``update`` or ``load``.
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
    given = None if trace is None else read_draws(trace)
    with keeping_diagnostics() as known:
        routes = both_routes(model, data, trace, random_seed, sample_options)
    return judge(routes, given or read_draws(routes.trace), var_names, known, has_rows=not is_chunked(data))


def judge(
    routes: Routes,
    given: dict[str, DataArray],
    var_names: str | Sequence[str] | None,
    known: Mapping[str, Diagnostics],
    has_rows: bool = True,
) -> CheckResult:
    """The verdict on the draws ``given``. Unless ``has_rows``, the model lacks the data behind them."""
    view = None
    if routes.posterior is not None:
        view = routes.posterior._factorized.view
    elif has_rows:
        with suppress(NotConjugateError):
            view = ModelView(routes.model)
    chosen, first = Selection(routes.model, view, routes.posterior, given, var_names), routes.posterior
    routes = _corrected_by_draws(routes, chosen)
    posterior, remarks = routes.posterior, []
    if posterior is not first:
        view = view if posterior is not None or (first is not None and first.has_rows) else None
        chosen = Selection(routes.model, view, posterior, given, var_names)
        if posterior is not None:
            remarks.append(
                "The draws showed a peak that the first integral had missed, so it was done again."
            )
    draws = chosen.values(list(chosen.compared))
    is_whole = len(chosen.chains) == len(next(iter(chosen.compared.values())))
    known = known if is_whole else {}
    if posterior is None:
        comparison, obstacle = _without_reference(view, chosen, known)
        method = None if obstacle else GRADIENT_TESTS
    else:
        comparison, obstacle, method = compare(posterior, draws, known), "", posterior.method
    mismatches = _mismatches(view, chosen) if view else {}
    findings = [
        mismatches.get(label, x) for label, x in zip(comparison.table.index, comparison.findings, strict=True)
    ]
    comparison = replace(comparison, findings=findings)
    table = judged_table(comparison, can_agree=posterior is not None)
    shift, spread = _unseen_errors(comparison, routes.model)
    reasons = Reasons(
        comparison, table, "the model's gradient" if posterior is None else reference_name(posterior)
    )
    if mismatches:
        label, finding = next(iter(mismatches.items()))
        decision = Decision(
            "disagree", f"The trace does not follow the model: {finding.description}.", label, "value"
        )
    elif posterior is None:
        decision = _decide_without_reference(reasons, routes.refusal, obstacle)
    else:
        decision = reasons.disagreement() or reasons.doubt() or reasons.agreement(shift, spread)
    if was_interrupted(routes.trace):
        # The chains that finish first are those that met no hard region, so they cannot vouch for the run.
        verdict: Verdict = "inconclusive" if decision.verdict == "agree" else decision.verdict
        reason = f"The run was stopped before it finished, so these are not all its draws. {decision.reason}"
        decision = decision._replace(verdict=verdict, reason=reason)
    remedies = (
        [] if decision.verdict == "agree" else _remedies(routes, view, chosen, comparison, table, decision)
    )
    if chosen.recomputed:
        remarks.append(f"Recomputed from the trace's free variables: {', '.join(chosen.recomputed)}.")
    return CheckResult(
        *decision,
        table=table,
        model=routes.model,
        posterior=posterior,
        trace=routes.trace,
        draws=chosen.with_support(),
        method=method,
        unseen_shift=shift,
        unseen_spread=spread,
        remedies=remedies,
        left_out=chosen.left_out,
        remarks=remarks + comparison.notes,
    )


def _corrected_by_draws(routes: Routes, chosen: Selection) -> Routes:
    """Draws are never blamed for a peak that the reference missed: it is found again, or given up."""
    posterior = routes.posterior
    if posterior is None or chosen.lacking(posterior.parameters):
        return routes
    values = {name: np.concatenate(x) for name, x in chosen.values(posterior.parameters).items()}
    try:
        return routes._replace(posterior=posterior.checked_against(values))
    except NotConjugateError as error:
        return routes._replace(posterior=None, refusal=str(error))


def _without_reference(
    view: ModelView | None, chosen: Selection, known: Mapping[str, Diagnostics]
) -> tuple[Comparison, str]:
    """The gradient tests, or else the draws' own diagnostics and why there is no more."""
    labels = {name: labels_of(variable) for name, variable in chosen.compared.items()}
    comparison = untested(chosen.values(list(labels)), labels, known)
    if view is None:
        return comparison, "they need a plain model that holds all its rows"
    free = [rv.name for rv in view.model.free_RVs]
    if lacking := chosen.lacking(free):
        return comparison, f"they need draws of {', '.join(lacking)}"
    try:
        return with_gradient_tests(comparison, view, chosen.values(free)), ""
    except Untestable as obstacle:
        return comparison, str(obstacle)


def _decide_without_reference(reasons: Reasons, refusal: str, obstacle: str) -> Decision:
    if decision := reasons.disagreement():
        return decision
    held = (
        f"The gradient tests could not be run: {obstacle}."
        if obstacle
        else "The means, spreads, tails and dependence of the draws fit the model's gradient, but that "
        "cannot show a mode that was never visited."
    )
    ending = f"{held} There is no exact posterior or other reference to compare with. {refusal}"
    doubt = reasons.doubt("The chains mix poorly:")
    return doubt._replace(reason=f"{doubt.reason} {ending}") if doubt else Decision("inconclusive", ending)


def _mismatches(view: ModelView, chosen: Selection) -> dict[str, Finding]:
    """By label, the first element of each Deterministic that does not follow from the free variables."""
    found = {}
    for name in chosen.recomputed:
        deterministic = view.model[name]
        values = chosen.values([name, *(rv.name for rv in view.random_in([deterministic]))])
        if mismatch := first_mismatch(view, deterministic, values[name], values):
            label = labels_of(chosen.aligned(name))[mismatch[0]]
            text = f"a draw of {label} is not what the same draw's free variables give ({mismatch[1]})"
            found[label] = Finding("value", np.nan, 0.0, text)
    return found


def _unseen_errors(comparison: Comparison, model: pm.Model) -> tuple[float, float]:
    """The largest over the free variables, from which all else follows."""
    is_free = np.isin(comparison.variables, [rv.name for rv in model.free_RVs])
    rows = is_free if is_free.any() else ~is_free
    shift, spread = (
        np.fmax.reduce(comparison.table[x].to_numpy()[rows]) for x in ("unseen_shift", "unseen_spread")
    )
    return float(np.fmax(shift, comparison.combined_shift)), float(spread)


def _remedies(
    routes: Routes,
    view: ModelView | None,
    chosen: Selection,
    comparison: Comparison,
    table: pd.DataFrame,
    decision: Decision,
) -> list[str]:
    """From the most specific to the most general."""
    if decision.statistic == "value":
        return ["Check that the trace was made by this model, with these data."]
    posterior, remedies = routes.posterior, []
    is_unmixed = poor_mixing(table, comparison.chains).any(axis=1).to_numpy()
    troubled = set(np.array(comparison.variables)[is_unmixed | (table["verdict"] == "disagree")])
    if troubled and view:
        if posterior is not None:
            draws = posterior.draw_values(REMEDY_DRAWS, REFERENCE_SEED)
        else:
            draws = {name: np.concatenate(x) for name, x in chosen.values(list(chosen.compared)).items()}
        remedies += reparametrisations(view, troubled, {k: x.reshape(len(x), -1) for k, x in draws.items()})
    if divergences := count_divergences(routes.trace):
        remedies.append(f"Sample with a higher target_accept, such as 0.99: {divergences:,} draws diverged.")
    if was_interrupted(routes.trace):
        remedies.append("Let the run finish.")
    elif is_unmixed.any() and decision.verdict == "inconclusive":
        # Twice what is needed, since a low ESS is itself uncertain.
        factor = 2 * ENOUGH_ESS / np.nan_to_num(table[["ess_bulk", "ess_tail"]].to_numpy().min(), nan=1)
        if factor < 50:
            length = next(iter(chosen.compared.values())).shape[1]
            remedies.append(
                f"Take more draws: about {float(f'{max(factor, 2) * length:.2g}'):,.0f} in each chain."
            )
    if posterior is not None:
        remedies.append(
            f"Or skip the sampler: result.posterior.draw() gives independent draws of "
            f"{reference_name(posterior)}."
        )
        remedies[0] = remedies[0].replace("Or skip", "Skip")
    return remedies
