"""Learning the tables of a network from rows of data."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from bayes_ppl.arrays import Array, Seed
from bayes_ppl.errors import InputError
from bayes_ppl.networks.coding import tabulated
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, EvidencePattern
from bayes_ppl.networks.learning.counts import Learned, RowCounts
from bayes_ppl.networks.learning.em import EStep, expected_counts
from bayes_ppl.networks.nodes import Node, Nodes, TableLayout, find_node
from bayes_ppl.networks.states import state_index
from bayes_ppl.tables import fold, is_one_shot
from bayes_ppl.tables.chunks import Source

# Parents' states that a prior network rules out still get this weight, so that their rows keep its table.
_LEAST_SHARE = 1e-100


def prior_counts(
    engine: Engine,
    pseudo_count: float | None = None,
    prior: str | Nodes | None = None,
    weight: float | None = None,
) -> Array:
    """The count that a prior puts in each cell."""
    nodes = engine.nodes
    if prior is None:
        if weight is not None:
            raise InputError('weight goes with a prior: give prior="bdeu" or prior=a_network.')
        count = 1.0 if pseudo_count is None else _amount("pseudo_count", pseudo_count)
        return np.full(engine.layout.size, count)
    if pseudo_count is not None:
        raise InputError("Give either pseudo_count or prior, not both.")
    if weight is None or _amount("weight", weight) == 0:
        raise InputError("A prior needs a positive weight: the number of rows that it is worth.")
    if isinstance(prior, Mapping):
        return weight * _cell_probabilities(Engine(_with_tables_of(prior, nodes), engine.memory_limit))
    if not isinstance(prior, str) or prior.casefold() != "bdeu":
        raise InputError(f'prior must be "bdeu" or a BayesianNetwork, got {prior!r}.')
    return np.concatenate([np.full(node.table.size, weight / node.table.size) for node in nodes.values()])


def count_rows(nodes: Nodes, source: Source) -> RowCounts:
    """Count a table, chunks or a Dask DataFrame, in one pass."""
    return fold(tabulated(source), partial(RowCounts.of, nodes, allow_gaps=not is_one_shot(source)))


def learn_tables(
    engine: Engine, prior: Array, rows: RowCounts, random_seed: Seed
) -> tuple[list[Node], Learned]:
    """The nodes with the mean tables of their Dirichlet counts, and those counts."""
    layout = engine.layout
    learned = Learned(prior, rows, np.zeros(layout.size))
    if not (prior.any() or rows.complete.any() or learned.n_incomplete):
        raise InputError("Maximum likelihood needs at least one row.")
    if learned.n_incomplete:
        start = _starting_tables(layout, learned, np.random.default_rng(random_seed))
        learned = replace(learned, expected=expected_counts(engine, rows, learned.known, start))
    tables = layout.split(layout.normalised(learned.counts))
    return [replace(node, table=tables[name]) for name, node in engine.nodes.items()], learned


def _starting_tables(layout: TableLayout, learned: Learned, rng: np.random.Generator) -> Array:
    """Where EM starts. A cell that starts at zero stays there, so only the prior's own zeros do."""
    allowed = learned.known > 0 if learned.prior.any() else np.ones(layout.size, bool)
    pattern, _ = learned.rows.as_cases(layout.nodes)
    if learned.rows.complete.any() or len(pattern.columns) == len(layout.nodes):
        return layout.normalised(learned.known + allowed)
    # Uniform tables would never tell the states of a hidden variable apart, so each cell gets noise.
    return layout.normalised(allowed * (layout.tables() + 0.01) * rng.uniform(0.75, 1.25, layout.size))


def _amount(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number, zero or more, got {value!r}.")
    return float(value)


def _with_tables_of(prior: Nodes, nodes: Nodes) -> Nodes:
    """The nodes with the prior network's tables, whatever its order of parents and states."""
    aligned = {}
    for name, node in nodes.items():
        other = find_node(prior, name)
        if set(other.parents) != set(node.parents) or len(other.states) != len(node.states):
            raise InputError(f"The prior network gives {name!r} other parents or states than this one does.")
        table = other.table.transpose([*map(other.parents.index, node.parents), len(node.parents)])
        for axis, member in enumerate((*node.parents, name)):
            table = table.take(
                [state_index(member, prior[member].states, s) for s in nodes[member].states], axis
            )
        aligned[name] = replace(node, table=table)
    return aligned


def _cell_probabilities(engine: Engine) -> Array:
    """The probability of each cell: the expected counts of one row that is all gaps."""
    layout = engine.layout
    tables = layout.tables()
    joint, _ = EStep(engine, EvidencePattern(), np.empty((1, 0), CODE), np.ones(1, np.int64))(tables)
    return np.maximum(layout.row_sums(joint), _LEAST_SHARE) * tables
