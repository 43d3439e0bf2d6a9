"""Learning edges, against pyAgrum's three searches and pgmpy's hill climbing.

    python -m benchmarks.discovery [NETWORK_FILE ...]

Each table is drawn from a known network, with its columns shuffled. A distance counts the pairs of variables
that are joined differently in the equivalence classes of the true and the learned graph. Times run from the
DataFrame to the graph, and ours include the tables. A peer that passes its cap is stopped: its time is then a
lower bound, and it has no distance. The defaults of ``discover`` were chosen on other seeds, and without
cancer, sachs, pathfinder, andes and these random networks.
"""

import multiprocessing
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum
from scipy.stats import gmean

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.discovery.equivalence import undecided_edges
from bayes_ppl.networks.elimination.passes import thread_count
from bayes_ppl.networks.nodes import Node
from benchmarks.timing import SHARED, process_seconds, show

with warnings.catch_warnings(action="ignore"):
    from pgmpy.estimators import HillClimbSearch

NAMES = "cancer asia sachs child insurance water alarm hepar2 pathfinder andes".split()  # noqa: SIM905
ROWS, SEED = (1000, 10_000), 7
AGRUM_CAP, PGMPY_CAP = 20, 5  # Seconds.
clock = time.perf_counter


def ours(table):
    return BayesianNetwork.discover(table, random_seed=1).edges


def agrum(method, table):
    gum.setNumberOfThreads(thread_count())
    learner = gum.BNLearner(table)
    getattr(learner, method)()
    return [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]


def pgmpy(table):
    with warnings.catch_warnings(action="ignore"):
        return list(HillClimbSearch(table).estimate(scoring_method="bic-d", show_progress=False).edges())


def timed(learn, table):
    """The edges and the seconds; a quick job gets the best of three runs."""
    times = []
    while len(times) < 3 and sum(times) < 0.3:
        start = clock()
        edges = learn(table)
        times.append(clock() - start)
    return edges, min(times)


def capped(learn, table, cap):
    """As ``timed``, in a process that is ended after ``cap`` seconds."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(timed, (learn, table)).get(cap)
        except multiprocessing.TimeoutError:
            return None, cap


def distance(first, second):
    def marks(edges):
        undecided = set(undecided_edges(edges))
        return {frozenset(edge): "undecided" if edge in undecided else edge for edge in edges}

    first, second = marks(first), marks(second)
    return sum(first.get(pair) != second.get(pair) for pair in first.keys() | second.keys())


def random_network(size, concentration):
    """Up to four parents and five states for each variable, with Dirichlet rows."""
    rng, nodes = np.random.default_rng(size), []
    for number in range(size):
        parents = [nodes[k] for k in rng.choice(number, min(number, rng.binomial(4, 0.4)), replace=False)]
        states = tuple("abcde"[: rng.integers(2, 6)])
        table = rng.dirichlet([concentration] * len(states), [len(parent.states) for parent in parents])
        nodes.append(Node(f"x{number}", states, tuple(parent.name for parent in parents), table))
    return BayesianNetwork.from_nodes(nodes)


def compare(name, network, n_rows, with_pgmpy):
    table = network.simulate(n_rows, random_seed=SEED).sample(frac=1, axis=1, random_state=SEED)
    # Plain labels that every reader takes.
    table = table.apply(lambda cells: ("s" + cells.cat.codes.astype(str)).astype("category"))
    edges, seconds = timed(ours, table)
    methods = {"MIIC": "useMIIC", "greedy": "useGreedyHillClimbing", "tabu": "useLocalSearchWithTabuList"}
    peers = {peer: capped(partial(agrum, method), table, AGRUM_CAP) for peer, method in methods.items()}
    if with_pgmpy:
        peers["pgmpy"] = capped(pgmpy, table, PGMPY_CAP)
    row = {"network": name, "rows": n_rows, "seconds": seconds, "ours": distance(network.edges, edges)}
    for peer, (found, _) in peers.items():
        row[peer] = np.nan if found is None else distance(network.edges, found)
    row |= {f"{peer} / ours, time": peers[peer][1] / seconds for peer in ("MIIC", "pgmpy") if peer in peers}
    return row | {"capped": " ".join(peer for peer, (found, _) in peers.items() if found is None)}


def summary(rows):
    """Geometric means. Distances get 1 added, as some are zero; the best method is chosen for each table."""
    for n_rows, part in pd.DataFrame(rows).groupby("rows"):
        distances = part[["MIIC", "greedy", "tabu"]].assign(best=lambda peers: peers.min(axis=1))
        ratios = (
            distances.add(1).rdiv(part["ours"] + 1, axis=0).add_prefix("ours / ").add_suffix(", distance")
        )
        ratios = ratios.join(part.filter(like="time"))
        yield {"rows": n_rows} | ratios.apply(lambda column: gmean(column.dropna())).to_dict()


def first_calls():
    """A whole process, with an empty cache of compiled code and with a full one."""
    script = "import bayes_ppl as bp; bp.BayesianNetwork.discover({'a': [0, 1] * 50, 'b': [0, 1] * 50})"
    with tempfile.TemporaryDirectory() as folder:
        command = ["env", f"NUMBA_CACHE_DIR={folder}", sys.executable, "-c", script]
        return {"empty cache": process_seconds(command, 1), "later": process_seconds(command, 1)}


def main():
    paths = sys.argv[1:] or [SHARED / "networks" / f"{name}.bif.gz" for name in NAMES]
    public = {Path(path).name.split(".")[0]: BayesianNetwork.read(path) for path in paths}
    random = {f"random {size}": random_network(size, a) for size, a in ((15, 2.0), (30, 0.5), (50, 0.2))}
    ours(pd.DataFrame({"a": [0, 1], "b": [0, 1]}))
    for title, networks in {"Public networks": public, "Random networks": random}.items():
        rows = [compare(*item, n_rows, networks is public) for n_rows in ROWS for item in networks.items()]
        show(f"{title}: our seconds, each method's distance, and time ratios", rows)
        show(f"{title}: geometric means", list(summary(rows)))
    show("Seconds for a process that calls discover once", [first_calls()])


if __name__ == "__main__":
    main()
