"""Finding the nodes on which PyMC's default sampler would stick.

PyMC changes one discrete variable at a time. Zeros can wall states off from such moves, and near-zeros or
many tightly bound children do so in practice. No rule about tables finds them all, so we rehearse the
same moves in NumPy on many chains and hold the result against the exact marginals.
"""

from collections.abc import Mapping

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.nodes import Node, Nodes, topological_order

# The size of the rehearsal.
_CHAINS, _WARM_UP, _DRAWS = 128, 200, 400
# PyMC's chance of proposing to flip a binary variable; any other is always offered a new state.
_FLIP_CHANCE = 0.8
# The least share of the draws that must be effective.
_EFFICIENCY = 0.05

type _Values = dict[str, Array]


def is_function(node: Node, observed: Mapping[str, int]) -> bool:
    """Whether the node is unobserved and its parents leave it no choice."""
    return node.name not in observed and bool((np.count_nonzero(node.table, axis=-1) == 1).all())


def mixes_poorly(nodes: Nodes, observed: Mapping[str, int], exact: Mapping[str, Array]) -> bool:
    """Whether one-at-a-time moves from PyMC's starting point miss the ``exact`` marginals."""
    chains = _Chains(nodes, observed)
    if chains.log_probability(chains.order, chains.values).min() == -np.inf:
        return True
    shares = chains.run()
    return any(_misses(shares[name], marginal) for name, marginal in exact.items())


def _misses(shares: Array, exact: Array) -> bool:
    """Whether single chains stray too far from the truth, or all of them lean the same way."""
    scatter = ((shares - exact) ** 2).mean(axis=0)
    strays = scatter > exact * (1 - exact) / (_EFFICIENCY * _DRAWS) + 1e-12
    leans = np.abs(shares.mean(axis=0) - exact) > 5 * shares.std(axis=0) / np.sqrt(_CHAINS) + 1e-12
    return bool((strays | leans).any())


class _Chains:
    """Many chains at once. A function follows its parents; every other unobserved node is sampled."""

    def __init__(self, nodes: Nodes, observed: Mapping[str, int]) -> None:
        self._nodes, self.order = nodes, topological_order(nodes)
        self._rng = np.random.default_rng(0)
        self._functions: _Values = {}
        self._log_tables: _Values = {}
        #: For each sampled node, the functions and tables that a change of it reaches, parents first.
        self._reach: dict[str, list[str]] = {}
        self.values: _Values = {}
        sources: dict[str, set[str]] = {}
        for name in self.order:
            node = nodes[name]
            likeliest = node.table.argmax(axis=-1)
            # PyMC starts each node in its likeliest state given its parents.
            self.values[name] = np.full(
                _CHAINS, observed.get(name, likeliest[self._given(name, self.values)])
            )
            inherited = set().union(*(sources[parent] for parent in node.parents))
            for source in inherited:
                self._reach[source].append(name)
            if is_function(node, observed):
                self._functions[name], sources[name] = likeliest, inherited
                continue
            with np.errstate(divide="ignore"):
                self._log_tables[name] = np.log(node.table)
            sources[name] = set() if name in observed else {name}
            if name not in observed:
                self._reach[name] = [name]

    def run(self) -> _Values:
        """For each node, the share of each chain's draws in each state."""
        counts = {name: np.zeros((_CHAINS, len(node.states))) for name, node in self._nodes.items()}
        sampled, chains = list(self._reach), np.arange(_CHAINS)
        for sweep in range(_WARM_UP + _DRAWS):
            for index in self._rng.permutation(len(sampled)):
                self._move(sampled[index])
            for name, count in counts.items() if sweep >= _WARM_UP else ():
                count[chains, self.values[name]] += 1
        return {name: count / _DRAWS for name, count in counts.items()}

    def log_probability(self, names: list[str], values: _Values) -> Array:
        """Bring the functions among ``names`` up to date in ``values``, and sum the others' log tables."""
        total = np.zeros(_CHAINS)
        for name in names:
            if name in self._functions:
                values[name] = self._functions[name][self._given(name, values)]
            else:
                total += self._log_tables[name][*self._given(name, values), values[name]]
        return total

    def _given(self, name: str, values: _Values) -> tuple[Array, ...]:
        return tuple(values[parent] for parent in self._nodes[name].parents)

    def _move(self, name: str) -> None:
        """One Metropolis step in every chain."""
        size, reach = len(self._nodes[name].states), self._reach[name]
        choice, threshold = self._rng.random((2, _CHAINS))
        shift = choice < _FLIP_CHANCE if size == 2 else 1 + (choice * (size - 1)).astype(int)
        before = self.log_probability(reach, self.values)
        proposed = self.values | {name: (self.values[name] + shift) % size}
        accepted = np.log1p(-threshold) < self.log_probability(reach, proposed) - before
        for changed in reach:
            if proposed[changed] is not self.values[changed]:
                self.values[changed] = np.where(accepted, proposed[changed], self.values[changed])
