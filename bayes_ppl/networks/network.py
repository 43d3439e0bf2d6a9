"""``BayesianNetwork``: making, learning and saving a network. Its questions are in ``queryable``.

Each method checks its arguments and calls one module. Those that need pgmpy, PyMC, xarray or matplotlib
import it when called, so that reading a file and asking a question start quickly.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Seed
from bayes_ppl.files import PathLike
from bayes_ppl.networks.building import TableForm, build_nodes
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import (
    Evidence,
    read_case,
    whole_number,
)
from bayes_ppl.networks.formats.files import SIZE_LIMIT
from bayes_ppl.networks.learning.binning import Bins
from bayes_ppl.networks.learning.counts import Learned, RowCounts, require_learned
from bayes_ppl.networks.learning.fitting import count_rows, learn_tables, prior_counts
from bayes_ppl.networks.learning.structure import Edge, nodes_to_learn
from bayes_ppl.networks.nodes import MEMORY_LIMIT, Names, Node, Nodes, State, validated
from bayes_ppl.networks.queryable import QueryableNetwork
from bayes_ppl.networks.storage import StoredNetwork, read_network, write_network
from bayes_ppl.tables.chunks import Source

if TYPE_CHECKING:
    import pymc as pm
    from pgmpy.models import DiscreteBayesianNetwork


class BayesianNetwork(QueryableNetwork):
    """A discrete Bayesian network. It never changes: ``replace`` and ``fit`` return new ones.

    Parameters
    ----------
    states : mapping
        Each variable's states. A state that is a ``pd.Interval`` is a bin, and takes raw numbers.
    parents : mapping, optional
        The parents of each variable that has any.
    tables : mapping
        Each variable's probabilities, as a row for each combination of its parents' states: a mapping, a
        DataFrame, an array, a function of those states, a ``NoisyOr`` or a ``NoisyMax``.

    Examples
    --------
    The examples of the methods use this network.

    >>> garden = bp.BayesianNetwork(
    ...     states={"rain": ["yes", "no"], "grass": ["wet", "dry"]},
    ...     parents={"grass": ["rain"]},
    ...     tables={"rain": [0.2, 0.8], "grass": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}},
    ... )
    >>> garden
    <BayesianNetwork: 2 nodes, 1 edges>
    """

    def __init__(
        self,
        states: Mapping[str, Sequence[State]],
        parents: Mapping[str, Names] | None = None,
        tables: Mapping[str, TableForm] | None = None,
    ) -> None:
        nodes = build_nodes(states, parents or {}, tables or {}, {}, MEMORY_LIMIT)
        self._engine = Engine(validated(nodes), MEMORY_LIMIT)

    @classmethod
    def _of(
        cls,
        nodes: Nodes,
        learned: Learned | None = None,
        memory_limit: float = MEMORY_LIMIT,
        undecided_edges: Iterable[Edge] = (),
    ) -> Self:
        network = cls.__new__(cls)
        network._engine, network._learned = Engine(nodes, memory_limit), learned
        network._undecided = tuple(undecided_edges)
        return network

    def __repr__(self) -> str:
        parts = [f"{len(self.nodes)} nodes", f"{len(self.edges)} edges"]
        if self._undecided:
            parts[1] += f" ({len(self._undecided)} of undecided direction)"
        if self._learned is not None:
            gaps = self._learned.n_with_gaps
            parts.append(f"expected counts (EM on {gaps:,} incomplete rows)" if gaps else "learned counts")
        return f"<BayesianNetwork: {', '.join(parts)}>"

    def replace(
        self,
        states: Mapping[str, Sequence[State] | None] | None = None,
        parents: Mapping[str, Names] | None = None,
        tables: Mapping[str, TableForm] | None = None,
    ) -> Self:
        """A revised network, without learned counts. Each argument holds only what changes.

        Parameters
        ----------
        states, parents, tables : mapping, optional
            As in the constructor. States of ``None`` remove a variable, and a table may hold only some rows.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> garden.replace(tables={"grass": {"no": [0.3, 0.7]}}).table("grass")["wet"].tolist()
        [0.9, 0.3]
        """
        nodes = build_nodes(states or {}, parents or {}, tables or {}, self.nodes, self.memory_limit)
        revised = self._of(validated(nodes), None, self.memory_limit)
        # Whoever names a variable's parents has decided their direction.
        kept = {edge for edge in revised.edges if edge[1] not in (parents or {})}
        revised._undecided = tuple(edge for edge in self._undecided if edge in kept)
        return revised

    # Other forms

    @classmethod
    def from_nodes(cls, nodes: Iterable[Node]) -> Self:
        """Build a network from records such as those in ``nodes``.

        Parameters
        ----------
        nodes : iterable of Node
            Each has a name, states, parents, and a table with the axes ``(*parents, self)``.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> bp.BayesianNetwork.from_nodes([garden.nodes["rain"]])
        <BayesianNetwork: 1 nodes, 0 edges>
        """
        return cls._of(validated(nodes))

    @classmethod
    def from_pgmpy(cls, model: DiscreteBayesianNetwork) -> Self:
        """Copy a pgmpy network.

        Parameters
        ----------
        model : pgmpy.models.DiscreteBayesianNetwork

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> bp.BayesianNetwork.from_pgmpy(garden.to_pgmpy()).edges
        [('rain', 'grass')]
        """
        from bayes_ppl.networks.pgmpy_bridge import from_pgmpy

        return cls.from_nodes(from_pgmpy(model))

    def to_pgmpy(self) -> DiscreteBayesianNetwork:
        """A copy as a pgmpy network.

        Returns
        -------
        pgmpy.models.DiscreteBayesianNetwork

        Examples
        --------
        >>> garden.to_pgmpy().check_model()
        True
        """
        from bayes_ppl.networks.pgmpy_bridge import to_pgmpy

        return to_pgmpy(self.nodes)

    def to_pymc(self, evidence: Evidence = None, *, block: bool | None = None) -> pm.Model:
        """A PyMC model that the default sampler gets right, with each node as the position of its state.

        Parameters
        ----------
        evidence : mapping, optional
            As in ``query``.
        block : bool, optional
            Whether to sample all nodes jointly. By default they are, if one at a time they would get stuck.

        Returns
        -------
        pm.Model

        Examples
        --------
        >>> garden.to_pymc({"grass": "wet"}).free_RVs
        [rain]
        """
        from bayes_ppl.networks.pymc_model import to_pymc

        return to_pymc(self._engine, read_case(self.nodes, evidence), block=block)

    @classmethod
    def read(cls, path: PathLike, *, encoding: str | None = None, size_limit: int = SIZE_LIMIT) -> Self:
        """Read BIF, XMLBIF, Hugin NET or GeNIe XDSL, plain or gzipped, or a ``.nc`` file from ``write``.

        Parameters
        ----------
        path : str or path
        encoding : str, optional
            By default UTF-8, or what a byte-order mark or an XML declaration says.
        size_limit : int
            The most bytes in a text file once unpacked, and in all its tables.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> garden.write("garden.net")
        >>> bp.BayesianNetwork.read("garden.net").edges
        [('rain', 'grass')]
        """
        stored = read_network(path, encoding, size_limit)
        return cls._of(stored.nodes, stored.learned, undecided_edges=stored.undecided_edges)

    def write(self, path: PathLike) -> None:
        """Write the network so that ``read`` gives back its names, states, tables and counts.

        Parameters
        ----------
        path : str or path
            Ends in ``.bif``, ``.xmlbif``, ``.net`` or ``.xdsl``, with or without ``.gz``, or in ``.nc``,
            which alone keeps the incomplete rows that the network was learned from.

        Examples
        --------
        >>> garden.write("garden.bif.gz")
        """
        write_network(StoredNetwork(self.nodes, self._learned, self._undecided), path)

    # Learning

    @classmethod
    def learn(
        cls,
        edges: Iterable[Edge],
        table: Source,
        *,
        states: Mapping[str, Sequence[State]] | None = None,
        bins: Bins = None,
        **options: Any,
    ) -> Self:
        """Learn the states and tables of a network whose edges are given.

        Parameters
        ----------
        edges : iterable of (parent, child)
        table : DataFrame, iterable of chunks or Dask DataFrame
            Labels, categories and small whole numbers are states. Other numbers are cut into bins.
        states : mapping, optional
            The states of some variables, in place of those that the table suggests.
        bins : int or mapping, optional
            How many bins of about equal rows: by default 2 to 5. By column, a number or the cut points.
        **options
            As in ``fit``.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> rows = {"bmi": [21.3, 24.0, 31.5, 33.1], "ill": ["no", "no", "yes", "yes"]}
        >>> net = bp.BayesianNetwork.learn([("bmi", "ill")], rows, bins={"bmi": [25]})
        >>> net.query("ill", {"bmi": 28.4}).to_dict()
        {'no': 0.25, 'yes': 0.75}
        """
        nodes = nodes_to_learn(edges, table, states or {}, bins)
        return cls.from_nodes(nodes).fit(table, **options)

    @classmethod
    def discover(
        cls,
        table: Source,
        *,
        required: Iterable[Edge] = (),
        forbidden: Iterable[Edge] = (),
        max_parents: int | None = None,
        states: Mapping[str, Sequence[State]] | None = None,
        bins: Bins = None,
        edge_odds: float | None = None,
        equivalent_sample_size: float = 4.0,
        random_seed: Seed = None,
    ) -> Self:
        """Search for the most probable edges among the columns of a table, and learn the tables.

        See ``undecided_edges`` before you read an edge as a cause.

        Parameters
        ----------
        table, states, bins
            As in ``learn``. Every column is a variable, and rows with gaps are used.
        required, forbidden : iterable of (parent, child)
            Edges that the graph must have, and that it must not.
        max_parents : int, optional
        edge_odds : float, optional
            Each edge multiplies a graph's prior by this: by default one over the number of variables.
        equivalent_sample_size : float
            How many rows the BDeu prior of the tables is worth when graphs are compared.
        random_seed : int or Generator, optional

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> net = bp.BayesianNetwork.discover(garden.simulate(200, random_seed=1), random_seed=1)
        >>> [sorted(edge) for edge in net.undecided_edges]
        [['grass', 'rain']]
        """
        from bayes_ppl.networks.discovery.graph_posterior import GraphPosterior

        graphs = GraphPosterior(
            table, required, forbidden, max_parents, states, bins, edge_odds, equivalent_sample_size
        )
        nodes, undecided = graphs.best_graph(random_seed)
        blank = cls._of({node.name: node for node in nodes}, undecided_edges=undecided)
        rows = RowCounts.of_codes(blank.nodes, graphs.codes)
        return blank._refitted(prior_counts(blank._engine), rows, random_seed)

    @staticmethod
    def edge_probabilities(
        table: Source,
        *,
        required: Iterable[Edge] = (),
        forbidden: Iterable[Edge] = (),
        max_parents: int | None = None,
        states: Mapping[str, Sequence[State]] | None = None,
        bins: Bins = None,
        edge_odds: float | None = None,
        equivalent_sample_size: float = 4.0,
        method: Literal["exact", "sampled"] | None = None,
        max_steps: int = 200_000,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The posterior probability of each edge, over all graphs.

        Parameters
        ----------
        table, required, forbidden, max_parents, states, bins, edge_odds, equivalent_sample_size, random_seed
            As in ``discover``.
        method : {"exact", "sampled"}, optional
            By default exact for up to 16 variables without gaps, and otherwise sampled.
        max_steps : int
            The most steps that a chain keeps. A warning says if a standard error is then above 0.02.

        Returns
        -------
        DataFrame
            Parents by children. ``attrs`` holds the ``method``, and the largest standard ``error``.

        Examples
        --------
        >>> rows = garden.simulate(200, random_seed=1)
        >>> bp.BayesianNetwork.edge_probabilities(rows).loc["rain"].round(2).to_dict()
        {'rain': 0.0, 'grass': 0.5}
        """
        from bayes_ppl.networks.discovery.graph_posterior import GraphPosterior

        graphs = GraphPosterior(
            table, required, forbidden, max_parents, states, bins, edge_odds, equivalent_sample_size
        )
        return graphs.edge_probabilities(method, whole_number("max_steps", max_steps, least=100), random_seed)

    def fit(
        self,
        table: Source,
        pseudo_count: float | None = None,
        *,
        prior: str | BayesianNetwork | None = None,
        weight: float | None = None,
        random_seed: Seed = None,
    ) -> Self:
        """Learn the posterior mean tables from rows, with EM for gaps. The states and edges stay.

        Parameters
        ----------
        table : DataFrame, iterable of chunks or Dask DataFrame
        pseudo_count : float, optional
            The prior count in every cell: 1 by default, or 0 for maximum likelihood.
        prior : "bdeu" or BayesianNetwork, optional
            In place of ``pseudo_count``, imagined rows: spread evenly, or as that network expects.
        weight : float, optional
            How many rows ``prior`` is worth.
        random_seed : int or Generator, optional
            For the start of EM, which is random only if a variable is never observed.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]}).table("rain").values
        array([[0.4, 0.6]])
        """
        counts = prior_counts(self._engine, pseudo_count, _nodes_of(prior), weight)
        return self._refitted(counts, count_rows(self._engine.nodes, table), random_seed)

    def update(self, table: Source, *, random_seed: Seed = None) -> Self:
        """Add rows to a learned network: the same as one ``fit`` to all of them.

        Parameters
        ----------
        table, random_seed
            As in ``fit``.

        Returns
        -------
        BayesianNetwork

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.update({"rain": ["no"], "grass": ["dry"]}).counts("rain").to_numpy()
        array([[2., 4.]])
        """
        learned = require_learned(self._learned, "update")
        rows = learned.rows + count_rows(self._engine.nodes, table)
        return self._refitted(learned.prior, rows, random_seed)

    def _refitted(self, prior: np.ndarray, rows: RowCounts, random_seed: Seed) -> Self:
        nodes, learned = learn_tables(self._engine, prior, rows, random_seed)
        return self._of(validated(nodes), learned, self.memory_limit, self._undecided)

    def log_marginal_likelihood(
        self,
        table: Source,
        pseudo_count: float | None = None,
        *,
        prior: str | BayesianNetwork | None = None,
        weight: float | None = None,
    ) -> float:
        """The log probability of complete rows under this graph, averaged over a prior for its tables.

        Parameters
        ----------
        table, pseudo_count, prior, weight
            As in ``fit``. ``prior="bdeu"`` gives equivalent graphs the same value.

        Returns
        -------
        float

        Examples
        --------
        >>> round(garden.log_marginal_likelihood({"rain": ["yes"], "grass": ["wet"]}), 3)  # log(1/4)
        -1.386
        """
        from bayes_ppl.networks.learning.validation import log_marginal_likelihood

        counts = prior_counts(self._engine, pseudo_count, _nodes_of(prior), weight)
        return log_marginal_likelihood(self._engine, counts, count_rows(self._engine.nodes, table))

    def bic(self, table: Source) -> float:
        """The Bayesian information criterion of this graph, signed so that higher is better, as in pgmpy.

        Parameters
        ----------
        table
            As in ``fit``. With gaps, the likelihood is that of the filled cells, at EM's estimate.

        Returns
        -------
        float

        Examples
        --------
        >>> round(garden.bic({"rain": ["yes", "no"], "grass": ["wet", "dry"]}), 3)
        -2.426
        """
        from bayes_ppl.networks.learning.validation import bic

        return bic(self._engine, count_rows(self._engine.nodes, table))


def _nodes_of(prior: str | BayesianNetwork | None) -> str | Nodes | None:
    return prior.nodes if isinstance(prior, BayesianNetwork) else prior
