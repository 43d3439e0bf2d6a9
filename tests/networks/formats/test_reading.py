import gzip
import tracemalloc
from itertools import product

import numpy as np
import pytest

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.files import parse_contents, read_contents
from tests.networks.formats.samples import ALL, BIF, BNLEARN_NET, GENIE, HUGIN, WEKA


def parse(text):
    return parse_contents(text.encode()).nodes


def assert_root_and_child(nodes):
    root, child = nodes.values()
    assert child.parents == (root.name,)
    assert root.table.tolist() == [0.3, 0.7]
    assert child.table.tolist() == [[0.9, 0.1], [0.2, 0.8]]


SAVED_AS = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("ISO-8859-1", "UTF-16").encode("utf-16"),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("program", ALL)
def test_every_dialect_is_read_whatever_the_file_is_called(program, saved, tmp_path):
    path = tmp_path / "network.txt"
    path.write_bytes(SAVED_AS[saved](ALL[program]))
    nodes = read_contents(path).nodes
    assert_root_and_child(nodes)
    assert {name: node.states for name, node in nodes.items()} == {"A": ("y", "n"), "B": ("t", "f")}


@pytest.mark.parametrize(
    "name",
    [
        "all_spaces_after_brace.bif",
        "default_last.bif",
        "flat_table.bif",
        "korean.net",
        "no_final_newline.bif",
        "paren_states.bif",
        "percent_comments.net",
        "property_word.bif",
        "quoted_space.bif",
    ],
)
def test_files_that_pgmpy_misreads(shared, name):
    assert_root_and_child(read_contents(shared / "cases/networks" / name).nodes)


