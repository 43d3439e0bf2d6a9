"""The public face of a discrete Bayesian network.

Each method checks its arguments and calls one module. Those that need pgmpy, PyMC, xarray or matplotlib
import it when called, so that reading a file and asking a question start quickly.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError
from bayes_ppl.files import PathLike
from bayes_ppl.networks import independence, queries
from bayes_ppl.networks.building import build_nodes
from bayes_ppl.networks.coding import tabulated
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import (
    Evidence,
    Interventions,
    SoftEvidence,
    read_case,
    read_interventions,
    read_names,
    read_targets,
)
from bayes_ppl.networks.formats.files import SIZE_LIMIT
from bayes_ppl.networks.learning import fitting as learning
from bayes_ppl.networks.learning.counts import Learned, RowCounts, TableLayout, require_learned
from bayes_ppl.networks.learning.structure import uniform_nodes
from bayes_ppl.networks.nodes import Node, Nodes, State, find_node, validated
from bayes_ppl.networks.prepared import PreparedQuery
from bayes_ppl.networks.row_queries import RowQuery
from bayes_ppl.networks.simulation import simulate
from bayes_ppl.networks.storage import StoredNetwork, read_network, write_network
from bayes_ppl.tables.chunks import Source, map_chunks

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.axes import Axes
    from pgmpy.models import DiscreteBayesianNetwork

type Names = str | Sequence[str]

MEMORY_LIMIT = 2 * 2**30


class BayesianNetwork:
    """A discrete Bayesian network. Its tables never change; learning returns a new network.

    ``states`` lists each variable's states, and ``parents`` the parents of those that have any. A root's
    table is one row; any other maps each combination of its parents' states to a row. A row is a list in
    state order, or a mapping by state::

        BayesianNetwork(
            states={"rain": ["yes", "no"], "grass": ["wet", "dry"]},
            parents={"grass": ["rain"]},
            tables={"rain": [0.2, 0.8], "grass": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}},
        )

    Queries take ``evidence`` (the observed state of some variables), ``soft_evidence`` (a likelihood for
    each state, on any scale) and ``do`` (states set by intervention). Evidence of probability zero raises
    ``ImpossibleEvidenceError``.
    """

    _engine: Engine
    _learned: Learned | None = None

    def __init__(
        self,
        states: Mapping[str, Sequence[State]],
        parents: Mapping[str, Names] | None = None,
        tables: Mapping[str, Any] | None = None,
    ) -> None:
        self._engine = Engine(validated(build_nodes(states, parents or {}, tables or {})), MEMORY_LIMIT)

    @classmethod
    def _of(cls, nodes: Nodes, learned: Learned | None = None, memory_limit: float = MEMORY_LIMIT) -> Self:
        network = cls.__new__(cls)
        network._engine, network._learned = Engine(nodes, memory_limit), learned
        return network

    def __repr__(self) -> str:
        parts = [f"{len(self.nodes)} nodes", f"{len(self.edges)} edges"]
        if self._learned is not None:
            gaps = self._learned.n_incomplete + self._learned.n_withheld
            parts.append(f"expected counts (EM on {gaps:,} incomplete rows)" if gaps else "learned counts")
        return f"<BayesianNetwork: {', '.join(parts)}>"

    # Other forms

    @classmethod
    def from_nodes(cls, nodes: Iterable[Node]) -> Self:
        """Build a network from records whose tables have the axes ``(*parents, self)``."""
        return cls._of(validated(nodes))

    @classmethod
    def from_pgmpy(cls, model: DiscreteBayesianNetwork) -> Self:
        """Copy a pgmpy network."""
        from bayes_ppl.networks.pgmpy_bridge import from_pgmpy

        return cls.from_nodes(from_pgmpy(model))

    def to_pgmpy(self) -> DiscreteBayesianNetwork:
        """A copy as a pgmpy network."""
        from bayes_ppl.networks.pgmpy_bridge import to_pgmpy

        return to_pgmpy(self.nodes)

    def to_pymc(self, evidence: Evidence = None, *, block: bool | None = None) -> pm.Model:
        """The network given ``evidence`` as a PyMC model; ``block`` samples its nodes jointly."""
        from bayes_ppl.networks.pymc_model import to_pymc

        return to_pymc(self._engine, read_case(self.nodes, evidence), block=block)

    @classmethod
    def read(cls, path: PathLike, *, encoding: str | None = None, size_limit: int = SIZE_LIMIT) -> Self:
        """Read BIF, XMLBIF, Hugin NET or GeNIe XDSL, plain or gzipped, or a ``.nc`` file from ``write``.

        Parameters
        ----------
        path : str or path
            The file. Except for ``.nc``, its content tells the format.
        encoding : str, optional
            By default UTF-8, or what a byte-order mark or an XML declaration says.
        size_limit : int
            The most bytes in a text file once unpacked, and in all its tables.

        Returns
        -------
        BayesianNetwork
            With its counts, if ``write`` stored some and nobody has edited the file since.

        Examples
        --------
        >>> bp.BayesianNetwork({"rain": ["yes", "no"]}, tables={"rain": [0.2, 0.8]}).write("rain.net")
        >>> bp.BayesianNetwork.read("rain.net").table("rain").to_numpy()
        array([[0.2, 0.8]])
        """
        stored = read_network(path, encoding, size_limit)
        return cls._of(stored.nodes, stored.learned)

    def write(self, path: PathLike) -> None:
        """Write the network so that ``read`` gives back its names, states, tables and counts.

        Names that other programs could not read are respelled for them. Only ``.nc`` keeps the incomplete
        rows that the network was learned from.

        Parameters
        ----------
        path : str or path
            Ends in ``.bif``, ``.xmlbif``, ``.net`` or ``.xdsl``, perhaps with ``.gz`` after it, or ``.nc``.

        Examples
        --------
        >>> net = bp.BayesianNetwork({"Pipe age": ["<7.5", ">=7.5"]}, tables={"Pipe age": [0.2, 0.8]})
        >>> net.write("pipes.bif")
        >>> bp.BayesianNetwork.read("pipes.bif").nodes["Pipe age"].states
        ('<7.5', '>=7.5')
        """
        write_network(StoredNetwork(self.nodes, self._learned), path)

    # Contents

    @property
    def nodes(self) -> Nodes:
        """Each node's states, parents and table, by name, in the order declared."""
        return MappingProxyType(self._engine.nodes)

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Each ``(parent, child)``."""
        return [(parent, name) for name, node in self.nodes.items() for parent in node.parents]

    @property
    def memory_limit(self) -> float:
        """The most bytes that the tables of one query may take. It can be set; the default is 2 GiB."""
        return self._engine.memory_limit

    @memory_limit.setter
    def memory_limit(self, nbytes: float) -> None:
        if not isinstance(nbytes, Real) or not nbytes > 0:
            raise InputError(f"memory_limit must be a positive number of bytes, got {nbytes!r}.")
        self._engine = Engine(self._engine.nodes, nbytes)

    def table(self, name: str) -> pd.DataFrame:
        """A node's probabilities: a row for each state of its parents, a column for each of its own."""
        return self._labelled(name, find_node(self.nodes, name).table)

    def counts(self, name: str) -> pd.DataFrame:
        """A learned node's Dirichlet counts, prior included, laid out as ``table``."""
        counts = TableLayout(self.nodes).split(
            require_learned(self._learned, "counts", needs_rows=False).counts
        )
        return self._labelled(name, counts[find_node(self.nodes, name).name])

    @property
    def counts_are_expected(self) -> bool:
        """Whether incomplete rows were learned from, so that the counts are EM's expected counts."""
        return self._learned is not None and self._learned.n_incomplete + self._learned.n_withheld > 0

    def _labelled(self, name: str, values: np.ndarray) -> pd.DataFrame:
        node, labels = self.nodes[name], self._engine.state_labels
        rows = labels(node.parents) if node.parents else None
        return pd.DataFrame(values.reshape(-1, len(node.states)), rows, labels((name,)), copy=True)

    # One case

    def query(
        self,
        target: Names,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        engine: str = "pgmpy",
    ) -> pd.Series:
        """The distribution of a target by state, or the joint distribution of several.

        ``engine="plan"`` gives the same answer from the elimination plan alone, without importing pgmpy.
        """
        if engine not in ("pgmpy", "plan"):
            raise InputError(f'engine must be "pgmpy" or "plan", got {engine!r}.')
        targets, case = read_targets(self.nodes, target), read_case(self.nodes, evidence, soft_evidence, do)
        return queries.joint(self._engine, case, targets, use_pgmpy=engine == "pgmpy")

    def marginals(
        self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None, do: Interventions = None
    ) -> pd.Series:
        """The probability of every state of every variable; an observed one has a one and zeros."""
        return queries.marginals(self._engine, read_case(self.nodes, evidence, soft_evidence, do))

    def most_probable(
        self,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        variables: Names | None = None,
    ) -> dict[str, State]:
        """The most probable joint state of all variables that are neither observed nor set."""
        case = read_case(self.nodes, evidence, soft_evidence, do)
        if variables is None:
            return queries.most_probable(self._engine, case)
        return queries.most_probable_of(self._engine, case, read_names(self.nodes, variables, "variables"))

    def log_evidence(
        self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None, do: Interventions = None
    ) -> float:
        """The log probability of the evidence, weighted by the likelihoods of any soft evidence."""
        return queries.log_evidence(self._engine, read_case(self.nodes, evidence, soft_evidence, do))

    def explaining_away(self, cause: str, evidence: Evidence | Sequence[Evidence]) -> pd.DataFrame:
        """The distribution of ``cause`` after each item of a mapping, or each mapping of a list, in turn."""
        return queries.explaining_away(self._engine, find_node(self.nodes, cause).name, evidence)

    def prepare(self, target: Names, observed: Names = (), *, do: Interventions = None) -> PreparedQuery:
        """Plan a query once; the result maps evidence on ``observed`` to an array in state order."""
        targets, names = read_targets(self.nodes, target), read_names(self.nodes, observed, "observed")
        return PreparedQuery(self._engine, targets, names, read_interventions(self.nodes, do))

    # Many cases

    def predict_proba(
        self, table: Source, target: Names, *, do: Interventions = None, allow_impossible: bool = False
    ) -> Any:
        """The distribution of the target for each row, as a DataFrame with a column for each state.

        An empty cell is unobserved. The target's own column, and any that is no variable, is ignored.
        Impossible rows are an error that names them, or with ``allow_impossible`` are NaN. Chunks give
        an iterator of DataFrames, and a Dask DataFrame another.
        """
        query = self._rows(read_targets(self.nodes, target), do, allow_impossible)
        return map_chunks(tabulated(table), query.probabilities)

    def score_samples(
        self, table: Source, *, do: Interventions = None, allow_impossible: bool = False
    ) -> Any:
        """The log probability of each row's filled cells, as a Series; otherwise as ``predict_proba``."""
        return map_chunks(tabulated(table), self._rows((), do, allow_impossible).log_evidence)

    def _rows(self, targets: tuple[str, ...], do: Interventions, allow_impossible: bool) -> RowQuery:
        return RowQuery(self._engine, targets, read_interventions(self.nodes, do), allow_impossible)

    def simulate(
        self,
        n: int,
        *,
        evidence: Evidence = None,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """``n`` independent cases, with a categorical column for each variable."""
        case = read_case(self.nodes, evidence, soft_evidence, do)
        return simulate(self._engine, case, _whole("n", n, least=0), np.random.default_rng(random_seed))

    # Learning

    @classmethod
    def learn(
        cls,
        edges: Iterable[tuple[str, str]],
        table: Source,
        *,
        states: Mapping[str, Sequence[State]] | None = None,
        **options: Any,
    ) -> Self:
        """``fit`` a network with these ``(parent, child)`` edges. Undeclared states come from the table."""
        return cls.from_nodes(uniform_nodes(edges, table, states or {}, MEMORY_LIMIT)).fit(table, **options)

    def fit(
        self,
        table: Source,
        pseudo_count: float | None = None,
        *,
        prior: str | BayesianNetwork | None = None,
        weight: float | None = None,
        random_seed: Seed = None,
    ) -> Self:
        """A network with these states and edges, learned from a table, chunks or a Dask DataFrame.

        The prior is ``pseudo_count`` in every cell (1 by default, 0 for maximum likelihood), or else
        ``weight`` imagined rows from ``prior``: ``"bdeu"`` or a network. Incomplete rows are used by EM,
        which draws its start with ``random_seed`` only if a variable is never observed.
        """
        source = prior.nodes if isinstance(prior, BayesianNetwork) else prior
        counts = learning.prior_counts(self._engine, pseudo_count, source, weight)
        return self._refitted(counts, learning.count_rows(self._engine.nodes, table), random_seed)

    def update(self, table: Source, *, random_seed: Seed = None) -> Self:
        """A learned network with more rows: the same as one ``fit`` to all of them."""
        learned = require_learned(self._learned, "update")
        rows = learned.rows + learning.count_rows(self._engine.nodes, table)
        return self._refitted(learned.prior, rows, random_seed)

    def _refitted(self, prior: np.ndarray, rows: RowCounts, random_seed: Seed) -> Self:
        nodes, learned = learning.learn(self._engine, prior, rows, random_seed)
        return self._of(validated(nodes), learned, self.memory_limit)

    def query_posterior(
        self,
        target: Names,
        evidence: Evidence = None,
        draws: int = 4000,
        *,
        chains: int = 1,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        random_seed: Seed = None,
    ) -> xr.DataTree:
        """Draws of ``query``'s answer under the posterior of the learned tables, by chain, draw and state."""
        from bayes_ppl.networks.learning.uncertainty import query_posterior

        learned = require_learned(self._learned, "query_posterior")
        targets, case = read_targets(self.nodes, target), read_case(self.nodes, evidence, soft_evidence, do)
        sizes = _whole("draws", draws), _whole("chains", chains)
        return query_posterior(self._engine, learned, case, targets, *sizes, random_seed)

    def marginal_intervals(
        self,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        draws: int = 2000,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The posterior ``mean``, ``lower`` and ``upper`` bound of each marginal of a learned network."""
        from bayes_ppl.networks.learning.uncertainty import marginal_intervals

        learned = require_learned(self._learned, "marginal_intervals")
        case, interval = (
            read_case(self.nodes, evidence, soft_evidence, do),
            Interval.resolve(ci_prob, ci_kind),
        )
        return marginal_intervals(self._engine, learned, case, interval, _whole("draws", draws), random_seed)

    # The graph

    def d_separated(self, first: Names, second: Names, given: Names | None = None) -> bool:
        """Whether the graph makes ``first`` and ``second`` independent once ``given`` is observed."""
        return independence.d_separated(self.nodes, first, second, given)

    def markov_blanket(self, name: str) -> list[str]:
        """The variables that shield this one from all others: its parents, children and their parents."""
        return independence.markov_blanket(self.nodes, name)

    def explain_independence(
        self, first: str, second: str, given: Names | None = None, max_paths: int = 20
    ) -> independence.Explanation:
        """The paths between two variables, each with the rule that opens or blocks it."""
        return independence.explain_independence(self.nodes, first, second, given, max_paths)

    def plot(
        self,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        variables: Names | None = None,
        target: Names | None = None,
        bars: bool = True,
        direction: Literal["down", "right"] = "down",
        edge_probabilities: pd.DataFrame | None = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        random_seed: Seed = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the graph with each node's bars and the evidence marked; a learned network gets intervals.

        Parameters
        ----------
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.
        variables : list of str, optional
            Draw only these. Paths through the others are dashed.
        target : str or list of str, optional
            Variables to mark.
        bars : bool
            If false, draw names alone, and compute no probabilities.
        direction : {"down", "right"}
            The way that the arrows run.
        edge_probabilities : DataFrame, optional
            Parents by children. Each edge is labelled with its probability.
        ci_prob, ci_kind, random_seed : optional
            As in ``marginal_intervals``.
        ax : matplotlib.axes.Axes, optional
            Draw here, scaled to fit. By default a new figure takes the size that the graph needs.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> net = bp.BayesianNetwork({"leak": ["yes", "no"]}, tables={"leak": [0.0002, 0.9998]})
        >>> [text.get_text() for text in net.plot(target="leak").texts]
        ['leak (target)', 'yes', '0.020%', 'no', '99.980%']
        """
        from bayes_ppl.networks.picture import Picture

        case = read_case(self.nodes, evidence, soft_evidence, do)
        picture = Picture(self.nodes, case, variables, target, direction)
        marginals = self.marginals(evidence, soft_evidence=soft_evidence, do=do) if bars else None
        learned, intervals = self._learned, None
        if bars and learned is not None and learned.prior.any() and not learned.n_withheld:
            bounds = self.marginal_intervals(
                evidence,
                soft_evidence=soft_evidence,
                do=do,
                ci_prob=ci_prob,
                ci_kind=ci_kind,
                random_seed=random_seed,
            )
            intervals = Interval.resolve(ci_prob, ci_kind), bounds
        return picture.draw(marginals, intervals, (), edge_probabilities, ax)


def _whole(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, got {value!r}.")
    return int(value)
