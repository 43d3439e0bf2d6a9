"""Questions about one case."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, Evidence, read_case
from bayes_ppl.networks.nodes import State
from bayes_ppl.networks.passes import Passes

#: The name of an answer's Series, by which ``summary`` knows it.
ANSWER = "probability"

# pgmpy multiplies without rescaling, so it is asked only when no product that matters can underflow.
_LEAST_LOG_FOR_PGMPY = math.log(1e-100)


def joint(engine: Engine, case: Case, targets: tuple[str, ...], *, use_pgmpy: bool) -> pd.Series:
    """The joint distribution of the targets. The plan goes first, to vouch for the evidence and the size."""
    answer = run_case(engine, engine.joint(case.given, targets), case)
    probabilities = answer[1:]
    if (
        use_pgmpy
        and answer[0] + math.log(probabilities.min(where=probabilities > 0, initial=1)) > _LEAST_LOG_FOR_PGMPY
    ):
        elimination = engine.remember(
            ("pgmpy", case.given, targets), lambda: _elimination(engine, case, targets)
        )
        if elimination.is_usable:
            probabilities = elimination.query(case.positions())
    return pd.Series(probabilities, engine.state_labels(targets), name=ANSWER, copy=False)


def marginals(engine: Engine, case: Case) -> pd.Series:
    """The distribution of every node, from one forward and one backward pass."""
    general = engine.generalised(case)
    answer = run_case(engine, engine.marginals(general.given), general, case)
    return pd.Series(
        with_observed(engine, general, answer[1:]), engine.all_states.view(), name=ANSWER, copy=False
    )


def with_observed(engine: Engine, case: Case, unobserved: Array) -> Array:
    """Put ones and zeros for the observed nodes among the marginals of the others, along the last axis."""
    if not case.given.observed:
        return unobserved
    numbers = [engine.numbers[name] for name in case.given.observed]
    is_free = np.ones(len(engine.nodes), bool)
    is_free[numbers] = False
    values = np.zeros((*unobserved.shape[:-1], len(engine.all_states)))
    values[..., is_free.repeat(engine.n_states)] = unobserved
    values[..., (engine.n_states.cumsum() - engine.n_states)[numbers] + case.codes[0]] = 1
    return values


def log_evidence(engine: Engine, case: Case) -> float:
    """The log probability of the evidence, times the likelihoods of any soft evidence."""
    general = engine.generalised(case)
    return float(run_case(engine, engine.joint(general.given, ()), general, case)[0]) + case.log_scale


def most_probable(engine: Engine, case: Case) -> dict[str, State]:
    """The most probable joint state of the unobserved nodes."""
    general = engine.generalised(case)
    passes = engine.traced(general.given)
    log_probability, uses = passes.most_probable(general.codes)
    if log_probability[0] == -math.inf:
        raise case.impossible(engine.nodes)
    # One cell of each table is used, and a node's own state is the last axis of its table.
    cells, start, states = np.flatnonzero(uses).tolist(), 0, {}
    for node, table, cell in zip(engine.nodes.values(), passes.tables, cells, strict=False):
        states[node.name] = node.states[(cell - start) % len(node.states)]
        start += table.size
    for name in case.given.observed:
        del states[name]
    return states


def explaining_away(engine: Engine, cause: str, evidence: Evidence | Sequence[Evidence]) -> pd.DataFrame:
    """The distribution of ``cause`` with no evidence, and after each piece in turn."""
    pieces = [{name: state} for name, state in evidence.items()] if hasattr(evidence, "items") else evidence
    if not isinstance(pieces, Sequence) or not all(isinstance(piece, Mapping) for piece in pieces):
        raise InputError(
            f"evidence must be a mapping in order of arrival, or a list of them, got {evidence!r}."
        )
    so_far: dict[str, Any] = {}
    rows, labels = [], []
    for piece in [{}, *pieces]:
        if repeated := so_far.keys() & piece.keys():
            raise InputError(f"{repeated.pop()!r} is observed twice.")
        so_far |= piece
        rows.append(joint(engine, read_case(engine.nodes, so_far), (cause,), use_pgmpy=False))
        labels.append(", ".join(f"{name}={state}" for name, state in so_far.items()) or "(none)")
    return pd.DataFrame(rows, pd.Index(labels, name="evidence"))


def run_case(engine: Engine, passes: Passes, case: Case, as_given: Case | None = None) -> Array:
    """The log probability of a case followed by the plan's outputs; raises if the case is impossible."""
    answer = passes.run_one(case.codes)
    if answer[0] == -math.inf:
        raise (as_given or case).impossible(engine.nodes)
    return answer


def _elimination(engine: Engine, case: Case, targets: tuple[str, ...]) -> Any:
    # pgmpy takes seconds to import.
    from bayes_ppl.networks.pgmpy_bridge import Elimination

    return Elimination(engine.nodes, case.given, targets, engine.memory_limit)
