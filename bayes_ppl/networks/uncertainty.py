"""Answers under the Dirichlet posterior of the tables: one plan, run along a batch of drawn tables."""

import math
import warnings
from collections.abc import Iterator
from itertools import count, islice, repeat
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.conjugate.distributions import Dirichlet
from bayes_ppl.errors import InputError
from bayes_ppl.layout import Interval
from bayes_ppl.networks.counts import Cells, Learned
from bayes_ppl.networks.engine import MANY_USES, Engine
from bayes_ppl.networks.evidence import CODE, Case
from bayes_ppl.networks.factors import Factors, factors_for
from bayes_ppl.networks.gibbs import NO_COUNT, completed_counts
from bayes_ppl.networks.lanes import LANES
from bayes_ppl.networks.nodes import Node
from bayes_ppl.networks.passes import Passes, require_memory, run_tasks, safe_log
from bayes_ppl.networks.plan import add_backward_pass, forward_plan
from bayes_ppl.networks.queries import run_case, with_observed
from bayes_ppl.networks.schedule import Storage

# A block of draws holds about this many probabilities; a job with this many shows a progress bar.
_BLOCK, _LONG_JOB = 2**18, 10**8
# A probability with a smaller count than this is often drawn below 1e-308, so its logarithm is drawn.
_SMALL_COUNT = 0.05
_ENOUGH_EFFECTIVE_DRAWS = 100


def query_posterior(
    engine: Engine,
    learned: Learned,
    case: Case,
    targets: tuple[str, ...],
    draws: int,
    chains: int,
    seed: Seed,
) -> xr.DataTree:
    """Draws of the joint distribution of the targets."""
    values = _Draws(engine, learned, case, targets, draws).chains(chains, seed)
    names = [str(name).replace("/", "_") for name in targets]
    dims = ["state"] if len(names) == 1 else [f"{name}_state" for name in names]
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    for dim, target in zip(dims, targets, strict=True):
        states = engine.nodes[target].states
        # netCDF holds labels of one plain type.
        is_plain = {type(state) for state in states} in ({str}, {int}, {float}, {bool})
        coords[dim] = list(states if is_plain else map(str, states))
    name = "_".join(names)
    shaped = values.reshape([len(labels) for labels in coords.values()])
    posterior = xr.Dataset(
        {f"{name}_" if name in coords else name: (list(coords), shaped)},
        coords,
        {"method": "Gibbs sampling of gaps and tables" if learned.n_incomplete else "independent draws"},
    )
    return xr.DataTree.from_dict({"posterior": posterior})


def marginal_intervals(
    engine: Engine, learned: Learned, case: Case, interval: Interval, draws: int, seed: Seed
) -> pd.DataFrame:
    """The posterior mean and credible interval of every marginal probability."""
    from arviz_stats.base import array_stats

    values = with_observed(engine, case, _Draws(engine, learned, case, (), draws).chains(1, seed)[0])
    bounds = getattr(array_stats, interval.kind)(values, interval.prob, axis=0)
    columns = {"mean": values.mean(axis=0), "lower": bounds[:, 0], "upper": bounds[:, 1]}
    return pd.DataFrame(columns, engine.all_states.view())


