"""Every public function and command: its first call in a new process, and later ones, small and large.

Run ``python -m benchmarks.sweep``, or name some calls.
"""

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


def logistic_model(rows):
    import pymc as pm

    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, 5))
    with pm.Model() as model:
        y = rng.random(rows) < 1 / (1 + np.exp(-X @ np.linspace(-1, 1, 5)))
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", shape=5), observed=y)
    return model


def one_case(ask):
    """A job on a new network of 60 or 600 nodes, with the last five observed."""

    def prepare(rows, _):
        size = 60 if rows == SMALL else 600
        fresh = [network(size).fit(network(size).simulate(300, random_seed=1)) for _ in range(3)]
        return lambda: ask(fresh.pop(), {f"n{size - k}": 0 for k in range(1, 6)})

    return prepare


def on_cases(ask, size=60):
    """A job on a network and a table of its cases."""
    return lambda rows, _: partial(ask, net := network(size), net.simulate(rows, random_seed=1))


def on_posterior(ask):
    """A job on a posterior, and a table of as many rows as it was fitted to."""
    return lambda rows, _: partial(ask, bp.exact(sales_model(rows)), sales(rows))


def on_classifier(ask):
    """A job on a classifier of 40 shops, and its table."""
    return lambda rows, _: partial(ask, bp.NaiveBayes().fit(sales(rows), "shop"), sales(rows))


def read_back(rows, folder):
    from bayes_ppl.tables import read_table

    sales(rows).to_csv(folder / "sales.csv", index=False)
    return partial(read_table, folder / "sales.csv")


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
    "reference, logistic regression": lambda n, _: partial(bp.reference, logistic_model(n), random_seed=1),
    "summary of a posterior": on_posterior(lambda posterior, _: posterior.summary()),
    "draw": on_posterior(lambda posterior, _: posterior.draw()),
    "loo": on_posterior(lambda posterior, _: posterior.loo()),
    "plot": on_posterior(lambda posterior, _: posterior.plot()),
    "predict, 100 draws": on_posterior(lambda posterior, table: posterior.predict(table, draws=100)),
    "predictive, 100 draws": on_posterior(lambda posterior, _: posterior.predictive(100)),
    "to_datatree, 100 draws": on_posterior(lambda posterior, _: posterior.to_datatree(100)),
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
    "NaiveBayes.predict_proba": on_classifier(lambda model, table: model.predict_proba(table)),
    "NaiveBayes.contributions": on_classifier(lambda model, table: model.contributions(table)),
    "NaiveBayes.predict_interval, a hundredth of the rows": on_classifier(
        lambda model, table: model.predict_interval(table[::100])
    ),
    "read_table": read_back,
    "network fit": on_cases(lambda net, cases: net.fit(cases)),
    "network fit, a fifth missing": on_cases(
        lambda net, cases: net.fit(cases.mask(np.random.default_rng(0).random(cases.shape) < 0.2)), 12
    ),
    "network predict_proba": on_cases(lambda net, cases: net.predict_proba(cases, "n7")),
    "score_samples": on_cases(lambda net, cases: net.score_samples(cases)),
    "log_marginal_likelihood": on_cases(lambda net, cases: net.log_marginal_likelihood(cases)),
    "simulate": on_cases(lambda net, cases: net.simulate(len(cases), evidence={"n59": 0})),
    "discover, 20 nodes": on_cases(lambda net, cases: net.discover(cases, random_seed=1), 20),
    "edge_probabilities, 12 nodes": on_cases(lambda net, cases: net.edge_probabilities(cases), 12),
    "NetworkClassifier, 12 nodes": on_cases(
        lambda _, cases: bp.NetworkClassifier().fit(X := cases.drop(columns="n7"), cases["n7"]).predict(X), 12
    ),
    "query": one_case(lambda net, seen: net.query("n7", seen)),
    "marginals": one_case(lambda net, seen: net.marginals(seen)),
    "most_probable": one_case(lambda net, seen: net.most_probable(seen)),
    "query_posterior": one_case(lambda net, seen: net.query_posterior("n7", seen)),
    "effect": one_case(lambda net, seen: net.effect("n7", do={"n2": 0}, evidence=seen)),
    "value_of_information": one_case(lambda net, seen: net.value_of_information("n7", seen)),
    "network sensitivity": one_case(lambda net, seen: net.sensitivity("n7", 0, seen)),
    "marginal_intervals": one_case(lambda net, seen: net.marginal_intervals(seen)),
    "explain_independence": one_case(lambda net, seen: net.explain_independence("n7", "n30", list(seen))),
    "replace": one_case(lambda net, _: net.replace(tables={"n0": [0.1, 0.1, 0.8]})),
    "to_pymc": one_case(lambda net, seen: net.to_pymc(seen)),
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
        "learn": "learn {0}/cases{1}.csv --out {0}/learned.bif",
    }

    def run(line, rows):
        words = [word.format(folder, rows) for word in line.split()]
        return process_seconds([sys.executable, "-m", "bayes_ppl.cli", *words], 2)

    return [{"command": k, "small s": run(v, SMALL), "large s": run(v, LARGE)} for k, v in commands.items()]


def main():
    command = [sys.executable, "-m", "benchmarks.sweep"]
    rows = [json.loads(subprocess.check_output([*command, name])) for name in JOBS]
    show(f"Functions, on {SMALL} and {LARGE:,} rows, or on 60 and 600 nodes", rows)
    with TemporaryDirectory() as folder:
        show("Commands, whole process", time_commands(Path(folder)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        print(json.dumps(time_job(name)), flush=True)
    if not sys.argv[1:]:
        main()
