"""Where there is no reference: the draws against the gradient of the model's own log density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED, Comparison, moments_and_mixing
from bayes_ppl.checking.statistics.resolution import Resolution
from bayes_ppl.checking.statistics.significance import LEVEL, Finding
from bayes_ppl.checking.statistics.stein import stein_findings
from bayes_ppl.errors import BayesPPLError
from bayes_ppl.graph.nodes import Variable
from bayes_ppl.model.log_density import LogDensity
from bayes_ppl.model.parameters import Parameters
from bayes_ppl.model.view import ModelView, listed
from bayes_ppl.sampling.convergence import Diagnostics
from bayes_ppl.sampling.draws import by_element, labels_of

SHORTEST_CHAIN = 50
# Chains are thinned, but not below this length, until draws times data rows are within the limit.
THINNED_CHAIN, MOST_ROW_EVALUATIONS = 250, 200_000_000
# Jumps of the density are sought on this many segments, each halved so often that a mere kink fades.
SEGMENTS, HALVINGS = 512, 10
# A smaller jump of the log density, or a smaller loss to rounding, cannot disturb the tests.
NEGLIGIBLE = 0.01

UNTESTED = Finding("", np.nan, np.nan)


class Untestable(Exception):
    """Why the gradient tests cannot be run on these draws."""


def compare_with_gradient(
    view: ModelView | None, chosen: Selection, known: Mapping[str, Diagnostics]
) -> tuple[Comparison, str]:
    """The gradient tests, or else the draws' own diagnostics and why there is no more."""
    labels = {name: labels_of(variable) for name, variable in chosen.compared.items()}
    comparison = _untested(chosen.values(list(labels)), labels, known)
    if view is None:
        return comparison, "they need a plain model that holds all its rows"
    free = [rv.name for rv in view.model.free_RVs]
    if lacking := chosen.lacking(free):
        return comparison, f"they need draws of {', '.join(lacking)}"
    try:
        return _with_tests(comparison, view, chosen.values(free)), ""
    except Untestable as obstacle:
        return comparison, str(obstacle)


def _untested(
    draws: Mapping[str, Array], labels: Mapping[str, list[str]], known: Mapping[str, Diagnostics]
) -> Comparison:
    """The moments and mixing of draws, with no test."""
    tables = [
        pd.DataFrame(
            moments_and_mixing(by_element(values), known.get(name), values.dtype.kind != "f"), labels[name]
        )
        for name, values in draws.items()
    ]
    table = pd.concat(tables).assign(unseen_shift=np.nan, unseen_spread=np.nan)
    variables = [name for name in draws for _ in labels[name]]
    return Comparison(table, variables, [UNTESTED] * len(table), len(next(iter(draws.values()))))


def _with_tests(comparison: Comparison, view: ModelView, draws: Mapping[str, Array]) -> Comparison:
    """Fill in the findings. ``draws`` has every free variable, by (chain, draw, ...)."""
    tests = _GradientTests(view, draws, comparison)
    if impossible := tests.impossible_draws():
        return replace(
            comparison, findings=[impossible.get(row, UNTESTED) for row in range(len(comparison.table))]
        )
    smooth = [
        rv for rv in tests.parameters.free if rv.name in comparison.variables and _has_gradient(view, rv)
    ]
    findings, notes = tests.run(smooth), []
    # The identity fails for right draws too at a jump, so a failure counts only once that is ruled out.
    if any(finding.p < LEVEL for finding in findings):
        tests.require_precision()
        if tests.meets_a_jump(smooth):
            rough = [rv for rv in smooth if tests.meets_a_jump([rv])] or smooth
            findings = tests.run([rv for rv in smooth if rv not in rough], rough)
            notes = [
                f"The density is cut off or jumps along {listed(rough)}, which the gradient cannot test."
            ]
    return replace(comparison, findings=findings, notes=notes)


def _has_gradient(view: ModelView, rv: Variable) -> bool:
    """An angle wraps around, which the test functions do not."""
    transform = view.model.rvs_to_transforms[rv]
    return not (
        view.support(rv).is_discrete or isinstance(transform, type(pm.distributions.transforms.circular))
    )


