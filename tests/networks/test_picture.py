from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.errors import InputError
from bayes_ppl.networks.evidence import read_case
from bayes_ppl.networks.picture import Picture
from bayes_ppl.plotting.cards import percent
from models.asia import network as asia
from models.sprinkler import network as sprinkler
from tests.networks.oracle import random_network


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def shapes(ax):
    """For each card: its outline, its header, then each state's track and bar."""
    _, *cards = (item for item in ax.collections if isinstance(item, PolyCollection))
    return [[path.get_extents() for path in card.get_paths()] for card in cards]


def links(ax):
    """For each line: the positions of the cards at its ends, its style, and whether it has an arrowhead."""
    outlines = [card[0] for card in shapes(ax)]
    tips = [path.vertices[0] for path in ax.collections[0].get_paths()]

    def card_at(point):
        return next((k for k, box in enumerate(outlines) if box.padded(1e-6).contains(*point)), None)

    found = set()
    for line in ax.patches:
        start, end = line.get_path().vertices[[0, -1]]
        if has_arrow := card_at(end) is None:
            end = min(tips, key=lambda tip: np.hypot(*(tip - end)))
        found.add((card_at(start), card_at(end), line.get_linestyle(), has_arrow))
    return found


def assert_text_fits(ax):
    ax.figure.canvas.draw()
    outlines = [card[0] for card in shapes(ax)]
    for text in ax.texts:
        extent = text.get_window_extent().transformed(ax.transData.inverted())
        assert text.get_visible()
        assert any(outline.count_contains(extent.corners()) == 4 for outline in outlines), text


def test_bars_and_figures_show_the_posterior_and_evidence_is_marked():
    ax = asia.plot({"xray": "yes", "lung": None}, soft_evidence={"dysp": [1, 1]})
    start = texts(ax).index("lung")
    assert texts(ax)[start : start + 5] == ["lung", "yes", "48.9%", "no", "51.1%"]
    assert {"xray (observed)", "dysp (soft evidence)"} < set(texts(ax))
    _, _, track, bar, *_ = shapes(ax)[list(asia.nodes).index("lung")]
    assert bar.width / track.width == pytest.approx(0.4887, abs=1e-4)
    assert len(ax.patches) == len(asia.edges)


def test_an_intervention_cuts_edges_and_hidden_evidence_is_named():
    ax = sprinkler.plot({"rain": "yes"}, do={"sprinkler": "on"}, variables=["cloudy", "sprinkler", "wet"])
    assert {"sprinkler (do)", "99.0%", "Also given: rain = yes."} < set(texts(ax))
    assert links(ax) == {(0, 2, "dashed", True), (1, 2, "solid", True)}


def test_whiskers_span_the_credible_interval():
    coin = bp.BayesianNetwork({"coin": ["h", "t"]}, {}, {"coin": [0.5, 0.5]})
    ax = coin.fit(pd.DataFrame({"coin": list("hhhhhhtt")})).plot(ci_prob=0.8, random_seed=0)
    [whiskers] = (item for item in ax.collections if isinstance(item, LineCollection))
    track = shapes(ax)[0][2]
    ends = (whiskers.get_segments()[0][:, 0] - track.x0) / track.width
    np.testing.assert_allclose(ends, stats.beta(7, 3).interval(0.8), atol=0.02)
    assert "Whiskers: 80% credible intervals (ETI)." in texts(ax)
    assert texts(ax)[3] == f"[{ends[0]:.1%}, {ends[1]:.1%}]"


@pytest.mark.parametrize(
    ("name", "options"), [("child", {"direction": "right"}), ("alarm", {}), ("andes", {"bars": False})]
)
def test_nothing_overlaps(shared, name, options):
    ax = bp.BayesianNetwork.read(shared / f"networks/{name}.bif.gz").plot(**options)
    assert ax.figure.get_figwidth() < 16
    outlines = [card[0] for card in shapes(ax)]
    assert not any(one.overlaps(other) for one, other in combinations(outlines, 2))
    assert_text_fits(ax)
    for edge in ax.patches:
        points = np.concatenate([curve(np.linspace(0, 1, 9)) for curve, _ in edge.get_path().iter_bezier()])
        assert not any(outline.padded(-1e-6).count_contains(points) for outline in outlines)


def test_awkward_text_and_many_states_on_the_callers_axes(tmp_path):
    name = r"$\not math$ " + "long " * 20
    network = bp.BayesianNetwork({name: range(30)}, {}, {name: np.arange(30) / 435})
    ax = plt.subplots()[1]
    assert network.plot(ax=ax) is ax
    ax.figure.savefig(tmp_path / "network.png")
    assert texts(ax)[-2:] == ["(21 others)", "48.3%"]
    assert_text_fits(ax)


