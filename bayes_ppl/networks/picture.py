"""Turning a network's marginals into the cards of its picture."""

from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes

from bayes_ppl.arviz_conventions import Interval
from bayes_ppl.errors import InputError
from bayes_ppl.networks.evidence import Evidence, SoftEvidence, read_case, read_names
from bayes_ppl.networks.nodes import Nodes, by_variable
from bayes_ppl.plotting.network import Card, draw_network

MAX_CARDS = 250


def shown_variables(nodes: Nodes, variables: Iterable[str] | None) -> list[str]:
    """The variables to draw, checked before anything is computed for them."""
    shown = list(nodes if variables is None else read_names(nodes, variables, "variables"))
    if not 0 < len(shown) <= MAX_CARDS:
        raise InputError(
            f"A picture holds 1 to {MAX_CARDS} variables, not {len(shown)}. "
            "Choose some with variables=, such as a target and its markov_blanket."
        )
    return shown


def plot_network(
    nodes: Nodes,
    shown: list[str],
    marginals: pd.Series,
    *,
    evidence: Evidence = None,
    soft_evidence: SoftEvidence = None,
    do: Evidence = None,
    intervals: tuple[Interval, pd.DataFrame] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the ``shown`` variables; ``marginals`` and the intervals' ``lower`` and ``upper`` cover all."""
    given = read_case(nodes, evidence, soft_evidence, do).pattern
    marks = {name: "soft evidence" for name, _ in given.soft}
    marks |= dict.fromkeys(given.observed, "observed") | {name: "do" for name, _ in given.do}
    probabilities = by_variable(nodes, marginals.to_numpy())
    bounds, notes = {}, []
    if intervals is not None:
        interval, table = intervals
        bounds = by_variable(nodes, table[["lower", "upper"]].to_numpy())
        notes.append(f"Whiskers: {100 * interval.prob:g}% credible intervals ({interval.kind.upper()}).")
    if hidden := [str(name) for name in marks if name not in shown]:
        notes.append(f"Also given: {', '.join(hidden[:5])}{', ...' if len(hidden) > 5 else '.'}")
    cards = [
        Card(
            str(name),
            [str(state) for state in nodes[name].states],
            probabilities[name],
            marks.get(name, ""),
            None if marks.get(name) in ("observed", "do") else bounds.get(name),
        )
        for name in shown
    ]
    place = {name: position for position, name in enumerate(shown)}
    # An intervention cuts a variable off from its causes.
    caused = [name for name in shown if marks.get(name) != "do"]
    edges = [
        (place[parent], place[name]) for name in caused for parent in nodes[name].parents if parent in place
    ]
    return draw_network(cards, edges, " ".join(notes), ax)
