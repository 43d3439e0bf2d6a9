import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bayes_ppl import BayesianNetwork
from bayes_ppl.errors import InputError

rng = np.random.default_rng(1)
BMI = rng.normal(27, 4, 600).round(1)
PEOPLE = pd.DataFrame({"bmi": BMI, "ill": rng.random(600) < 1 / (1 + np.exp(27 - BMI))})


def learn(table, **options):
    return BayesianNetwork.learn([("bmi", "ill")], table, **options)


def states_of(cells, name="x", **options):
    return (
        BayesianNetwork.learn([(name, "y")], {name: cells, "y": [0] * len(cells)}, **options)
        .nodes[name]
        .states
    )


def test_measurements_get_even_bins_that_take_any_number():
    net = learn(PEOPLE)
    bins = pd.IntervalIndex(net.nodes["bmi"].states)
    assert (bins[0].left, bins[-1].right) == (-math.inf, math.inf)
    assert_allclose(pd.cut(BMI, bins).value_counts(), 150, rtol=0.12)
    assert net.query("ill", {"bmi": 90.25}, engine="plan")[True] > 0.95
    assert net.predict({"bmi": [-5, 35.123]}, "ill").tolist() == [False, True]


@pytest.mark.parametrize("cuts", [[25, 30], [-math.inf, 25, 30, math.inf], np.array([25.0, 30.0])])
def test_cut_points_count_as_pd_cut_does(cuts):
    expected = pd.crosstab(pd.cut(BMI, [-math.inf, 25, 30, math.inf]), PEOPLE["ill"])
    assert_allclose(learn(PEOPLE, bins={"bmi": cuts}, pseudo_count=0).counts("ill"), expected)


def test_cut_columns_keep_their_bins_even_as_text():
    cut = PEOPLE.assign(bmi=pd.cut(BMI, [5, 22.5, 30, 100]))
    for table in (cut, cut.astype(object), pd.read_csv(io.StringIO(cut.to_csv(index=False)))):
        assert learn(table).nodes["bmi"].states == tuple(cut["bmi"].cat.categories)


def test_chunks_text_and_updates_keep_the_same_bins():
    whole, ordered = learn(PEOPLE), PEOPLE.sort_values("bmi")
    for source in ([ordered[:3], ordered[3:200], ordered[200:]], PEOPLE.astype({"bmi": str})):
        pd.testing.assert_frame_equal(learn(source).counts("ill"), whole.counts("ill"))
    first = learn(ordered[:200])
    pd.testing.assert_frame_equal(first.update(ordered[200:]).counts("ill"), first.fit(PEOPLE).counts("ill"))
    once = learn(iter([PEOPLE[:9], PEOPLE[9:]]), states={"ill": [False, True]}, bins={"bmi": [25]})
    assert_allclose(once.counts("ill"), learn(PEOPLE, bins={"bmi": [25]}).counts("ill"))
    with pytest.raises(InputError, match=r"bins .* overlap"):
        learn([part.assign(bmi=pd.cut(part["bmi"], 3)) for part in (PEOPLE[:9], PEOPLE[9:])])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([3, 1, 2, None], (1, 2, 3)),
        (list(range(24)), tuple(range(24))),
        (list(range(2005, 2020)) * 5, tuple(range(2005, 2020))),
        ([0.5, 1, 2] * 4, (0.5, 1, 2)),
        (pd.Categorical(list(range(50)) * 3), tuple(range(50))),
        ([f"{k:03}" for k in range(30)] * 3, tuple(f"{k:03}" for k in range(30))),
        ([*map(str, range(12)), "12+"] * 3, (*map(str, range(12)), "12+")),
    ],
)
def test_codes_stay_states(cells, expected):
    assert states_of(cells) == expected


def test_a_frequent_value_gets_a_bin_of_its_own_and_bins_can_be_asked_for():
    spent = np.where(rng.random(2000) < 0.7, 0, rng.exponential(50, 2000) + 1)
    bins = states_of(spent)
    assert (len(bins), bins[0].right) == (5, 0)
    assert len(states_of(BMI, bins=7)) == 7
    assert [state.right for state in states_of([1, 2, 3, 4] * 5, bins={"x": 2})] == [2, math.inf]
    assert len(states_of(rng.integers(10_000, 10_000_000, 300))) == 3  # Incomes may never repeat.


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30), st.integers(2, 9))
def test_no_bin_is_empty(cells, count):
    bins = states_of(cells, bins={"x": count})
    assert min(2, len(set(cells))) <= len(bins) <= count
    assert all(any(cell in state for cell in cells) for state in bins)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([f"P{k}" for k in range(100)], {}, "identifiers, dates or free text: it has 100 different"),
        (pd.Categorical([f"note {k}" for k in range(100)]), {}, "free text"),
        (pd.date_range("2020-01-01", periods=100), {}, "dates"),
        (rng.permutation(100) + 1001, {}, "identifiers"),
        (rng.integers(10**8, size=100), {"name": "PatientID"}, "identifiers"),
        ([*map(str, BMI), "?"], {}, r"Row 600, column 'x': '\?' is not a number.*marks a gap"),
        ([f"{value}%" for value in BMI], {}, "numbers with a unit"),
        ([[1], [2]], {}, "must hold labels or numbers"),
        (["a", "b"], {"bins": {"x": 2}}, "'a' is not a number"),
        (BMI, {"bins": {"x": [30, 25]}}, "increasing numbers"),
        (BMI, {"bins": [25, 30]}, "Cut points are given by column"),
        (BMI, {"bins": {"x": 1}}, "at least 2"),
        (BMI, {"bins": {"x": 3}, "states": {"x": [1]}}, "both states and bins"),
    ],
)
def test_refusals_name_the_cause(cells, options, message):
    with pytest.raises(InputError, match=message):
        states_of(cells, **options)


def test_a_table_too_large_for_the_rows_is_refused_unless_its_states_are_declared():
    table, edges = pd.DataFrame(rng.integers(5, size=(100, 6))), [(k, 0) for k in range(1, 6)]
    for call in (
        lambda: BayesianNetwork.learn(edges, table),
        lambda: BayesianNetwork.discover(table, required=edges),
    ):
        with pytest.raises(InputError, match="15,625 cells, too many for 100 rows"):
            call()
    assert (
        BayesianNetwork.learn(edges, table, states=dict.fromkeys(range(6), range(5))).table(0).size == 15_625
    )


def test_half_precision_floats_are_numbers():
    values = np.random.default_rng(0).normal(size=200).astype(np.float16)
    learned = [BayesianNetwork.learn([], {"x": x}, bins={"x": 3}) for x in (values, values.astype(float))]
    assert learned[0].table("x").equals(learned[1].table("x"))
