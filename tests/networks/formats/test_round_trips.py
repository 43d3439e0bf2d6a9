import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings

from bayes_ppl import BayesianNetwork
from bayes_ppl.errors import InputError
from bayes_ppl.networks.nodes import Node
from tests.networks.formats.strategies import networks

SUFFIXES = ["bif", "xmlbif", "net", "xdsl", "nc"]


def root(name="A", states=("a", "b")):
    return BayesianNetwork.from_nodes([Node(name, tuple(states), (), np.full(len(states), 1 / len(states)))])


def contents(network):
    return [(repr(n.name), repr(n.states), n.parents, n.table.tolist()) for n in network.nodes.values()]


def again(network, path):
    network.write(path)
    return BayesianNetwork.read(path)


@settings(max_examples=60, deadline=None)
@given(network=networks())
@example(network=root("한글", ("<7.5", ">=7.5")))
@example(network=root(7, (1, "1", (0, "a"), None, "\ud800", "bell\a")))
def test_every_name_type_order_and_bit_survives(network, tmp_path_factory):
    for suffix in [*SUFFIXES, "BIF.GZ"]:
        assert contents(again(network, tmp_path_factory.getbasetemp() / f"n.{suffix}")) == contents(network)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "bins",
    [
        pd.cut([0.1, 0.7], [-np.inf, 0.1 + 0.2, 1 / 3, np.inf], precision=20).categories,
        pd.cut([1, 7], [0, 5, 10], right=False).categories,
        pd.cut(pd.to_datetime(["2020-01-01", "2020-03-01"], utc=True), 2).categories,
        pd.cut(pd.to_timedelta([1, 50], "h"), 2).categories,
    ],
    ids=["floats", "integers", "times", "durations"],
)
def test_the_bins_of_pandas_survive(bins, suffix, tmp_path):
    assert again(root(states=bins), tmp_path / f"n.{suffix}").nodes["A"].states == tuple(bins)


def test_names_are_respelled_only_where_needed_and_stay_recognisable(tmp_path):
    states = ["<7.5", ">=7.5", "a b", "a_b", "잔디", "café", "table", 12, pd.Interval(-np.inf, -0.5)]
    root("Pipe age", states).write(tmp_path / "n.bif")
    assert (
        "variable Pipe_age {\n  type discrete [ 9 ] "
        "{ lt_7_5, ge_7_5, a_b_2, a_b, jandi, cafe, table_, 12, from_minus_inf_to_minus_0_5 };"
    ) in (tmp_path / "n.bif").read_text()


def test_what_was_renamed_or_reordered_in_an_editor_stays_so(tmp_path):
    path = tmp_path / "n.bif"
    root("Pipe age", ["<5", 7, ">9"]).write(path)
    text = path.read_text().replace("lt_5, 7, gt_9", "7, lt_5, old")
    path.write_text(text.replace(" Pipe_age ", " Age "))
    assert BayesianNetwork.read(path).nodes["Age"].states == (7, "<5", "old")


def test_xdsl_lists_parents_first_as_genie_requires(tmp_path):
    network = BayesianNetwork({"b": [0], "a": [0]}, {"b": ["a"]}, {"a": [1], "b": {0: [1]}})
    assert list(again(network, tmp_path / "n.xdsl").nodes) == ["b", "a"]
    text = (tmp_path / "n.xdsl").read_text()
    assert text.index('<cpt id="a">') < text.index('<cpt id="b">')


@pytest.mark.parametrize(
    ("name", "network", "message"),
    [
        ("n.bif", root(states=(1j, 2j)), "1j is a complex"),
        ("n.nc", root(states=(1j, 2j)), "1j is a complex"),
        ("n.dne", root(), r"must end in \.bif"),
    ],
)
def test_what_cannot_be_kept_is_refused_and_the_old_file_stays(name, network, message, tmp_path):
    path = tmp_path / name
    path.write_text("earlier work")
    with pytest.raises(InputError, match=message):
        network.write(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier work"