def test_names_and_tables_of_the_other_awkward_files(shared):
    def read(name, **options):
        return read_contents(shared / "cases/networks" / name, **options).nodes

    assert read("paren_states.bif")["A"].states == ("low(<5)", "high(5+)")
    assert read("korean.net")["A"].states == ("예", "아니오")
    assert list(read("quoted_space.bif")) == ["wet grass", "B"]
    assert list(read("cp949.bif", encoding="cp949")) == ["비", "잔디"]
    assert read("deterministic.xdsl")["B"].table.tolist() == [[0, 1], [1, 0]]
    assert read("weights.net")["A"].table.tolist() == [0.3, 0.7]
    assert read("free_property.xmlbif")["A"].table.tolist() == [0.3, 0.7]
    assert read("two_parents.xdsl")["Y"].table[0, 1, 0] == 0.7
    assert read("twin_sensors.bif")["T1"].table[1, 0].tolist() == [0.2, 0.8]
    for name, cause in [
        ("cp949.bif", "encoding"),
        ("missing_row.bif", "line 12: .*'B' given A=n are missing"),
        ("stray_letter.net", "line 3: .*'O.2'"),
        ("old_javabayes.xml", "JavaBayes.*does not read"),
        ("other_format.dsc", "DSC.*does not read"),
        ("not_bif.bif", "line 1: .*hello world"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(name)


def test_unquoted_names_may_hold_blanks():
    text = BIF.replace(" A ", " wet grass ").replace("y, n", "very wet, dry")
    nodes = parse(text.replace("(y)", "( very wet )").replace("(n)", "(dry)"))
    assert_root_and_child(nodes)
    assert nodes["wet grass"].states == ("very wet", "dry")


def test_a_default_row_may_come_first_and_a_file_may_be_one_line():
    assert_root_and_child(parse(BIF.replace("(y)", "default").replace("\n", "")))


@pytest.mark.parametrize(
    ("attributes", "states"),
    [
        ("subtype = boolean;", ("false", "true")),
        ("subtype = number; state_values = (2 5);", ("2", "5")),
        ("subtype = interval; state_values = (0 1.5 infinity);", ("0 - 1.5", "1.5 - infinity")),
    ],
)
def test_blank_hugin_labels_are_named_after_their_values(attributes, states):
    assert parse(HUGIN.replace('("y" "n");', f'("" ""); {attributes}'))["A"].states == states


def test_hugin_weights_are_normalised_row_by_row():
    text = BNLEARN_NET.replace("0.3 0.7", "30 70").replace("(0.2 0.8)", "(0.125 0.5)")
    assert_root_and_child(parse(text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stray", ["0.7 O.2 0.5", "0.7x", "0.7 #", "0_7", "0.7-", "0.7.1", "0.7 x 0"])
@pytest.mark.parametrize("program", ["bnlearn BIF", "bnlearn NET", "Weka", "GeNIe"])
def test_a_stray_letter_is_refused_even_after_enough_numbers(program, stray):
    with pytest.raises(InputError, match="Expected a probability of 'A', found"):
        parse(ALL[program].replace("0.7", stray))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("n.xml", '<?XML VERSION="1.0"?>\n<BIF></BIF>', "old JavaBayes"),
        ("n.xml", "<BIF><NETWORK><PROBABILITY><FOR>A</FOR></PROBABILITY></NETWORK></BIF>", "old JavaBayes"),
        ("n.dsc", 'belief network "n"\nnode A {\n}', "DSC"),
        ("n.dne", "// ~->[DNET-1]->~\n\nbnet n {\nnode A {\n};\n};", "Netica"),
        ("n.txt", "BAYES\n1\n2\n1\n1 0\n2\n0.3 0.7", "UAI"),
        ("n.dsl", "net n\n{\n HEADER =\n  {\n   ID = n;\n  };\n};", "GeNIe's old DSL"),
        ("n.neta", "\0\1\2", "Netica"),
    ],
)
def test_a_format_that_we_do_not_read_is_named(name, text, named, encoding, tmp_path):
    (tmp_path / name).write_text(text, encoding)
    with pytest.raises(InputError, match=f"{named}.*does not read"):
        read_contents(tmp_path / name)


def test_xml_is_decoded_as_it_declares_or_as_asked():
    assert parse_contents(GENIE.replace('"y"', '"é"').encode("latin-1")).nodes["A"].states == ("é", "n")
    korean = GENIE.replace('"y"', '"예"').replace("ISO-8859-1", "EUC-KR").encode("euc-kr")
    assert parse_contents(korean, "euc-kr").nodes["A"].states == ("예", "n")
    with pytest.raises(InputError, match="encoding"):
        parse_contents(korean)


def test_the_quirks_of_other_pyagrum_versions():
    broken_comment = "<!- OUTCOME are not used in pyAgrum BIFXML (see fast property)->"
    assert_root_and_child(parse(WEKA.replace("<!-- y -->", broken_comment)))
    later = GENIE.replace("GeNIe 4.1", "aGrUM 9.0.0")
    assert_root_and_child(parse(later))
    with pytest.raises(InputError, match=r"How aGrUM 9\.0 orders"):
        parse(later.replace("<parents>A", "<parents>A A"))


def test_noisy_max_equals_the_earliest_of_independent_proposals():
    from_a, leak = [[0.5, 0.3, 0.2], [0, 0, 1]], [0.01, 0.04, 0.95]
    from_b = [[0, 0, 1], [0.1, 0.6, 0.3]]
    parameters = " ".join(map(str, np.ravel([*from_a, *from_b[::-1], leak])))
    node = f"""<noisymax id="C"><state id="high"/><state id="low"/><state id="none"/><parents>A B</parents>
        <strengths>0 1 1 0</strengths><parameters>{parameters}</parameters></noisymax>"""
    expected = np.zeros((2, 2, 3))
    for a, b, i, j, k in product(range(2), range(2), range(3), range(3), range(3)):
        expected[a, b, min(i, j, k)] += from_a[a][i] * from_b[b][j] * leak[k]
    np.testing.assert_allclose(parse(GENIE.replace("</nodes>", node + "</nodes>"))["C"].table, expected)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (BIF, BIF, "", "declares no variables"),
        (BIF, "[ 2 ] { t", "[ 3 ] { t", "line 7: .*3 states but lists 2"),
        (BIF, "t, f", "t, t", "line 6: .*more than once"),
        (BIF, "variable B", "variable A", "line 6: .*declared twice"),
        (BIF, "B | A", "B | C", "line 12: Unknown variable 'C'"),
        (BIF, "B | A", "B | B", "line 12: .*twice"),
        (BIF, "B | A", "A | B", "line 12: .*second table"),
        (BIF, "(n)", "(no)", "line 14: Unknown state of 'A'.*'no'"),
        (BIF, "(n)", "(y)", r"line 14: The row \(y\) is given twice"),
        (BIF, "(n)", "(n, y)", "line 14: Expected a state for each"),
        (BIF, "0.1;\n  (n) 0.2,", "0.1, 0.2;\n  (n)", "line 13: Expected 2 probabilities of 'B', found 3"),
        (BIF, "0.1;", "0.1", "line 13"),
        (BIF, "0.8", "O.8", "line 14: .*found 'O.8'"),
        (BIF, "0.8", "0.7", "line 12: .*'B' given A=n sum to 0.9"),
        (BIF, "0.8", "nan", "line 12: .*finite"),
        (BIF, "0.3, 0.7", "0,3 0,7", "line 10: .*not a comma"),
        (BIF, "(n) 0.2, 0.8", "table 0.9, 0.2, 0.1, 0.8", "line 14: .*both"),
        (BIF, "0.8;\n}\n", "0.8;\n", "the end of the file"),
        (BIF, "probability ( A ) {\n  table 0.3, 0.7;\n}", "", "line 3: .*'A' has no probabilities"),
        (BIF, "( A ) {\n  table", "( A | B ) {\n  default", "cycle"),
        (HUGIN, "discrete node", "continuous node", "line 15: .*not continuous nodes"),
        (HUGIN, "discrete node", "decision", "line 15: .*not decision nodes"),
        (HUGIN, "data = ( 0.3 0.7 )", "model_data = (Binomial(1, 0.7))", "line 20: .*expression"),
        (HUGIN, "( 0.3 0.7 )", "( 0 0 )", "line 20: .*sum to 0"),
        (HUGIN, "( 0.3 0.7 )", "( -30 -70 )", "line 20: .*not negative"),
        (BIF, "t, f };", 't, f }; property bayes_ppl = "{";', "line 6: .*'bayes_ppl' is damaged"),
        (HUGIN, "} % class n", "", "the end of the file"),
        (BNLEARN_NET, "(0.2 0.8)", "", "line 16: Expected 4 probabilities of 'B', found 2"),
        (WEKA, '"nature"><NAME>', '"utility"><NAME>', "line 11: .*utility"),
        (WEKA, "<FOR>A</FOR>", "", "line 12: Expected one <for>"),
        (WEKA, "</BIF>", "", "Not valid XML"),
        (WEKA, "<!ELEMENT BIF ( NETWORK )*>", '<!ENTITY a "b">', "line 4: XML entities"),
        (GENIE, "smile", "html", "found <html>"),
        (GENIE, "</nodes>", '<equation id="E"/></nodes>', "line 8: 'E' is a <equation> node"),
        (GENIE, "</nodes>", '</nodes><dynamic><cpt id="A" order="1"/></dynamic>', "line 8: A dynamic"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(text, old, new, message):
    assert old in text
    with pytest.raises(InputError, match=message):
        parse(text.replace(old, new))


def test_a_cut_gzip_file_is_refused(tmp_path):
    path = tmp_path / "cut.bif.gz"
    path.write_bytes(gzip.compress(BIF.encode())[:-10])
    with pytest.raises(InputError, match=r"cut\.bif\.gz.*gzip"):
        read_contents(path)


def wide_default_table():
    names = [f"p{index}" for index in range(40)]
    variables = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in ["x", *names])
    return f"{variables}probability ( x | {', '.join(names)} ) {{ default 0.5, 0.5; }}".encode()


@pytest.mark.parametrize(
    "content", [wide_default_table, lambda: gzip.compress(b" " * 30_000_000, 1), lambda: b" " * 11_000_000]
)
def test_the_size_limit_is_enforced_before_memory_is_taken(content, tmp_path):
    path = tmp_path / "large.bif"
    path.write_bytes(content())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="size_limit=10,000,000"):
            read_contents(path, size_limit=10_000_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
