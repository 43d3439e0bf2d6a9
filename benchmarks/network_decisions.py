"""``value_of_information`` and ``sensitivity`` against pyAgrum; ``effect`` against ``query_posterior``.

    python -m benchmarks.network_decisions [NETWORK_FILE ...]

The questions are those of ``benchmarks.networks``. pyAgrum has neither call, so each is built on its
``LazyPropagation``, which is reused. "First" includes our planning, and for ``value_of_information`` theirs.
"""

import math
import sys
from functools import partial

import numpy as np
import pyagrum as gum
from scipy.special import rel_entr

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import ancestral_set
from benchmarks.networks import TOO_LARGE_FOR_AGRUM, Problem, per_call, shared_networks, show_with_summary
from benchmarks.timing import seconds

# effect and query_posterior each draw about this many probabilities, in at most 4,000 draws.
DRAWN_VALUES = 10**7
STEP = 1e-6


def agrum_information(problem, case):
    """All marginals under each state of the target: far quicker than pyAgrum's joint for each pair."""
    weights, states = problem.ask_agrum(case).toarray(), problem.network.nodes[problem.target].states
    possible = np.flatnonzero(weights)
    rows = [problem.agrum_marginals(case | {problem.target: states[k]}) for k in possible]
    given = np.array([np.concatenate([tensor.toarray() for tensor in row]) for row in rows])
    terms = weights[possible] @ rel_entr(given, weights[possible] @ given) / math.log(2)
    sizes = [len(node.states) for node in problem.network.nodes.values()]
    return dict(zip(problem.network.nodes, np.add.reduceat(terms, np.cumsum([0, *sizes[:-1]])), strict=True))


def agrum_moved(problem, case, entry):
    """The answer with one entry raised. Unlike a family's posterior, this gives a derivative at zeros too."""
    node, tensor = problem.network.nodes[entry.variable], problem.agrum_network.cpt(entry.variable)
    rows = node.table.reshape(-1, len(node.states))
    others = np.arange(rows.shape[1]) != node.states.index(entry.state)
    shares = rows[entry.row] * others if rows[entry.row, others].any() else others * 1.0
    positions = np.unravel_index(entry.row, node.table.shape[:-1])
    place = dict(zip(node.parents, map(int, positions), strict=True))
    tensor[place] = (rows[entry.row] + STEP * (~others - shares / shares.sum())).tolist()
    inference = gum.LazyPropagation(problem.agrum_network)
    inference.addTarget(problem.target)
    inference.setEvidence(problem.positions(case))
    answer = inference.posterior(problem.target)[0]
    tensor[place] = rows[entry.row].tolist()
    return answer


def information(problem):
    job, case = partial(problem.fresh().value_of_information, problem.target), problem.cases[0]
    first = problem.first_call(lambda new: new.value_of_information(problem.target, case))
    agrum_first = problem.agrum_first_call(lambda: agrum_information(problem, case))
    ours = per_call(job, problem.cases)
    agrum = error = math.nan
    if problem.name not in TOO_LARGE_FOR_AGRUM:
        expected = {}
        agrum = seconds(lambda: expected.update(agrum_information(problem, case)), 1)
        if agrum < 0.1:
            agrum = per_call(partial(agrum_information, problem), problem.cases)
        error = max(abs(bits - expected[name]) for name, bits in job(case).items())
    return {
        "ours us": 1e6 * ours,
        "x pyAgrum": agrum / ours,
        "first x pyAgrum": agrum_first / first,
        "error": error,
    }


def sensitivity(problem):
    """pyAgrum is timed on a few entries, and charged only for the tables that can matter."""
    nodes, case = problem.network.nodes, problem.cases[0]
    job = partial(problem.fresh().sensitivity, problem.target, nodes[problem.target].states[0])
    first, ours = seconds(lambda: job(case), 1), per_call(job, problem.cases)
    entries = job(case)
    entries = entries[entries["variable"].isin(ancestral_set(nodes, problem.observed))]
    few = list(entries[entries["probability"] < 0.99][:5].itertuples())
    agrum = len(entries) * per_call(partial(agrum_moved, problem, case), few)
    moved, before = agrum_moved(problem, case, few[0]), problem.ask_agrum(case)[0]
    error = abs((moved - before) / STEP - few[0].derivative) / max(1, abs(few[0].derivative))
    return {
        "ours us": 1e6 * ours,
        "x pyAgrum": agrum / ours,
        "first x pyAgrum": agrum / first,
        "error": error,
    }


def effect(problem):
    """An intervention on an ancestor of the evidence; both calls include their planning."""
    network, case = problem.network, problem.cases[0]
    causes = sorted(ancestral_set(network.nodes, problem.observed) - {problem.target, *problem.observed})
    do, rows = {causes[0]: network.nodes[causes[0]].states[0]}, network.simulate(1000, random_seed=1)
    draws = min(4000, DRAWN_VALUES // sum(node.table.size for node in network.nodes.values()))
    first, second = network.fit(rows), network.fit(rows)
    one = seconds(lambda: first.query_posterior(problem.target, case, draws), 1)
    both = seconds(lambda: second.effect(problem.target, do, evidence=case, draws=draws), 1)
    return {"draws": draws, "ours ms": 1e3 * both, "x per query_posterior": both / one}


def main(paths):
    network = BayesianNetwork.read(paths[0])
    name = next(iter(network.nodes))
    network.value_of_information(name), network.fit(network.simulate(9)).query_posterior(name, draws=100)
    tables = {"value_of_information": [], "sensitivity": [], "effect": []}
    for problem in map(Problem, paths):
        for rows, job in zip(tables.values(), (information, sensitivity, effect), strict=True):
            rows.append({"network": problem.name} | job(problem))
    for title, rows in tables.items():
        show_with_summary(title, rows, max if title == "effect" else min)


if __name__ == "__main__":
    main(sys.argv[1:] or shared_networks())