class _GradientTests:
    """Draws in PyMC's unconstrained space. An untested variable is held at its value in each draw."""

    def __init__(self, view: ModelView, draws: Mapping[str, Array], comparison: Comparison) -> None:
        self._view, self._labels = view, comparison.table.index
        self._variables = np.array(comparison.variables)
        self._chains, length = next(iter(draws.values())).shape[:2]
        if length < SHORTEST_CHAIN:
            raise Untestable(f"they need chains of at least {SHORTEST_CHAIN} draws")
        rows = sum(values.size for values in view.observed.values())
        stride = max(1, min(length // THINNED_CHAIN, self._chains * length * rows // MOST_ROW_EVALUATIONS))
        self._draws = {name: values[:, ::stride] for name, values in draws.items()}
        self._resolutions = {
            rv.name: Resolution.of(by_element(draws[rv.name]))
            for rv in view.model.free_RVs
            if not view.support(rv).is_discrete
        }
        self._rng = np.random.default_rng(REFERENCE_SEED)
        try:
            self.parameters = Parameters(view)
            self._density = LogDensity(view, inputs=self.parameters)
            self._points = self._unconstrain(self._draws)
            self._logp, self._gradient = self._density(self._points), self._density.gradient(self._points)
        except (BayesPPLError, NotImplementedError, ValueError, TypeError, IndexError) as error:
            raise Untestable(f"the model's gradient cannot be evaluated ({error})") from error

    def _unconstrain(self, draws: Mapping[str, Array]) -> Array:
        return self.parameters.unconstrain({k: x.reshape(-1, *x.shape[2:]) for k, x in draws.items()})

    def _columns(self, rv: Variable) -> Array:
        return np.flatnonzero(self.parameters.owners == self.parameters.free.index(rv))

    def impossible_draws(self) -> dict[int, Finding]:
        """By row, draws outside the bounds of their variable, or to which the model gives no density."""
        found = {}
        for rv in self.parameters.free:
            values = by_element(self._draws[rv.name]).astype(float)
            slack = self._resolutions[rv.name].uncertainty(values) if rv.name in self._resolutions else 0
            lower, upper = map(np.ravel, self._view.support(rv).box)
            outside = (values + slack < lower) | (values - slack > upper) | np.isinf(values)
            for element, row in enumerate(np.flatnonzero(self._variables == rv.name).tolist()):
                if (stray := values[..., element][outside[..., element]]).size:
                    text = f"a draw of {self._labels[row]}, {stray[0]:.6g}, lies outside its support"
                    found[row] = Finding("support", np.nan, 0.0, text)
        # Rounding may carry a right draw across a cut.
        is_precise = all(x.precision == np.float64 and not x.is_rounded for x in self._resolutions.values())
        if (
            is_precise
            and not found
            and (zero := (self._logp == -np.inf) & np.isfinite(self._points).all(axis=1)).any()
        ):
            found[0] = Finding("support", np.nan, 0.0, f"the model rules out {zero.sum():,} of the draws")
        return found

    def run(self, variables: list[Variable], rough: Sequence[Variable] = ()) -> list[Finding]:
        """A finding for each row, from derivatives along these variables."""
        if not variables:
            cause = (
                f"the density is cut off or jumps along {listed(rough)}"
                if rough
                else "no variable is continuous"
            )
            raise Untestable(cause)
        columns: list[int] = []
        rows: list[int] = []
        labels: list[str] = []
        for rv in sorted(variables, key=lambda rv: len(self._columns(rv))):
            own, own_rows = self._columns(rv).tolist(), np.flatnonzero(self._variables == rv.name).tolist()
            # The coordinates of a simplex or a correlation matrix are not its elements.
            is_elementwise = len(own) == len(own_rows)
            columns, rows = columns + own, rows + own_rows[: len(own)]
            labels += self._labels[own_rows].tolist() if is_elementwise else [rv.name] * len(own)
        points, gradient = self._points[:, columns], self._gradient[:, columns]
        if (bad := ~(np.isfinite(self._logp) & np.isfinite(points + gradient).all(axis=1))).any():
            raise Untestable(f"the log density or its gradient is not finite at {bad.sum():,} of the draws")
        shape = (self._chains, -1, len(columns))
        with np.errstate(all="ignore"):
            found = dict(
                zip(rows, stein_findings(points.reshape(shape), gradient.reshape(shape), labels), strict=True)
            )
        return [found.get(row, UNTESTED) for row in range(len(self._labels))]

    def require_precision(self) -> None:
        """Refuse draws so coarsely rounded that rounding them once more would lower their density."""
        noise = {}
        for name, resolution in self._resolutions.items():
            values = by_element(self._draws[name]).astype(float)
            spacing = np.maximum(
                resolution.spacing(values), np.abs(values) * np.finfo(resolution.precision).eps
            )
            noise[name] = (spacing * self._rng.uniform(-0.5, 0.5, values.shape)).reshape(
                self._draws[name].shape
            )
        # Opposite changes cancel the slope, and leave the curvature.
        moved = (self._draws | {k: self._draws[k] + sign * x for k, x in noise.items()} for sign in (-1, 1))
        loss = self._logp - sum(self._density(self._unconstrain(draws)) for draws in moved) / 2
        if not np.mean(loss) < NEGLIGIBLE:
            raise Untestable("the draws are rounded too coarsely, so save them with more digits")

    def meets_a_jump(self, variables: list[Variable]) -> bool:
        """Whether the density is cut off or jumps near the draws, as these variables move."""
        points, columns = self._points, np.concatenate([self._columns(rv) for rv in variables])
        steps = np.zeros_like(points)
        steps[:, columns] = (self._rng.permutation(points) - self._rng.permutation(points))[:, columns] / 4
        if (self._density(points + 2 * steps) == -np.inf).any():
            return True
        chosen = self._rng.permutation(len(points))[:SEGMENTS]
        start, step = points[chosen], steps[chosen]

        def height_and_slope(position: Array) -> Array:
            at = start + position[:, None] * step
            return np.array([self._density(at), (self._density.gradient(at) * step)[:, columns].sum(axis=1)])

        def unexplained(left: Array, right: Array, length: float) -> Array:
            return np.abs(right[0] - left[0] - length * (left[1] + right[1]) / 2)

        # Follow the half of each segment in which the slopes explain less of the change in height.
        position, length = np.zeros(len(start)), 1.0
        left, right = height_and_slope(position), height_and_slope(position + 1)
        for _ in range(HALVINGS):
            length /= 2
            middle = height_and_slope(position + length)
            go_right = unexplained(middle, right, length) > unexplained(left, middle, length)
            left, right = np.where(go_right, middle, left), np.where(go_right, right, middle)
            position = position + go_right * length
        # Where the density is steep and curved, the trapezoid rule itself is off by up to this much.
        allowed = NEGLIGIBLE + length * np.abs(right[1] - left[1])
        return bool((unexplained(left, right, length) > allowed).any())
