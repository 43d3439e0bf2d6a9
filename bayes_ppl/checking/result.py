"""The result of ``check``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval, chosen_names
from bayes_ppl.checking.display import MOST_PANELS, Judged, Verdict
from bayes_ppl.checking.statistics.comparison import poor_mixing
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution, Elementwise
from bayes_ppl.sampling.draws import Trace, count_divergences, labels_of
from bayes_ppl.sampling.histogram import modes_of
from bayes_ppl.sampling.summary import describe_draws

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

    from bayes_ppl.posterior.result import Posterior

MOST_LISTED = 10  # Of the variables that were left out.


def _marginal_mode(marginal: Distribution) -> Array:
    """The peak of each element's own density, which is what a histogram estimates."""
    if isinstance(marginal, Dirichlet):
        return marginal.marginals().mode()
    return Distribution.mode(marginal) if marginal.mode_kind == "joint" else marginal.mode()


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Judged):
    """Whether draws come from a model's posterior.

    Attributes
    ----------
    verdict, reason, remedies
        "agree", "disagree" or "inconclusive"; why; and what to do unless they agree.
    parameter, statistic
        What decided the verdict; for "agree", the closest call.
    method
        The reference's method, "gradient tests" where there is none, or None if nothing could be tested.
    unseen_shift
        The shift, in sds, that would have been caught nine times in ten in any linear combination of the
        parameters. Where they are too many for that, the ``reason`` says that it covers single ones.
    unseen_spread
        The same for the relative error of a parameter's sd.
    table
        A row for each element that was compared.
    left_out
        The reason for each variable of the model or the trace that was not tested.
    model, posterior, trace, draws
        The model, its reference or None, the trace as it came, and the compared variables in the model's
        order.
    """

    verdict: Verdict
    reason: str
    parameter: str | None
    statistic: str | None
    table: pd.DataFrame
    model: "pm.Model"
    posterior: "Posterior | None"
    trace: Trace
    draws: Mapping[str, DataArray]
    method: str | None
    unseen_shift: float
    unseen_spread: float
    remedies: list[str]
    left_out: Mapping[str, str]
    remarks: list[str]

    @property
    def divergences(self) -> int | None:
        """The number of divergent draws. They never decide the verdict.

        Returns
        -------
        int or None
            None if the trace does not record them.

        Examples
        --------
        >>> with pm.Model():
        ...     _ = pm.Normal("x")
        ...     draws = {"x": np.random.default_rng(0).normal(size=(4, 500))}
        ...     bp.check(trace={"posterior": draws, "sample_stats": {"diverging": [[True]]}}).divergences
        1
        """
        return count_divergences(self.trace)

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The summary of the draws, then the reference's values, then what the comparison found.

        Parameters
        ----------
        ci_prob, ci_kind
            The interval, by default as in ArviZ's ``rcParams``.

        Returns
        -------
        pandas.DataFrame
            A row for each element.

        Examples
        --------
        >>> with pm.Model() as model:
        ...     x = pm.Normal("x", 5, 1)
        >>> result = bp.check(model, {"x": np.random.default_rng(0).normal(5, 1, (4, 500))})
        >>> result.summary()[["exact_mean", "verdict"]]
           exact_mean verdict
        x         5.0   agree
        """
        interval = Interval.resolve(ci_prob, ci_kind)
        table = describe_draws(self.draws, interval)
        if self.posterior is not None:
            described = [self.posterior[name].describe(interval) for name in self.draws]
            for column in described[0]:
                table[f"exact_{column}"] = np.concatenate([np.ravel(part[column]) for part in described])
            table["exact_mode"] = self._exact_modes
        decided = ["ess_bulk", "ess_tail", *self.table.loc[:, "statistic":]]
        return table.assign(**{column: self.table[column].to_numpy() for column in decided})

    def plot(
        self,
        var_names: str | Sequence[str] | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
    ) -> "Figure":
        """Lay each density of the reference over its histogram, with both modes and intervals.

        Parameters
        ----------
        var_names
            Variables or single elements, such as ``"p[A]"``, or with ``"~z"`` all but these. By default at
            most twelve elements are drawn, always with those that decided the verdict.
        ci_prob, ci_kind
            The interval, by default as in ArviZ's ``rcParams``.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> with pm.Model() as model:
        ...     x = pm.Normal("x", 5, 1)
        >>> result = bp.check(model, {"x": np.random.default_rng(0).normal(5, 1, (4, 500))})
        >>> figure = result.plot()
        """
        from bayes_ppl.checking.panels import panels_of
        from bayes_ppl.plotting.overlay import plot_overlays

        interval = Interval.resolve(ci_prob, ci_kind)
        rows = np.array(self._telling_rows(MOST_PANELS) if var_names is None else self._rows_named(var_names))
        panels = []
        for name, span in self._spans():
            marginal = None if self.posterior is None else self.posterior[name]
            elements = rows[(rows >= span.start) & (rows < span.stop)] - span.start
            verdicts = self.table["verdict"].iloc[span.start : span.stop].tolist()
            panels += panels_of(
                self.draws[name], marginal, self._exact_modes[span], elements, verdicts, interval
            )
        shown = f" (showing {len(rows)} of {len(self.table):,})" if len(rows) < len(self.table) else ""
        legend = f"{100 * interval.prob:g}% {interval.kind.upper()}"
        return plot_overlays(panels, f"Verdict: {self.verdict}{shown}", legend, self._heading)

    def _telling_rows(self, most: int) -> list[int]:
        rows = super()._telling_rows(most)
        deciding = np.flatnonzero(self.table.index == self.parameter)[:1].tolist()
        return rows if set(deciding) <= set(rows) else sorted(rows[:-1] + deciding)

    @property
    def _heading(self) -> str:
        return "exact" if self.posterior is None or self.posterior.ess == np.inf else "reference"

    def _advice(self) -> list[str]:
        return self.remedies

    def _faults(self, overview: pd.DataFrame) -> Array:
        table = self.table
        mixing = poor_mixing(table, len(next(iter(self.draws.values()))))
        wrong = table["verdict"] == "disagree"
        marked = {
            ("mean", "sampled"): wrong & table["statistic"].isin(["mean", "value"]),
            ("sd", "sampled"): wrong & (table["statistic"] == "spread"),
            ("ESS", "bulk"): mixing["ess_bulk"],
            ("ESS", "tail"): mixing["ess_tail"],
            ("", "R-hat"): mixing["r_hat"],
            ("", "verdict"): wrong,
        }
        return np.column_stack(
            [marked.get(key, np.zeros(len(table), dtype=bool)) for key in overview.columns]
        )

    def _overview(self) -> pd.DataFrame:
        table = self.table
        mean, sd = (table[f"exact_{name}"].fillna(table[f"sampled_{name}"]) for name in ("mean", "sd"))
        with np.errstate(all="ignore"):
            digits = np.nan_to_num(3 + np.log10(np.abs(mean) / sd), posinf=0).clip(3, 14).astype(int)

        def located(values: Array) -> list[str]:
            return [f"{value:#.{n}g}".rstrip(".") for value, n in zip(values, digits, strict=True)]

        columns = {
            ("exact", "posterior"): [text for name in self.draws for text in self._families(name)],
            ("mean", "exact"): located(table["exact_mean"]),
            ("mean", "sampled"): located(table["sampled_mean"]),
            ("sd", "exact"): table["exact_sd"].map("{:.3g}".format).tolist(),
            ("sd", "sampled"): table["sampled_sd"].map("{:.3g}".format).tolist(),
            ("mode", "exact"): located(self._exact_modes),
            ("mode", "histogram"): located(self._sampled_modes),
            ("ESS", "bulk"): table["ess_bulk"].map("{:.0f}".format).tolist(),
            ("ESS", "tail"): table["ess_tail"].map("{:.0f}".format).tolist(),
            ("", "R-hat"): table["r_hat"].map("{:.3f}".format).tolist(),
            ("", "verdict"): table["verdict"].tolist(),
        }
        if not any(columns["exact", "posterior"]):
            del columns["exact", "posterior"]
        if self.posterior is None:
            columns = {key: values for key, values in columns.items() if "exact" not in key}
        return pd.DataFrame(columns, index=table.index).rename(columns={"exact": self._heading})

    def notes(self) -> list[str]:
        chains, length = next(iter(self.draws.values())).shape[:2]
        divergences = "" if self.divergences is None else f", {self.divergences} of them divergent"
        notes = [f"Sampled: {chains} x {length:,} draws{divergences}."]
        if self.posterior is None:
            notes.append(f"Reference: none{f'; {self.method} only' if self.method else ''}.")
        else:
            ess = self.posterior.ess
            worth = "" if ess == np.inf else f", worth {ess:,.0f} independent draws"
            notes.append(f"{self._heading.capitalize()}: {self.method}{worth}.")
            joint = [name for name in self.draws if self.posterior[name].mode_kind == "joint"]
            notes += [f"{name} ~ {self.posterior[name]!r}; rows show its marginals." for name in joint]
            if self.posterior.n_missing:
                notes.append(f"{self.posterior.n_missing:,} missing outcomes were left out.")
        if self.left_out:
            names = [f"{name} ({why})" for name, why in self.left_out.items()]
            more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
            notes.append(f"Left out: {', '.join(names[:MOST_LISTED])}{more}.")
        return notes + self.remarks

    @cached_property
    def _exact_modes(self) -> Array:
        if self.posterior is None:
            return np.full(len(self.table), np.nan)
        return np.concatenate([np.ravel(_marginal_mode(self.posterior[name])) for name in self.draws])

    @cached_property
    def _sampled_modes(self) -> Array:
        return np.concatenate([modes_of(variable) for variable in self.draws.values()])

    def _families(self, name: str) -> list[str]:
        """Each element's marginal by name, where it has one."""
        shape = self.draws[name].shape[2:]
        marginal: Distribution | None = None if self.posterior is None else self.posterior[name]
        marginal = marginal.marginals() if isinstance(marginal, Dirichlet) else marginal
        if not isinstance(marginal, Elementwise):
            return [""] * int(np.prod(shape))
        listed = (
            ", ".join(f"{values[at]:.6g}" for values in marginal.params.values()) for at in np.ndindex(shape)
        )
        return [f"{type(marginal).__name__}({text})" for text in listed]

    def _spans(self) -> Iterator[tuple[str, range]]:
        """Each variable's rows in the table."""
        start = 0
        for name, variable in self.draws.items():
            stop = start + len(labels_of(variable))
            yield name, range(start, stop)
            start = stop

    def _rows_named(self, names: str | Sequence[str]) -> list[int]:
        known = {label: range(row, row + 1) for row, label in enumerate(self.table.index)}
        known.update(self._spans())
        asked = [names] if isinstance(names, str) else list(names)
        excluded = {row for name in asked if name not in known for row in known.get(name[1:], ())}
        rows = {row for name in chosen_names(asked, list(known), list(self.draws)) for row in known[name]}
        rows -= excluded
        if not rows:
            return self._telling_rows(MOST_PANELS)
        # Leaving some out asks for no more panels than usual.
        return sorted(rows)[: None if known.keys() & set(asked) else MOST_PANELS]