def test_a_picture_too_large_to_read_is_refused():
    names = list(map(str, range(300)))
    network = bp.BayesianNetwork(dict.fromkeys(names, (0, 1)), {}, dict.fromkeys(names, (0.5, 0.5)))
    with pytest.raises(ValueError, match="variables="):
        network.plot()


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_text_fits_a_small_subplot_even_after_the_figure_shrinks(layout):
    figure, (ax, _) = plt.subplots(1, 2, figsize=(8, 4), layout=layout)
    asia.plot({"xray": "yes"}, ax=ax)
    assert_text_fits(ax)
    figure.set_size_inches(4, 2.5)
    assert_text_fits(ax)


@pytest.mark.parametrize(
    ("probability", "printed"),
    [
        (0, "0%"),
        (1, "100%"),
        (0.00042, "0.042%"),
        (0.00999, "1.0%"),
        (1.23e-6, "0.00012%"),
        (3e-12, "3.0e-10%"),
        (0.99958, "99.958%"),
        (1 - 1e-12, ">99.9999%"),
    ],
)
def test_rare_risks_keep_two_digits(probability, printed):
    assert percent(probability) == printed


def test_a_risk_below_rounding_is_not_shown_as_certainty_and_bins_are_short():
    bins = pd.IntervalIndex.from_breaks([-np.inf, 0.1 + 0.2, 2 / 3])
    ax = bp.BayesianNetwork({"x": list(bins)}, {}, {"x": [1e-20, 1]}).plot()
    assert texts(ax) == ["x", "(-∞, 0.3]", "1.0e-18%", "(0.3, 0.666667]", ">99.9999%"]


def test_names_alone_run_to_the_right_with_the_target_marked():
    ax = asia.plot({"xray": "yes"}, variables=["xray", "either"], target="tub", bars=False, direction="right")
    assert texts(ax)[:3] == ["xray = yes (observed)", "either", "tub (target)"]
    xray, either, tub = (card[0] for card in shapes(ax))
    assert tub.x1 < either.x0 < either.x1 < xray.x0


@pytest.mark.parametrize("seed", range(10))
def test_shown_variables_are_linked_as_in_the_whole_graph(seed):
    network = random_network(np.random.default_rng(seed), 9)
    shown = list(network.nodes)[:5]
    found = links(network.plot(variables=shown, bars=False))
    assert {(shown[a], shown[b]) for a, b, style, _ in found if style == "solid"} == {
        edge for edge in network.edges if set(edge) <= set(shown)
    }
    whole, drawn = nx.DiGraph(network.edges), nx.DiGraph([link[:2] for link in found])
    whole.add_nodes_from(shown)
    drawn.add_nodes_from(range(5))
    for a, b in combinations(range(5), 2):
        for given in ([], [k for k in range(5) if k not in (a, b)]):
            in_whole = nx.is_d_separator(whole, shown[a], shown[b], {shown[k] for k in given})
            assert nx.is_d_separator(drawn, a, b, set(given)) == in_whole


def test_undecided_edges_have_no_arrowhead_and_edges_show_their_probabilities():
    names = ["cloudy", "sprinkler", "rain", "wet"]
    rows = [[0, 0.4, 0.5, 0.1], [0.5, 0, 0.2, 0.99], [0.3, 0.1, 0, 0.7], [0, 0.01, 0.2, 0]]
    frame = pd.DataFrame(rows, names, names).iloc[::-1]
    picture = Picture(sprinkler.nodes, read_case(sprinkler.nodes, None), names, None, "down")
    ax = picture.draw(None, None, [("cloudy", "sprinkler"), ("cloudy", "rain")], frame, None)
    assert {(*sorted(link[:2]), *link[2:]) for link in links(ax)} == {
        (0, 1, "solid", False),
        (0, 2, "solid", False),
        (1, 3, "solid", True),
        (2, 3, "solid", True),
        (1, 2, "dotted", False),
    }
    assert sorted(texts(ax)[:5]) == ["0.30", "0.70", "0.80", "0.90", "0.99"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "LR"}, '"down" or "right"'),
        ({"target": "lungs"}, "Did you mean 'lung'"),
        ({"edge_probabilities": np.eye(8)}, "DataFrame"),
        ({"edge_probabilities": pd.DataFrame(0, ["asia"], ["asia"])}, "edge_probabilities: 'tub'"),
        ({"edge_probabilities": pd.DataFrame(50, list(asia.nodes), list(asia.nodes))}, "from 0 to 1"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        asia.plot(**options)


def test_a_network_read_without_its_incomplete_rows_is_drawn_without_whiskers(tmp_path):
    bp.BayesianNetwork.learn([("a", "b")], {"a": ["x", "y", None], "b": ["u", "v", "v"]}).write(
        tmp_path / "n.bif"
    )
    ax = bp.BayesianNetwork.read(tmp_path / "n.bif").plot()
    assert not any(isinstance(item, LineCollection) for item in ax.collections)
