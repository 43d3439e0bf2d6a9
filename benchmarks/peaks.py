"""Posteriors with many peaks, in one to three scalars, against brute-force grids.

Every answer should be right or refused. The search was tuned on seeds below 1,000, and is judged on others:
``python -m benchmarks.peaks [count [first seed]]``. The default, 200 problems, takes several minutes.
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.arrays import Array
from benchmarks.timing import show

ALLOWED = 1e-6
_POINTS, _WEIGHTS = special.roots_legendre(8)


@dataclass(frozen=True)
class Problem:
    """A model, and the same density in NumPy with the edges of the grid's panels for each scalar."""

    model: pm.Model
    edges: dict[str, Array]
    log_density: Callable[..., Array]


def brute_force(problem: Problem) -> tuple[float, list[tuple[Array, Array]]]:
    """The log evidence, and the nodes and probabilities of each scalar, by Gauss-Legendre on every panel."""
    halves = [np.diff(edges)[:, None] / 2 for edges in problem.edges.values()]
    axes = [
        (e[:-1, None] + h * (1 + _POINTS)).ravel()
        for e, h in zip(problem.edges.values(), halves, strict=True)
    ]
    volumes = [np.log(half * _WEIGHTS).ravel() for half in halves]

    def masses(rows: Array, stride: int) -> Array:
        def mesh(arrays: Sequence[Array]) -> tuple[Array, ...]:
            return np.ix_(arrays[0][rows], *(x[::stride] for x in arrays[1:]))

        return problem.log_density(*mesh(axes)) + sum(mesh(volumes))

    def slabs(rows: Array, stride: int) -> list[Array]:
        size = np.prod([len(x[::stride]) for x in axes[1:]]) + 500
        return np.array_split(rows, 1 + len(rows) * size // 500_000)

    # A first pass over a fifth of the other nodes finds the values of the first scalar that can matter.
    rows = np.arange(len(axes[0]))
    tops = np.concatenate([masses(x, 5).reshape(len(x), -1).max(axis=1) for x in slabs(rows, 5)])
    sums = [np.zeros(len(x)) for x in axes]
    for slab in slabs(rows[tops > tops.max() - 70], 1):
        found = np.exp(np.maximum(masses(slab, 1) - tops.max(), -200))
        for axis, total in enumerate(sums):
            total[slab if axis == 0 else slice(None)] += found.sum(axis=tuple(set(range(len(axes))) - {axis}))
    return tops.max() + np.log(sums[0].sum()), [(x, s / s.sum()) for x, s in zip(axes, sums, strict=True)]


def largest_error(posterior: bp.ExactPosterior, problem: Problem) -> float:
    """Of the log evidence, the means and sds (in sds), and the CDFs at the edges of the panels."""
    log_evidence, marginals = brute_force(problem)
    errors = [posterior.log_evidence - log_evidence]
    for (name, edges), (x, p) in zip(problem.edges.items(), marginals, strict=True):
        ours, mean = posterior[name], p @ x
        sd, cdf = np.sqrt(p @ (x - mean) ** 2), np.cumsum(p)[len(_POINTS) - 1 :: len(_POINTS)]
        errors += [(ours.mean() - mean) / sd, ours.std() / sd - 1, np.abs(ours.cdf(edges[1:]) - cdf).max()]
    return float(np.abs(errors).max())


def _panels(low: float, high: float, width: float) -> Array:
    return np.linspace(low, high, 1 + int(np.ceil((high - low) / width)))


def _gaussian(squares: Array, rows: int, sigma: Array | float) -> Array:
    return -squares / (2 * sigma**2) - rows * np.log(np.sqrt(2 * np.pi) * sigma)


def _times(rng: np.random.Generator, most: int) -> Array:
    rows = int(most * 10 ** rng.uniform(-0.8, 0))
    return np.arange(float(rows)) if rng.random() < 0.5 else np.sort(rng.uniform(0, 2 * rows, rows))


def wave(rng: np.random.Generator, by_period: bool, others: Sequence[str]) -> Problem:
    """A sine wave of unknown frequency or period, and perhaps phase, amplitude or noise. Some are faint."""
    t = _times(rng, [1000, 400, 250][len(others)])
    truth = {"phase": rng.uniform(-3, 3) * ("phase" in others), "sigma": rng.uniform(0.6, 1.2)}
    # The signal stands from 4 to 20 standard errors above the noise.
    truth["amplitude"] = min(truth["sigma"] * np.sqrt(2 / len(t)) * 4 * 5 ** rng.random(), 2.5)
    y = truth["amplitude"] * np.sin(2 * np.pi * rng.uniform(0.03, 0.38) * t + truth["phase"])
    y += truth["sigma"] * rng.standard_normal(len(t))
    error = truth["sigma"] * np.sqrt(2 / len(t))
    ranges = {"phase": (-np.pi, np.pi), "amplitude": (0, 3), "sigma": (0.3, 2)}
    widths = {"phase": min(2 * error / truth["amplitude"], 0.3), "amplitude": 2 * error, "sigma": error}
    frequencies = _panels(*((0.02, 0.4) if by_period else (0, 0.5)), widths["phase"] / (5 * t.max()))
    edges = {"x": 1 / frequencies[::-1] if by_period else frequencies}
    edges |= {name: _panels(*ranges[name], widths[name]) for name in others}
    with pm.Model() as model:
        x, *rest = (pm.Uniform(name, at[0], at[-1]) for name, at in edges.items())
        p = truth | dict(zip(others, rest, strict=True))
        angle = 2 * np.pi * t * (1 / x if by_period else x) + p["phase"]
        pm.Normal("y", p["amplitude"] * pm.math.sin(angle), p["sigma"], observed=y)

    def log_density(x: Array, *rest: Array) -> Array:
        p = truth | dict(zip(others, rest, strict=True))
        turns = np.exp(2j * np.pi * (1 / x if by_period else x)[..., None] * t)
        shift = np.exp(1j * p["phase"])
        cross, own = (turns @ y * shift).imag, (len(t) - ((turns**2).sum(axis=-1) * shift**2).real) / 2
        squares = y @ y - 2 * p["amplitude"] * cross + p["amplitude"] ** 2 * own
        return _gaussian(squares, len(t), p["sigma"]) - sum(np.log(np.ptp(at)) for at in edges.values())

    return Problem(model, edges, log_density)


def two_waves(rng: np.random.Generator) -> Problem:
    """The sum of two sine waves of unknown frequencies."""
    t, amplitudes = _times(rng, 100) if rng.random() < 0.5 else np.arange(60.0), rng.uniform(0.8, 1.4, 2)
    y = amplitudes @ np.sin(2 * np.pi * rng.uniform(0.03, 0.47, (2, 1)) * t) + rng.normal(0, 0.7, len(t))
    with pm.Model() as model:
        waves = [pm.math.sin(2 * np.pi * pm.Uniform(name, 0, 0.5) * t) for name in "fg"]
        pm.Normal("y", amplitudes[0] * waves[0] + amplitudes[1] * waves[1], 0.7, observed=y)

    def log_density(f: Array, g: Array) -> Array:
        first, second = (
            a * np.sin(2 * np.pi * x.reshape(-1, 1) * t) for a, x in zip(amplitudes, (f, g), strict=True)
        )
        squares = (
            ((y - first) ** 2).sum(axis=1)[:, None] - 2 * (y - first) @ second.T + (second**2).sum(axis=1)
        )
        return _gaussian(squares, len(t), 0.7) + np.log(4)

    return Problem(
        model, dict.fromkeys("fg", _panels(0, 0.5, 0.4 / (t.max() * np.sqrt(len(t))))), log_density
    )


def spikes(rng: np.random.Generator, count: int, with_sigma: bool) -> Problem:
    """A regression whose coefficients each have a narrow spike in a wide prior."""
    shares, widths = 10 ** rng.uniform(-3, -0.3, count), 10 ** rng.uniform(-4, -1.5, count)
    centres, design = rng.uniform(-2, 2, count), rng.normal(size=(12, count))
    y = design @ (centres + rng.normal(0, 0.7, count)) + rng.normal(size=12)
    fitted, cov = np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design)
    edges = {}
    with pm.Model() as model:
        mean = 0
        for i in range(count):
            w, mu, sigma = [shares[i], 1 - shares[i]], [centres[i], 0], [widths[i], 10]
            mean += pm.NormalMixture(f"b{i}", w, mu, sigma=sigma) * design[:, i]
            wide = fitted[i] + np.sqrt(cov[i, i]) * _panels(-15, 15, 1.2)
            edges[f"b{i}"] = np.union1d(wide, centres[i] + widths[i] * _panels(-9, 9, 2))
        pm.Normal("y", mean, pm.Uniform("sigma", 0.6, 1.6) if with_sigma else 1, observed=y)

    def log_density(*x: Array) -> Array:
        offsets, gram = [b - best for b, best in zip(x, fitted, strict=False)], design.T @ design
        squares = sum(gram[i, j] * offsets[i] * offsets[j] for i, j in np.ndindex(gram.shape))
        priors = sum(
            np.log(w * stats.norm.pdf(b, mu, sd) + (1 - w) * stats.norm.pdf(b, 0, 10))
            for b, w, mu, sd in zip(x, shares, centres, widths, strict=False)
        )
        return priors + _gaussian(
            squares + np.sum((y - design @ fitted) ** 2), 12, x[-1] if with_sigma else 1
        )

    return Problem(model, edges | ({"sigma": _panels(0.6, 1.6, 0.2)} if with_sigma else {}), log_density)


