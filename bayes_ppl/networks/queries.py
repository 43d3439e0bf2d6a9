"""Questions about one case."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImpossibleEvidenceError, InputError
from bayes_ppl.networks.arc_reversal import reversed_ancestors
from bayes_ppl.networks.elimination.passes import MemoryLimitError, Passes
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, as_hard_evidence, read_case
from bayes_ppl.networks.factors import factors_for
from bayes_ppl.networks.nodes import State, topological_order

#: The name of an answer's Series, by which ``summary`` knows it.
ANSWER = "probability"


def joint(engine: Engine, case: Case, targets: tuple[str, ...], *, use_pgmpy: bool) -> pd.Series:
    """The joint distribution of the targets: by pgmpy wherever that is safe, and otherwise by the plan."""
    probabilities = _by_pgmpy(engine, case, targets) if use_pgmpy else None
    if probabilities is None:
        probabilities = run_case(engine, engine.joint(case.pattern, targets), case)[1:]
    return pd.Series(probabilities, engine.state_labels(targets), name=ANSWER, copy=False)


def marginals(engine: Engine, case: Case) -> pd.Series:
    """The distribution of every node, from one forward and one backward pass if that fits in memory."""
    general = engine.generalised_unless_first(case)
    try:
        passes = engine.marginals(general.pattern)
    except MemoryLimitError:
        values = _marginals_one_by_one(engine, case)
    else:
        values = with_observed(engine, general, run_case(engine, passes, general)[1:])
    return pd.Series(values, engine.all_states.view(), name=ANSWER, copy=False)


def with_observed(engine: Engine, case: Case, unobserved: Array) -> Array:
    """Put ones and zeros for the observed nodes among the marginals of the others, along the last axis."""
    if not case.pattern.observed:
        return unobserved

    def places() -> tuple[Array, Array]:
        numbers = [engine.numbers[name] for name in case.pattern.observed]
        is_free = np.ones(len(engine.nodes), bool)
        is_free[numbers] = False
        return is_free.repeat(engine.n_states), engine.first_states[numbers]

    is_free, first_states = engine.remember(("places", case.pattern.observed), places)
    values = np.zeros((*unobserved.shape[:-1], len(is_free)))
    values.T[is_free] = unobserved.T
    values.T[first_states + case.codes[0]] = 1
    return values


def log_evidence(engine: Engine, case: Case) -> float:
    """The log probability of the evidence, times the likelihoods of any soft evidence."""
    case = engine.generalised_unless_first(case)
    return float(run_case(engine, engine.joint(case.pattern, ()), case)[0]) + case.log_scale


def most_probable(engine: Engine, case: Case) -> dict[str, State]:
    """The most probable joint state of the unobserved nodes."""
    # Always by the same plan, so that earlier questions cannot change how a tie is broken.
    general = engine.generalised(case)
    passes = engine.traced(general.pattern)
    log_probability, uses = passes.most_probable(general.codes)
    if log_probability[0] == -math.inf:
        raise case.impossible(engine.nodes)
    # One cell of each table is used, and a node's own state is the last axis of its table.
    cells, start, states = np.flatnonzero(uses).tolist(), 0, {}
    for node, table, cell in zip(engine.nodes.values(), passes.tables, cells, strict=False):
        states[node.name] = node.states[(cell - start) % len(node.states)]
        start += table.size
    for name in case.pattern.observed:
        del states[name]
    return states


def most_probable_of(engine: Engine, case: Case, names: tuple[str, ...]) -> dict[str, State]:
    """The most probable joint state of some nodes, with all the others summed out (marginal MAP)."""
    nodes, observed = as_hard_evidence(engine.nodes, case)
    free = [name for name in names if name not in observed]
    try:
        posterior = reversed_ancestors(nodes, observed, free, engine.memory_limit)[: len(free)]
    except ImpossibleEvidenceError:
        raise case.impossible(engine.nodes) from None
    best = {name: nodes[name].states[position] for name, position in observed.items()}
    if free:
        own = Engine({node.name: node for node in posterior}, engine.memory_limit)
        best |= most_probable(own, read_case(own.nodes, None))
    return {name: best[name] for name in names}


def explaining_away(engine: Engine, cause: str, evidence: Any) -> pd.DataFrame:
    """The distribution of ``cause`` with no evidence, and after each piece in turn."""
    pieces = [{name: state} for name, state in evidence.items()] if hasattr(evidence, "items") else evidence
    if not isinstance(pieces, Sequence) or not all(isinstance(piece, Mapping) for piece in pieces):
        raise InputError(
            f"evidence must be a mapping in order of arrival, or a list of them, got {evidence!r}."
        )
    so_far: dict[str, Any] = {}
    rows, labels = [], []
    steps: list[Mapping[str, State]] = [{}, *pieces]
    for piece in steps:
        if repeated := so_far.keys() & piece.keys():
            raise InputError(f"{repeated.pop()!r} is observed twice.")
        so_far |= piece
        rows.append(joint(engine, read_case(engine.nodes, so_far), (cause,), use_pgmpy=True))
        labels.append(", ".join(f"{name}={state}" for name, state in so_far.items()) or "(none)")
    return pd.DataFrame(rows, pd.Index(labels, name="evidence"))


def run_case(engine: Engine, passes: Passes, case: Case) -> Array:
    """The log probability of a case followed by the plan's outputs; raises if the case is impossible."""
    answer = passes.run_one(case.codes)
    if answer[0] == -math.inf:
        raise case.impossible(engine.nodes)
    return answer


def _by_pgmpy(engine: Engine, case: Case, targets: tuple[str, ...]) -> Array | None:
    def make() -> Any:
        # pgmpy takes seconds to import.
        from bayes_ppl.networks.pgmpy_bridge import Elimination

        return Elimination(factors_for(engine.nodes, case.pattern, targets), targets, engine.memory_limit)

    return engine.remember(("pgmpy", case.pattern, targets), make).query(case.codes)


def _marginals_one_by_one(engine: Engine, case: Case) -> Array:
    """Each node needs only its own ancestors and those of the evidence, which may fit where all do not."""
    # The last nodes have the most ancestors, so a refusal comes early.
    names = topological_order(engine.nodes)[::-1]
    answers = {name: run_case(engine, engine.joint(case.pattern, (name,), uses=1), case) for name in names}
    return np.concatenate([answers[name][1:] for name in engine.nodes])
