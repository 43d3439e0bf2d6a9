import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from bayes_ppl.errors import InputError
from bayes_ppl.tables import column, counts, numbers, read_table, text

CLEAN = "product,good,bad\nNA,2,1\n007,60,40\n사과,1200,900\n"
ROWS = [["product", "good", "bad"], ["NA", 2, 1], ["007", 60, 40], ["사과", 1200, 900]]


def assert_reviews(table):
    assert column(table, "product").tolist() == ["NA", "007", "사과"]
    assert counts(table, "good").tolist() == [2, 60, 1200]
    assert counts(table, "bad").tolist() == [1, 40, 900]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return workbook


SPELLINGS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "excel unicode": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";").replace("1200", "1.200") + ";;\n",
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Reviews, by product\n\n" + CLEAN.replace("1200", '"1,200"'),
    "padded title": "Reviews,,\nExported,today,\n,,\n" + CLEAN,
    "names": CLEAN.replace("product,good,bad", " Product , GOOD,b_ad "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "unnamed column": "product,,good,bad\nNA,x,2,1\n007,y,60,40\n사과,z,1200,900\n",
    "pandas index": pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_csv(),
    "markdown": f"```csv\n{CLEAN}```\n",
    "write.table": "product\tgood\tbad\n1\tNA\t2\t1\n2\t007\t60\t40\n3\t사과\t1.2e+03\t900\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling):
    assert_reviews(read(SPELLINGS[spelling]))


def test_gzip_and_parquet(read):
    assert_reviews(read(gzip.compress(CLEAN.replace(",", "\t").encode()), "table.tsv.gz"))
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index("product")
    assert_reviews(read(frame.to_parquet(), "table.parquet"))


def test_an_encoding_is_never_guessed(read):
    with pytest.raises(InputError, match=r"--encoding.*cp949"):
        read(CLEAN.encode("cp949"))
    assert_reviews(read(CLEAN.encode("cp949"), encoding="cp949"))


@pytest.mark.parametrize("name", ["clean", "semicolons", "title_rows", "korean_excel"])
def test_public_samples(shared, name):
    table = read_table(shared / f"cases/tables/{name}.csv", encoding="cp949" if "korean" in name else None)
    assert [counts(table, name).tolist() for name in table.columns[1:]] == [[2, 60, 1200], [1, 40, 900]]


def test_a_bad_cell_is_named_by_its_row_in_the_file(read):
    with pytest.raises(InputError, match="Row 6, column 'Bad': '-40'"):
        counts(read("Title\n\nproduct,good,Bad\nA,2,1\n\nB,60,-40\n"), "bad")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "table.csv", "is empty"),
        (CLEAN + "D,1,200,3\n", "table.csv", "Row 5.*more cells"),
        (CLEAN + "D,1,2\n" * 300 + "D,1,200,3\n", "table.csv", "too many cells.*line 305"),
        (CLEAN + '"D,1,2\nE,1,2\n', "table.csv", "quote left open"),
        ("product,good,bad\nA,1,200,3\nB,1,300,4\n", "table.csv", "Row 2.*more cells"),
        ("a,b\n1,2\n".encode("utf-16-le"), "table.csv", "utf-16-le"),
        (gzip.compress(CLEAN.encode())[:-9], "table.csv.gz", "gzip"),
        (CLEAN, "table.xlsx", "not an xlsx"),
        (CLEAN, "table.parquet", "not a Parquet"),
        (CLEAN, "table.xls", "Save"),
    ],
    ids=range(10),
)
def test_a_broken_file_names_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "SIZE_LIMIT", 100)
    with pytest.raises(InputError, match="in chunks"):
        read(gzip.compress(b"y\n" + b"1\n" * 100), "table.csv.gz")


@pytest.mark.parametrize(
    "content",
    [
        '"","good","bad"\n"B",90,10\n"A",2,8\n',
        '"";"good";"bad"\n"B";90;10\n"A";2;8\n',
        '"good" "bad"\n"B" 90 10\n"A" 2 8\n',
        '"good"\n"B" 90\n"A" 2\n',
        '"good","bad"\n"B",90,10\n"A",2,8\n',
        "good\tbad\nB\t90\t10\nA\t2\t8\n",
        ",good\nB,90\nA,2\n",
    ],
)
def test_row_names_from_r_are_the_index(read, content):
    table = read(content)
    assert dict(zip(table.index, counts(table, "good"), strict=True)) == {"B": 90, "A": 2}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (["B", "A"], ["B", "A"]),
        ([2021, 2020], ["2021", "2020"]),
        (pd.MultiIndex.from_tuples([("x", "B"), ("x", "A")]), [("x", "B"), ("x", "A")]),
        ([0, 1], None),
        ([1, 2], None),
    ],
)
def test_a_saved_pandas_index_comes_back(tmp_path, suffix, index, expected):
    frame, path = pd.DataFrame({"good": [90, 2], "bad": [10, 8]}, index), tmp_path / f"table.{suffix}"
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path)
    table = read_table(path)
    assert (None if table.attrs["row_numbers"] else table.index.tolist()) == expected
    assert list(table) == ["good", "bad"]
    assert counts(table, "good").tolist() == [90, 2]


