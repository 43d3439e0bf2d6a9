"""The value of information against enumeration, and sensitivity against finite differences of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import entropy

from bayes_ppl import BayesianNetwork, ImpossibleEvidenceError
from models.asia import network as asia
from tests.networks.oracle import enumerate_joint, margin, random_question, root_with_children
from tests.networks.test_queries import all_pairs


def question(seed):
    """A random question whose target is not fixed, and its enumerated joint distribution."""
    network, given, (target, *_) = random_question(seed)
    for setting in (given["evidence"], given.get("do", {})):
        setting.pop(target, None)
    return network, given, target, enumerate_joint(network, **given)


@pytest.mark.parametrize("seed", range(60))
def test_value_of_information(seed):
    network, given, target, joint = question(seed)
    if seed % 2:  # After a first question, a small network answers from its plan for any evidence.
        network.log_evidence()
    if not joint.any():
        with pytest.raises(ImpossibleEvidenceError):
            network.value_of_information(target, **given)
        return
    bits = network.value_of_information(target, **given)
    fixed = {name for name, state in given["evidence"].items() if isinstance(state, str)}
    assert set(bits.index) == network.nodes.keys() - fixed - {target, *given.get("do", {})}
    assert bits.is_monotonic_decreasing
    for name, value in bits.items():
        pair = margin(network, joint, [target, name])
        expected = entropy(pair.sum(axis=0)) + entropy(pair.sum(axis=1)) - entropy(pair.ravel())
        assert value == pytest.approx(expected / np.log(2), abs=1e-12)


def moved(table, row, state, step):
    """The table with one entry raised, and the rest of its row scaled to make up for it."""
    rows = table.reshape(-1, table.shape[-1]).copy()
    others = np.arange(rows.shape[1]) != state
    shares = rows[row] * others if rows[row, others].any() else others * 1.0
    rows[row] += step * (~others - shares / shares.sum())
    return rows.reshape(table.shape)


@pytest.mark.parametrize("seed", range(60))
def test_sensitivity(seed):
    network, given, target, joint = question(seed)
    state = network.nodes[target].states[-1]
    if not joint.any():
        with pytest.raises(ImpossibleEvidenceError):
            network.sensitivity(target, state, **given)
        return
    entries, step = network.sensitivity(target, state, **given), 1e-6
    tables = {name: node.table for name, node in network.nodes.items()}
    assert len(entries) == sum(table.size for table in tables.values())
    assert entries["derivative"].abs().is_monotonic_decreasing
    for entry in entries.iloc[np.r_[: min(8, len(entries)), : len(entries) : 9]].itertuples():
        node = network.nodes[entry.variable]
        assert entry.probability == network.table(node.name).iloc[entry.row][entry.state]
        if len(node.states) == 1:
            assert entry.derivative == 0
            continue
        changed = (moved(node.table, entry.row, node.states.index(entry.state), h) for h in (step, -step))
        joints = (enumerate_joint(network, **given, tables=tables | {node.name: table}) for table in changed)
        above, below = (margin(network, joint, [target])[-1] for joint in joints)
        assert entry.derivative == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-8)


def test_what_has_no_bearing_gets_exactly_zero():
    assert asia.value_of_information("lung", {"smoke": "yes"})[["asia", "tub", "bronc"]].tolist() == [0, 0, 0]
    entries = asia.sensitivity("lung", "yes", {"smoke": "yes", "bronc": "no", "asia": "yes"})
    matter = entries[entries["derivative"] != 0]
    assert matter[["variable", "given"]].to_numpy().tolist() == [["lung", "smoke=yes"]] * 2
    assert_allclose(matter.set_index("state")["derivative"][["yes", "no"]], [1, -1])


def test_a_state_that_is_impossible_still_has_derivatives():
    entries = asia.sensitivity("lung", "yes", {"either": "no"}).set_index(["variable", "given", "state"])
    odds = 0.055 / 0.945
    assert entries.loc[("either", "lung=yes, tub=no", "no"), "derivative"] == pytest.approx(odds)


@pytest.mark.parametrize("state", ["fails", "holds"])
def test_a_rare_risk_keeps_its_precision(state):
    network = BayesianNetwork(
        {"flood": ["yes", "no"], "dam": ["fails", "holds"]},
        {"dam": "flood"},
        {"flood": [1e-18, 1], "dam": {"yes": [0.25, 0.75], "no": [0, 1]}},
    )
    entries = network.sensitivity("dam", state).set_index(["variable", "given", "state"])["derivative"]
    assert entries["dam", "flood=yes", state] == pytest.approx(1e-18, rel=1e-9, abs=0)


def test_evidence_too_improbable_for_floats():
    network, evidence = root_with_children([(1e-6, 0.9)] * 70 + [(0.9, 1e-6)] * 70 + [(1, 0)])
    del evidence["c00140"]
    assert network.value_of_information("root", evidence).to_dict() == pytest.approx({"c00140": 1})
    entries = network.sensitivity("root", "a", evidence).set_index(["variable", "given", "state"])
    assert entries.loc[("c00000", "root=a", "on"), "derivative"] == pytest.approx(0.25 / 1e-6)


def test_value_of_information_that_fits_only_in_parts():
    network, _ = all_pairs(14)
    whole = network.value_of_information("r0", {"r0r1": 0})
    network.memory_limit = 100_000
    assert_allclose(network.value_of_information("r0", {"r0r1": 0})[whole.index], whole, atol=1e-14)


def test_refusals():
    with pytest.raises(ValueError, match="'lung' is observed or set"):
        asia.value_of_information("lung", {"lung": "yes"})
    with pytest.raises(ValueError, match="'lung' is observed or set"):
        asia.sensitivity("lung", "yes", do={"lung": "yes"})
    with pytest.raises(ValueError, match="Unknown state of 'lung'"):
        asia.sensitivity("lung", "maybe")
