"""Networks with their counts, through every format, and files that the first release wrote."""

from pathlib import Path

import numpy as np
import pandas as pd

from bayes_ppl import BayesianNetwork

SAVED = Path(__file__).parent / "saved"
STATES = {"비 온 날": ("yes", "no"), "level": (1, 2, 3), "alarm": (True, False)}
COMPLETE = [*[("yes", 1, True)] * 3, ("yes", 2, False), ("no", 2, False), ("no", 3, False), ("no", 3, True)]
INCOMPLETE = [("no", None, True), ("no", None, True), (None, 1, False)]


def table_of(rows):
    return pd.DataFrame(rows, columns=list(STATES), dtype=object)


def learned_from(rows):
    edges = [("비 온 날", "level"), ("level", "alarm")]
    return BayesianNetwork.learn(edges, table_of(rows), states=STATES, pseudo_count=0.5)


def states_of(network):
    return repr({name: node.states for name, node in network.nodes.items()})


def test_a_network_of_version_1_opens_whole():
    network = BayesianNetwork.read(SAVED / "learned_1.nc")
    assert states_of(network) == repr(STATES)
    assert network.edges == [("비 온 날", "level"), ("level", "alarm")]
    assert network.counts("비 온 날").to_numpy().tolist() == [[5.283332253409977, 5.716667746590023]]
    assert network.table("alarm").iloc[1].tolist() == [0.21833527462732097, 0.7816647253726791]
    assert network.counts_are_expected
    # Only the prior, the complete counts and the incomplete rows together give the same update.
    updated, refitted = network.update(table_of(COMPLETE)), learned_from(2 * COMPLETE + INCOMPLETE)
    for name in STATES:
        np.testing.assert_allclose(updated.counts(name), refitted.counts(name), rtol=1e-5)


def test_a_bif_file_of_the_first_release_keeps_its_state_types():
    assert states_of(BayesianNetwork.read(SAVED / "typed_states.bif")) == repr(STATES)
