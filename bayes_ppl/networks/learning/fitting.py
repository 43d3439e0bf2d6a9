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
from bayes_ppl.networks.evidence import CODE, Given
from bayes_ppl.networks.labels import state_index
from bayes_ppl.networks.learning.counts import Cells, Learned, Sample
from bayes_ppl.networks.learning.em import Expectation, expected_counts
from bayes_ppl.networks.nodes import Node, Nodes, find_node
from bayes_ppl.tables import fold, is_one_shot
from bayes_ppl.tables.chunks import Source

# Parents' states that a prior network rules out still get this weight, so that their rows keep its table.
_LEAST_SHARE = 1e-100


def prior_counts(
    engine: Engine, pseudo_count: float | None, prior: str | Nodes | None, weight: float | None
) -> Array:
    """The count that a prior puts in each cell."""
    nodes = engine.nodes
    if prior is None:
        if weight is not None:
            raise InputError('weight goes with a prior: give prior="bdeu" or prior=a_network.')
        count = 1.0 if pseudo_count is None else _amount("pseudo_count", pseudo_count)
        return np.full(Cells(nodes).size, count)
    if pseudo_count is not None:
        raise InputError("Give either pseudo_count or prior, not both.")
    if weight is None or _amount("weight", weight) == 0:
        raise InputError("A prior needs a positive weight: the number of rows that it is worth.")
    if isinstance(prior, Mapping):
        return weight * _cell_probabilities(Engine(_aligned(prior, nodes), engine.memory_limit))
    if not isinstance(prior, str) or prior.casefold() != "bdeu":
        raise InputError(f'prior must be "bdeu" or a BayesianNetwork, got {prior!r}.')
    return np.concatenate([np.full(node.table.size, weight / node.table.size) for node in nodes.values()])


def read_sample(nodes: Nodes, source: Source) -> Sample:
    """Count a table, chunks or a Dask DataFrame, in one pass."""
    return fold(tabulated(source), partial(Sample.of, nodes, allow_gaps=not is_one_shot(source)))


def learn(engine: Engine, prior: Array, sample: Sample, random_seed: Seed) -> tuple[list[Node], Learned]:
    """The nodes with the mean tables of their Dirichlet counts, and those counts."""
    cells = Cells(engine.nodes)
    learned = Learned(prior, sample, np.zeros(cells.size))
    if not (prior.any() or sample.complete.any() or learned.n_incomplete):
        raise InputError("Maximum likelihood needs at least one row.")
    if learned.n_incomplete:
        start = _starting_tables(cells, learned, np.random.default_rng(random_seed))
        learned = replace(learned, expected=expected_counts(engine, sample, learned.known, start))
    tables = cells.split(cells.normalised(learned.counts))
    return [replace(node, table=tables[name]) for name, node in engine.nodes.items()], learned


def _starting_tables(cells: Cells, learned: Learned, rng: np.random.Generator) -> Array:
    """Where EM starts. A cell that starts at zero stays there, so only the prior's own zeros do."""
    allowed = learned.known > 0 if learned.prior.any() else np.ones(cells.size, bool)
    given, _ = learned.sample.as_cases(cells.nodes)
    if learned.sample.complete.any() or len(given.columns) == len(cells.nodes):
        return cells.normalised(learned.known + allowed)
    # Uniform tables would never tell the states of a hidden variable apart.
    return cells.normalised(allowed * (cells.tables() + 0.01) * rng.uniform(0.75, 1.25, cells.size))


def _amount(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number, zero or more, got {value!r}.")
    return float(value)


def _aligned(prior: Nodes, nodes: Nodes) -> Nodes:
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
    cells = Cells(engine.nodes)
    tables = cells.tables()
    joint, _ = Expectation(engine, Given(), np.empty((1, 0), CODE), np.ones(1, np.int64))(tables)
    return np.maximum(cells.row_sums(joint), _LEAST_SHARE) * tables
