import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork, ImpossibleEvidenceError
from models.sprinkler import network as sprinkler
from tests.networks.oracle import enumerate_joint, filled_cells, margin, random_network, with_gaps

ROWS = sprinkler.simulate(300, random_seed=0)
GAPPY = with_gaps(ROWS, 0.25, np.random.default_rng(0))
COLLEGE = [
    ("sex", "pe"),
    ("ses", "pe"),
    ("iq", "pe"),
    ("ses", "iq"),
    ("pe", "cp"),
    ("ses", "cp"),
    ("iq", "cp"),
]


def assert_same(first, second, tolerance=0):
    for name in first.nodes:
        assert_allclose(first.table(name), second.table(name), atol=tolerance, rtol=0)
        assert_allclose(first.counts(name), second.counts(name), atol=100 * tolerance, rtol=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("options", [{"pseudo_count": 0}, {}, {"prior": "bdeu", "weight": 5}])
def test_college_plans_against_pgmpy(shared, options):
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE

    table = pd.read_csv(shared / "tables" / "college_plans.tsv", sep="\t")
    estimator = {
        0: DiscreteBayesianEstimator(prior_type="K2"),
        1: DiscreteMLE(),
        2: DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=5),
    }[len(options)]
    theirs = BayesianNetwork.from_pgmpy(DiscreteBayesianNetwork(COLLEGE).fit(table, estimator))
    ours = BayesianNetwork.learn(COLLEGE, table, **options)
    assert_allclose(ours.query(list(table), engine="plan"), theirs.query(list(table), engine="plan"), 1e-12)


def test_two_batches_are_one():
    """Bayesian updating gives 6/7 here; weighting each row of the old table by all old rows gives 6/11."""
    first = pd.DataFrame({"a": [0] * 9 + [1], "b": [0] * 10})
    second = pd.DataFrame({"a": [1] * 6, "b": [1] * 6})
    start = BayesianNetwork.learn([("a", "b")], first, states={"a": [0, 1], "b": [0, 1]}, pseudo_count=0)
    assert start.update(second).table("b").loc[1, 1] == pytest.approx(6 / 7)
    assert_same(sprinkler.fit(ROWS[:100], 0.3).update(ROWS[100:].iloc[:, ::-1]), sprinkler.fit(ROWS, 0.3))
    assert_same(sprinkler.fit(GAPPY[:100]).update(GAPPY[100:]), sprinkler.fit(GAPPY), 1e-6)


def test_declared_states_and_their_order_are_kept():
    table = pd.DataFrame({"size": pd.Categorical(["low", "high"], ["low", "mid", "high"]), "n": [10.0, 9.0]})
    learned = BayesianNetwork.learn([("size", "n")], table)
    assert learned.table("size").iloc[0].to_dict() == {"low": 0.4, "mid": 0.2, "high": 0.4}
    assert repr(learned.nodes["n"].states) == "(9, 10)"
    assert BayesianNetwork.learn([("size", "n")], table.astype(str)).nodes["n"].states == ("9.0", "10.0")
    assert learned.fit(table, 0).table("n").loc["mid"].tolist() == [0.5, 0.5]


def test_a_prior_network_is_worth_its_weight_in_rows():
    reordered = BayesianNetwork.from_nodes(
        node
        if name != "wet"
        else type(node)(name, node.states[::-1], node.parents[::-1], node.table.transpose(1, 0, 2)[..., ::-1])
        for name, node in sprinkler.nodes.items()
    )
    joint = enumerate_joint(sprinkler)
    for prior in (sprinkler, reordered):
        fitted = sprinkler.fit(ROWS, prior=prior, weight=50)
        for name, node in sprinkler.nodes.items():
            added = fitted.counts(name) - sprinkler.fit(ROWS, 0).counts(name)
            assert_allclose(
                added.to_numpy().ravel(),
                50 * margin(sprinkler, joint, [*node.parents, name]).ravel(),
                atol=1e-12,
            )


