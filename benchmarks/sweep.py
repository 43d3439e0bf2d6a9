"""Every public function and command: its first call in a new process, and later ones, small and large."""

import json
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import bayes_ppl as bp
from benchmarks.timing import process_seconds, seconds, show

SMALL, LARGE = 300, 300_000
SHOPS = [f"shop {number}" for number in range(40)]


def sales(rows):
    rng = np.random.default_rng(rows)
    shop, hours = rng.integers(len(SHOPS), size=rows), rng.uniform(4, 12, rows)
    sold = rng.poisson(hours * (1 + shop / 20))
    return pd.DataFrame({"shop": np.array(SHOPS)[shop], "hours": hours, "sold": sold})


def sales_model(rows, strength=1):
    import pymc as pm

    table = sales(rows)
    with pm.Model(coords={"shops": SHOPS}) as model:
        shop = pm.Data("shop", pd.Index(SHOPS).get_indexer(table["shop"]))
        rate = pm.Gamma("rate", 2 * strength, strength, dims="shops")
        pm.Poisson(
            "y", rate[shop] * pm.Data("hours", table["hours"]), observed=pm.Data("sold", table["sold"])
        )
    return model


def network(size=60):
    rng, names = np.random.default_rng(0), [f"n{number}" for number in range(size)]
    parents = {name: names[max(k - 5, 0) : k : 3] for k, name in enumerate(names)}
    rows = {name: list(np.ndindex((3,) * len(parents[name]))) for name in names}
    tables = {
        n: {r: rng.dirichlet(np.ones(3)) for r in rows[n]} if parents[n] else [0.2, 0.3, 0.5] for n in names
    }
    return bp.BayesianNetwork(dict.fromkeys(names, range(3)), parents, tables)


def saved(rows, folder):
    model = sales_model(rows)
    return lambda: (bp.exact(model).save(folder / "fit.nc"), bp.load(folder / "fit.nc", model))


def leader(table, shape):
    return bp.rank(table, **RATES, prior=(shape, 1)).index[0]


RATES = {"label": "shop", "events": "sold", "exposure": "hours"}

# Each prepares its input for a number of rows, and returns the call to time.
JOBS = {
    "exact": lambda n, _: partial(bp.exact, sales_model(n)),
    "exact, data=": lambda n, _: partial(bp.exact, sales_model(9), data=sales(n)),
    "update": lambda n, _: partial(bp.exact(sales_model(9)).update, sales(n)),
    "exact, save and load": saved,
    "draw": lambda n, _: bp.exact(sales_model(n)).draw,
    "loo": lambda n, _: bp.exact(sales_model(n)).loo,
    "sample": lambda n, _: partial(bp.sample, sales_model(n)),
    "check": lambda n, _: partial(bp.check, sales_model(n)),
    "bayes_factor": lambda n, _: partial(bp.bayes_factor, sales_model(n), sales_model(n, 2), log=True),
    "predictive_check": lambda n, _: partial(bp.predictive_check, sales_model(n)),
    "calibrate, 50 simulations": lambda n, _: partial(bp.calibrate, sales_model(n), 50),
    "histogram": lambda n, _: partial(bp.histogram, {"x": sales(n)["hours"].to_numpy().reshape(4, -1) ** 3}),
    "summary of draws": lambda n, _: partial(bp.summary, {"x": sales(n)["hours"].to_numpy().reshape(4, -1)}),
    "rank": lambda n, _: partial(bp.rank, sales(n), **RATES),
    "contrast": lambda n, _: partial(bp.contrast, sales(n), *SHOPS[:2], **RATES),
    "sensitivity of rank": lambda n, _: partial(bp.sensitivity, partial(leader, sales(n)), [1, 2, 4]),
    "bayes_rule": lambda n, _: partial(
        bp.bayes_rule, dict.fromkeys(range(n), 1 / n), dict.fromkeys(range(n), 0.5)
    ),
    "NaiveBayes.fit": lambda n, _: partial(bp.NaiveBayes().fit, sales(n), y="shop"),
    "network fit": lambda n, _: partial((net := network()).fit, net.simulate(n)),
    "network predict_proba": lambda n, _: partial((net := network()).predict_proba, net.simulate(n), "n7"),
}


def time_job(name):
    with TemporaryDirectory() as folder:
        small = JOBS[name](SMALL, Path(folder))
        first, later = seconds(small, 1), seconds(small, 2)
        return {
            "call": name,
            "first s": first,
            "small s": later,
            "large s": seconds(JOBS[name](LARGE, Path(folder)), 1),
        }


def time_commands(folder):
    (folder / "model.py").write_text("from benchmarks.sweep import sales_model\nmodel = sales_model(9)\n")
    network().write(folder / "net.bif")
    for rows in (SMALL, LARGE):
        sales(rows).to_csv(folder / f"sales{rows}.csv", index=False)
        network().simulate(rows).iloc[:, -10:].to_csv(folder / f"cases{rows}.csv", index=False)
    commands = {
        "check --data": "check {0}/model.py --seed 1 --data {0}/sales{1}.csv",
        "rank": "rank {0}/sales{1}.csv --label shop --events sold --exposure hours",
        "query --cases": "query {0}/net.bif n7 --json --cases {0}/cases{1}.csv",
    }

    def run(line, rows):
        words = [word.format(folder, rows) for word in line.split()]
        return process_seconds([sys.executable, "-m", "bayes_ppl.cli", *words], 2)

    return [{"command": k, "small s": run(v, SMALL), "large s": run(v, LARGE)} for k, v in commands.items()]


def main():
    command = [sys.executable, "-m", "benchmarks.sweep"]
    rows = [json.loads(subprocess.check_output([*command, name])) for name in JOBS]
    show(f"Functions, on {SMALL} and {LARGE:,} rows", rows)
    with TemporaryDirectory() as folder:
        show("Commands, whole process", time_commands(Path(folder)))


if __name__ == "__main__":
    if sys.argv[1:]:
        warnings.simplefilter("ignore")
        print(json.dumps(time_job(sys.argv[1])))
    else:
        main()
