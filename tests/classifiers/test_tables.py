import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayes_ppl as bp
from bayes_ppl.errors import InputError

FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda X: X.astype({"colour": "category", "member": "category"}),
    "dictionary": lambda X: pa.table(X.astype({"colour": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
    "object": lambda X: X.astype(object),
    "None": lambda X: X.astype(object).where(X.notna(), None),
    "pd.NA": lambda X: X.convert_dtypes().astype(object),
    "sparse": lambda X: X.astype({"height": "Sparse[float64]"}),
    "decimal": lambda X: X.assign(visits=X["visits"].map(Decimal, na_action="ignore")),
    "arrow decimal": lambda X: X.convert_dtypes(dtype_backend="pyarrow").astype(
        {"visits": pd.ArrowDtype(pa.decimal128(22, 2))}
    ),
    "object array": lambda X: X.to_numpy(),
    "rows": lambda X: X.to_numpy().tolist(),
    "mapping": lambda X: X.to_dict("list"),
    "records": lambda X: X.to_dict("records"),
    "arrow table": pa.table,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_answer(mixed, form):
    X, y = mixed
    plain, other = bp.NaiveBayes().fit(X, y), bp.NaiveBayes().fit(FORMS[form](X), y)
    assert list(other.families_.values()) == ["gaussian", "categorical", "gaussian", "categorical"]
    assert_allclose(other.predict_proba(X), plain.predict_proba(X))
    assert_allclose(plain.predict_proba(FORMS[form](X)), plain.predict_proba(X))


@pytest.mark.parametrize("columns", [["height", "visits"], ["height", "colour", "visits", "member"]])
def test_columns_are_found_by_name(mixed, columns):
    X, y = mixed[0][columns].copy(), mixed[1]
    classifier = bp.NaiveBayes().fit(X, y)
    for table in (
        X[columns[::-1]],
        X.assign(kind=y),
        X.rename(columns=str.upper)[[*map(str.upper, columns[::-1])]],
    ):
        assert_allclose(classifier.predict_proba(table), classifier.predict_proba(X))
    with pytest.raises(InputError, match=r"lacks columns.*'visits'"):
        classifier.predict(X.drop(columns="visits"))


DATES = pd.Series(pd.date_range("2020-01-01", periods=3))


@pytest.mark.parametrize(
    "column",
    [
        DATES,
        DATES.dt.date,
        DATES - DATES[0],
        DATES.dt.to_period(),
        DATES.dt.tz_localize("UTC"),
        DATES.astype("date32[pyarrow]"),
    ],
)
def test_dates_are_refused_with_advice(column):
    with pytest.raises(InputError, match=r"Column 'when' holds .* derive a feature"):
        bp.NaiveBayes().fit(pd.DataFrame({"when": column}), [0, 1, 1])
    with pytest.raises(InputError, match="'when'"):
        bp.NaiveBayes().fit(pd.DataFrame({"when": [1, 2, 4]}), [0, 1, 1]).predict(
            pd.DataFrame({"when": column})
        )


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"x": [1.5, "?", 2.5]}), "mixes measurements with text such as '\\?'"),
        (pd.DataFrame({"x": [[1], [2], [3]]}), r"holds \[3\], a list"),
        (pd.DataFrame({"x": [1j, 2, 3]}), "complex"),
        (pd.DataFrame(np.eye(3), columns=list("aab")), "More than one column is called 'a'"),
        (pd.DataFrame(index=range(3)), "no feature columns"),
    ],
)
def test_bad_tables_are_named(X, message):
    with pytest.raises(InputError, match=message):
        bp.NaiveBayes().fit(X, [0, 1, 1])


def test_masked_cells_are_gaps():
    X, y = np.array([[0, 1], [1, 99], [5, 2], [6, 4]]), [0, 0, 1, 1]
    masked, gaps = np.ma.masked_equal(X, 99), np.where(X == 99, np.nan, X)
    assert_allclose(*(bp.NaiveBayes().fit(each, y).predict_proba(each) for each in (masked, gaps)))


def test_no_rows_give_no_predictions(mixed):
    assert bp.NaiveBayes().fit(*mixed).predict_proba(mixed[0][:0]).shape == (0, 3)


def test_credit_approval_as_it_comes(shared):
    table = pd.read_csv(shared / "tables" / "credit_approval.tsv", sep="\t", na_values="*")
    train = table.sample(frac=0.5, random_state=0)
    test = table.drop(train.index)
    assert bp.NaiveBayes().fit(train, "A16").score(test, "A16") > 0.75


@pytest.mark.parametrize("families", [None, "categorical"])
def test_extra_memory_is_less_than_the_input(families):
    rng = np.random.default_rng(0)
    X, y = rng.integers(5, size=(300_000, 30)), rng.integers(2, size=300_000)
    bp.NaiveBayes(families=families).fit(X[:9000], y[:9000]).predict_proba(X[:9000])
    tracemalloc.start()
    bp.NaiveBayes(families=families).fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