def test_a_header_stays_above_rows_with_gaps(read):
    table = read("smoke,xray,dysp\n\nyes,,\n,no,\nyes,no,yes\n")
    assert list(table) == ["smoke", "xray", "dysp"]
    assert table.isna().sum().tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,y\n0,1.234\n0,2\n", [1.234, 2]),
        ("y\n9,8\n9,75\n", [9.8, 9.75]),
        ("y\n9.812\n9.795\n", [9.812, 9.795]),
        ("x;y\n0;1.234,5\n0;\u22122\n", [1234.5, -2]),
        ("x;y\n0;1\u00a0234,5\n0;1e-3\n", [1234.5, 0.001]),
        ("x;y\n0,5;1.234\n0;2\n", [1234, 2]),
        ("x;y\n0.5;1.234\n0;2\n", [1.234, 2]),
        ("x,y\n0,TRUE\n0,false\n", [1, 0]),
    ],
)
def test_the_decimal_mark_is_the_one_that_fits(read, content, expected):
    assert numbers(read(content), "y").tolist() == expected


@pytest.mark.parametrize(
    "content", ["x;y\n0;1.234\n0;2\n", 'x,y\n0,"1,234"\n0,2\n', "x\ty\n0\t1.234\n0\t2\n"]
)
def test_an_ambiguous_number_asks_for_the_decimal_mark(read, content):
    with pytest.raises(InputError, match=r"Row 2, column 'y'.*--decimal"):
        numbers(read(content), "y")
    assert {numbers(read(content, decimal=mark), "y")[0] for mark in ".,"} == {1.234, 1234}


def test_options_settle_the_layout(read):
    assert_reviews(read("a:b:c\n" + CLEAN.replace(",", ":"), delimiter=":", header_row=2))


def test_a_workbook_is_read_from_its_one_table(workbook):
    titled = [["Reviews"], [], *[[None, *row] for row in ROWS], [None, "합계", 1262, 941]]
    with pytest.warns(UserWarning, match="left out as totals: row 7"):
        assert_reviews(read_table(workbook(notes=[["Read me"]], data=titled)))


def test_merged_labels_fill_their_rows_and_hidden_sheets_are_passed_over(workbook):
    rows = [["year", "product", "good"], [2020, "A", 2], [None, None, None], [2021, "B", 5], [None, "C", 9]]
    path = workbook(data=rows, lists=ROWS)
    book = load_workbook(path)
    book["lists"].sheet_state = "hidden"
    for span in ("A2:A3", "B2:B3", "C2:C3", "A4:A5"):
        book["data"].merge_cells(span)
    book.save(path)
    filled = [[2020, "A", 2], [2020, "A", -1], [2021, "B", 5], [2021, "C", 9]]
    assert read_table(path).fillna(-1).to_numpy().tolist() == filled
    assert_reviews(read_table(path, sheet="lists"))


def test_two_tables_need_a_sheet(workbook):
    path = workbook(old=ROWS[:2], new=ROWS)
    with pytest.raises(InputError, match="--sheet"):
        read_table(path)
    assert_reviews(read_table(path, sheet="New"))


def test_a_workbooks_errors_are_not_empty_cells(workbook):
    with pytest.raises(InputError, match="Row 5, column 'good': '#DIV/0!'"):
        counts(read_table(workbook(data=[*ROWS, ["D", "#DIV/0!", 1]])), "good", missing=True)
    with pytest.raises(InputError, match=r"Row 5.*formula"):
        read_table(workbook(data=[*ROWS, ["D", "=1+1", 1]]))


@given(
    st.lists(
        st.tuples(st.text('ab가 ,;"\n0', min_size=1).map(str.strip).filter(bool), st.floats(-1e6, 1e6)),
        min_size=1,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, marks):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    frame = pd.DataFrame(rows, columns=["label", "value"])
    frame.to_csv(path, index=False, sep=marks[0], decimal=marks[1])
    table = read_table(path, decimal=marks[1])
    assert table["label"].tolist() == frame["label"].tolist()
    assert numbers(table, "value").tolist() == frame["value"].tolist()


def test_rows_of_empty_cells_can_be_kept(read):
    assert read("a,b\nx,\n,\n\n,y\n \n", keep_empty_rows=True).index.tolist() == [2, 3, 5]
    assert read('a\nx\n""\n\ny\n', keep_empty_rows=True).index.tolist() == [2, 3, 5]
