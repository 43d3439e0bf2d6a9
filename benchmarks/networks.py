"""Network queries against pyAgrum and pgmpy: ten observed leaves, and a target among their ancestors.

    python -m benchmarks.networks [NETWORK_FILE ...]

Each ratio is the peer's time over ours. The peers answer one case at a time, so theirs is measured on a few
rows. Plans are made before the clock starts, as pyAgrum's engine is, except where a column says "first".
"""

import gc
import math
import os
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum
from scipy.stats import gmean

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import ancestral_set
from benchmarks.timing import SHARED, process_seconds, seconds, show

with warnings.catch_warnings(action="ignore"):
    from pgmpy.inference import VariableElimination

ROWS, DRAWS = 10_000, 4000
# pyAgrum asks for more than 12 GB to find all the marginals of these.
TOO_LARGE_FOR_AGRUM = {"link", "munin1"}


def per_call(job, cases, budget=0.15):
    """Seconds a call, going round the cases for about ``budget`` seconds after one call to warm up."""
    job(cases[0])
    # One full collection over the imported libraries would take most of the budget.
    gc.disable()
    start = time.perf_counter()
    for calls, case in enumerate(cycle(cases), start=1):
        job(case)
        if (elapsed := time.perf_counter() - start) > budget:
            gc.enable()
            return elapsed / calls


class Problem:
    """One network with its question, its cases and the peers' engines."""

    def __init__(self, path):
        self.name, self.network = Path(path).name.split(".")[0], BayesianNetwork.read(path)
        nodes, rng = self.network.nodes, np.random.default_rng(0)
        parents = {parent for parent, _ in self.network.edges}
        self.observed = rng.permutation([name for name in nodes if name not in parents])[:10].tolist()
        self.target = str(rng.choice(sorted(ancestral_set(nodes, self.observed) - set(self.observed))))
        self.table = self.network.simulate(ROWS, random_seed=rng)[self.observed].astype(str)
        self.gappy = self.table.mask(rng.random(self.table.shape) < 1 / 3)
        self.cases = self.table[:50].to_dict("records")
        self.gappy_cases = [row.dropna().to_dict() for _, row in self.gappy[:50].iterrows()]
        self.pgmpy = VariableElimination(self.network.to_pgmpy())
        self.agrum_network = agrum_network(nodes)
        self.start_agrum()

    def fresh(self):
        """The network with no plans made yet."""
        return BayesianNetwork.from_nodes(self.network.nodes.values())

    def first_call(self, job):
        """The best time of ``job(network)`` on new networks."""
        networks = [self.fresh() for _ in range(3)]
        return seconds(lambda: job(networks.pop()), len(networks))

    def agrum_first_call(self, job):
        """The best time of ``job()`` with new engines of pyAgrum, which then plan as we do."""
        if self.name in TOO_LARGE_FOR_AGRUM:
            return math.nan
        return seconds(lambda: (self.start_agrum(), job()), 1 if len(self.network.nodes) > 100 else 3)

    def start_agrum(self):
        self.agrum, self.agrum_all = (gum.LazyPropagation(self.agrum_network) for _ in range(2))
        self.agrum.addTarget(self.target)

    def ask_pgmpy(self, case):
        return self.pgmpy.query([self.target], case, show_progress=False).values

    def ask_agrum(self, case):
        self.agrum.setEvidence(self.positions(case))
        return self.agrum.posterior(self.target)

    def agrum_marginals(self, case):
        self.agrum_all.setEvidence(self.positions(case))
        self.agrum_all.makeInference()
        return [self.agrum_all.posterior(name) for name in self.network.nodes]

    def positions(self, case):
        return {name: self.network.nodes[name].states.index(state) for name, state in case.items()}


def agrum_network(nodes):
    """Built table by table, since pyAgrum's reader rounds to float32 and rejects some state names."""
    network = gum.BayesNet()
    for node in nodes.values():
        network.add(gum.LabelizedVariable(node.name, "", len(node.states)))
    for node in nodes.values():
        for parent in reversed(node.parents):
            network.addArc(parent, node.name)
        network.cpt(node.name).fillWith(node.table.ravel().tolist())
    return network


def against_peers(ours, agrum, pgmpy):
    return {"ours us": 1e6 * ours, "x pyAgrum": agrum / ours, "x pgmpy": pgmpy / ours}


def one_case_and_batches(problem):
    """Rows for the prepared query, ``query``, and ``predict_proba`` without and with gaps."""
    network, target = problem.network, problem.target
    planning = seconds(lambda: network.prepare(target, problem.observed), 1)
    ask = network.prepare(target, problem.observed)
    peers = per_call(problem.ask_agrum, problem.cases), per_call(problem.ask_pgmpy, problem.cases)
    error = max(np.abs(ask(case) - problem.ask_pgmpy(case)).max() for case in problem.cases[:2])
    prepared = against_peers(per_call(ask, problem.cases), *peers) | {
        "plan ms": 1e3 * planning,
        "error": error,
    }
    query = per_call(partial(network.query, target), problem.cases)
    gappy_peers = (per_call(job, problem.gappy_cases) for job in (problem.ask_agrum, problem.ask_pgmpy))
    return {
        "A prepared single query": prepared,
        "A repeated query, guards included": {"ours us": 1e6 * query, "x pgmpy": peers[1] / query},
        f"predict_proba on {ROWS:,} rows of text, per row": batch(problem, problem.table, *peers),
        "The same with a third of the cells empty": batch(problem, problem.gappy, *gappy_peers),
    }


