"""The methods of ``BayesianNetwork`` that ask about a network, and make no new one."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Seed
from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError
from bayes_ppl.networks import independence, influence, queries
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
    whole_number,
)
from bayes_ppl.networks.learning.counts import Learned, require_learned
from bayes_ppl.networks.learning.structure import Edge
from bayes_ppl.networks.nodes import Names, Nodes, State, find_node
from bayes_ppl.networks.prepared import PreparedQuery
from bayes_ppl.networks.row_queries import RowQuery
from bayes_ppl.networks.simulation import simulate
from bayes_ppl.networks.states import state_index
from bayes_ppl.tables.chunks import Source, map_chunks

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

# The draws behind the intervals of marginals.
_DRAWS = 2000


class QueryableNetwork:
    """What a network holds and answers. The examples use the network in that of ``BayesianNetwork``."""

    _engine: Engine
    _learned: Learned | None = None
    _undecided: tuple[Edge, ...] = ()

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
        """A variable's probabilities, with a row for each combination of its parents' states.

        Parameters
        ----------
        name : str

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> garden.table("grass")
        grass  wet  dry
        rain
        yes    0.9  0.1
        no     0.1  0.9
        """
        return self._labelled(name, find_node(self.nodes, name).table)

    def counts(self, name: str) -> pd.DataFrame:
        """A learned variable's Dirichlet counts, prior included, laid out as its ``table``.

        Parameters
        ----------
        name : str

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> garden.fit({"rain": ["no"], "grass": ["wet"]}).counts("rain").to_numpy()
        array([[1., 2.]])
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
        return self._learned is not None and self._learned.n_with_gaps > 0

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
        """The probability of each state of a variable, given some evidence.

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
        """The probability of every ``(variable, state)``, in one pass.

        Parameters
        ----------
        evidence, soft_evidence, do
            As in ``query``.

        Returns
        -------
        Series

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
        """The most probable joint state of the unobserved variables, by name.

        Parameters
        ----------
        evidence, soft_evidence, do
            As in ``query``.
        variables : str or list of str, optional
            Maximise over these alone, and sum the others out.

        Returns
        -------
        dict

        Examples
        --------
        >>> garden.most_probable({"grass": "wet"})
        {'rain': 'yes'}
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
        evidence, soft_evidence, do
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
        """The distribution of a cause, with a row before any evidence and after each piece of it.

        Parameters
        ----------
        cause : str
        evidence : mapping or list of mappings
            Each item of a mapping, or each mapping of a list, is one piece.

        Returns
        -------
        DataFrame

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
        target, do
            As in ``query``.
        observed : str or list of str
            The variables that each call gives.

        Returns
        -------
        PreparedQuery

        Examples
        --------
        >>> garden.prepare("grass", observed="rain")({"rain": "yes"})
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

        Parameters
        ----------
        do, versus : mapping
            The intervention, and the one to compare it with: by default none.
        target, evidence, draws, chains, soft_evidence, random_seed
            As in ``query_posterior``, on both sides.

        Returns
        -------
        DataTree or Series
            Draws of the difference if the tables have a posterior, and otherwise its value by state.

        Examples
        --------
        >>> garden.effect("grass", do={"rain": "yes"}, versus={"rain": "no"}).round(2).to_dict()
        {'wet': 0.8, 'dry': -0.8}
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
        """The mutual information in bits between a target and each unobserved variable, largest first.

        Parameters
        ----------
        target : str
        evidence, soft_evidence, do
            As in ``query``.

        Returns
        -------
        Series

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
        """The derivative of P(target = state | evidence) by every table entry, largest in size first.

        As an entry grows, the others in its row shrink in proportion, or equally if they are all zero.

        Parameters
        ----------
        target : str
        state : label
        evidence, soft_evidence, do
            As in ``query``.

        Returns
        -------
        DataFrame
            Each entry's ``variable``, ``given``, ``state``, ``row``, ``probability`` and ``derivative``.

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
        target, do
            As in ``query``.
        allow_impossible : bool
            Give NaN for a row of probability zero, in place of an error that names it.

        Returns
        -------
        DataFrame
            A column for each state. Chunks give an iterator of results, and a Dask DataFrame a lazy one.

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
        """The most probable state of a target, or joint state of several, for each row of a table.

        Parameters
        ----------
        table, target, do, allow_impossible
            As in ``predict_proba``.

        Returns
        -------
        Series or DataFrame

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
        """Draw independent cases, exactly however rare the evidence, as categorical columns.

        Parameters
        ----------
        n : int
        evidence, soft_evidence, do
            As in ``query``.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> garden.simulate(3, evidence={"grass": "wet"}, random_seed=1)["grass"].tolist()
        ['wet', 'wet', 'wet']
        """
        case = self._case(evidence, soft_evidence, do)
        return simulate(self._engine, case, whole_number("n", n, least=0), np.random.default_rng(random_seed))

    # How sure a learned network is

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
        target, evidence, soft_evidence, do
            As in ``query``.
        draws, chains : int
            The draws in each chain, and the number of chains.
        random_seed : int or Generator, optional
            One whole number gives the same drawn tables whatever is asked.

        Returns
        -------
        DataTree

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

        learned = require_learned(self._learned, purpose)
        return posterior_draws(self._engine, learned, cases, targets, draws, chains, seed)

    def marginal_intervals(
        self,
        evidence: Evidence = None,
        *,
        soft_evidence: SoftEvidence = None,
        do: Interventions = None,
        ci_prob: float | None = None,
        ci_kind: str | None = None,
        draws: int = _DRAWS,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """The ``mean``, ``lower`` and ``upper`` bound of each of a learned network's ``marginals``.

        Parameters
        ----------
        evidence, soft_evidence, do, draws, random_seed
            As in ``query_posterior``.
        ci_prob, ci_kind : optional
            The probability inside an interval, and ``"eti"`` or ``"hdi"``. The defaults are ArviZ's.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> fitted = garden.fit({"rain": ["yes", "no", "no"], "grass": ["wet", "dry", "wet"]})
        >>> fitted.marginal_intervals(random_seed=1).loc["rain", "mean"].round(1).tolist()
        [0.4, 0.6]
        """
        from bayes_ppl.networks.learning.uncertainty import marginal_intervals

        learned = require_learned(self._learned, "marginal_intervals")
        case, interval = self._case(evidence, soft_evidence, do), Interval.resolve(ci_prob, ci_kind)
        return marginal_intervals(self._engine, learned, case, interval, draws, random_seed)

    # The graph

    def d_separated(self, first: Names, second: Names, given: Names | None = None) -> bool:
        """Whether the graph makes two groups of variables independent, with the ``given`` ones observed.

        Parameters
        ----------
        first, second, given : str or list of str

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
        first, second, given
            As in ``d_separated``, with one variable on each side.
        max_paths : int
            The most paths to list; open and short ones go first.

        Returns
        -------
        Explanation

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
        evidence, soft_evidence, do, ci_prob, ci_kind, random_seed
            As in ``marginal_intervals``.
        variables, target : str or list of str, optional
            The only variables to draw, and those to mark.
        bars : bool
            If false, draw names alone, and compute no probabilities.
        direction : {"down", "right"}
        edge_probabilities : DataFrame, optional
            Labels for the edges, as from ``edge_probabilities``.
        ax : matplotlib.axes.Axes, optional
            Draw here, scaled to fit. By default a new figure takes the size that the graph needs.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> [text.get_text() for text in garden.plot(variables="rain").texts]
        ['rain', 'yes', '20.0%', 'no', '80.0%']
        """
        from bayes_ppl.networks.picture import Picture

        case, learned, intervals = self._case(evidence, soft_evidence, do), self._learned, None
        picture = Picture(self.nodes, case, variables, target, direction)
        marginals = queries.marginals(self._engine, case) if bars else None
        if bars and learned is not None and learned.has_posterior and not learned.n_withheld:
            from bayes_ppl.networks.learning.uncertainty import marginal_intervals

            kind = Interval.resolve(ci_prob, ci_kind)
            intervals = kind, marginal_intervals(self._engine, learned, case, kind, _DRAWS, random_seed)
        return picture.draw(marginals, intervals, self._undecided, edge_probabilities, ax)