class _Draws:
    """Draws of the joint distribution of the targets, or without targets of all unobserved marginals."""

    def __init__(
        self, engine: Engine, learned: Learned, case: Case, targets: tuple[str, ...], draws: int
    ) -> None:
        if not learned.prior.any():
            raise InputError("Maximum likelihood gives no posterior. Fit with a pseudo_count or a prior.")
        # What the mean tables rule out, every draw does.
        run_case(engine, engine.joint(case.given, ()), case)
        self.engine, self.learned, self.case, self.draws = engine, learned, case, draws
        self.cells = Cells(engine.nodes)
        self.factors = factors_for(engine.nodes, case.given, targets, prune=bool(targets))
        self.sliced = [self._slice(number, table) for number, table in enumerate(self.factors.tables)]
        held = dict(case.given.do)
        #: The tables that are drawn, by their number among the factors. One that the case fixes whole cancels.
        self.drawn = {
            number: node
            for number, node in enumerate(self.factors.nodes)
            if node.name not in held and self.factors.variables(number)
        }
        self.n_cells = sum(self.sliced[number].size for number in self.drawn)
        fitting = int(min(_BLOCK, engine.memory_limit / 256) / max(1, self.n_cells))
        self.length = min(draws, LANES * max(1, min(fitting, 1024) // LANES))
        self.passes = engine.remember(
            ("draws", case.given, targets, self.length), lambda: self._planned(self.factors, targets)
        )

    def chains(self, chains: int, seed: Seed) -> Array:
        """The answers by chain and draw."""
        width = len(self.passes.program.results)
        require_memory(self.passes.nbytes + 16 * chains * self.draws * width, self.engine.memory_limit)
        values = np.stack([self._chain(rng) for rng in np.random.default_rng(seed).spawn(chains)])
        if self.learned.n_incomplete:
            _warn_if_unmixed(values)
        return values

    def _chain(self, rng: np.random.Generator) -> Array:
        passes, n_blocks = self.passes, math.ceil(self.draws / self.length)
        answers = np.empty((n_blocks, self.length, len(passes.program.results)))
        cases, lanes = np.arange(self.length, dtype=CODE)[:, None], passes.lanes_for(self.length)
        generators, counts = rng.spawn(n_blocks), self._counts(rng)

        def block(number: int) -> None:
            passes.run_into(answers[number], cases, lanes, *self._store(next(counts), generators[number]))

        # A Markov chain has to be drawn in order.
        is_chain = self.learned.n_incomplete > 0
        workers = 1 if is_chain else passes.workers_for(lanes, 4 * self.n_cells * self.length // lanes)
        is_long = is_chain or self.draws * (self.n_cells + passes.cost / 100) > _LONG_JOB
        list(run_tasks(block, n_blocks, workers, "Draws" if is_long else None))
        return answers.reshape(-1, answers.shape[-1])[: self.draws, 1:]

    def _counts(self, rng: np.random.Generator) -> Iterator[dict[int, Array]]:
        """For each block, the counts that its tables are drawn from: shared by all draws, or one for each."""
        if not self.learned.n_incomplete:
            return repeat(self._needed(self.learned.known[None]))
        chain = completed_counts(self.engine, self.learned, rng)
        return (self._needed(np.array(list(islice(chain, self.length)))) for _ in count())

    def _needed(self, counts: Array) -> dict[int, Array]:
        by_node = self.cells.split(counts)
        return {
            number: self._needed_rows(number, node, by_node[node.name]) for number, node in self.drawn.items()
        }

    def _needed_rows(self, number: int, node: Node, counts: Array) -> Array:
        """The rows that the case leaves open; an observed node's other states are merged, as a Dirichlet allows."""
        *rows, state = self._selection(number)
        counts = counts[:, *rows]
        if not isinstance(state, slice):
            counts = np.stack([counts[..., state], np.delete(counts, state, -1).sum(axis=-1)], axis=-1)
        return np.maximum(counts, NO_COUNT)

    def _store(self, counts: dict[int, Array], rng: np.random.Generator) -> tuple[Array, Array | None]:
        """A block of drawn tables and the fixed ones, end to end; also their logarithms, if those were drawn."""
        in_logs = bool(((self.learned.prior > 0) & (self.learned.known < _SMALL_COUNT)).any())
        parts = []
        for number, table in enumerate([*self.sliced, np.ones(())]):
            if number in counts:
                law = Dirichlet(counts[number][0] if len(counts[number]) == 1 else counts[number])
                size = self.length if len(counts[number]) == 1 else None
                part = law.log_rvs(size, rng) if in_logs else law.rvs(size, rng)
                part = part if part.ndim == table.ndim + 1 else part[..., 0]
            else:
                part = safe_log(table) if in_logs else table
            parts.append(part.ravel())
        store = np.concatenate(parts)
        return (np.exp(store), store) if in_logs else (store, None)

    def _selection(self, number: int) -> tuple:
        codes, axes = self.case.codes[0], self.factors.sources[number]
        return tuple(int(codes[axis]) if axis < self.factors.n_columns else slice(None) for axis in axes)

    def _slice(self, number: int, table: Array) -> Array:
        return table[self._selection(number)] if self.factors.variables(number) else np.ones(())

    def _planned(self, factors: Factors, targets: tuple[str, ...]) -> Passes:
        """The plan whose only case column is the number of the draw."""
        # That column takes axis 0, so every other axis moves up by one.
        sizes = [self.length, *factors.sizes]
        sources = [
            tuple(axis + 1 for axis in factors.variables(number)) for number in range(len(self.sliced))
        ]
        tables = list(self.sliced)
        for number in self.drawn:
            sources[number] = (0, *sources[number])
            tables[number] = np.broadcast_to(tables[number], (self.length, *tables[number].shape))
        plan = forward_plan(sources, sizes, 1, tuple(factors.axis[name] + 1 for name in targets), MANY_USES)
        if not targets:
            add_backward_pass(
                plan, [(axis + 1,) for axis in factors.axis.values() if axis >= factors.n_columns]
            )
        return Passes(plan, tables, Storage.OPEN, 1, self.engine.memory_limit)


def _warn_if_unmixed(values: Array) -> None:
    from arviz_stats.base import array_stats

    varying = values[..., np.ptp(values, axis=(0, 1)) > 1e-12]
    effective = (
        np.nanmin(array_stats.ess(varying, chain_axis=0, draw_axis=1), initial=np.inf)
        if varying.size
        else np.inf
    )
    if effective < _ENOUGH_EFFECTIVE_DRAWS:
        warnings.warn(
            f"The draws of the gaps and tables are worth only {effective:.0f} independent ones, too few to "
            "trust an interval. Ask for more draws.",
            RuntimeWarning,
            stacklevel=5,
        )