def batch(problem, table, agrum, pgmpy):
    job = partial(problem.fresh().predict_proba, table, problem.target)
    first = seconds(job, 1) / ROWS
    later = seconds(job, 3 if first * ROWS < 1 else 1) / ROWS
    return against_peers(later, agrum, pgmpy) | {"first x pyAgrum": agrum / first}


def marginals(problem):
    network, case = problem.fresh(), problem.cases[0]
    first = problem.first_call(lambda new: new.marginals(case))
    agrum_first = problem.agrum_first_call(lambda: problem.agrum_marginals(case))
    ours = per_call(network.marginals, problem.cases)
    agrum = (
        math.nan if problem.name in TOO_LARGE_FOR_AGRUM else per_call(problem.agrum_marginals, problem.cases)
    )
    return {
        "ours us": 1e6 * ours,
        "x pyAgrum": agrum / ours,
        "first ms": 1e3 * first,
        "first x pyAgrum": agrum_first / first,
    }


def posterior_draws(problem):
    """Against a loop that draws the tables that matter with NumPy, sets them in pgmpy's model and asks."""
    fitted = problem.network.fit(problem.network.simulate(1000, random_seed=1))
    case, rng = problem.cases[0], np.random.default_rng(2)
    ours = seconds(lambda: fitted.query_posterior(problem.target, case, DRAWS), 1)
    model, needed = fitted.to_pgmpy(), ancestral_set(fitted.nodes, problem.observed)
    counts = [(cpd, fitted.counts(cpd.variable).to_numpy().T) for cpd in model.cpds if cpd.variable in needed]
    inference = VariableElimination(model)

    def one_draw(_):
        for cpd, alpha in counts:
            weights = rng.standard_gamma(alpha)
            cpd.values = (weights / weights.sum(axis=0)).reshape(cpd.values.shape)
        return inference.query([problem.target], case, show_progress=False)

    return {"ours ms": 1e3 * ours, "x pgmpy": DRAWS * per_call(one_draw, [None]) / ours}


def other_jobs(problem):
    """Simulation and learning, against pyAgrum and pgmpy."""
    network, peer, model = problem.network, problem.agrum_network, problem.network.to_pgmpy()
    rows = network.simulate(ROWS, random_seed=3)
    codes = rows.apply(lambda column: column.cat.codes).astype(str)
    gaps = np.random.default_rng(4).random((1000, rows.shape[1])) < 0.1

    def agrum_fit(table, em=False):
        learner = gum.BNLearner(table, peer)
        learner.useSmoothingPrior(1)
        if em:
            learner.useEM(1e-4)
        return learner.learnParameters(peer.dag())

    jobs = {
        f"simulate {ROWS:,} rows": (
            lambda: network.simulate(ROWS),
            lambda: gum.BNDatabaseGenerator(peer).drawSamples(ROWS),
            lambda: model.simulate(ROWS, show_progress=False),
        ),
        f"fit {ROWS:,} rows": (
            lambda: network.fit(rows),
            lambda: agrum_fit(codes),
            lambda: model.copy().fit(rows),
        ),
        "EM, 1,000 rows, a tenth of the cells empty": (
            lambda: network.fit(rows[:1000].mask(gaps)),
            lambda: agrum_fit(codes[:1000].mask(gaps, "?"), em=True),
            None,
        ),
    }
    results = [
        {"job": name}
        | against_peers(seconds(ours, 2), seconds(agrum, 1), seconds(pgmpy, 1) if pgmpy else math.nan)
        for name, (ours, agrum, pgmpy) in jobs.items()
    ]
    show(f"Other jobs on {problem.name}", results)


def first_calls(path):
    """A whole process that finds a network's marginals, before and after Numba's cache is filled."""
    script = f"import bayes_ppl; bayes_ppl.BayesianNetwork.read({str(path)!r}).marginals()"
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        cold, warm = (process_seconds([sys.executable, "-c", script], 1) for _ in range(2))
        del os.environ["NUMBA_CACHE_DIR"]
    show("Start to first answer", [{"compiling s": cold, "cached s": warm}])


def warm_up(path):
    """Load the compiled kernels and the modules that are imported on first use."""
    network = BayesianNetwork.read(path)
    name, table = next(iter(network.nodes)), network.simulate(100, random_seed=0)
    network.query(name), network.marginals(), network.predict_proba(table, name)
    network.fit(table).query_posterior(name, draws=100)


def shared_networks():
    return sorted((SHARED / "networks").glob("*.bif.gz"), key=lambda path: path.stat().st_size)


def show_with_summary(title, rows, worst=min):
    ratios = {name: column.dropna() for name, column in pd.DataFrame(rows).filter(like="x p").items()}
    summaries = [
        {"network": label} | {name: summarise(column) for name, column in ratios.items()}
        for label, summarise in (("geometric mean", gmean), ("worst", worst))
    ]
    show(title, rows + summaries)


def main(paths):
    first_calls(paths[0])
    warm_up(paths[0])
    tables = {}
    for path in paths:
        problem = Problem(path)
        results = one_case_and_batches(problem)
        results["marginals"] = marginals(problem)
        results[f"query_posterior, {DRAWS:,} draws, planning included"] = posterior_draws(problem)
        for title, row in results.items():
            tables.setdefault(title, []).append({"network": problem.name} | row)
    for title, rows in tables.items():
        show_with_summary(title, rows)
    other_jobs(Problem(SHARED / "networks" / "child.bif.gz"))


if __name__ == "__main__":
    main(sys.argv[1:] or shared_networks())
