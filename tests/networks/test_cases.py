import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from bayes_ppl import BayesianNetwork, ImpossibleEvidenceError
from bayes_ppl.networks.elimination import passes
from models.asia import network as asia
from tests.networks.oracle import with_gaps

CASES = with_gaps(asia.simulate(500, random_seed=0).drop(columns="lung"), 1 / 3, np.random.default_rng(0))
ANSWERS = asia.predict_proba(CASES, "lung")


def test_all_patterns_of_gaps_share_one_plan(monkeypatch):
    built, build = [], passes.build_program
    monkeypatch.setattr(passes, "build_program", lambda *arguments: built.append(1) or build(*arguments))
    assert len(CASES.isna().drop_duplicates()) > 50
    BayesianNetwork.from_nodes(asia.nodes.values()).predict_proba(CASES, "lung")
    assert len(built) == 1


@pytest.mark.parametrize(
    "respell",
    [
        lambda table: table.astype(object),
        lambda table: table.astype("string"),
        lambda table: table.astype(object).fillna(""),
        lambda table: table.astype(object).map(lambda cell: f" {cell.upper()}", na_action="ignore"),
        lambda table: table.rename(columns=str.upper).iloc[:, ::-1],
        lambda table: table.assign(id=range(len(table)), lung="yes"),
        lambda table: table.to_dict("list"),
        lambda table: [row.dropna().to_dict() for _, row in table.iterrows()],
    ],
)
def test_other_spellings_of_a_table(respell):
    assert_allclose(asia.predict_proba(respell(CASES), "lung"), ANSWERS, 1e-13)


@pytest.mark.parametrize("cells", [[1, 0, None], ["1.0", "0.0", ""], pd.array([1, 0, None], "Int8")])
def test_numbers_match_the_text_of_a_file(cells):
    network = BayesianNetwork({"a": ["1", "0"], "A": ["1", "0"]}, {}, {"a": [0.2, 0.8], "A": [0.5, 0.5]})
    assert_allclose(np.exp(network.score_samples({"a": cells})), [0.2, 0.8, 1])


def test_layout():
    table = pd.DataFrame({"xray": ["yes", None]}, index=["Ann", "Bo"])
    answers = asia.predict_proba(table, "lung")
    assert_allclose(answers.loc[["Ann", "Bo"], "yes"], [0.4887, 0.055], atol=5e-5)
    assert_allclose(
        asia.predict_proba(table, ["lung", "tub"]).loc["Ann"], asia.query(["lung", "tub"], {"xray": "yes"})
    )
    assert asia.predict_proba(table[:0], "lung").shape == (0, 2)
    assert_allclose(asia.predict_proba(table[[]], "lung")["yes"], 0.055)


def test_impossible_rows_are_named():
    table = pd.DataFrame(
        {"either": ["no", "no", "no"], "tub": ["yes", "no", "yes"]}, index=["Ann", "Bo", "Cy"]
    )
    with pytest.raises(ImpossibleEvidenceError, match="rows Ann, Cy"):
        asia.predict_proba(table, "smoke")
    assert np.isfinite(asia.score_samples(table, allow_impossible=True)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"xray": ["yes", "maybe"]}), "Row 1, column 'xray': 'maybe' is not a state"),
        (pd.DataFrame({"xray": [0]}), "0 is not a state"),
        (pd.DataFrame({"xray": ["yes"], "smoker": ["no"]}), "Did you mean 'smoke'"),
        ([{"xray": ["yes", "no"], "smoke": "no"}], "one state in each cell"),
        (pd.DataFrame({"age": [3]}), "None of the columns"),
        (pd.DataFrame([["yes", "no"]], columns=["xray", "xray"]), "More than one column"),
        (pd.DataFrame([["yes", "no"]], columns=["XRay", "x_ray"]), "More than one column"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        asia.predict_proba(table, "lung")


def test_chunks_are_mapped_lazily():
    chunks = asia.predict_proba((CASES[start : start + 120] for start in range(0, 500, 120)), "lung")
    assert_frame_equal(pd.concat(chunks), ANSWERS)


def test_a_state_that_pandas_reads_as_nan_is_not_taken_for_a_gap():
    network = BayesianNetwork({"pain": ["None", "Mild", "Bad"]}, {}, {"pain": [0.5, 0.3, 0.2]})
    text = "id,pain\n1,None\n2,Mild\n3,\n"
    with pytest.raises(ValueError, match="never its state 'None'"):
        network.score_samples(pd.read_csv(io.StringIO(text)))
    for table in (
        pd.read_csv(io.StringIO(text), keep_default_na=False),
        pd.DataFrame({"pain": ["None", "Mild", np.nan]}),
    ):
        assert_allclose(np.exp(network.score_samples(table)), [0.5, 0.3, 1])
    assert_allclose(np.exp(network.score_samples([{"pain": "Mild"}, {}])), [0.3, 1])


def test_a_prepared_query_checks_its_evidence():
    ask = asia.prepare("lung", observed=["xray", "smoke"])
    assert ask({"smoke": None, "xray": "yes"})[0] == pytest.approx(0.4887, abs=5e-5)
    with pytest.raises(ValueError, match="leaves out 'smoke'"):
        ask({"xray": "yes"})
    with pytest.raises(ValueError, match="'dysp'"):
        ask({"xray": "yes", "smoke": "no", "dysp": "no"})


def test_threads_share_a_prepared_query_and_a_batch(shared):
    network = BayesianNetwork.read(shared / "networks" / "hepar2.bif.gz")
    table = network.simulate(6000, random_seed=2).iloc[:, 30:]
    table = with_gaps(table, 0.2, np.random.default_rng(2))
    cases = table[:300].astype(object).to_dict("records")
    ask = network.prepare("Cirrhosis", list(table))
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(ask, cases)), network.predict_proba(table, "Cirrhosis")[:300], 1e-12)
