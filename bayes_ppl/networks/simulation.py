"""Forward simulation: each node is drawn given its parents."""

import numpy as np
import pandas as pd

from bayes_ppl.arrays import Array
from bayes_ppl.networks.nodes import Node, Nodes, topological_order


def simulate(nodes: Nodes, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """``n`` independent cases, with a categorical column for each node."""
    codes: dict[str, Array] = {}
    for name in topological_order(nodes):
        codes[name] = _draw(nodes[name], codes, rng.random(n))
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(codes[name], pd.Index(node.states, tupleize_cols=False))
            for name, node in nodes.items()
        }
    )


def _draw(node: Node, codes: dict[str, Array], uniforms: Array) -> Array:
    row = (
        np.ravel_multi_index([codes[name] for name in node.parents], node.table.shape[:-1])
        if node.parents
        else 0
    )
    cumulative = node.table.reshape(-1, len(node.states)).cumsum(axis=1)
    # Dividing makes each row end at exactly one, so that a last state of probability zero is never drawn.
    bounds = (cumulative / cumulative[:, -1:]).T[:-1]
    drawn = np.zeros(len(uniforms), np.min_scalar_type(-len(node.states)))
    for bound in bounds:
        drawn += uniforms >= bound[row]
    return drawn
