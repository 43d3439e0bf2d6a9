"""What an answer hangs on: the variables still to observe, and the numbers in the tables.

Both come from the plan's backward pass, with the target treated as evidence.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import InputError
from bayes_ppl.networks import queries
from bayes_ppl.networks.elimination.passes import MemoryLimitError, Passes
from bayes_ppl.networks.elimination.plan import Derivatives
from bayes_ppl.networks.elimination.workload import FEW_USES, Workload
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import CODE, Case, EvidencePattern
from bayes_ppl.networks.factors import Factors, factors_for
from bayes_ppl.networks.nodes import Nodes, TableLayout

# A difference below this share of its terms is rounding error, and is reported as exactly zero.
_ROUNDING = 1e-13


def value_of_information(engine: Engine, case: Case, target: str) -> pd.Series:
    """The mutual information in bits between the target and each other unobserved node, largest first."""
    _require_unobserved(case, target)
    try:
        weights, given_target = _marginals_by_state(engine, case, target)
    except MemoryLimitError:
        weights, given_target = _marginals_by_state_one_by_one(engine, case, target)
    overall = weights @ given_target
    gap = given_target - overall
    gap[np.abs(gap) <= _ROUNDING * overall] = 0
    # Each term, p log(p / q) - (p - q), is positive, so that a small divergence is not lost in the sum.
    ratio = np.divide(gap, overall, out=np.zeros_like(gap), where=overall > 0)
    terms = given_target * np.log1p(ratio, out=np.zeros_like(gap), where=ratio > -1) - gap
    bits = np.add.reduceat(np.maximum(weights @ terms, 0), engine.first_states) / math.log(2)
    is_candidate = np.ones(len(bits), bool)
    is_candidate[[engine.numbers[name] for name in (target, *case.pattern.observed)]] = False
    order = np.argsort(-bits, kind="stable")
    order = order[is_candidate[order]]
    return pd.Series(bits[order], engine.all_states.levels[0].take(order), name="bits", copy=False)


def sensitivity(engine: Engine, case: Case, target: str, position: int) -> pd.DataFrame:
    """The derivative of the probability of one state by each table entry, largest in size first."""
    _require_unobserved(case, target)
    layout, n_states = engine.layout, len(engine.nodes[target].states)
    passes, factors, free = engine.remember(
        ("sensitivity", case.pattern, target), lambda: _plan_derivatives(engine, case.pattern, target)
    )
    # Two cases: the target is in this state, and it is in any other.
    answers = passes.run(_with_column(case.codes, np.array([position, n_states + position])))
    if answers[0, 0] == -math.inf:
        raise case.impossible(engine.nodes)
    shares, everything = answers[0, 1 : 1 + n_states], np.arange(layout.size)
    cells = [factors.sliced(k, layout.part(everything, factors.nodes[k].name), case.codes[0]) for k in free]
    gradients = np.zeros((2, layout.size))
    gradients[:, np.concatenate(cells, axis=None)] = answers[:, 1 + n_states :]
    # The quotient rule on a / (a + b), with both as shares of the probability of the evidence.
    gain, loss = np.delete(shares, position).sum() * gradients[0], shares[position] * gradients[1]
    entries = engine.remember("entries", lambda: _Entries(layout))
    taken, size = entries.mean_of_others(np.stack([gain - loss, gain + loss]))
    derivatives = np.where(entries.n_others > 0, gain - loss - taken, 0)
    derivatives[np.abs(derivatives) <= _ROUNDING * (gain + loss + size)] = 0
    order = np.argsort(-np.abs(derivatives), kind="stable")
    columns = {name: values.take(order) for name, values in entries.columns.items()}
    return pd.DataFrame(columns | {"derivative": derivatives[order]}, copy=False)


def _require_unobserved(case: Case, target: str) -> None:
    if target in case.pattern.observed:
        raise InputError(f"The target {target!r} is observed or set, so nothing has any influence on it.")


def _with_column(codes: Array, column: Array) -> Array:
    """A case for each code of one more column."""
    cases = np.empty((len(column), codes.shape[1] + 1), CODE)
    cases[:, :-1], cases[:, -1] = codes, column
    return cases


def _marginals_by_state(engine: Engine, case: Case, target: str) -> tuple[Array, Array]:
    """The probability of each possible state of the target, and a row of all marginals given it."""
    states, general = np.arange(len(engine.nodes[target].states)), engine.generalised_unless_first(case)
    if general is case:
        pattern, cases = case.pattern._replace(optional=(target,)), _with_column(case.codes, states)
    else:
        pattern, cases = general.pattern, general.codes.repeat(len(states), axis=0)
        cases[:, engine.numbers[target]] = states
    answers = engine.marginals(pattern).run(cases)
    answers = answers[answers[:, 0] > -math.inf]
    if not len(answers):
        raise case.impossible(engine.nodes)
    weights = np.exp(answers[:, 0] - answers[:, 0].max())
    return weights / weights.sum(), queries.with_observed(engine, general, answers[:, 1:])


def _marginals_by_state_one_by_one(engine: Engine, case: Case, target: str) -> tuple[Array, Array]:
    """The same from a query for each node, which may fit in memory where one pass for all does not."""
    weights = queries.joint(engine, case, (target,), use_pgmpy=False).to_numpy()
    possible = np.flatnonzero(weights)
    pattern = case.pattern._replace(observed=(*case.pattern.observed, target))
    cases = _with_column(case.codes, possible)
    rows = [queries.marginals(engine, Case(pattern, codes[None])).to_numpy() for codes in cases]
    return weights[possible], np.array(rows)


class _DerivativePlan(NamedTuple):
    passes: Passes
    factors: Factors
    #: The factors that are tables of the network, as opposed to interventions and likelihoods.
    free: list[int]

    @property
    def nbytes(self) -> int:
        return self.passes.nbytes


def _plan_derivatives(engine: Engine, pattern: EvidencePattern, target: str) -> _DerivativePlan:
    """A plan for the target's distribution, then the derivatives of P(evidence, target) by each table.

    Its last case column says which states the target may be in: code ``k`` allows state ``k`` alone, and
    ``n_states + k`` all but that. Nodes below all that is given are left out: their rows sum to one anyway.
    """
    factors = factors_for(engine.nodes, pattern._replace(optional=(target,)))
    choice, each = len(factors.nodes), np.eye(len(engine.nodes[target].states))
    factors.tables[choice], factors.sizes[factors.n_columns - 1] = np.vstack([each, 1 - each]), 2 * len(each)
    plan = factors.plan((), Workload(FEW_USES))
    derivatives, held = Derivatives(plan), dict(pattern.do)
    free = [k for k, node in enumerate(factors.nodes) if node.name not in held]
    plan.outputs = [(derivatives.by(k), factors.variables(k)) for k in (choice, *free)]
    # Outputs are to be shares of P(evidence), which is positive even if the chosen state is impossible.
    plan.total = plan.add_step(derivatives.by(choice), plan.one, ())
    return _DerivativePlan(Passes(plan, factors.tables, engine.memory_limit), factors, free)


class _Entries:
    """Every entry of every table, in the order of the layout: its labels, and how its row makes up for it."""

    def __init__(self, layout: TableLayout) -> None:
        self.layout, self.tables = layout, layout.tables()
        self.rest, self.n_others = layout.other_sums(np.stack([self.tables, np.ones(layout.size)]))
        labels: dict[str, list] = {"variable": [], "given": [], "state": []}
        places = []
        for node in layout.nodes.values():
            row, state = np.divmod(np.arange(node.table.size), len(node.states))
            starts = [len(listed) for listed in labels.values()]
            places.append([0 * row + starts[0], row + starts[1], state + starts[2], row])
            labels["variable"].append(node.name)
            labels["given"] += _row_labels(layout.nodes, node.parents)
            labels["state"] += node.states
        *by_label, rows = np.concatenate(places, axis=1)
        self.columns: dict[str, Array | pd.Categorical] = {}
        for (column, listed), place in zip(labels.items(), by_label, strict=True):
            codes, distinct = pd.factorize(np.fromiter(listed, object), use_na_sentinel=False)
            self.columns[column] = pd.Categorical.from_codes(codes[place], pd.Index(distinct, object))
        self.columns |= {"row": rows, "probability": self.tables}

    def mean_of_others(self, values: Array) -> Array:
        """For each entry, the mean over the rest of its row, weighted by what each gives up as it grows.

        They give in proportion to their size, or equally if all are zero.
        """
        weighted, plain = self.layout.other_sums(np.stack([self.tables * values, values]))
        return np.divide(weighted, self.rest, out=plain / np.maximum(self.n_others, 1), where=self.rest > 0)


def _row_labels(nodes: Nodes, parents: tuple[str, ...]) -> list[str]:
    settings = ([f"{parent}={state}" for state in nodes[parent].states] for parent in parents)
    return [", ".join(row) for row in product(*settings)]
