"""Files pass both ways between bayes_ppl, pgmpy and pyAgrum."""

import gzip

import numpy as np
import pyagrum as gum
import pytest
from pgmpy import readwrite

from bayes_ppl.networks.formats.files import read_nodes, write_nodes
from bayes_ppl.networks.nodes import Node, validated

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
    write_nodes(nodes, tmp_path / "ours.bifxml")
    gum.saveBN(gum.loadBN(str(tmp_path / "ours.bifxml")), str(tmp_path / f"theirs.{suffix}"))
    assert_same(read_nodes(tmp_path / f"theirs.{suffix}"), nodes, 1e-5)


@pytest.mark.parametrize("kind", ["BIF", "XMLBIF", "NET", "XDSL"])
def test_files_written_by_pgmpy(nodes, kind, tmp_path):
    write_nodes(nodes, tmp_path / "ours.bif")
    model = readwrite.BIFReader(tmp_path / "ours.bif").get_model()
    getattr(readwrite, f"{kind}Writer")(model).write(str(tmp_path / "theirs"))
    assert_same(read_nodes(tmp_path / "theirs"), nodes, 1e-4)


@pytest.mark.parametrize(("suffix", "kind"), [("bif", "BIF"), ("bifxml", "XMLBIF")])
def test_peers_read_what_we_write(nodes, suffix, kind, tmp_path):
    path = str(tmp_path / f"ours.{suffix}")
    write_nodes(nodes, path)
    assert_same(from_pgmpy(getattr(readwrite, f"{kind}Reader")(path).get_model()), nodes, 1e-15)
    assert_same(from_agrum(gum.loadBN(path)), nodes, 1e-6)


@pytest.mark.parametrize("name", ["alarm", "insurance", "munin", "pathfinder"])
def test_public_networks_match_pyagrum(shared, name, tmp_path):
    packed, unpacked = shared / f"networks/{name}.bif.gz", tmp_path / "network.bif"
    unpacked.write_bytes(gzip.decompress(packed.read_bytes()))
    assert_same(from_agrum(gum.loadBN(str(unpacked))), read_nodes(packed), 1e-5)
