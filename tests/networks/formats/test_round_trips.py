import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bayes_ppl.errors import InputError
from bayes_ppl.networks.formats.files import read_nodes, write_nodes
from bayes_ppl.networks.nodes import Node, validated

SYNTAX = [*' \t\n\r,;|"\\(){}[]<>&%=:', "//", "/*", "*/", "table", "default", "property", "]]>", "비", "a"]
TEXT = st.lists(st.sampled_from(SYNTAX), max_size=4).map("".join) | st.text(
    st.characters(exclude_categories=["Cc", "Cs", "Cn"]), max_size=5
)
STATE = TEXT | st.integers() | st.booleans() | st.floats(allow_nan=False)


@st.composite
def networks(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    nodes = []
    for name in draw(st.lists(TEXT, min_size=1, max_size=4, unique=True)):
        states = draw(st.lists(STATE, min_size=1, max_size=3, unique_by=(str, lambda state: state)))
        parents = [nodes[index] for index in rng.permutation(len(nodes)) if rng.random() < 0.7]
        table = rng.dirichlet(np.full(len(states), 0.05), [len(parent.states) for parent in parents])
        nodes.append(Node(name, tuple(states), tuple(parent.name for parent in parents), table))
    return validated(draw(st.permutations(nodes)))


def root(name="A", states=("a", "b")):
    return validated([Node(name, states, (), np.array([0.3, 0.7]))])


def contents(nodes):
    return [(node.name, repr(node.states), node.parents, node.table.tolist()) for node in nodes.values()]


@pytest.mark.parametrize("name", ["n.bif", "n.xmlbif", "N.BIF.GZ"])
@settings(max_examples=80)
@given(nodes=networks())
@example(nodes=root("한글", ("<7.5", ">=7.5")))
def test_every_name_type_order_and_bit_survives(name, nodes, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / name
    write_nodes(nodes, path)
    assert contents(read_nodes(path)) == contents(nodes)


@pytest.mark.parametrize(
    ("name", "nodes", "message"),
    [
        ("n.bif", root(states=((0, 1), (1, 2))), "is a tuple"),
        ("n.bif", root(states=(1, "1")), "written alike"),
        ("n.bif", root(name=7), "rename 7"),
        ("n.bif", root(name="\ud800"), "not valid Unicode"),
        ("n.xml", root(name="bell\a"), "control character"),
        ("n.net", root(), r"must end in \.bif"),
    ],
)
def test_what_cannot_be_kept_is_refused_and_the_old_file_stays(name, nodes, message, tmp_path):
    path = tmp_path / name
    path.write_text("earlier work")
    with pytest.raises(InputError, match=message):
        write_nodes(nodes, path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier work"