def cauchy(rng: np.random.Generator, count: int, with_scale: bool) -> Problem:
    """Cauchy locations from a few scattered values, each of which makes a peak."""
    scale = 10 ** rng.uniform(*[(-2.5, -0.5), (-1.3, -0.5), (-0.6, -0.3)][count + with_scale - 1])
    y = rng.uniform(-6, 6, (count, rng.integers(3, 12 if count == 1 else 6)))
    edges = {f"x{i}": _panels(-8, 8, 0.7 * scale) for i in range(count)}
    with pm.Model() as model:
        beta = pm.Uniform("scale", scale, 2 * scale) if with_scale else scale
        for i in range(count):
            pm.Cauchy(f"y{i}", pm.Uniform(f"x{i}", -8, 8), beta, observed=y[i])

    def log_density(*x: Array) -> Array:
        beta = x[-1][..., None] if with_scale else scale
        terms = (
            stats.cauchy.logpdf(row, at[..., None], beta).sum(axis=-1) for row, at in zip(y, x, strict=False)
        )
        return sum(terms) - count * np.log(16) - with_scale * np.log(scale)

    return Problem(
        model, edges | ({"scale": _panels(scale, 2 * scale, scale / 2)} if with_scale else {}), log_density
    )


def spectral_line(rng: np.random.Generator, with_width: bool) -> Problem:
    """A narrow bump somewhere in a long, noisy record."""
    t, width, height = np.arange(float(rng.integers(100, 300))), rng.uniform(0.8, 2), rng.uniform(2, 6)
    y = height * np.exp(-(((t - rng.uniform(5, t[-6])) / width) ** 2) / 2) + rng.normal(size=len(t))
    edges = {"x": _panels(0, t[-1], 0.4)} | ({"width": _panels(0.7, 3, 0.3)} if with_width else {})
    with pm.Model() as model:
        x, *rest = (pm.Uniform(name, at[0], at[-1]) for name, at in edges.items())
        pm.Normal("y", height * pm.math.exp(-(((t - x) / [*rest, width][0]) ** 2) / 2), 1, observed=y)

    def log_density(x: Array, w: Array | float = width) -> Array:
        bump = height * np.exp(-np.minimum(((t - x[..., None]) / np.asarray(w)[..., None]) ** 2, 200) / 2)
        return _gaussian(((y - bump) ** 2).sum(axis=-1), len(t), 1) - sum(
            np.log(np.ptp(x)) for x in edges.values()
        )

    return Problem(model, edges, log_density)


