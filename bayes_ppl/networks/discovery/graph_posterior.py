"""A table and a prior over its graphs, with the two questions put to them: the best graph, and every edge."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.errors import InputError, unknown_name
from bayes_ppl.networks.coding import encode, require_columns, tabulated
from bayes_ppl.networks.discovery.best_graph import best_edges
from bayes_ppl.networks.discovery.equivalence import undecided_edges
from bayes_ppl.networks.discovery.exact import exact_probabilities
from bayes_ppl.networks.discovery.gaps import Completion
from bayes_ppl.networks.discovery.sampler import CHAINS, TOLERANCE, sampled_probabilities
from bayes_ppl.networks.discovery.scores import NONE, GraphPrior
from bayes_ppl.networks.elimination.passes import require_room
from bayes_ppl.networks.evidence import whole_number
from bayes_ppl.networks.learning.binning import Bins
from bayes_ppl.networks.learning.structure import (
    Edge,
    choose_states,
    most_cells,
    parents_of,
    require_rows,
    uniform_nodes,
)
from bayes_ppl.networks.nodes import MEMORY_LIMIT, Node, State, topological_order
from bayes_ppl.tables import as_frame, fold, is_one_shot
from bayes_ppl.tables.chunks import Source

# Up to this many variables the exact sum is the default, and up to that many it may be asked for.
_EXACT_BY_DEFAULT, _MOST_EXACT = 16, 20


class GraphPosterior:
    """The arguments of ``discover`` and ``edge_probabilities``, checked, with the table as codes."""

    def __init__(
        self,
        table: Source,
        required: Iterable[Edge],
        forbidden: Iterable[Edge],
        max_parents: int | None,
        states: Mapping[str, Sequence[State]] | None,
        bins: Bins,
        edge_odds: float | None,
        equivalent_sample_size: float,
    ) -> None:
        limit = None if max_parents is None else whole_number("max_parents", max_parents, least=0)
        # Every row is held in the end, so an iterator may as well be read twice.
        source = list(table) if is_one_shot(table) else tabulated(table)
        frames = fold(source, lambda chunk: [as_frame(chunk)])
        source = frames if len(frames) > 1 else frames[0]
        names = list(dict.fromkeys(name for frame in frames for name in frame.columns.tolist()))
        if not names or not sum(map(len, frames)):
            raise InputError(f"The table has no {'rows' if names else 'columns'} to learn from.")
        for name in (*(states or ()), *(bins if isinstance(bins, Mapping) else ())):
            if name not in names:
                raise unknown_name("column", name, names)
        self.states, _ = choose_states(names, source, states or {}, bins)
        self.numbers = {name: k for k, name in enumerate(names)}
        self.n_states = np.array([len(self.states[name]) for name in names])
        n_bits = int(self.n_states.sum()) * sum(map(len, frames))
        # Besides the bits, the search holds about eight numbers for each pair of variables.
        require_room(n_bits // 8 + 64 * len(names) ** 2, MEMORY_LIMIT, "Use fewer columns, states or rows.")
        self.codes = self._encoded(source)
        odds = 1 / len(names) if edge_odds is None else _positive("edge_odds", edge_odds)
        self.prior = GraphPrior(
            *self._constraints(required, forbidden, limit),
            math.log(odds),
            _positive("equivalent_sample_size", equivalent_sample_size),
            float(most_cells(self.codes.shape[1])),
        )

    def best_graph(self, random_seed: Seed) -> tuple[list[Node], list[Edge]]:
        """Nodes with the best parents found and uniform tables, and the edges of undecided direction."""
        rng, names = np.random.default_rng(random_seed), list(self.numbers)
        edges = best_edges(self.codes, self.n_states, self.prior, rng)
        one_way = {edge for edge in edges if not self.prior.allowed[edge[::-1]]}
        undecided = [(names[parent], names[child]) for parent, child in undecided_edges(edges, one_way)]
        parents = parents_of([(names[parent], names[child]) for parent, child in edges], names)
        return uniform_nodes(parents, self.states), undecided

    def edge_probabilities(self, method: str | None, max_steps: int, random_seed: Seed) -> pd.DataFrame:
        """The posterior probability of each edge, with the method and its largest error in ``attrs``."""
        names, has_gaps = list(self.numbers), bool((self.codes == self.n_states[:, None]).any())
        if method not in (None, "exact", "sampled"):
            raise InputError(f'method must be "exact" or "sampled", got {method!r}.')
        if method == "exact" and (has_gaps or len(names) > _MOST_EXACT):
            raise InputError(
                f"The exact sum needs at most {_MOST_EXACT} variables and no gaps, but this table has "
                f'{"gaps" if has_gaps else len(names)}. Use method="sampled".'
            )
        method = method or ("sampled" if has_gaps or len(names) > _EXACT_BY_DEFAULT else "exact")
        streams = np.random.default_rng(random_seed).spawn(CHAINS if method == "sampled" else 1)
        completions = [Completion(self.codes, self.n_states, self.prior, rng) for rng in streams]
        if len(names) == 1:
            probabilities = errors = np.zeros((1, 1))
        elif method == "exact":
            probabilities, errors = exact_probabilities(completions[0].scorer()), np.zeros((1, 1))
        else:
            probabilities, errors = sampled_probabilities(completions, max_steps)
        if errors.max() > TOLERANCE:
            parent, child = np.unravel_index(errors.argmax(), errors.shape)
            warnings.warn(
                f"The chains have not converged: {np.count_nonzero(errors > TOLERANCE)} edge probabilities "
                f"have a standard error above {TOLERANCE}, the worst {errors.max():.2f} for "
                f"{names[parent]!r} -> {names[child]!r}. Raise max_steps, or use fewer columns.",
                RuntimeWarning,
                stacklevel=3,  # The caller of BayesianNetwork.edge_probabilities.
            )
        labels = pd.Index(names, tupleize_cols=False)
        frame = pd.DataFrame(probabilities, labels.rename("parent"), labels.rename("child"))
        frame.attrs = {"method": method, "error": float(errors.max())}
        return frame

    def _encoded(self, source: Source) -> Array:
        """The codes of the rows that have any filled cell, with a row for each variable."""
        nodes = {name: Node(name, self.states[name], (), np.empty(0)) for name in self.numbers}
        codes = np.hstack(fold(source, lambda frame: [encode(nodes, frame, require_columns(nodes, frame))]))
        is_gap = codes == self.n_states[:, None]
        for name, is_empty in zip(nodes, is_gap.all(axis=1), strict=True):
            if is_empty:
                raise InputError(f"The column {name!r} is empty, so it can have no edges. Leave it out.")
        return codes.compress(~is_gap.all(axis=0), axis=1) if is_gap.any() else codes

    def _constraints(
        self, required: Iterable[Edge], forbidden: Iterable[Edge], max_parents: int | None
    ) -> tuple[Array, Array]:
        """Which edges are allowed, and the list of parents that each variable must have."""
        size, n_rows = self.codes.shape
        needed, barred = (parents_of(() if edges is None else edges, ()) for edges in (required, forbidden))
        for name in (*needed, *barred):
            if name not in self.numbers:
                raise unknown_name("column", name, self.numbers)
        needed = {child: list(dict.fromkeys(parents)) for child, parents in needed.items()}
        topological_order({name: Node(name, (), tuple(own), np.empty(0)) for name, own in needed.items()})
        # Each parent that can matter at least doubles the table.
        room = max([most_cells(n_rows).bit_length(), *map(len, needed.values())])
        room = min(room, size - 1, size if max_parents is None else max_parents)
        allowed, lists = ~np.eye(size, dtype=bool), np.full((size, room + 1), NONE)
        for child, parents in barred.items():
            allowed[[self.numbers[parent] for parent in parents], self.numbers[child]] = False
        for child, parents in needed.items():
            if both := [parent for parent in parents if parent in barred.get(child, ())]:
                raise InputError(f"The edge {both[0]!r} -> {child!r} is both required and forbidden.")
            if len(parents) > room:
                raise InputError(f"{child!r} has {len(parents)} required parents, but max_parents is {room}.")
            require_rows(child, parents, self.states, n_rows)
            numbers = [self.numbers[parent] for parent in parents]
            lists[self.numbers[child], : len(parents)] = numbers
            allowed[self.numbers[child], numbers] = False
        return allowed, lists


def _positive(name: str, value: object) -> float:
    # Beyond this range a score loses the digits by which graphs differ.
    if not isinstance(value, Real) or not 1e-12 <= float(value) <= 1e6:
        raise InputError(f"{name} must be a positive number, from 1e-12 to 1e6, got {value!r}.")
    return float(value)
