"""The exact posterior of a Parquet file that need not fit in memory, against merely reading the file.

Run as ``python -m benchmarks.large_tables [ROWS]``. The default of 100,000,000 rows takes 2 GB of disk.
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pymc as pm

import bayes_ppl as bp
from benchmarks.timing import seconds, show

GROUPS = [f"group {number:02}" for number in range(100)]
ROWS_PER_FILE = 1_000_000


def write_files(folder, rows):
    rng = np.random.default_rng(0)
    for number in range(rows // ROWS_PER_FILE):
        code = rng.integers(len(GROUPS), size=ROWS_PER_FILE)
        x = rng.normal(size=ROWS_PER_FILE)
        columns = {"code": code, "label": pa.array(GROUPS).take(code), "x": x, "y": rng.normal(code + x)}
        table = pa.table(columns | {"events": rng.poisson(1 + code / 10)})
        pq.write_table(table, folder / f"{number:04}.parquet", use_dictionary=["code", "label", "events"])
    return sorted(folder.iterdir())


def means_and_variances(key):
    variance = pm.InverseGamma("variance", 2, 1, dims="group")
    mean = pm.Normal("mean", 0, 100 * pm.math.sqrt(variance), dims="group")
    pm.Normal("obs", mean[key], pm.math.sqrt(variance)[key], observed=pm.Data("y", [0.0, 0.0]))


def rates(key):
    pm.Poisson("obs", pm.Gamma("rate", 1, 1, dims="group")[key], observed=pm.Data("events", [0, 0]))


def intercepts_and_slope(key):
    mean = pm.Normal("a", 0, 100, dims="group")[key] + pm.Normal("b") * pm.Data("x", [0.0, 1.0])
    pm.Normal("obs", mean, 1, observed=pm.Data("y", [0.0, 0.0]))


def declare(likelihood, key):
    with pm.Model(coords={"group": GROUPS}) as model:
        likelihood(pm.Data(key, np.array([0, 1])))
    return model


def measure(likelihood, key, files):
    """Both sides read only the model's columns, into DataFrames."""
    model = declare(likelihood, key)

    def chunks(files):
        return (pq.read_table(file, columns=[x.name for x in model.data_vars]).to_pandas() for file in files)

    bp.exact(model, data=chunks(files[:1]))
    reading = seconds(lambda: sum(map(len, chunks(files))), repeats=2)
    fitting = seconds(lambda: bp.exact(model, data=chunks(files)), repeats=2)
    rows = len(files) * ROWS_PER_FILE
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "model": likelihood.__name__,
        "groups by": key,
        "rows": f"{rows:,}",
        "read s": reading,
        "read and fit s": fitting,
        "ratio": fitting / reading,
        "ns a row": 1e9 * fitting / rows,
        "peak GB": peak / 1e9,
    }


def in_new_process(*case):
    """So that the peak memory is that of this case alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *case).result()


def on_cluster(workers, files):
    import dask.dataframe as dd
    from dask.distributed import Client, LocalCluster

    model = declare(means_and_variances, "code")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its HTTP server, which always runs.
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster):
        frame = dd.read_parquet(files, columns=["code", "y"])
        bp.exact(model, data=frame.partitions[:8])  # Each worker imports PyMC.
        fitting = seconds(lambda: bp.exact(model, data=frame), repeats=2)
    return {"workers": workers, "read and fit s": fitting}


def main(rows):
    with TemporaryDirectory() as folder:
        files = write_files(Path(folder), rows)
        tenth = files[: max(len(files) // 10, 1)]
        cases = [
            (means_and_variances, "code", tenth),
            (means_and_variances, "code", files),
            (means_and_variances, "label", files),
            (rates, "code", files),
            (intercepts_and_slope, "code", tenth),
        ]
        show("Exact posterior from Parquet, in chunks", [in_new_process(*case) for case in cases])
        show("The first model on Dask", [on_cluster(workers, files) for workers in (1, 2)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000_000)
