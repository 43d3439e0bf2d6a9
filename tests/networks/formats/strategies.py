"""Small networks whose names and states are made of what trips the readers of network files."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.nodes import Node

KEYWORDS = "network variable probability property type discrete table default net node potential data states"
PIECES = [*" \t\n\r,;|\"'\\(){}[]<>&%=:._-+01eEaA비é", "//", "/*", "*/", "]]>", *KEYWORDS.split()]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join) | st.text(max_size=5)
FLOATS = st.floats(allow_nan=False)
INTERVAL = st.builds(
    lambda ends, closed: pd.Interval(*sorted(ends), closed),
    st.tuples(FLOATS, FLOATS),
    st.sampled_from(["left", "right", "both", "neither"]),
)
STATE = TEXT | st.integers() | st.booleans() | FLOATS | INTERVAL


def network_of(states, rng, concentration=0.05, max_parents=3):
    """Random edges and tables for these variables, which are declared in another order than the edges run."""
    nodes = []
    for name, own in states.items():
        parents = [nodes[index] for index in rng.permutation(len(nodes))[:max_parents] if rng.random() < 0.7]
        table = rng.dirichlet(np.full(len(own), concentration), [len(parent.states) for parent in parents])
        nodes.append(Node(name, tuple(own), tuple(parent.name for parent in parents), table))
    return BayesianNetwork.from_nodes(nodes[index] for index in rng.permutation(len(nodes)))


@st.composite
def networks(draw):
    own = st.lists(STATE, min_size=1, max_size=3, unique=True)
    states = draw(st.dictionaries(TEXT, own, min_size=1, max_size=4))
    return network_of(states, np.random.default_rng(draw(st.integers(0, 99))))
