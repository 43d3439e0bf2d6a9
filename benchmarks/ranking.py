"""bp.rank against simulating 20,000 draws of every item with NumPy."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import betainc

import bayes_ppl as bp
from bayes_ppl.decisions.pooling import pool
from benchmarks.timing import process_seconds, seconds, show

DRAWS = 20_000
BLOCK = 100
# The simulation's time is linear in the items, so beyond this many it is scaled up.
MOST_SIMULATED = 10_000
COUNTS = {"successes": "good", "failures": "bad"}
LEVELS = np.arange(1, 6)


def catalogue(items, seed=0):
    """Items with a long-tailed number of reviews, a dozen at the median."""
    rng = np.random.default_rng(seed)
    reviews, truth = np.ceil(rng.lognormal(2.5, 1.5, items)).astype(int), rng.beta(30, 12, items)
    good = rng.binomial(reviews, truth)
    ratings = rng.multinomial(reviews, rng.dirichlet([1, 1, 2, 4, 6], items))
    return pd.DataFrame(ratings, columns=LEVELS).assign(good=good, bad=reviews - good, n=reviews, truth=truth)


def close_race(items):
    """The hardest case: every item is different, and every one could be the best."""
    rng = np.random.default_rng(0)
    reviews = rng.integers(1000, 100_000, items)
    good = rng.binomial(reviews, 0.5)
    return pd.DataFrame({"good": good, "bad": reviews - good})


def draw_successes(rng, rows):
    return rng.beta(rows[["good"]] + 1, rows[["bad"]] + 1, (len(rows), DRAWS))


def draw_events(rng, rows):
    return rng.gamma(rows[["good"]] + 1, 1 / rows[["n"]], (len(rows), DRAWS))


def draw_stars(rng, rows):
    return np.array([rng.dirichlet(counts + 1, DRAWS) @ LEVELS for counts in rows[LEVELS].to_numpy()])


def simulate(table, draw):
    """Means, intervals, chances of being best and losses, from draws made a block of items at a time."""
    rng, best, winner = np.random.default_rng(0), np.full(DRAWS, -np.inf), np.zeros(DRAWS, int)
    means, bounds = [], []
    for start in range(0, len(table), BLOCK):
        draws = draw(rng, table.iloc[start : start + BLOCK])
        highest = draws.max(axis=0)
        winner = np.where(highest > best, start + draws.argmax(axis=0), winner)
        best = np.maximum(best, highest)
        means.append(draws.mean(axis=1))
        bounds.append(np.quantile(draws, [0.055, 0.945], axis=1))
    return (
        np.hstack(bounds),
        np.bincount(winner, minlength=len(table)) / DRAWS,
        best.mean() - np.hstack(means),
    )


def speed():
    shop, large = catalogue(10_000), catalogue(100_000)
    jobs = [
        ("counts", shop[:2], COUNTS, draw_successes),
        ("counts", shop[:200], COUNTS, draw_successes),
        ("counts", shop, COUNTS, draw_successes),
        ("counts", large, COUNTS, draw_successes),
        ("counts, pooled", shop, COUNTS | {"prior": "pooled"}, draw_successes),
        ("counts, close race", close_race(10_000), COUNTS, draw_successes),
        ("events", shop, {"events": "good", "exposure": "n"}, draw_events),
        ("stars, 20,000 draws", shop, {"stars": LEVELS, "draws": DRAWS}, draw_stars),
    ]
    rows = []
    for name, table, options, draw in jobs:
        repeats, part = (5 if len(table) < 1000 else 1), table[:MOST_SIMULATED]
        ours = seconds(partial(bp.rank, table, **options), max(repeats, 2))
        peer = seconds(partial(simulate, part, draw), repeats) * len(table) / len(part)
        rows.append({"data": name, "items": len(table), "ours s": ours, "peer s": peer, "ratio": peer / ours})
    show(f"Ranking, warm (the peer is scaled up beyond {MOST_SIMULATED:,} items)", rows)


def command():
    with TemporaryDirectory() as folder:
        path = Path(folder, "reviews.csv")
        catalogue(10_000).to_csv(path, index_label="product")
        options = ["--label", "product", "--successes", "good", "--failures", "bad", "--json"]
        whole = process_seconds([sys.executable, "-m", "bayes_ppl.cli", "rank", str(path), *options])
    show("bayes-ppl rank, whole process", [{"items": 10_000, "seconds": whole}])


def pooling():
    rows = []
    for prior in ("uniform", "pooled"):
        errors = [
            bp.rank(table, **COUNTS, prior=prior)["mean"] - table["truth"]
            for table in (catalogue(200, seed) for seed in range(20))
        ]
        rows.append({"prior": prior, "rms error": np.sqrt(np.mean(np.square(errors)))})
    show("Error of the means, over 20 simulated catalogues of 200 items", rows)


def coverage(tables=150):
    """Each table has its own mean, and 5 to 500 trials for each item."""
    rng, rows = np.random.default_rng(2027), []
    for strength in (3, 10, 40, 200):
        inside = []
        for items in rng.integers(3, 7, tables):
            mean, trials = (
                rng.uniform(0.1, 0.9),
                np.geomspace(5, 500, 50).round()[rng.integers(50, size=items)],
            )
            truth = rng.beta(strength * mean, strength * (1 - mean), items)
            good = rng.binomial(trials.astype(int), truth)
            totals = np.column_stack([good, trials - good])
            # The intervals alone: the probabilities of being best would take most of the time.
            _, priors, weights = pool(totals, are_events=False)
            below = weights @ betainc(priors[:, :1] + good, priors[:, 1:] + trials - good, truth)
            inside += list(abs(below - 0.5) < 0.89 / 2)
        rows.append({"true strength": strength, "items": len(inside), "coverage": np.mean(inside)})
    show("How often pooled 89% intervals hold the truth, with 3 to 6 items", rows)


if __name__ == "__main__":
    parts = {"speed": speed, "command": command, "pooling": pooling, "coverage": coverage}
    for part in sys.argv[1:] or parts:
        parts[part]()
