"""Where there is no reference: the draws against the gradient of the model's own log density."""

from collections.abc import Mapping

import numpy as np
import pymc as pm

from bayes_ppl.arrays import Array
from bayes_ppl.checking.selection import Selection
from bayes_ppl.checking.statistics.comparison import REFERENCE_SEED, Comparison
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


class Untestable(Exception):
    """Why the gradient tests cannot be run on these draws."""


def compare_with_gradient(
    view: ModelView | None, chosen: Selection, known: Mapping[str, Diagnostics]
) -> tuple[Comparison, str]:
    """The gradient tests, or else the draws' own diagnostics and why there is no more."""
    labels = {name: labels_of(variable) for name, variable in chosen.compared.items()}
    draws = chosen.values(list(labels))
    comparison = Comparison.untested(
        draws, labels, known, {name: x.dtype.kind != "f" for name, x in draws.items()}
    )
    if view is None:
        return comparison, "they need a plain model that holds all its rows"
    free = [rv.name for rv in view.model.free_RVs]
    if lacking := chosen.lacking(free):
        return comparison, f"they need draws of {', '.join(lacking)}"
    try:
        # The tests of a variable that Bambi hides go in the rows of the one that it reports.
        rows = {name: comparison.rows.get(chosen.stand_ins.get(name, name), range(0)) for name in free}
        _add_tests(comparison, _GradientTests(view, chosen.values(free), rows, comparison.labels))
    except Untestable as obstacle:
        return comparison, str(obstacle)
    return comparison, ""


def _add_tests(comparison: Comparison, tests: "_GradientTests") -> None:
    found = tests.impossible_draws()
    if not found:
        smooth = tests.smooth_variables()
        found = tests.run(smooth)
        # The identity fails for right draws too at a jump, so a failure counts only once that is ruled out.
        if any(finding.p < LEVEL for finding in found.values()):
            tests.require_precision()
            if tests.meets_a_jump(smooth):
                rough = [rv for rv in smooth if tests.meets_a_jump([rv])] or smooth
                cause = f"density is cut off or jumps along {listed(rough)}"
                if rough == smooth:
                    raise Untestable(f"the {cause}")
                found = tests.run([rv for rv in smooth if rv not in rough])
                comparison.notes = [f"The {cause}, which the gradient cannot test."]
    for row, finding in found.items():
        comparison.findings[row] = finding


class _GradientTests:
    """Draws in PyMC's unconstrained space. An untested variable is held at its value in each draw.

    ``draws`` has every free variable by (chain, draw, ...), and ``rows`` its positions among the ``labels``.
    """

    def __init__(
        self, view: ModelView, draws: Mapping[str, Array], rows: Mapping[str, range], labels: list[str]
    ) -> None:
        self._view, self._rows, self._labels = view, rows, labels
        self._chains, length = next(iter(draws.values())).shape[:2]
        if length < SHORTEST_CHAIN:
            raise Untestable(f"they need chains of at least {SHORTEST_CHAIN} draws")
        size = sum(values.size for values in view.observed.values())
        stride = max(1, min(length // THINNED_CHAIN, self._chains * length * size // MOST_ROW_EVALUATIONS))
        self._draws = {name: values[:, ::stride] for name, values in draws.items()}
        self._resolutions = {
            rv.name: Resolution.of(by_element(draws[rv.name]))
            for rv in view.model.free_RVs
            if not view.support(rv).is_discrete
        }
        self._rng = np.random.default_rng(REFERENCE_SEED)
        try:
            self._parameters = Parameters(view)
            self._density = LogDensity(view, inputs=self._parameters)
            self._points = self._unconstrain(self._draws)
            self._logp, self._gradient = self._density(self._points), self._density.gradient(self._points)
        except (BayesPPLError, NotImplementedError, ValueError, TypeError, IndexError) as error:
            raise Untestable(f"the model's gradient cannot be evaluated ({error})") from error

    def _unconstrain(self, draws: Mapping[str, Array]) -> Array:
        return self._parameters.unconstrain({k: x.reshape(-1, *x.shape[2:]) for k, x in draws.items()})

    def _columns(self, rv: Variable) -> Array:
        return np.flatnonzero(self._parameters.owners == self._parameters.free.index(rv))

    def smooth_variables(self) -> list[Variable]:
        """The compared ones that are continuous. An angle wraps around, which the test functions do not."""
        transforms, circular = self._view.model.rvs_to_transforms, type(pm.distributions.transforms.circular)
        continuous = [
            rv for rv in self._parameters.free if self._rows[rv.name] and rv.name in self._resolutions
        ]
        return [rv for rv in continuous if not isinstance(transforms[rv], circular)]

    def impossible_draws(self) -> dict[int, Finding]:
        """By row, draws outside the bounds of their variable, or to which the model gives no density."""
        found = {}
        for rv in self._parameters.free:
            values = by_element(self._draws[rv.name]).astype(float)
            slack = self._resolutions[rv.name].uncertainty(values) if rv.name in self._resolutions else 0
            lower, upper = map(np.ravel, self._view.support(rv).box)
            outside = (values + slack < lower) | (values - slack > upper) | np.isinf(values)
            for element, row in enumerate(self._rows[rv.name]):
                if (stray := values[..., element][outside[..., element]]).size:
                    text = f"a draw of {self._labels[row]}, {stray[0]:.6g}, lies outside its support"
                    found[row] = Finding("support", np.nan, 0.0, text)
        # Rounding may carry a right draw across a cut.
        is_precise = all(x.precision == np.float64 and not x.is_rounded for x in self._resolutions.values())
        zero = (self._logp == -np.inf) & np.isfinite(self._points).all(axis=1)
        if is_precise and zero.any() and not found:
            found[0] = Finding("support", np.nan, 0.0, f"the model rules out {zero.sum():,} of the draws")
        return found

    def run(self, variables: list[Variable]) -> dict[int, Finding]:
        """By row, the findings from derivatives along these variables."""
        if not variables:
            raise Untestable("no variable is continuous")
        columns: list[int] = []
        rows: list[int] = []
        labels: list[str] = []
        for rv in sorted(variables, key=lambda rv: len(self._columns(rv))):
            own, own_rows = self._columns(rv).tolist(), list(self._rows[rv.name])
            # The coordinates of a simplex or a correlation matrix are not its elements.
            is_elementwise = len(own) == len(own_rows)
            columns, rows = columns + own, rows + own_rows[: len(own)]
            labels += [self._labels[row] for row in own_rows] if is_elementwise else [rv.name] * len(own)
        points, gradient = self._points[:, columns], self._gradient[:, columns]
        if (bad := ~(np.isfinite(self._logp) & np.isfinite(points + gradient).all(axis=1))).any():
            raise Untestable(f"the log density or its gradient is not finite at {bad.sum():,} of the draws")
        shape = (self._chains, -1, len(columns))
        with np.errstate(all="ignore"):
            findings = stein_findings(points.reshape(shape), gradient.reshape(shape), labels)
        return dict(zip(rows, findings, strict=True))

    def require_precision(self) -> None:
        """Refuse draws so coarsely rounded that rounding them once more would lower their density."""
        noise = {}
        for name, resolution in self._resolutions.items():
            values = by_element(self._draws[name]).astype(float)
            last_bit = np.abs(values) * np.finfo(resolution.precision).eps
            change = np.maximum(resolution.spacing(values), last_bit) * self._rng.uniform(
                -0.5, 0.5, values.shape
            )
            noise[name] = change.reshape(self._draws[name].shape)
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
