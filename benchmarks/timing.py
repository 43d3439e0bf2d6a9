"""Timing and table printing shared by the benchmarks."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

SHARED = Path(__file__).resolve().parents[2] / "shared"


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of several runs."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        best = min(best, time.perf_counter() - start)
    return best


def process_seconds(command: Sequence[str], repeats: int = 3) -> float:
    """The best wall time of a whole process."""
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


def show(title: str, rows: list[dict[str, object]]) -> None:
    """Print rows as a table under a heading."""
    table = pd.DataFrame(rows).to_string(index=False, float_format=lambda value: f"{value:.3g}")
    print(f"\n## {title}\n{table}", flush=True)
