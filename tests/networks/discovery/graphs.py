"""Every graph on a few variables and its posterior, by plain enumeration."""

from functools import cache
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_ppl.conjugate import dirichlet
from bayes_ppl.conjugate.distributions import Dirichlet


@cache
def all_dags(size):
    """Adjacency matrices, parents by children."""
    pairs, found = list(combinations(range(size), 2)), []
    for ways in product((0, 1, -1), repeat=len(pairs)):
        matrix = np.zeros((size, size), int)
        for pair, way in zip(pairs, ways, strict=True):
            if way:
                matrix[pair[::way]] = 1
        if not np.linalg.matrix_power(matrix, size).any():
            found.append(matrix)
    return np.array(found)


def log_weights(codes, n_states, edge_odds, sample_size=4.0):
    """For each of ``all_dags``, its log prior and evidence. ``codes`` has a column for each variable."""

    @cache
    def evidence(family):
        counts = np.zeros([n_states[member] for member in family])
        np.add.at(counts, tuple(codes[:, family].T), 1)
        return dirichlet.log_evidence(
            Dirichlet(np.full(counts.shape, sample_size / counts.size)), counts
        ).sum()

    graphs = all_dags(len(n_states))
    scores = [sum(evidence((*np.flatnonzero(own), v)) for v, own in enumerate(graph.T)) for graph in graphs]
    return np.array(scores) + graphs.sum(axis=(1, 2)) * np.log(edge_odds)


def edge_means(weights, size):
    return np.tensordot(softmax(weights), all_dags(size), 1)


def draw_rows(graph, n_states, n_rows, rng, sample_size=4.0):
    """Rows from a graph whose tables are drawn from the BDeu prior."""
    codes = np.zeros((n_rows, len(graph)), int)
    for child in nx.topological_sort(nx.DiGraph(graph)):
        parents = np.flatnonzero(graph[:, child])
        shape = [n_states[member] for member in (*parents, child)]
        table = rng.dirichlet(np.full(shape[-1], sample_size / np.prod(shape)), shape[:-1])
        below = table.cumsum(axis=-1)[..., :-1][tuple(codes[:, parents].T)]
        codes[:, child] = (rng.random((n_rows, 1)) > below).sum(axis=1)
    return codes


def as_table(codes, n_states):
    """Categorical columns; -1 is a gap."""
    return pd.DataFrame({v: pd.Categorical.from_codes(codes[:, v], range(n)) for v, n in enumerate(n_states)})
