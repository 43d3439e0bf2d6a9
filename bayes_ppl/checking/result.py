"""The result of ``check``."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from xarray import DataArray

from bayes_ppl.arrays import Array
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.checking.display import Judged, Verdict
from bayes_ppl.checking.panels import marginal_mode, panels_of
from bayes_ppl.conjugate.distributions import Dirichlet, Distribution, Elementwise
from bayes_ppl.errors import unknown_name
from bayes_ppl.sampling.draws import Trace, count_divergences, labels_of
from bayes_ppl.sampling.summary import describe_draws, modes_of

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

    from bayes_ppl.posterior.exact import ExactPosterior

MOST_PANELS = 12


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult(Judged):
    """Whether draws agree with the exact posterior.

    ``parameter`` and ``statistic`` decided the verdict; for "agree" they were the closest call.
    ``posterior`` is None if the model has no exact posterior. ``trace`` is as it was given or sampled, and
    ``draws`` holds the variables that were compared, in the model's order.
    """

    verdict: Verdict
    reason: str
    parameter: str | None
    statistic: str | None
    table: pd.DataFrame
    model: "pm.Model"
    posterior: "ExactPosterior | None"
    trace: Trace
    draws: Mapping[str, DataArray]

    @property
    def divergences(self) -> int | None:
        """None if the trace does not record them. They never decide the verdict."""
        return count_divergences(self.trace)

    @property
    def unseen_shift(self) -> float:
        """The shift, in posterior sds, that would have been caught nine times in ten in any parameter."""
        return float(self.table["unseen_shift"].max(skipna=False))

    @property
    def unseen_spread(self) -> float:
        """The same for the relative error of an sd."""
        return float(self.table["unseen_spread"].max(skipna=False))

    def summary(self, ci_prob: float | None = None, ci_kind: str | None = None) -> pd.DataFrame:
        """The summary of the draws, then the exact values, then what the comparison found."""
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
        """Lay each exact density over its histogram, with both modes and intervals.

        ``var_names`` takes variables or single elements, such as ``"p[A]"``. By default at most twelve
        elements are drawn, always with those that decided the verdict.
        """
        from bayes_ppl.plotting.overlay import plot_overlays

        interval = Interval.resolve(ci_prob, ci_kind)
        rows = np.array(self.telling_rows(MOST_PANELS) if var_names is None else self._rows_named(var_names))
        panels = []
        for name, span in self._spans():
            marginal = None if self.posterior is None else self.posterior[name]
            elements = rows[(rows >= span.start) & (rows < span.stop)] - span.start
            verdicts = self.table["verdict"].iloc[span.start : span.stop].tolist()
            panels += panels_of(self.draws[name], marginal, elements, verdicts, interval)
        shown = f" (showing {len(rows)} of {len(self.table):,})" if len(rows) < len(self.table) else ""
        legend = f"{100 * interval.prob:g}% {interval.kind.upper()}"
        return plot_overlays(panels, f"Verdict: {self.verdict}{shown}", legend)

    def telling_rows(self, most: int) -> list[int]:
        rows = super().telling_rows(most)
        deciding = np.flatnonzero(self.table.index == self.parameter)[:1].tolist()
        return rows if set(deciding) <= set(rows) else sorted(rows[:-1] + deciding)

    def overview(self) -> pd.DataFrame:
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
        return pd.DataFrame(columns, index=table.index)

    def notes(self) -> list[str]:
        chains, length = next(iter(self.draws.values())).shape[:2]
        divergences = "" if self.divergences is None else f", {self.divergences} of them divergent"
        notes = [f"Sampled: {chains} x {length:,} draws{divergences}."]
        if self.posterior is not None:
            notes.append(f"Exact: {self.posterior.method}.")
            joint = [name for name in self.draws if self.posterior[name].mode_kind == "joint"]
            notes += [f"{name} ~ {self.posterior[name]!r}; rows show its marginals." for name in joint]
            if self.posterior.n_missing:
                notes.append(f"{self.posterior.n_missing:,} missing outcomes were left out.")
        return notes

    @cached_property
    def _exact_modes(self) -> Array:
        if self.posterior is None:
            return np.full(len(self.table), np.nan)
        return np.concatenate([np.ravel(marginal_mode(self.posterior[name])) for name in self.draws])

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
        known = {label: range(row, row + 1) for row, label in enumerate(self.table.index)} | dict(
            self._spans()
        )
        rows: set[int] = set()
        for name in [names] if isinstance(names, str) else names:
            if name not in known:
                raise unknown_name("variable", name, known)
            rows.update(known[name])
        return sorted(rows) or self.telling_rows(MOST_PANELS)
