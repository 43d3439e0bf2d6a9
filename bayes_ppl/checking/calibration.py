"""``calibrate``: simulation-based calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
from xarray import Dataset, DataTree

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.arviz_conventions import Interval, element_labels
from bayes_ppl.checking.display import MOST_PANELS, Judged, Verdict
from bayes_ppl.checking.ranks import BATCH, LIKELIHOOD, Inference, Ranker, Simulation, rank_all
from bayes_ppl.checking.statistics.marginals import VariableDraws, compare_marginal
from bayes_ppl.checking.statistics.significance import LEVEL, Finding
from bayes_ppl.conjugate.distributions import Beta
from bayes_ppl.errors import InputError, NotConjugateError, unknown_name
from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.model.simulation import MOST_VALUES, simulate
from bayes_ppl.model.view import given_model
from bayes_ppl.posterior.exact import exact
from bayes_ppl.posterior.result import Posterior
from bayes_ppl.progress import with_progress

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from distributed import Client

FEWEST_SIMULATIONS = 20
MOST_FAILURES = 0.05  # The share of simulations that may have no posterior.


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Judged):
    """The group ``prior_sbc`` of ``ranks`` has the rank, from 0 to 1, of each true value in its posterior.

    ``failures`` gives the reason for each simulation that had no posterior.
    """

    verdict: Verdict
    reason: str
    table: pd.DataFrame
    ranks: DataTree
    method: str
    failures: list[str]

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The table, with how often each equal-tailed interval held the true value.

        Parameters
        ----------
        ci_prob
            The mass of the interval, by default as in ArviZ's ``rcParams``.
        ci_kind
            Ignored: ranks give equal-tailed intervals only.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> with pm.Model() as model:
        ...     heads = pm.Binomial("heads", 3, pm.Beta("p", 1, 1), observed=2)
        >>> bp.calibrate(model, 20, random_seed=0).summary(0.5).columns[1]
        'eti50_coverage'
        """
        interval = Interval.resolve(ci_prob, "eti")
        covered = np.abs(self.ranks["prior_sbc"]["rank"].to_numpy()[0] - 0.5) < interval.prob / 2
        table = self.table.copy()
        table.insert(1, interval.columns[0].replace("_lb", "_coverage"), covered.mean(axis=0))
        return table

    def plot(self, **options: Any) -> "PlotCollection":
        """ArviZ's ``plot_ecdf_pit`` of at most twelve rows, each titled with its verdict and p in the table.

        The curve of a calibrated row stays near zero.

        Parameters
        ----------
        options
            Passed to ArviZ.

        Returns
        -------
        arviz_plots.PlotCollection

        Examples
        --------
        >>> with pm.Model() as model:
        ...     heads = pm.Binomial("heads", 3, pm.Beta("p", 1, 1), observed=2)
        >>> plots = bp.calibrate(model, 20, random_seed=0).plot()
        """
        from arviz_plots import plot_ecdf_pit

        from bayes_ppl.plotting.style import styled

        ranks, named = self.ranks["prior_sbc"]["rank"], {}
        for position in self._telling_rows(MOST_PANELS):
            row = self.table.iloc[position]
            title = f"{row.name}: {row.verdict}, p = {row.p_value:.3g}".replace("/", "|")
            named[title] = ranks.isel(parameter=position, drop=True)
        # ArviZ's own test of uniformity is uncorrected for the number of rows, and would tell another story.
        visuals = {"p_value_text": False, "suspicious_points": False, "remove_axis": False}
        labels = {"xlabel": {"text": "rank of the true value"}, "ylabel": {"text": "excess share below"}}
        options["visuals"] = visuals | labels | options.get("visuals", {})
        with styled(literal=True):
            return plot_ecdf_pit(DataTree.from_dict({"prior_sbc": Dataset(named)}), **options)

    def _overview(self) -> pd.DataFrame:
        return self.summary().map(lambda value: f"{value:.3g}" if isinstance(value, float) else value)

    def notes(self) -> list[str]:
        failed = f"; {len(self.failures)} more had no posterior" if self.failures else ""
        return [f"{self.ranks['prior_sbc'].sizes['draw']:,} simulations, fitted by {self.method}{failed}."]


