"""From the call to the summary of the free variables, against a warm pm.sample on all cores and az.summary.

Names as arguments run only those models.
"""

import sys
import warnings

import pymc as pm
from scipy import stats

from benchmarks import textbook_models
from benchmarks.timing import exact_summary, sampled_summary, seconds, show


def compare(name: str, model: pm.Model) -> dict[str, object]:
    ours = seconds(lambda: exact_summary(model), repeats=2)
    sampled_summary(model, steps=5)  # Fills the compiler's cache on disk.
    theirs = seconds(lambda: sampled_summary(model), repeats=1)
    return {"model": name, "bp.exact": ours, "pm.sample": theirs, "ratio": theirs / ours}


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    rows = [compare(name, textbook_models.build(name)) for name in names]
    mean = {"model": "geometric mean", "ratio": stats.gmean([row["ratio"] for row in rows])}
    show("Exact posterior and summary (seconds)", [*rows, mean])


if __name__ == "__main__":
    main(sys.argv[1:] or list(textbook_models.DECLARATIONS))
