"""Turning a network into the cards, links and notes of its picture."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError, abridged, unknown_name
from bayes_ppl.networks.evidence import Case, read_names
from bayes_ppl.networks.nodes import Names, Nodes, State, by_variable, intervened, topological_order
from bayes_ppl.plotting.cards import Card
from bayes_ppl.plotting.network import Direction, Link, draw_network

MAX_CARDS = 250
# With edge probabilities, a pair that the network does not join is drawn from this probability on.
_WORTH_SHOWING = 0.25


class Picture:
    """What is to be drawn. It checks its arguments first, since the probabilities may take long."""

    def __init__(
        self, nodes: Nodes, case: Case, variables: Names | None, target: Names | None, direction: Direction
    ):
        if direction not in ("down", "right"):
            raise InputError(f'direction must be "down" or "right", got {direction!r}.')
        self._nodes, self._case, self._direction = nodes, case, direction
        self._targets = () if target is None else read_names(nodes, target, "target")
        chosen = nodes if variables is None else read_names(nodes, variables, "variables")
        self._places = {name: place for place, name in enumerate(dict.fromkeys([*chosen, *self._targets]))}
        if not 0 < len(self._places) <= MAX_CARDS:
            raise InputError(
                f"A picture holds 1 to {MAX_CARDS} variables, not {len(self._places)}. "
                "Choose some with variables=, such as a target and its markov_blanket."
            )

    def draw(
        self,
        marginals: pd.Series | None,
        intervals: tuple[Interval, pd.DataFrame] | None,
        undecided_edges: Collection[tuple[str, str]],
        edge_probabilities: pd.DataFrame | None,
        ax: Axes | None,
    ) -> Axes:
        """Draw bars if there are ``marginals``. They and the intervals cover all variables, shown or not."""
        cards, notes = self._cards(marginals, intervals)
        # An intervention cuts a variable off from its causes.
        nodes = intervened(self._nodes, self._case.pattern.do)
        links, n_causes = _links(nodes, self._places, set(undecided_edges))
        if any(link.style == "dashed" for link in links):
            notes.append("Dashed: a path through variables that are not shown.")
        if n_causes:
            notes.append("Circle: a common cause that is not shown.")
        if not all(link.has_arrow for link in links):
            notes.append("No arrowhead: the data cannot decide the direction.")
        if edge_probabilities is not None:
            links = _with_probabilities(links, self._nodes, self._places, edge_probabilities)
            notes.append("Numbers: the probability of the edge; without an arrowhead, in either direction.")
            if any(link.style == "dotted" for link in links):
                notes.append("Dotted: a possible edge that is not in this network.")
        return draw_network(
            [*cards, *[Card("", role="hidden")] * n_causes], links, notes, self._direction, ax
        )

    def _cards(
        self, marginals: pd.Series | None, intervals: tuple[Interval, pd.DataFrame] | None
    ) -> tuple[list[Card], list[str]]:
        nodes, pattern, fixed = self._nodes, self._case.pattern, self._case.positions()
        marks = {name: "soft evidence" for name, _ in pattern.soft}
        marks |= dict.fromkeys(pattern.observed, "observed") | {name: "do" for name, _ in pattern.do}
        probabilities = {} if marginals is None else by_variable(nodes, marginals.to_numpy())
        bounds, notes = {}, []
        if intervals is not None:
            interval, table = intervals
            bounds = by_variable(nodes, table[["lower", "upper"]].to_numpy())
            notes.append(f"Whiskers: {100 * interval.prob:g}% credible intervals ({interval.kind.upper()}).")

        def with_state(name: str) -> str:
            return f"{name} = {_labels(nodes[name].states)[fixed[name]]}" if name in fixed else str(name)

        if hidden := [name for name in marks if name not in self._places]:
            given = [with_state(n) + ("" if marks[n] == "observed" else f" ({marks[n]})") for n in hidden]
            notes.append(f"Also given: {abridged(given)}.")
        cards = [
            Card(
                with_state(name) if marginals is None else str(name),
                _labels(nodes[name].states),
                probabilities.get(name),
                None if name in fixed else bounds.get(name),
                "target" if name in self._targets else "given" if name in marks else "plain",
                marks.get(name, "target" if name in self._targets else ""),
            )
            for name in self._places
        ]
        return cards, notes


def _labels(states: Sequence[State]) -> list[str]:
    """States as text. The ends of bins get the fewest digits, from six on, that tell them all apart."""
    bins = [state for state in states if isinstance(state, pd.Interval) and isinstance(state.left, float)]
    if len(bins) < len(states):
        return list(map(str, states))
    ends = {end for state in bins for end in (state.left, state.right)}
    digits = next(n for n in range(6, 18) if len({f"{end:.{n}g}" for end in ends}) == len(ends))
    printed = {end: repr(float(f"{end:.{digits}g}")).removesuffix(".0").replace("inf", "∞") for end in ends}
    return [f"{str(state)[0]}{printed[state.left]}, {printed[state.right]}{str(state)[-1]}" for state in bins]


def _links(
    nodes: Nodes, places: Mapping[str, int], undecided: Collection[tuple[str, str]]
) -> tuple[list[Link], int]:
    """The edges and hidden paths among the shown variables, and how many common causes follow their cards."""
    # For each variable, the shown ones that it leads to past hidden ones alone, and whether by decided edges.
    reached: dict[str, dict[str, bool]] = {name: {} for name in nodes}
    for child in reversed(topological_order(nodes)):
        for parent in nodes[child].parents:
            for end, is_decided in ({child: True} if child in places else reached[child]).items():
                is_decided &= (parent, child) not in undecided
                reached[parent][end] = reached[parent].get(end, False) or is_decided
    links = [
        Link(places[parent], places[child], "solid", (parent, child) not in undecided)
        if parent in nodes[child].parents
        else Link(places[parent], places[child], "dashed", is_decided)
        for parent in places
        for child, is_decided in reached[parent].items()
    ]
    # A common cause is left out if another one leads to all its effects.
    causes: list[dict[str, bool]] = []
    for effects in sorted((reached[name] for name in nodes if name not in places), key=len, reverse=True):
        if len(effects) > 1 and not any(effects.keys() <= other.keys() for other in causes):
            links += [Link(len(places) + len(causes), places[e], "dashed", effects[e]) for e in effects]
            causes.append(effects)
    return links, len(causes)


def _with_probabilities(
    links: list[Link], nodes: Nodes, places: Mapping[str, int], frame: pd.DataFrame
) -> list[Link]:
    """The links with a probability on each edge, and a dotted one for each likely edge that is missing."""
    if not isinstance(frame, pd.DataFrame) or frame.index.has_duplicates or frame.columns.has_duplicates:
        raise InputError(
            "edge_probabilities must be a DataFrame with one row and one column for each variable."
        )
    for name in places:
        for labels in (frame.index, frame.columns):
            if name not in labels:
                raise unknown_name("row or column of edge_probabilities:", name, labels)
    shown = frame.loc[list(places), list(places)].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    one_way = np.where(np.eye(len(places)), 0, shown)
    # Probabilities that were summed may pass 1 by rounding.
    if not ((one_way >= 0) & (one_way <= 1 + 1e-9)).all():
        raise InputError("edge_probabilities must hold numbers from 0 to 1.")
    either_way = np.minimum(one_way + one_way.T, 1)
    links = [
        replace(link, probability=(one_way if link.has_arrow else either_way)[link.parent, link.child])
        if link.style == "solid"
        else link
        for link in links
    ]
    # In this order the added links form no cycle.
    for first, second in combinations([name for name in topological_order(nodes) if name in places], 2):
        probability = either_way[places[first], places[second]]
        if probability >= _WORTH_SHOWING and first not in nodes[second].parents:
            links.append(Link(places[first], places[second], "dotted", False, probability))
    return links