@pytest.mark.parametrize("seed", range(5))
def test_a_prior_network_without_rows_is_itself(seed):
    network = random_network(np.random.default_rng(seed))
    fitted = network.fit(network.simulate(0), prior=network, weight=3)
    for name, node in network.nodes.items():
        assert_allclose(fitted.nodes[name].table, node.table, 1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_em_ends_at_a_fixed_point_of_enumeration(seed):
    rng = np.random.default_rng(seed)
    network, pseudo_count = random_network(rng, 5), seed % 2
    table = network.simulate(60, random_seed=rng)
    table[["v0", "v2", "v3"]] = with_gaps(table[["v0", "v2", "v3"]], 0.3, rng)
    fitted = network.fit(table, pseudo_count)
    assert fitted.counts_are_expected
    assert "expected counts" in repr(fitted)
    joints = [enumerate_joint(fitted, filled_cells(row)) for _, row in table.iterrows()]
    for name, node in network.nodes.items():
        expected = sum(margin(fitted, joint, [*node.parents, name]) for joint in joints)
        assert_allclose(fitted.counts(name).to_numpy().ravel(), pseudo_count + expected.ravel(), atol=1e-3)


def test_em_corrects_gaps_that_depend_on_what_is_seen():
    table = sprinkler.simulate(20_000, random_seed=1)
    table.loc[(table.wet == "yes") & (np.arange(len(table)) % 5 > 0), "rain"] = None
    assert sprinkler.fit(table.dropna()).query("rain")["yes"] < 0.35
    assert sprinkler.fit(table).query("rain")["yes"] == pytest.approx(0.5, abs=0.02)
    assert not sprinkler.fit(table.dropna()).counts_are_expected


def test_a_hidden_variable_is_found():
    signs, rng = list("abcd"), np.random.default_rng(2)
    hidden = rng.random(3000) < 0.3
    table = pd.DataFrame({sign: hidden ^ (rng.random(3000) < 0.1) for sign in signs})
    edges = [("hidden", sign) for sign in signs]
    learned = BayesianNetwork.learn(
        edges, table.assign(hidden=None), states={"hidden": [0, 1]}, random_seed=1
    )
    assert_allclose(sorted(learned.query("hidden")), [0.3, 0.7], atol=0.03)
    with pytest.raises(ValueError, match="add an empty column"):
        learned.fit(table)


def test_chunks_match_one_table():
    chunks = [ROWS[start : start + 70] for start in range(0, 300, 70)]
    assert_same(sprinkler.fit(iter(chunks)), sprinkler.fit(ROWS))
    assert_same(BayesianNetwork.learn(sprinkler.edges, chunks), sprinkler.fit(ROWS))
    assert_same(sprinkler.fit([GAPPY[:1], GAPPY[1:200], GAPPY[200:]]), sprinkler.fit(GAPPY), 1e-10)
    with pytest.raises(ValueError, match=r"Row \d+, column .* calls for EM.*iterator"):
        sprinkler.fit(iter([GAPPY]))
    with pytest.raises(ValueError, match="declare the states"):
        BayesianNetwork.learn(sprinkler.edges, iter(chunks))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pseudo_count": -1}, "zero or more"),
        ({"pseudo_count": float("nan")}, "finite"),
        ({"weight": 3}, "goes with a prior"),
        ({"prior": "bdeu"}, "positive weight"),
        ({"prior": "k3", "weight": 1}, "must be"),
        ({"prior": "bdeu", "weight": 1, "pseudo_count": 1}, "not both"),
        (
            {"prior": BayesianNetwork.learn([("rain", "cloudy"), ("wet", "sprinkler")], ROWS), "weight": 1},
            "other parents",
        ),
    ],
)
def test_bad_priors(options, message):
    with pytest.raises(ValueError, match=message):
        sprinkler.fit(ROWS, **options)


def test_bad_data():
    with pytest.raises(ValueError, match="Row 0, column 'wet': 'damp' is not a state"):
        sprinkler.fit(ROWS.assign(wet="damp"))
    with pytest.raises(ValueError, match="at least one row"):
        sprinkler.fit(ROWS[:0], 0)
    with pytest.raises(ValueError, match="Call fit first"):
        sprinkler.update(ROWS)
    with pytest.raises(ValueError, match="cycle"):
        BayesianNetwork.learn([("rain", "wet"), ("wet", "rain")], ROWS)
    with pytest.raises(ValueError, match="memory limit"):
        BayesianNetwork.learn([(k, 0) for k in range(1, 9)], {}, states=dict.fromkeys(range(9), range(100)))
    dry = {"cloudy": [None], "sprinkler": ["off"], "rain": ["no"], "wet": ["yes"]}
    with pytest.raises(ImpossibleEvidenceError, match=r"zeros of the prior.*sprinkler=off"):
        sprinkler.fit(dry, prior=sprinkler, weight=1)
