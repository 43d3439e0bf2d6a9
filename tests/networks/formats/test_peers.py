"""Files pass both ways between bayes_ppl, pgmpy and pyAgrum."""

import gzip
from itertools import count, islice

import numpy as np
import pandas as pd
import pyagrum as gum
import pytest
from pgmpy import readwrite

from bayes_ppl import BayesianNetwork
from bayes_ppl.networks.formats.files import read_contents, write_contents
from bayes_ppl.networks.nodes import Node, validated
from tests.networks.formats.strategies import KEYWORDS, PIECES, network_of

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def nodes():
    """Parents of unequal sizes, out of alphabetical order, so that no transposition goes unseen."""
    rng = np.random.default_rng(0)
    states = {"c": ("c1", "c0"), "a": ("a0", "a1", "a2"), "b": (3, 1, 2, 0), "y": ("y0", "y1")}
    parents = {"c": (), "a": ("c",), "b": (), "y": ("b", "c", "a")}
    return validated(
        Node(name, own, parents[name], rng.dirichlet([5] * len(own), [len(states[p]) for p in parents[name]]))
        for name, own in states.items()
    )


def assert_same(found, expected, tolerance):
    assert set(found) == set(expected)
    for name, node in expected.items():
        axes = [found[name].parents.index(parent) for parent in node.parents]
        assert found[name].states == tuple(map(str, node.states))
        np.testing.assert_allclose(found[name].table.transpose(*axes, -1), node.table, atol=tolerance, rtol=0)


def from_agrum(network):
    def node(name):
        own, *parents = network.cpt(name).names
        return Node(own, tuple(network.variable(own).labels()), parents[::-1], network.cpt(name).toarray())

    return {name: node(name) for name in network.names()}


def from_pgmpy(model):
    return {
        cpd.variable: Node(
            cpd.variable,
            tuple(cpd.state_names[cpd.variable]),
            cpd.variables[1:],
            np.moveaxis(cpd.values, 0, -1),
        )
        for cpd in model.get_cpds()
    }


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_files_written_by_pyagrum(nodes, suffix, tmp_path):
    write_contents(nodes, {}, tmp_path / "ours.bifxml")
    gum.saveBN(gum.loadBN(str(tmp_path / "ours.bifxml")), str(tmp_path / f"theirs.{suffix}"))
    assert_same(read_contents(tmp_path / f"theirs.{suffix}").nodes, nodes, 1e-5)


@pytest.mark.parametrize("kind", ["BIF", "XMLBIF", "NET", "XDSL"])
def test_files_written_by_pgmpy(nodes, kind, tmp_path):
    write_contents(nodes, {}, tmp_path / "ours.bif")
    model = readwrite.BIFReader(tmp_path / "ours.bif").get_model()
    getattr(readwrite, f"{kind}Writer")(model).write(str(tmp_path / "theirs"))
    assert_same(read_contents(tmp_path / "theirs").nodes, nodes, 1e-4)


READERS = {"bif": "BIF", "bifxml": "XMLBIF", "net": "NET", "xdsl": "XDSL"}
AWKWARD = [
    *(
        "Pipe age",
        "Pipe_age",
        "pipe age",
        "Pipe  age",
        "비",
        "잔디 상태",
        "<7.5",
        ">=7.5",
        "1st",
        "1e5",
        "1e_2",
        "x",
        "",
        "a",
        "A",
    ),
    *(
        "defaulted",
        "table1",
        "anode",
        "my node x",
        "data=1",
        "a//b",
        'say "x"',
        "50%",
        "a;b",
        *KEYWORDS.split(),
    ),
]


def assert_peers_read_alike(network, path):
    """Peers see respelled names, so their variables are matched with ours by the order in the file."""
    network.write(path)
    suffix, text = path.suffix[1:], path.read_text()
    bare = path.with_stem("bare")
    bare.write_text(text.replace("bayes_ppl", "ignored"))
    written = read_contents(bare).nodes
    model = getattr(readwrite, f"{READERS[suffix]}Reader")(str(path)).get_model()
    assert_same(from_pgmpy(model), written, 1e-15)
    theirs = gum.loadBN(str(path))
    if suffix == "xdsl":
        if any(len(node.parents) > 1 for node in written.values()):
            return  # pyAgrum opens such a file, but takes the parents in the wrong order.
        titles = [theirs.variable(index).name() for index in range(len(written))]
        found = from_agrum(theirs)
        ids = dict(zip(titles, written, strict=True))
        found = {ids[t]: Node(t, n.states, [ids[p] for p in n.parents], n.table) for t, n in found.items()}
        assert_same(found, written, 1e-15)
    else:
        assert_same(from_agrum(theirs), written, 1e-6)
    tables = [sorted(node.table.tobytes() for node in own.values()) for own in (written, network.nodes)]
    assert tables[0] == tables[1]


@pytest.mark.parametrize("max_parents", [1, 2])
@pytest.mark.parametrize("suffix", READERS)
def test_peers_read_a_learned_network_with_awkward_names(suffix, max_parents, tmp_path):
    rng = np.random.default_rng(max_parents)
    states = {name: [name, *rng.choice([other for other in AWKWARD if other != name], 1)] for name in AWKWARD}
    states |= {"bins": pd.interval_range(-1.5, 1.5, 3), "numbers": [-1, 0.5, 10**20], "flags": [True, False]}
    network = network_of(states, rng, 5, max_parents)
    assert_peers_read_alike(network.fit(network.simulate(30, random_seed=0)), tmp_path / f"ours.{suffix}")


@pytest.mark.parametrize("suffix", READERS)
def test_peers_read_names_made_at_random(suffix, tmp_path):
    rng = np.random.default_rng(0)
    words = ("".join(rng.choice(PIECES, rng.integers(1, 4))) for _ in count())
    states = {next(words): dict.fromkeys([*islice(words, 5), "last"]) for _ in range(20)}
    assert_peers_read_alike(network_of(states, rng, max_parents=1), tmp_path / f"ours.{suffix}")


def test_names_and_counts_survive_a_program_that_keeps_properties(tmp_path):
    network = BayesianNetwork.learn([("z", "a")], {"z": [1, 2, 2], "a": [True, True, False]})
    network.write(tmp_path / "ours.xml")
    model = readwrite.XMLBIFReader(tmp_path / "ours.xml").get_model()
    readwrite.XMLBIFWriter(model).write(str(tmp_path / "theirs.xml"))
    assert BayesianNetwork.read(tmp_path / "theirs.xml").counts("a").equals(network.counts("a"))


@pytest.mark.parametrize("name", ["alarm", "insurance", "munin", "pathfinder"])
def test_public_networks_match_pyagrum(shared, name, tmp_path):
    packed, unpacked = shared / f"networks/{name}.bif.gz", tmp_path / "network.bif"
    unpacked.write_bytes(gzip.decompress(packed.read_bytes()))
    assert_same(from_agrum(gum.loadBN(str(unpacked))), read_contents(packed).nodes, 1e-5)