def calibrate(
    model: pm.Model | Posterior | None = None,
    simulations: int | None = None,
    *,
    method: str | Inference | None = None,
    client: "Client | None" = None,
    random_seed: Seed = None,
    **sample_options: Any,
) -> Calibration:
    """Draw parameters from the prior and data from them, fit, and test that the true values rank uniformly.

    Parameters
    ----------
    model
        A PyMC model, or a posterior, whose model is used.
    simulations
        By default 1,000 for a closed form and 200 otherwise.
    method
        "exact", "sample", or your own ``infer(outcomes, random_seed)``, which gets the simulated data by
        observed variable and returns draws or an exact posterior. By default "exact" where that is possible.
    client
        A ``dask.distributed.Client`` to spread the fits over. The result is the same as without it.
    sample_options
        For "sample": ``draws``, ``tune``, ``chains``, ``target_accept`` and so on.

    Returns
    -------
    Calibration
        With a ``verdict``, its ``reason``, a ``table`` and the ``ranks``.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     heads = pm.Binomial("heads", 3, pm.Beta("p", 1, 1), observed=2)
    >>> bp.calibrate(model, 100, random_seed=0).verdict
    'agree'
    """
    model = given_model(model)
    method, posterior = _resolve(model, method, sample_options)
    usual = 1000 if posterior is not None and posterior.method == "closed form" else 200
    count = usual if simulations is None else simulations
    if not isinstance(count, int | np.integer) or count < FEWEST_SIMULATIONS:
        raise InputError(
            f"simulations must be a whole number of at least {FEWEST_SIMULATIONS}, got {count!r}."
        )
    cases = _simulate(model, count, np.random.default_rng(random_seed))
    if client is None:
        ranker, batches = Ranker(model, posterior or method, sample_options), list(batched(cases, BATCH))
        results = [result for batch in with_progress(batches, "Calibrating") for result in ranker(batch)]
    else:
        # Each task prepares the model anew, so there is one for each worker.
        shares = batched(cases, -(-count // max(1, len(client.nthreads()))))
        futures = [
            client.submit(rank_all, share, model, method, sample_options, pure=False) for share in shares
        ]
        results = [result for part in client.gather(futures) for result in part]
    name = method if isinstance(method, str) else getattr(method, "__name__", "a function")
    return _judge(model, results, name)


def _resolve(
    model: pm.Model, method: str | Inference | None, options: Mapping[str, Any]
) -> tuple[str | Inference, Posterior | None]:
    """The method and, if that is "exact", the posterior."""
    if not model.free_RVs:
        raise InputError("The model has no unknowns, so there is no inference to calibrate.")
    if not callable(method) and method not in (None, "exact", "sample"):
        raise unknown_name("method", method, ("exact", "sample"))
    if options and method not in (None, "sample"):
        raise InputError(f"{list(options)} are options of method='sample'.")
    if callable(method) or method == "sample" or options:
        return method or "sample", None
    try:
        return "exact", exact(model)
    except NotConjugateError:
        if method == "exact":
            raise
        return "sample", None


def _simulate(model: pm.Model, count: int, rng: np.random.Generator) -> list[Simulation]:
    size = sum(int(np.prod(StaticEvaluator().shape(rv))) for rv in model.basic_RVs)
    if size * count > MOST_VALUES:
        raise InputError(
            f"{count:,} simulations of {size:,} values exceed the limit of {MOST_VALUES:,} values. "
            "Calibrate the model on fewer rows."
        )
    drawn = simulate(model, model.basic_RVs, {}, count, rng)
    seeds = rng.integers(2**63, size=count).tolist()
    return [
        Simulation({name: np.asarray(values[i]) for name, values in drawn.items()}, seeds[i])
        for i in range(count)
    ]


def _judge(model: pm.Model, results: Sequence[dict[str, Array] | str], method: str) -> Calibration:
    failures = [result for result in results if isinstance(result, str)]
    found = [result for result in results if not isinstance(result, str)]
    if len(found) < FEWEST_SIMULATIONS // 2:
        raise InputError(f"Only {len(found)} of {len(results)} simulations had a posterior. {failures[0]}")
    labels = [
        label
        for name, ranks in found[0].items()
        for label in element_labels(name, ranks.shape, model.named_vars_to_dims.get(name, ()), model.coords)
    ]
    ranks = np.array([np.concatenate([np.ravel(part) for part in result.values()]) for result in found])[None]
    table, findings = _test_uniformity(ranks, labels)
    group = Dataset({"rank": (("chain", "draw", "parameter"), ranks)}, {"parameter": labels})
    verdict, reason = _decide(table, findings, failures, len(results))
    return Calibration(verdict, reason, table, DataTree.from_dict({"prior_sbc": group}), method, failures)


def _test_uniformity(ranks: Array, labels: list[str]) -> tuple[pd.DataFrame, list[Finding]]:
    """Right ranks are independent draws from a uniform distribution, and are tested as any draws are."""
    uniform = Beta(np.ones(len(labels)), 1)
    tests = compare_marginal(VariableDraws(ranks, uniform, labels), None, len(labels))
    findings = tests.findings(labels)
    table = pd.DataFrame(
        {
            "mean_rank": ranks.mean(axis=(0, 1)),
            "statistic": [finding.statistic for finding in findings],
            "z": [finding.z for finding in findings],
            "p_value": [finding.p for finding in findings],
            "unseen_shift": tests.unseen_shift,
        },
        index=labels,
    )
    passing = np.where(table["unseen_shift"] < 1, "agree", "inconclusive")
    return table.assign(verdict=np.where(table["p_value"] < LEVEL, "disagree", passing)), findings


def _decide(
    table: pd.DataFrame, findings: list[Finding], failures: list[str], count: int
) -> tuple[Verdict, str]:
    if (wrong := np.flatnonzero(table["verdict"] == "disagree")).size:
        # A wrong parameter moves the likelihood too, and says more.
        row = max(wrong, key=lambda row: (table.index[row] != LIKELIHOOD, findings[row].strength))
        return "disagree", f"The inference is miscalibrated: {_fault(table.index[row], findings[row])}."
    unseen, ending = table["unseen_shift"].max(), "could have gone unseen."
    if len(failures) > MOST_FAILURES * count:
        return "inconclusive", f"{len(failures)} of {count} simulations had no posterior. {failures[0]}"
    if (table["verdict"] == "inconclusive").any():
        return "inconclusive", f"{count} simulations are too few: a bias of {unseen:.2g} sd {ending}"
    return "agree", f"The true values rank uniformly; a bias under {unseen:.2g} sd {ending}"


def _fault(label: str, finding: Finding) -> str:
    if label == LIKELIHOOD:
        return "the likelihood at the true values ranks unevenly, as when data or dependence are ignored"
    if finding.statistic == "mean":
        return f"the posterior of {label} is too {'low' if finding.z > 0 else 'high'}"
    if finding.statistic == "spread":
        return f"the posterior of {label} is too {'narrow' if finding.z > 0 else 'wide'}"
    if finding.statistic.endswith("quantile"):
        how = "often" if finding.z > 0 else "rarely"
        return f"the true {label} lies below its posterior's {finding.statistic} too {how}"
    return f"a true value of {label} lies impossibly far out in its posterior"
