"""Raw numbers for variables whose states are intervals, against the same questions asked with ``pd.cut``."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from bayes_ppl import BayesianNetwork
from bayes_ppl.cli import main

BMI = pd.IntervalIndex.from_breaks([10, 18.5, 25, np.inf])
AGE = pd.IntervalIndex.from_breaks([0, 20, 120], closed="left")
NETWORK = BayesianNetwork(
    {"bmi": BMI, "age": AGE},
    {"age": "bmi"},
    {"bmi": [0.1, 0.5, 0.4], "age": dict(zip(BMI, [[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]], strict=True))},
)


@pytest.mark.parametrize(
    "value",
    [
        25,
        18.6,
        np.float32(20),
        np.int8(19),
        Decimal("22.5"),
        " 22.5",
        "2e1",
        BMI[1],
        str(BMI[1]),
        "(18.5,25]",
    ],
)
def test_a_number_or_its_bin_in_every_call(value):
    case = {"bmi": value}
    for answer in (
        NETWORK.query("age", case),
        NETWORK.query("age", do=case),
        NETWORK.marginals(case)["age"],
        NETWORK.prepare("age", "bmi")(case),
        NETWORK.explaining_away("age", case).iloc[-1],
        NETWORK.predict_proba([case], "age").iloc[0],
        NETWORK.predict_proba(pd.DataFrame([case]), "age").iloc[0],
    ):
        assert_allclose(answer, [0.3, 0.7])
    assert NETWORK.most_probable(case) == {"age": AGE[1]}
    assert set(NETWORK.simulate(3, evidence=case)["bmi"]) == {BMI[1]}


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "Float64", "double[pyarrow]", "category", object, "str"]
)
def test_a_column_of_numbers_is_binned_as_pandas_does(dtype):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"bmi": rng.integers(21, 70, 300) / 2, "age": rng.integers(0, 40, 300)})
    raw = raw.mask(rng.random(raw.shape) < 0.1)
    cut = pd.DataFrame({"bmi": pd.cut(raw["bmi"], BMI), "age": pd.cut(raw["age"], AGE)})
    table = raw.astype(dtype)
    assert_allclose(NETWORK.score_samples(table), NETWORK.score_samples(cut))
    ours, theirs = NETWORK.fit(table[:100]).update(table[100:]), NETWORK.fit(cut)
    assert_frame_equal(ours.counts("age"), theirs.counts("age"))


@pytest.mark.parametrize("value", [10, -np.inf, "5", True, "(10, 20]"])
def test_a_value_outside_every_bin_is_named(value):
    message = r"lies in no single bin of 'bmi', which has \(10.0, 18.5\], "
    with pytest.raises(ValueError, match=message):
        NETWORK.query("age", {"bmi": value})
    with pytest.raises(ValueError, match=message):
        NETWORK.prepare("age", "bmi")({"bmi": value})
    with pytest.raises(ValueError, match=f"Row 0, column 'bmi'.*{message}"):
        NETWORK.score_samples(pd.DataFrame({"bmi": [value]}))


def test_bins_beside_other_states_and_bins_that_overlap():
    states = [0, pd.Interval(0, 5), pd.Interval(4, 9), "refused"]
    network = BayesianNetwork({"drinks": states}, {}, {"drinks": [0.4, 0.3, 0.2, 0.1]})
    assert_allclose(np.exp(network.score_samples({"drinks": [0, 1.5, 7, "refused"]})), [0.4, 0.3, 0.2, 0.1])
    with pytest.raises(ValueError, match="no single bin"):
        network.marginals({"drinks": 4.5})


def test_bins_with_other_edges_need_other_probabilities():
    with pytest.raises(ValueError, match="'age' needs a new table"):
        NETWORK.replace(states={"age": pd.IntervalIndex.from_breaks([0, 65, 120])})
    assert NETWORK.replace(states={"age": ["young", "old"]}).query("age", {"bmi": 30})[
        "old"
    ] == pytest.approx(0.8)


def test_draws_and_the_pymc_model():
    fitted = NETWORK.fit(NETWORK.simulate(50, random_seed=0))
    by_number, by_bin = (fitted.query_posterior("age", {"bmi": v}, 5, random_seed=1) for v in (30, BMI[2]))
    assert by_number.identical(by_bin)
    assert NETWORK.to_pymc({"age": 20}, block=False).observed_RVs[0].tag.observations.data == 1


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    NETWORK.write("bins.bif")
    (tmp_path / "cases.csv").write_text("id;bmi\na;12\nb;31,5\n")
    assert main(["query", "bins.bif", "age", "--given", "bmi=22.5"]) == 0
    assert capsys.readouterr().out == "P(age | bmi=22.5)\n[0, 20)    0.3\n[20, 120)  0.7\n"
    assert main(["query", "bins.bif", "age", "--cases", str(tmp_path / "cases.csv")]) == 0
    assert capsys.readouterr().out.split()[-6:] == ["2", "0.9", "0.1", "3", "0.2", "0.8"]
