"""Forward simulation: each node is drawn given its parents, after the evidence is taken into the tables."""

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.errors import ImpossibleEvidenceError
from bayes_ppl.networks.arc_reversal import reversed_ancestors
from bayes_ppl.networks.engine import Engine
from bayes_ppl.networks.evidence import Case, as_hard_evidence
from bayes_ppl.networks.nodes import Node, intervened, topological_order


def simulate(engine: Engine, case: Case, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """``n`` independent draws from the posterior, with a categorical column for each node."""
    nodes, observed = as_hard_evidence(engine.nodes, case)
    try:
        ancestors = reversed_ancestors(nodes, observed, memory_limit=engine.memory_limit)
    except ImpossibleEvidenceError:
        raise case.impossible(engine.nodes) from None
    nodes = {**intervened(nodes, observed.items()), **{node.name: node for node in ancestors}}
    codes: dict[str, Array] = {}
    for name in topological_order(nodes):
        codes[name] = _drawn_states(nodes[name], codes, rng.random(n))
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(codes[name], pd.Index(node.states, tupleize_cols=False))
            for name, node in engine.nodes.items()
        }
    )


def _drawn_states(node: Node, codes: dict[str, Array], uniforms: Array) -> Array:
    row = np.ravel_multi_index([codes[p] for p in node.parents], node.table.shape[:-1]) if node.parents else 0
    cumulative = node.table.reshape(-1, len(node.states)).cumsum(axis=1)
    # Dividing makes each row end at exactly one, so that a last state of probability zero is never drawn.
    with np.errstate(invalid="ignore"):  # A reversed table has rows of zeros, which are never reached.
        bounds = (cumulative / cumulative[:, -1:]).T[:-1]
    drawn = np.zeros(len(uniforms), np.min_scalar_type(-len(node.states)))
    for bound in bounds:
        drawn += uniforms >= bound[row]
    return drawn