KINDS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "frequency": lambda rng: wave(rng, False, []),
    "period": lambda rng: wave(rng, True, []),
    "spike": lambda rng: spikes(rng, 1, False),
    "Cauchy location": lambda rng: cauchy(rng, 1, False),
    "line position": lambda rng: spectral_line(rng, False),
    "frequency, phase": lambda rng: wave(rng, False, ["phase"]),
    "period, amplitude": lambda rng: wave(rng, True, ["amplitude"]),
    "frequency, noise": lambda rng: wave(rng, False, ["sigma"]),
    "two frequencies": two_waves,
    "two spikes": lambda rng: spikes(rng, 2, False),
    "spike, noise": lambda rng: spikes(rng, 1, True),
    "Cauchy location, scale": lambda rng: cauchy(rng, 1, True),
    "two Cauchy locations": lambda rng: cauchy(rng, 2, False),
    "line position, width": lambda rng: spectral_line(rng, True),
    "frequency, phase, noise": lambda rng: wave(rng, False, ["phase", "sigma"]),
    "period, phase, amplitude": lambda rng: wave(rng, True, ["phase", "amplitude"]),
    "frequency, amplitude, noise": lambda rng: wave(rng, False, ["amplitude", "sigma"]),
    "two spikes, noise": lambda rng: spikes(rng, 2, True),
    "three spikes": lambda rng: spikes(rng, 3, False),
    "two Cauchy locations, scale": lambda rng: cauchy(rng, 2, True),
}


def judge(seed: int) -> dict[str, object]:
    """Solve one problem. The seed also chooses its kind."""
    kind = list(KINDS)[seed % len(KINDS)]
    problem, start = KINDS[kind](np.random.default_rng(seed)), time.process_time()
    row: dict[str, object] = {"kind": kind, "seed": seed, "refusal": None, "error": np.nan}
    try:
        posterior = bp.exact(problem.model)
        row["seconds"] = time.process_time() - start
        return row | {"error": largest_error(posterior, problem)}
    except bp.NotConjugateError as error:
        return row | {"refusal": str(error), "seconds": time.process_time() - start}


def main(count: int = 200, first: int = 97_000) -> None:
    table = pd.DataFrame(map(judge, range(first, first + count)))
    table["wrong"] = table["error"] > ALLOWED
    columns = {"problems": ("seed", "count"), "wrong": ("wrong", "sum"), "refused": ("refusal", "count")}
    columns |= {"largest error": ("error", "max"), "median seconds": ("seconds", "median")}
    by_kind = pd.concat([table, table.assign(kind="all")]).groupby("kind", sort=False).agg(**columns)
    show("Posteriors with many peaks", by_kind.reset_index().to_dict("records"))
    for row in table[table["wrong"] | table["refusal"].notna()].itertuples():
        print(row.kind, row.seed, f"{row.error:.0e}" if row.wrong else row.refusal)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
