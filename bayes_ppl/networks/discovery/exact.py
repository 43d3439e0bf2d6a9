"""The probability of every edge, summed over all graphs by dynamic programming.

The sum is over DAGs and not over orders, so equivalent graphs weigh the same. It follows Tian and He (2009):
the graphs on a set of variables are counted by inclusion and exclusion over their childless variables. That
takes 3^n steps. A set of variables is a whole number, with one bit for each.
"""

import math

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.discovery.scores import NONE, Scorer, over_subsets, score_subsets
from bayes_ppl.networks.elimination.numba_internals import count_bits, inlined, kernel
from bayes_ppl.progress import with_progress

# A term below exp(-80) is dropped. The largest sum, 20! terms of 1, is about exp(42).
_NEGLIGIBLE = -80.0
# Sets are handed to the compiled loops in runs of this many, between which Ctrl-C is heard.
_RUN = 1024


def exact_probabilities(scorer: Scorer) -> Array:
    """The posterior probability of each edge, parents by children."""
    # within[v, U] is the log of the total weight of the parents that v could take from the set U.
    within = np.array([over_subsets(np.logaddexp, scores) for scores in _all_scores(scorer)])
    size, n_sets = within.shape
    # The total weight of the graphs on a set is exp(scale) times totals. Totals lie between 1 and size!.
    scale, totals, ancestral, work = np.zeros((4, n_sets))
    _fill_scale(within, scale)
    totals[0] = ancestral[-1] = 1
    shares = np.zeros(within.shape)
    runs = np.array_split(np.arange(n_sets - 1), max(1, n_sets // _RUN))
    passes = [(run, False) for run in runs] + [(run[::-1].copy(), True) for run in reversed(runs)]
    for run, is_backward in with_progress(passes, "Summing over graphs"):
        _extend(run, is_backward, within, scale, totals, ancestral, shares, work)
    probabilities = np.zeros((size, size))
    for child in range(size):
        sets = np.flatnonzero(shares[child])
        for parent in range(size):
            having_parent = -np.expm1(within[child, sets & ~(1 << parent)] - within[child, sets])
            probabilities[parent, child] = shares[child, sets] @ having_parent
    return probabilities.clip(0, 1)


def _all_scores(scorer: Scorer) -> Array:
    """The score of each variable with each set of parents, less its best score."""
    prior, size = scorer.prior, len(scorer.prior.allowed)
    free = prior._replace(allowed=np.ones_like(prior.allowed), required=np.full_like(prior.required, NONE))
    # All complete graphs on a set have one score, so a family's score is the difference between two sets.
    # That takes one count for each set, and not one for each of its members.
    sets, complete = np.arange(1 << size), np.zeros(1 << size)
    for last in with_progress(range(size), "Counting"):
        rest, extended = slice(1 << last), complete[1 << last : 2 << last]
        score_subsets(scorer._replace(prior=free), last, np.arange(last), sets[rest], extended)
        extended += complete[rest]
    scores = np.full((size, len(sets)), -np.inf)
    for child, listed in enumerate(prior.required):
        required = (1 << listed[listed != NONE]).sum()
        forbidden = (1 << np.flatnonzero(~prior.allowed[:, child])).sum()
        is_possible = (sets & (required | forbidden) == required) & (complete[sets | 1 << child] > -np.inf)
        parents = sets[is_possible]
        scores[child, parents] = complete[parents | 1 << child] - complete[parents]
    return scores - scores.max(axis=1, keepdims=True)


@kernel
def _fill_scale(within: Array, scale: Array) -> None:
    """For each set, the log weight of the graphs that fit its best order."""
    for members in range(1, len(scale)):
        scale[members] = -math.inf
        for last in range(len(within)):
            if members >> last & 1:
                rest = members ^ 1 << last
                scale[members] = max(scale[members], scale[rest] + within[last, rest])


@kernel
def _extend(
    sets: Array,
    is_backward: bool,
    within: Array,
    scale: Array,
    totals: Array,
    ancestral: Array,
    shares: Array,
    work: Array,
) -> None:
    """Extend the graphs on each set by every layer of other variables whose parents all lie in the set.

    Forward, this adds up ``totals``. Backward, it differentiates the log of the last total: ``shares`` is the
    derivative by ``within``, and ``ancestral`` the probability that a set holds all its members' parents.
    """
    for inner in sets:
        if scale[inner] == -math.inf:
            continue
        others, work[0] = (len(scale) - 1) ^ inner, scale[inner]
        layer = others & -others
        while layer:
            # A layer's log weight is that of the layer without its first variable, plus that variable's.
            work[layer] = work[layer & (layer - 1)] + within[_first_member(layer), inner]
            layer = (layer - others) & others
        layer, work[0] = others, 0.0
        while layer:
            log_term, whole = work[layer] - scale[inner | layer], inner | layer
            term = math.exp(log_term) * totals[inner] if log_term > _NEGLIGIBLE else 0.0
            term = term if count_bits(layer) & 1 else -term
            if not is_backward:
                totals[whole] += term
            work[layer] = term * ancestral[whole] / totals[whole] if is_backward and term else 0.0
            layer = (layer - 1) & others
        if is_backward:
            # Each layer hands its sum to its first variable, and on to the layer without that variable.
            layer = others
            while layer:
                shares[_first_member(layer), inner] += work[layer]
                work[layer & (layer - 1)] += work[layer]
                layer = (layer - 1) & others
            ancestral[inner] = work[0]


@inlined
def _first_member(members: int) -> int:
    return count_bits((members & -members) - 1)
