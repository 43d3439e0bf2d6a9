"""Networks with their counts, through every format, and a stored file of each version."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayes_ppl import BayesianNetwork
from bayes_ppl.errors import InputError
from bayes_ppl.networks.storage import StoredNetwork, read_network, write_network

SAVED = Path(__file__).parent / "saved"
TEXT_FORMATS = ["bif", "xmlbif", "net", "xdsl"]
STATES = {"비 온 날": ("yes", "no"), "level": (1, 2, 3), "alarm": (True, False)}
COMPLETE = [*[("yes", 1, True)] * 3, ("yes", 2, False), ("no", 2, False), ("no", 3, False), ("no", 3, True)]
INCOMPLETE = [("no", None, True), ("no", None, True), (None, 1, False)]


def table_of(rows):
    return pd.DataFrame(rows, columns=list(STATES), dtype=object)


def learned_from(rows):
    edges = [("비 온 날", "level"), ("level", "alarm")]
    return BayesianNetwork.learn(edges, table_of(rows), states=STATES, pseudo_count=0.5)


def states_of(network):
    return repr({name: node.states for name, node in network.nodes.items()})


def test_a_network_of_version_1_opens_whole():
    network = BayesianNetwork.read(SAVED / "learned_1.nc")
    assert states_of(network) == repr(STATES)
    assert network.edges == [("비 온 날", "level"), ("level", "alarm")]
    assert network.counts("비 온 날").to_numpy().tolist() == [[5.283332253409977, 5.716667746590023]]
    assert network.table("alarm").iloc[1].tolist() == [0.21833527462732097, 0.7816647253726791]
    assert network.counts_are_expected
    # Only the prior, the complete counts and the incomplete rows together give the same update.
    updated, refitted = network.update(table_of(COMPLETE)), learned_from(2 * COMPLETE + INCOMPLETE)
    for name in STATES:
        np.testing.assert_allclose(updated.counts(name), refitted.counts(name), rtol=1e-5)


@pytest.mark.parametrize("name", ["learned_2.nc", "learned.bif"])
def test_a_network_of_version_2_opens_whole(name):
    nodes, learned, undecided_edges = read_network(SAVED / name, None, 10**6)
    assert nodes["Pipe age"].states == (pd.Interval(-np.inf, 0.1 + 0.2), pd.Interval(0.1 + 0.2, np.inf))
    np.testing.assert_allclose(learned.counts, [2, 3, 1, 2, 8 / 3, 4 / 3], rtol=1e-4)
    assert learned.n_incomplete + learned.n_withheld == 1
    assert undecided_edges == (("Pipe age", "leak"),)


def test_a_bif_file_of_the_first_release_keeps_its_state_types():
    assert states_of(BayesianNetwork.read(SAVED / "typed_states.bif")) == repr(STATES)


def again(network, path):
    network.write(path)
    return BayesianNetwork.read(path)


def assert_same_counts(found, expected):
    for name in STATES:
        pd.testing.assert_frame_equal(found.counts(name), expected.counts(name), check_exact=True)


@pytest.mark.parametrize("suffix", [*TEXT_FORMATS, "nc"])
@pytest.mark.parametrize("prior", ["bdeu", "network", "none"])
def test_counts_and_prior_come_back(prior, suffix, tmp_path):
    start, rows = learned_from(COMPLETE[:4]), table_of(COMPLETE)
    options = {"prior": start if prior == "network" else prior, "weight": 2}
    network = start.fit(rows, 0) if prior == "none" else start.fit(rows, **options)
    read = again(network, tmp_path / f"n.{suffix}")
    assert_same_counts(read, network)
    assert_same_counts(read.update(table_of(INCOMPLETE)), network.update(table_of(INCOMPLETE)))
    if prior == "none":
        with pytest.raises(InputError, match="Maximum likelihood"):
            read.query_posterior("level")


def test_netcdf_keeps_incomplete_rows(tmp_path):
    network, more = learned_from(COMPLETE + INCOMPLETE), table_of(COMPLETE)
    assert_same_counts(again(network, tmp_path / "n.nc").update(more), network.update(more))


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
def test_without_its_incomplete_rows_a_network_has_counts_but_refuses_what_needs_the_rows(suffix, tmp_path):
    network = learned_from(COMPLETE + INCOMPLETE)
    first = again(network, tmp_path / f"n.{suffix}")
    for read in (first, again(first, tmp_path / "n.nc"), again(first, tmp_path / "second.bif")):
        assert_same_counts(read, network)
        assert read.counts_are_expected
        with pytest.raises(InputError, match=r"3 incomplete rows.*\.nc"):
            read.update(table_of(COMPLETE))
        with pytest.raises(InputError, match="3 incomplete rows"):
            read.query_posterior("level")


@pytest.mark.parametrize("suffix", TEXT_FORMATS)
@pytest.mark.parametrize(
    "edit",
    [("0.5625", "0.5625001"), ("'prior':0.5", "'prior':5"), ("False", "No")],
    ids=["table", "counts", "state"],
)
def test_an_edited_file_comes_back_without_counts(edit, suffix, tmp_path):
    path = tmp_path / f"n.{suffix}"
    learned_from(COMPLETE).write(path)
    path.write_text(path.read_text().replace(*edit))
    with pytest.warns(UserWarning, match="counts no longer hold") as caught:
        read = BayesianNetwork.read(path)
    assert caught[0].filename == __file__
    assert list(read.nodes) == list(STATES)
    with pytest.raises(InputError, match="tables alone"):
        read.counts("level")


@pytest.mark.parametrize("suffix", [*TEXT_FORMATS, "nc"])
def test_undecided_edges_come_back(suffix, tmp_path):
    undecided, path = (("비 온 날", "level"),), tmp_path / f"n.{suffix}"
    write_network(StoredNetwork(learned_from(COMPLETE).nodes, None, undecided), path)
    assert read_network(path, None, 10**6).undecided_edges == undecided


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data.assign_attrs(format_version=99), "format version 99"),
        (lambda data: data.drop_attrs(), "not one of a network"),
        (lambda data: data.assign(incomplete=data.incomplete + 5), "damaged"),
        (lambda data: data.isel(cell=slice(3, None)), "damaged"),
        (lambda data: data.drop_vars("repeats"), "damaged"),
    ],
)
def test_other_and_damaged_netcdf_files_are_refused(tmp_path, spoil, message):
    spoil(xr.load_dataset(SAVED / "learned_1.nc")).to_netcdf(tmp_path / "bad.nc", engine="h5netcdf")
    with pytest.raises(InputError, match=message):
        BayesianNetwork.read(tmp_path / "bad.nc")


def test_a_file_that_is_not_netcdf(tmp_path):
    (tmp_path / "text.nc").write_text("network {}")
    with pytest.raises(InputError, match="as netCDF"):
        BayesianNetwork.read(tmp_path / "text.nc")
