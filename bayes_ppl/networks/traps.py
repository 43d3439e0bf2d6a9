"""Finding where PyMC's default sampler would stick in a network, and grouping nodes so that it does not.

PyMC changes one discrete variable at a time. Zeros can wall states off from such moves, and near-zeros or
many tightly bound children do so in practice. No rule about tables finds them all, so we rehearse the
same moves in NumPy on many chains and hold the result against the exact marginals.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayes_ppl.arrays import Array
from bayes_ppl.networks.nodes import Node, Nodes, topological_order

_CHAINS, _WARM_UP, _DRAWS = 128, 200, 400
# PyMC's chance of proposing to flip a binary variable; any other is always offered a new state.
_FLIP_CHANCE = 0.8
# The least share of draws that must be effective, and an error too small for a default run to show.
_EFFICIENCY = 0.04
_NEGLIGIBLE = 1e-3
# PyMC proposes a block's settings uniformly, which finds the likely ones too seldom among more than this.
_MAX_SETTINGS = 256
_MAX_ROUNDS = 4

type _Values = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Block:
    """Nodes that the sampler changes in one move."""

    names: tuple[str, ...]
    #: A row of state positions for each joint setting that the move may propose.
    settings: Array

    def position(self, values: Mapping[str, int]) -> int:
        """The row that holds these nodes' ``values``."""
        return int((self.settings == [values[name] for name in self.names]).all(axis=1).argmax())


def is_function(node: Node, observed: Mapping[str, int]) -> bool:
    """Whether the node is unobserved and its parents leave it no choice."""
    rows = node.table[tuple(observed.get(parent, slice(None)) for parent in node.parents)]
    return node.name not in observed and bool((np.count_nonzero(rows, axis=-1) == 1).all())


