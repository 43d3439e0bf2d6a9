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
from bayes_ppl.networks import independence, influence, queries
from bayes_ppl.networks.building import TableForm, build_nodes
from bayes_ppl.networks.coding import tabulated
from bayes_ppl.networks.discovery.equivalence import warn_if_undecided
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import (
    Case,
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
from bayes_ppl.networks.learning.binning import Bins
from bayes_ppl.networks.learning.counts import Learned, RowCounts, require_learned
from bayes_ppl.networks.learning.structure import Edge, nodes_to_learn
from bayes_ppl.networks.nodes import Node, Nodes, State, find_node, validated
from bayes_ppl.networks.prepared import PreparedQuery
from bayes_ppl.networks.row_queries import RowQuery
from bayes_ppl.networks.simulation import simulate
from bayes_ppl.networks.states import state_index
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
    """A discrete Bayesian network. It never changes: ``replace`` and ``fit`` return new ones.

    Parameters
    ----------
    states : mapping
        Each variable's states. A state that is a ``pd.Interval`` is a bin, and takes raw numbers.
    parents : mapping, optional
        The parents of each variable that has any.
    tables : mapping
        Each variable's probabilities. A root's table is one row: a list in state order, or a mapping by
        state. Any other table is one of these:

        - a mapping from the parents' states to a row, where the key ``...`` stands for all other rows;
        - a DataFrame like that of ``table``, or an array of that shape or with axes ``(*parents, self)``;
        - a function of the parents' states, which returns a row or the one state that is then certain;
        - a ``NoisyOr`` or a ``NoisyMax``.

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

    _engine: Engine
    _learned: Learned | None = None
    _undecided: tuple[Edge, ...] = ()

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
            gaps = self._learned.n_incomplete + self._learned.n_withheld
            parts.append(f"expected counts (EM on {gaps:,} incomplete rows)" if gaps else "learned counts")
        return f"<BayesianNetwork: {', '.join(parts)}>"

    def replace(
        self,
        states: Mapping[str, Sequence[State] | None] | None = None,
        parents: Mapping[str, Names] | None = None,
        tables: Mapping[str, TableForm] | None = None,
    ) -> Self:
        """A revised network. Each argument holds only what changes.

        Parameters
        ----------
        states : mapping, optional
            New variables, new states for old ones, or ``None`` to remove one. States that are only reordered,
            or renamed in their places, keep their probabilities.
        parents : mapping, optional
            A variable's whole new list of parents.
        tables : mapping, optional
            Tables in any form of the constructor. A mapping or DataFrame may hold only the rows that change.

        Returns
        -------
        BayesianNetwork
            With tables alone, since learned counts would not describe them.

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
            With a table for every node.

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
        """The network as a PyMC model that the default sampler gets right.

        Parameters
        ----------
        evidence : mapping, optional
            As in ``query``.
        block : bool, optional
            Whether to sample all nodes jointly. By default they are, if one at a time they would get stuck.

        Returns
        -------
        pm.Model
            With a variable for each node, whose value is the position of its state.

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
        return cls._of(stored.nodes, stored.learned, undecided_edges=stored.undecided_edges)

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
        write_network(StoredNetwork(self.nodes, self._learned, self._undecided), path)

    # Contents

    @property
    def nodes(self) -> Nodes:
        """Each node's states, parents and table, by name, in the order declared.

        Examples
        --------
        >>> garden.nodes["grass"].parents
        ('rain',)
        """
        return MappingProxyType(self._engine.nodes)

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Each ``(parent, child)``.

        Examples
        --------
        >>> garden.edges
        [('rain', 'grass')]
        """
        return [(parent, name) for name, node in self.nodes.items() for parent in node.parents]

    @property
    def undecided_edges(self) -> list[tuple[str, str]]:
        """Those of ``discover``'s edges that point the other way in a graph that fits any data as well.

        Queries do not depend on their direction, but interventions do.

        Examples
        --------
        >>> garden.undecided_edges  # Its edge was given.
        []
        """
        return list(self._undecided)

    @property
    def memory_limit(self) -> float:
        """The most bytes that the tables of one query may take. It can be set; the default is 2 GiB.

        Examples
        --------
        >>> garden.memory_limit / 2**30
        2.0
        """
        return self._engine.memory_limit

    @memory_limit.setter
    def memory_limit(self, nbytes: float) -> None:
        if not isinstance(nbytes, Real) or not nbytes > 0:
            raise InputError(f"memory_limit must be a positive number of bytes, got {nbytes!r}.")
        self._engine = Engine(self._engine.nodes, nbytes)

    def table(self, name: str) -> pd.DataFrame:
        """A variable's probabilities.

        Parameters
        ----------
        name : str
            The variable.

        Returns
        -------
        DataFrame
            A row for each combination of its parents' states, and a column for each of its own.

        Examples
        --------
        >>> garden.table("grass")  # doctest: +NORMALIZE_WHITESPACE
        grass  wet  dry
        rain
        yes    0.9  0.1
        no     0.1  0.9
        """
        return self._labelled(name, find_node(self.nodes, name).table)

    def counts(self, name: str) -> pd.DataFrame:
        """A learned variable's Dirichlet counts, prior included.

        Parameters
        ----------
        name : str
            The variable.

        Returns
        -------
        DataFrame
            Laid out as ``table``.

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.counts("rain").to_numpy()
        array([[2., 3.]])
        """
        counts = require_learned(self._learned, "counts", needs_rows=False).counts
        return self._labelled(name, self._engine.layout.part(counts, find_node(self.nodes, name).name))

    @property
    def counts_are_expected(self) -> bool:
        """Whether incomplete rows were learned from, so that the counts are EM's expected counts.

        Examples
        --------
        >>> garden.fit({"rain": ["yes", None], "grass": ["wet", "dry"]}).counts_are_expected
        True
        """
        return self._learned is not None and self._learned.n_incomplete + self._learned.n_withheld > 0

    def _labelled(self, name: str, values: np.ndarray) -> pd.DataFrame:
        node, labels = self.nodes[name], self._engine.state_labels
        rows = labels(node.parents) if node.parents else None
        return pd.DataFrame(values.reshape(-1, len(node.states)), rows, labels((name,)), copy=True)

    def _case(self, evidence: Evidence, soft_evidence: SoftEvidence, do: Interventions) -> Case:
        case = read_case(self.nodes, evidence, soft_evidence, do)
        warn_if_undecided(self._undecided, dict(case.pattern.do))
        return case

    def _interventions(self, do: Interventions) -> tuple[tuple[str, int], ...]:
        interventions = read_interventions(self.nodes, do)
        warn_if_undecided(self._undecided, dict(interventions))
        return interventions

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
        """The distribution of a variable. Evidence of probability zero raises ``ImpossibleEvidenceError``.

        Parameters
        ----------
        target : str or list of str
            The variable, or several for their joint distribution.
        evidence : mapping, optional
            For each observed variable, its state, or a list of the states that it may be in.
        soft_evidence : mapping, optional
            For a variable, the likelihood of some report under each state, on any scale.
        do : mapping, optional
            States set by intervention, which cuts those variables from their parents.
        engine : {"pgmpy", "plan"}
            Our own elimination plan gives the same answer, without the seconds that pgmpy takes to import.

        Returns
        -------
        Series
            Probabilities by state.

        Examples
        --------
        >>> garden.query("rain", {"grass": "wet"}).round(3).to_dict()
        {'yes': 0.692, 'no': 0.308}
        """
        if engine not in ("pgmpy", "plan"):
            raise InputError(f'engine must be "pgmpy" or "plan", got {engine!r}.')
        targets, case = read_targets(self.nodes, target), self._case(evidence, soft_evidence, do)
        return queries.joint(self._engine, case, targets, use_pgmpy=engine == "pgmpy")

    def marginals(
        self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None, do: Interventions = None
    ) -> pd.Series:
        """The distribution of every variable, in one pass.

        Parameters
        ----------
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.

        Returns
        -------
        Series
            Probabilities by ``(variable, state)``. An observed variable has a one and zeros.

        Examples
        --------
        >>> garden.marginals()["grass"].round(2).to_dict()
        {'wet': 0.26, 'dry': 0.74}
        """
        return queries.marginals(self._engine, self._case(evidence, soft_evidence, do))

    def most_probable(
        self,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        variables: Names | None = None,
    ) -> dict[str, State]:
        """The most probable joint state of the unobserved variables, or of some chosen ones.

        Parameters
        ----------
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.
        variables : str or list of str, optional
            Maximise over these alone and sum the others out, which can differ from their part of the whole.

        Returns
        -------
        dict
            A state for each variable.

        Examples
        --------
        >>> garden.most_probable({"grass": "wet"})
        {'rain': 'yes'}
        >>> garden.most_probable(variables="grass")
        {'grass': 'dry'}
        """
        case = self._case(evidence, soft_evidence, do)
        if variables is None:
            return queries.most_probable(self._engine, case)
        return queries.most_probable_of(self._engine, case, read_names(self.nodes, variables, "variables"))

    def log_evidence(
        self, evidence: Evidence = None, *, soft_evidence: SoftEvidence = None, do: Interventions = None
    ) -> float:
        """The log probability of the evidence, weighted by the likelihoods of any soft evidence.

        Parameters
        ----------
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.

        Returns
        -------
        float

        Examples
        --------
        >>> round(garden.log_evidence({"grass": "wet"}), 3)
        -1.347
        """
        return queries.log_evidence(self._engine, self._case(evidence, soft_evidence, do))

    def explaining_away(self, cause: str, evidence: Evidence | Sequence[Evidence]) -> pd.DataFrame:
        """The distribution of a cause as evidence arrives.

        Parameters
        ----------
        cause : str
            The variable to follow.
        evidence : mapping or list of mappings
            Each item of a mapping, or each mapping of a list, is one step.

        Returns
        -------
        DataFrame
            A row before any evidence and after each step, and a column for each state.

        Examples
        --------
        >>> garden.explaining_away("rain", {"grass": "wet"})["yes"].round(3).to_dict()
        {'(none)': 0.2, 'grass=wet': 0.692}
        """
        return queries.explaining_away(self._engine, find_node(self.nodes, cause).name, evidence)

    def prepare(self, target: Names, observed: Names = (), *, do: Interventions = None) -> PreparedQuery:
        """Plan a query once, to ask it in a hot loop.

        Parameters
        ----------
        target : str or list of str
            The variable, or several for their joint distribution.
        observed : str or list of str
            The variables that each call gives.
        do : mapping, optional
            As in ``query``.

        Returns
        -------
        PreparedQuery
            Maps evidence to an array of probabilities in state order. Threads may share it.

        Examples
        --------
        >>> ask = garden.prepare("grass", observed="rain")
        >>> ask({"rain": "yes"})
        array([0.9, 0.1])
        """
        targets, names = read_targets(self.nodes, target), read_names(self.nodes, observed, "observed")
        return PreparedQuery(self._engine, targets, names, self._interventions(do))

    # What to do, what to find out, and what to check

    def effect(
        self,
        target: Names,
        do: Interventions,
        versus: Interventions = None,
        evidence: Evidence = None,
        draws: int = 4000,
        *,
        chains: int = 1,
        soft_evidence: SoftEvidence = None,
        random_seed: Seed = None,
    ) -> xr.DataTree | pd.Series:
        """How much an intervention changes a distribution: P(target | do) minus P(target | versus).

        The edges are taken as causes.

        Parameters
        ----------
        target : str or list of str
            The variable, or several for their joint distribution.
        do : mapping
            The intervention.
        versus : mapping, optional
            The intervention to compare it with; by default none.
        evidence, soft_evidence : mapping, optional
            As in ``query``, on both sides.
        draws, chains, random_seed
            As in ``query_posterior``.

        Returns
        -------
        DataTree or Series
            For a learned network, draws as from ``query_posterior``, with both sides under the same drawn
            tables. For one without a posterior, the plain difference by state.

        Examples
        --------
        >>> garden.effect("grass", do={"rain": "yes"}, versus={"rain": "no"}).round(2).to_dict()
        {'wet': 0.8, 'dry': -0.8}
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.effect("grass", do={"rain": "yes"}, random_seed=1).posterior["grass"].shape
        (1, 4000, 2)
        """
        if not read_interventions(self.nodes, do):
            raise InputError("effect needs an intervention: give do={variable: state}.")
        targets = read_targets(self.nodes, target)
        cases = [self._case(evidence, soft_evidence, side) for side in (do, versus)]
        if self._learned is not None and self._learned.has_posterior:
            return self._posterior_draws("effect", targets, cases, draws, chains, random_seed)
        first, second = (queries.joint(self._engine, case, targets, use_pgmpy=False) for case in cases)
        return (first - second).rename("effect")

    def value_of_information(
        self,
        target: str,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
    ) -> pd.Series:
        """How much each unobserved variable would tell about a target, if it alone were observed next.

        Parameters
        ----------
        target : str
            The variable to learn about.
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.

        Returns
        -------
        Series
            Mutual information in bits by variable, largest first.

        Examples
        --------
        >>> garden.value_of_information("rain").round(3).to_dict()
        {'grass': 0.358}
        """
        case = self._case(evidence, soft_evidence, do)
        return influence.value_of_information(self._engine, case, find_node(self.nodes, target).name)

    def sensitivity(
        self,
        target: str,
        state: State,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
    ) -> pd.DataFrame:
        """The derivative of P(target = state | evidence) by every entry of every table.

        As an entry grows, the others in its row shrink in proportion, or equally if they are all zero.

        Parameters
        ----------
        target : str
            The variable asked about.
        state : label
            Its state.
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.

        Returns
        -------
        DataFrame
            A row for each entry, the largest ``derivative`` in size first. ``variable``, ``given`` (its
            parents' states) and ``state`` name the entry, ``probability`` is its value, and ``row`` the
            position of its row in ``table(variable)``.

        Examples
        --------
        >>> first = garden.sensitivity("rain", "yes", {"grass": "wet"}).iloc[0]
        >>> print(first["variable"], first["given"], round(abs(first["derivative"]), 2))
        grass rain=no 2.13
        """
        case, node = self._case(evidence, soft_evidence, do), find_node(self.nodes, target)
        return influence.sensitivity(self._engine, case, node.name, state_index(target, node.states, state))

    # Many cases

    def predict_proba(
        self, table: Source, target: Names, *, do: Interventions = None, allow_impossible: bool = False
    ) -> Any:
        """The distribution of a target for each row of a table.

        Parameters
        ----------
        table : DataFrame, list of mappings, iterable of chunks or Dask DataFrame
            An empty cell is unobserved. The target's own column, and any that is no variable, is ignored.
        target : str or list of str
            The variable, or several for their joint distribution.
        do : mapping, optional
            As in ``query``.
        allow_impossible : bool
            Give NaN for a row of probability zero, in place of an error that names it.

        Returns
        -------
        DataFrame
            A column for each state. Chunks give an iterator of them, and a Dask DataFrame another.

        Examples
        --------
        >>> garden.predict_proba({"rain": ["yes", None]}, "grass")["wet"].round(2).tolist()
        [0.9, 0.26]
        """
        query = self._rows(read_targets(self.nodes, target), do, allow_impossible)
        return map_chunks(tabulated(table), query.probabilities)

    def predict(
        self, table: Source, target: Names, *, do: Interventions = None, allow_impossible: bool = False
    ) -> Any:
        """The most probable state of a target for each row of a table.

        Parameters
        ----------
        table, target, do, allow_impossible
            As in ``predict_proba``. Several targets get their most probable joint state.

        Returns
        -------
        Series or DataFrame
            A categorical column for each target. Chunks give an iterator, and a Dask DataFrame a Dask result.

        Examples
        --------
        >>> garden.predict({"rain": ["yes", None]}, "grass").tolist()
        ['wet', 'dry']
        """
        query = self._rows(read_targets(self.nodes, target), do, allow_impossible)
        return map_chunks(tabulated(table), query.most_probable)

    def score_samples(
        self, table: Source, *, do: Interventions = None, allow_impossible: bool = False
    ) -> Any:
        """The log probability of each row's filled cells.

        Parameters
        ----------
        table, do, allow_impossible
            As in ``predict_proba``; an impossible row that is allowed gets ``-inf``.

        Returns
        -------
        Series
            Chunks give an iterator of them, and a Dask DataFrame a Dask Series.

        Examples
        --------
        >>> garden.score_samples({"rain": ["yes", "no"]}).round(2).tolist()
        [-1.61, -0.22]
        """
        return map_chunks(tabulated(table), self._rows((), do, allow_impossible).log_evidence)

    def _rows(self, targets: tuple[str, ...], do: Interventions, allow_impossible: bool) -> RowQuery:
        return RowQuery(self._engine, targets, self._interventions(do), allow_impossible)

    def simulate(
        self,
        n: int,
        *,
        evidence: Evidence = None,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Draw independent cases: exactly, however rare the evidence.

        Parameters
        ----------
        n : int
            How many.
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.
        random_seed : int or Generator, optional
            Makes the result repeatable.

        Returns
        -------
        DataFrame
            A categorical column for each variable.

        Examples
        --------
        >>> garden.simulate(3, evidence={"grass": "wet"}, random_seed=1)["grass"].tolist()
        ['wet', 'wet', 'wet']
        """
        case = self._case(evidence, soft_evidence, do)
        return simulate(self._engine, case, _whole("n", n, least=0), np.random.default_rng(random_seed))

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
            Each name is a column.
        table : DataFrame, iterable of chunks or Dask DataFrame
            Labels, categories and small whole numbers are states. Other numbers are cut into bins, which then
            take raw numbers as evidence. Identifiers and free text are refused.
        states : mapping, optional
            The states of some variables, in place of those that the table suggests.
        bins : int or mapping, optional
            How many bins of about equal rows: by default 2 to 5, by the number of rows. A mapping gives some
            columns their number of bins, or their cut points. The first and last bin have no end.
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
        nodes = nodes_to_learn(edges, table, states or {}, bins, MEMORY_LIMIT)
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

        Parameters
        ----------
        table : DataFrame, iterable of chunks or Dask DataFrame
            Every column is a variable, as in ``learn``. Rows with gaps are used.
        required, forbidden : iterable of (parent, child)
            Edges that the graph must have, and that it must not.
        max_parents : int, optional
            The most parents of any variable.
        states, bins : optional
            As in ``learn``.
        edge_odds : float, optional
            Each edge multiplies a graph's prior probability by this: by default one over the number of
            variables. With 1, all graphs are equally probable.
        equivalent_sample_size : float
            How many rows the BDeu prior of the tables is worth when graphs are compared.
        random_seed : int or Generator, optional
            Makes the result repeatable.

        Returns
        -------
        BayesianNetwork
            With the tables that ``learn`` gives for its edges. See ``undecided_edges`` before you read an
            edge as a cause.

        Examples
        --------
        >>> net = bp.BayesianNetwork.discover(garden.simulate(200, random_seed=1), random_seed=1)
        >>> [sorted(edge) for edge in net.undecided_edges]
        [['grass', 'rain']]
        """
        from bayes_ppl.networks.discovery.problem import Problem

        limit = None if max_parents is None else _whole("max_parents", max_parents, least=0)
        problem = Problem(
            table, required, forbidden, limit, states, bins, edge_odds, equivalent_sample_size, MEMORY_LIMIT
        )
        nodes, undecided = problem.best_graph(random_seed)
        blank = cls._of({node.name: node for node in nodes}, undecided_edges=undecided)
        rows = RowCounts.of_codes(blank.nodes, problem.codes)
        return blank._refitted(learning.prior_counts(blank._engine, None, None, None), rows, random_seed)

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

        A DAG's prior is proportional to ``edge_odds`` to the power of its number of edges.

        Parameters
        ----------
        table, required, forbidden, max_parents, states, bins, edge_odds, equivalent_sample_size
            As in ``discover``.
        method : {"exact", "sampled"}, optional
            By default exact for up to 16 variables without gaps, and otherwise sampled.
        max_steps : int
            The most steps that a chain keeps. Sampling ends once no standard error is above 0.02, and warns
            if it gets no further than this first.
        random_seed : int or Generator, optional
            Makes a sampled result repeatable.

        Returns
        -------
        DataFrame
            Parents by children. Add its transpose for an edge in either direction. ``attrs`` holds the
            ``method``, and the largest standard error as ``error``.

        Examples
        --------
        >>> bp.BayesianNetwork.edge_probabilities(garden.simulate(200, random_seed=1)).round(2)
        child   rain  grass
        parent
        rain     0.0    0.5
        grass    0.5    0.0
        """
        from bayes_ppl.networks.discovery.problem import Problem

        limit = None if max_parents is None else _whole("max_parents", max_parents, least=0)
        problem = Problem(
            table, required, forbidden, limit, states, bins, edge_odds, equivalent_sample_size, MEMORY_LIMIT
        )
        return problem.edge_probabilities(method, _whole("max_steps", max_steps, least=100), random_seed)

    def fit(
        self,
        table: Source,
        pseudo_count: float | None = None,
        *,
        prior: str | BayesianNetwork | None = None,
        weight: float | None = None,
        random_seed: Seed = None,
    ) -> Self:
        """Learn the tables from rows, keeping the states and edges. Incomplete rows are used by EM.

        Parameters
        ----------
        table : DataFrame, iterable of chunks or Dask DataFrame
            A column for each variable.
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
            With the posterior mean tables, and their counts.

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.table("rain").to_numpy()
        array([[0.4, 0.6]])
        """
        source = prior.nodes if isinstance(prior, BayesianNetwork) else prior
        counts = learning.prior_counts(self._engine, pseudo_count, source, weight)
        return self._refitted(counts, learning.count_rows(self._engine.nodes, table), random_seed)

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
        rows = learned.rows + learning.count_rows(self._engine.nodes, table)
        return self._refitted(learned.prior, rows, random_seed)

    def _refitted(self, prior: np.ndarray, rows: RowCounts, random_seed: Seed) -> Self:
        nodes, learned = learning.learn(self._engine, prior, rows, random_seed)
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

        The network's own tables play no part. A difference between two graphs is their log Bayes factor.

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

        source = prior.nodes if isinstance(prior, BayesianNetwork) else prior
        counts = learning.prior_counts(self._engine, pseudo_count, source, weight)
        return log_marginal_likelihood(self._engine, counts, learning.count_rows(self._engine.nodes, table))

    def bic(self, table: Source) -> float:
        """The Bayesian information criterion of this graph, signed so that higher is better, as in pgmpy.

        Parameters
        ----------
        table : DataFrame, iterable of chunks or Dask DataFrame
            As in ``fit``. With gaps, the likelihood is that of the filled cells, at EM's estimate.

        Returns
        -------
        float
            The largest log likelihood, less half the log of the number of rows for each free probability.

        Examples
        --------
        >>> round(garden.bic({"rain": ["yes", "no"], "grass": ["wet", "dry"]}), 3)
        -2.426
        """
        from bayes_ppl.networks.learning.validation import bic

        return bic(self._engine, learning.count_rows(self._engine.nodes, table))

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
        """Draws of ``query``'s answer under the posterior of the learned tables.

        Parameters
        ----------
        target : str or list of str
            The variable, or several for their joint distribution.
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.
        draws, chains : int
            The draws in each chain, and the number of chains.
        random_seed : int or Generator, optional
            One whole number gives the same drawn tables whatever is asked.

        Returns
        -------
        DataTree
            Its ``posterior`` holds the target by chain, draw and state.

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.query_posterior("rain", {"grass": "wet"}, random_seed=1).posterior["rain"].dims
        ('chain', 'draw', 'state')
        """
        targets, case = read_targets(self.nodes, target), self._case(evidence, soft_evidence, do)
        return self._posterior_draws("query_posterior", targets, [case], draws, chains, random_seed)

    def _posterior_draws(
        self, purpose: str, targets: tuple[str, ...], cases: list[Case], draws: int, chains: int, seed: Seed
    ) -> xr.DataTree:
        from bayes_ppl.networks.learning.uncertainty import posterior_draws

        learned, sizes = (
            require_learned(self._learned, purpose),
            (_whole("draws", draws), _whole("chains", chains)),
        )
        return posterior_draws(self._engine, learned, cases, targets, *sizes, seed)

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
        """A credible interval for every marginal probability of a learned network.

        Parameters
        ----------
        evidence, soft_evidence, do : mapping, optional
            As in ``query``.
        ci_prob : float, optional
            The probability inside an interval; by default ArviZ's.
        ci_kind : {"eti", "hdi"}, optional
            Equal-tailed or highest-density; by default ArviZ's.
        draws, random_seed
            As in ``query_posterior``.

        Returns
        -------
        DataFrame
            The ``mean``, ``lower`` and ``upper`` bound by ``(variable, state)``.

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.marginal_intervals(random_seed=1).loc["rain", "mean"].round(1).tolist()
        [0.4, 0.6]
        """
        from bayes_ppl.networks.learning.uncertainty import marginal_intervals

        learned = require_learned(self._learned, "marginal_intervals")
        case, interval = (
            self._case(evidence, soft_evidence, do),
            Interval.resolve(ci_prob, ci_kind),
        )
        return marginal_intervals(self._engine, learned, case, interval, _whole("draws", draws), random_seed)

    # The graph

    def d_separated(self, first: Names, second: Names, given: Names | None = None) -> bool:
        """Whether the graph makes two groups of variables independent, once some others are observed.

        Parameters
        ----------
        first, second : str or list of str
            The two groups.
        given : str or list of str, optional
            The observed variables.

        Returns
        -------
        bool

        Examples
        --------
        >>> garden.d_separated("rain", "grass")
        False
        """
        return independence.d_separated(self.nodes, first, second, given)

    def markov_blanket(self, name: str) -> list[str]:
        """The variables that shield one from all others: its parents, children and their parents.

        Parameters
        ----------
        name : str
            The variable.

        Returns
        -------
        list of str

        Examples
        --------
        >>> garden.markov_blanket("rain")
        ['grass']
        """
        return independence.markov_blanket(self.nodes, name)

    def explain_independence(
        self, first: str, second: str, given: Names | None = None, max_paths: int = 20
    ) -> independence.Explanation:
        """The paths between two variables, each with the rule that opens or blocks it.

        Parameters
        ----------
        first, second : str
            The two variables.
        given : str or list of str, optional
            The observed variables.
        max_paths : int
            The most paths to list; open and short ones go first.

        Returns
        -------
        Explanation
            It prints as text, and has ``d_separated``, ``paths`` and ``complete``.

        Examples
        --------
        >>> garden.explain_independence("rain", "grass")
        rain and grass are dependent: a path is open.
        Open: rain -> grass
          a direct edge is always open
        """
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

        case = self._case(evidence, soft_evidence, do)
        picture = Picture(self.nodes, case, variables, target, direction)
        marginals = self.marginals(evidence, soft_evidence=soft_evidence, do=do) if bars else None
        learned, intervals = self._learned, None
        if bars and learned is not None and learned.has_posterior and not learned.n_withheld:
            bounds = self.marginal_intervals(
                evidence,
                soft_evidence=soft_evidence,
                do=do,
                ci_prob=ci_prob,
                ci_kind=ci_kind,
                random_seed=random_seed,
            )
            intervals = Interval.resolve(ci_prob, ci_kind), bounds
        return picture.draw(marginals, intervals, self._undecided, edge_probabilities, ax)


def _whole(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, got {value!r}.")
    return int(value)
