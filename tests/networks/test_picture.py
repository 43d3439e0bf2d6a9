from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import Bbox
from scipy import stats

import bayes_ppl as bp
from models.asia import network as asia
from models.sprinkler import network as sprinkler


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def shapes(ax):
    """For each card: its outline, its header, then each state's track and bar."""
    _, *cards = (item for item in ax.collections if isinstance(item, PolyCollection))
    return [[Bbox(path.vertices[[0, 2]]) for path in card.get_paths()] for card in cards]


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
    assert {"sprinkler (do)", "99.0%", "Also given: rain."} < set(texts(ax))
    assert len(ax.patches) == 1


def test_whiskers_span_the_credible_interval():
    coin = bp.BayesianNetwork({"coin": ["h", "t"]}, {}, {"coin": [0.5, 0.5]})
    ax = coin.fit(pd.DataFrame({"coin": list("hhhhhhtt")})).plot(ci_prob=0.8, random_seed=0)
    [whiskers] = (item for item in ax.collections if isinstance(item, LineCollection))
    track = shapes(ax)[0][2]
    ends = (whiskers.get_segments()[0][:, 0] - track.x0) / track.width
    np.testing.assert_allclose(ends, stats.beta(7, 3).interval(0.8), atol=0.02)
    assert "Whiskers: 80% credible intervals (ETI)." in texts(ax)


@pytest.mark.parametrize("name", ["child", "alarm"])
def test_nothing_overlaps(shared, name):
    ax = bp.BayesianNetwork.read(shared / f"networks/{name}.bif.gz").plot()
    outlines = [card[0] for card in shapes(ax)]
    assert not any(one.overlaps(other) for one, other in combinations(outlines, 2))
    for text in ax.texts[:-1]:
        extent = text.get_window_extent().transformed(ax.transData.inverted())
        assert any(outline.count_contains(extent.corners()) == 4 for outline in outlines), text
    for edge in ax.patches:
        points = np.concatenate([curve(np.linspace(0, 1, 9)) for curve, _ in edge.get_path().iter_bezier()])
        assert not any(outline.padded(-1e-6).count_contains(points) for outline in outlines)


def test_awkward_text_and_many_states_on_the_callers_axes(tmp_path):
    name = r"$\not math$ " + "long " * 20
    network = bp.BayesianNetwork({name: range(30)}, {}, {name: np.arange(30) / 435})
    ax = plt.subplots()[1]
    assert network.plot(ax=ax) is ax
    ax.figure.savefig(tmp_path / "network.png")
    assert texts(ax)[-3:-1] == ["(21 others)", "48.3%"]


def test_a_picture_too_large_to_read_is_refused():
    names = list(map(str, range(300)))
    network = bp.BayesianNetwork(dict.fromkeys(names, (0, 1)), {}, dict.fromkeys(names, (0.5, 0.5)))
    with pytest.raises(ValueError, match="variables="):
        network.plot()