class Rehearsal:
    """PyMC's moves on a network with evidence, from the state positions in ``start``."""

    def __init__(self, nodes: Nodes, observed: Mapping[str, int], start: Mapping[str, int]) -> None:
        self._nodes, self._start = nodes, start
        self._functions: dict[str, Array] = {}
        self._log_tables: dict[str, Array] = {}
        #: The sampled nodes on which each function's value, or each other node's probability, depends.
        self._scopes: dict[str, set[str]] = {}
        self.single_nodes: list[Block] = []
        sources: dict[str, set[str]] = {}
        for name in topological_order(nodes):
            node = nodes[name]
            inherited = set().union(*(sources[parent] for parent in node.parents))
            if is_function(node, observed):
                self._functions[name] = node.table.argmax(axis=-1)
                sources[name] = inherited
            else:
                with np.errstate(divide="ignore"):
                    self._log_tables[name] = np.log(node.table)
                sources[name] = set() if name in observed else {name}
                if name not in observed:
                    self.single_nodes.append(Block((name,), np.arange(len(node.states))[:, None]))
            self._scopes[name] = inherited | sources[name]

    def stuck(self, blocks: list[Block], exact: Mapping[str, Array]) -> dict[str, float]:
        """The sampled nodes whose draws miss ``exact``, with their error as a multiple of the one allowed."""
        errors: dict[str, float] = {}
        for name, shares in self._shares(blocks).items():
            error = _relative_error(shares, exact[name])
            if error > 1:
                for source in self._scopes[name] if name in self._functions else [name]:
                    errors[source] = max(error, errors.get(source, 0))
        return {name: errors[name] for name in self._nodes if name in errors}

    def regroup(self, stuck: dict[str, float], exact: Mapping[str, Array]) -> tuple[list[Block], list[str]]:
        """Join stuck nodes into blocks; return the blocks and the nodes that remain stuck."""
        blocks = self.single_nodes
        for _ in range(_MAX_ROUNDS):
            joined = self._join_neighbours(blocks, stuck) if stuck else blocks
            if len(joined) == len(blocks):
                break
            blocks, stuck = joined, self.stuck(joined, exact)
        return blocks, list(stuck)

    def _join_neighbours(self, blocks: list[Block], stuck: dict[str, float]) -> list[Block]:
        """Join stuck nodes that share a table, the worst pairs first, while the blocks stay small."""
        rank = {name: place for place, name in enumerate(sorted(stuck, key=stuck.__getitem__, reverse=True))}
        ranked = list(rank)
        pairs = {
            pair
            for factor in self._log_tables
            for pair in combinations(sorted(rank[name] for name in self._scopes[factor] if name in rank), 2)
        }
        owner = {name: block for block in blocks for name in block.names}
        for worse, better in sorted(pairs, key=lambda pair: pair[::-1]):
            one, other = owner[ranked[worse]], owner[ranked[better]]
            if one is not other and len((joined := self._joined(one, other)).settings) <= _MAX_SETTINGS:
                owner.update(dict.fromkeys(joined.names, joined))
        return list(dict.fromkeys(owner.values()))

    def _joined(self, one: Block, other: Block) -> Block:
        """Both blocks as one, without the settings that the tables within it rule out."""
        left, right = np.indices((len(one.settings), len(other.settings))).reshape(2, -1)
        names, settings = one.names + other.names, np.hstack([one.settings[left], other.settings[right]])
        values = self._started(1) | dict(zip(names, settings.T, strict=True))
        within = [name for name, scope in self._scopes.items() if scope <= set(names)]
        possible = self._log_probability(within, values) + np.zeros(len(settings)) > -np.inf
        return Block(names, settings[possible])

    def _started(self, chains: int) -> _Values:
        return {name: np.full(chains, self._start[name]) for name in self._nodes}

    def _log_probability(self, names: Iterable[str], values: _Values) -> Array:
        """Bring the functions among ``names`` up to date in ``values``, and sum the others' log tables."""
        total = np.zeros(1)
        for name in names:
            given = tuple(values[parent] for parent in self._nodes[name].parents)
            if name in self._functions:
                values[name] = self._functions[name][given]
            else:
                total = total + self._log_tables[name][*given, values[name]]
        return total

    def _shares(self, blocks: list[Block]) -> _Values:
        """For each node that can change, the share of each chain's draws in each state."""
        rng = np.random.default_rng(0)
        values = self._started(_CHAINS)
        positions = [np.full(_CHAINS, block.position(self._start)) for block in blocks]
        touched = [
            [name for name, scope in self._scopes.items() if not scope.isdisjoint(block.names)]
            for block in blocks
        ]
        changing = [name for block in blocks for name in block.names]
        changing += [name for name in self._functions if self._scopes[name]]
        counts = {name: np.zeros((_CHAINS, len(self._nodes[name].states))) for name in changing}
        chains = np.arange(_CHAINS)
        for sweep in range(_WARM_UP + _DRAWS):
            for index in rng.permutation(len(blocks)):
                self._move(blocks[index], touched[index], positions[index], values, rng)
            for name in changing if sweep >= _WARM_UP else ():
                counts[name][chains, values[name]] += 1
        return {name: count / _DRAWS for name, count in counts.items()}

    def _move(
        self, block: Block, touched: list[str], position: Array, values: _Values, rng: np.random.Generator
    ) -> None:
        """One Metropolis step of every chain, which updates ``position`` and ``values``."""
        size = len(block.settings)
        choice, threshold = rng.random((2, _CHAINS))
        shift = choice < _FLIP_CHANCE if size == 2 else 1 + (choice * (size - 1)).astype(int)
        proposal = (position + shift) % size
        before = self._log_probability(touched, values)
        proposed = values | dict(zip(block.names, block.settings[proposal].T, strict=True))
        accepted = np.log1p(-threshold) < self._log_probability(touched, proposed) - before
        np.copyto(position, proposal, where=accepted)
        for name in touched:
            if proposed[name] is not values[name]:
                values[name] = np.where(accepted, proposed[name], values[name])


def _relative_error(shares: Array, exact: Array) -> float:
    """Above one if single chains stray too far from the truth, or all of them lean the same way."""
    scatter = ((shares - exact) ** 2).mean(axis=0)
    allowed_scatter = exact * (1 - exact) / (_EFFICIENCY * _DRAWS) + _NEGLIGIBLE / 10
    lean = np.abs(shares.mean(axis=0) - exact)
    allowed_lean = 5 * shares.std(axis=0) / np.sqrt(_CHAINS) + _NEGLIGIBLE
    return float(max((scatter / allowed_scatter).max(), (lean / allowed_lean).max()))
