"""Every kind of query on small random networks with zeros, against brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import ImpossibleEvidenceError
from tests.networks.oracle import (
    enumerate_joint,
    filled_cells,
    margin,
    random_network,
    random_question,
    random_states,
    with_gaps,
)


@pytest.mark.parametrize("seed", range(150))
def test_one_case(seed):
    network, given, targets = random_question(seed)
    if seed % 2:  # After a first question, a small network answers from its plan for any evidence.
        network.log_evidence()
    joint = enumerate_joint(network, **given)
    if joint.sum() == 0:
        for ask in (network.marginals, network.most_probable, network.log_evidence):
            with pytest.raises(ImpossibleEvidenceError):
                ask(**given)
        with pytest.raises(ImpossibleEvidenceError):
            network.query(targets, **given)
        with pytest.raises(ImpossibleEvidenceError):
            network.most_probable(**given, variables=targets)
        with pytest.raises(ImpossibleEvidenceError):
            network.simulate(1, **given)
        return
    for engine in ("pgmpy", "plan"):
        assert_allclose(
            network.query(targets, **given, engine=engine), margin(network, joint, targets).ravel(), 1e-12
        )
    expected = np.concatenate([margin(network, joint, [name]) for name in network.nodes])
    assert_allclose(network.marginals(**given), expected, 1e-12)
    assert network.log_evidence(**given) == pytest.approx(np.log(joint.sum()), abs=1e-12)
    chosen, shares = network.most_probable(**given, variables=targets), margin(network, joint, targets)
    assert list(chosen) == targets
    cell = tuple(network.nodes[name].states.index(state) for name, state in chosen.items())
    assert shares[cell] == pytest.approx(shares.max(), rel=1e-12)
    fixed = {name: state for name, state in given["evidence"].items() if isinstance(state, str)}
    fixed |= given.get("do", {})
    best = network.most_probable(**given)
    assert best.keys() == network.nodes.keys() - fixed.keys()
    cell = tuple(node.states.index((best | fixed)[name]) for name, node in network.nodes.items())
    assert joint[cell] == pytest.approx(joint.max(), rel=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_table_of_cases(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, n_nodes=8)
    target, *observed = random_states(rng, network, rng.integers(2, 9))
    n_rows = (3, 37, 130)[seed % 3]
    table = pd.DataFrame({name: rng.choice(network.nodes[name].states, n_rows) for name in observed})
    table[observed[::2]] = with_gaps(table[observed[::2]], 0.4, rng)
    do = random_states(rng, network, seed % 2)
    answers = network.predict_proba(table, target, do=do, allow_impossible=True)
    logs = network.score_samples(table, do=do, allow_impossible=True)
    ask = network.prepare(target, observed, do=do)
    for label, row in table.iloc[:: 1 + n_rows // 40].iterrows():
        joint = enumerate_joint(network, filled_cells(row), do=do)
        assert np.exp(logs[label]) == pytest.approx(joint.sum(), rel=1e-12, abs=0)
        if joint.sum() == 0:
            assert answers.loc[label].isna().all()
            with pytest.raises(ImpossibleEvidenceError):
                ask(row.to_dict())
        else:
            assert_allclose(answers.loc[label], margin(network, joint, [target]), 1e-12)
            assert_allclose(ask(row.to_dict()), margin(network, joint, [target]), 1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_simulation(seed):
    (network, given, _), n = random_question(seed), 20_000
    joint = enumerate_joint(network, **given)
    if not joint.any():
        given = {"do": given.get("do")}
        joint = enumerate_joint(network, **given)
    cases, expected, counts = (
        network.simulate(n, **given, random_seed=seed),
        n * joint / joint.sum(),
        0 * joint,
    )
    np.add.at(counts, tuple(cases[name].cat.codes for name in network.nodes), 1)
    assert not counts[joint == 0].any()
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + 2).all()
    assert cases.equals(network.simulate(n, **given, random_seed=seed))
