import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.structure_score import BIC, BDeu
from sklearn.model_selection import GridSearchCV, cross_val_score

from bayes_ppl import BayesianNetwork, NetworkClassifier
from bayes_ppl.errors import InputError
from models.asia import network as asia
from models.sprinkler import network as sprinkler

ROWS = sprinkler.simulate(400, random_seed=1)


def test_scores_are_those_of_pgmpy():
    model, chunks = sprinkler.to_pgmpy(), [ROWS[:100], ROWS[100:]]
    expected = BDeu(ROWS, equivalent_sample_size=3).score(model)
    assert sprinkler.log_marginal_likelihood(chunks, prior="bdeu", weight=3) == pytest.approx(expected)
    assert sprinkler.bic(chunks) == pytest.approx(BIC(ROWS).score(model))


def test_the_marginal_likelihood_is_the_product_of_predictions():
    steps = [sprinkler.fit(ROWS[:k]).score_samples(ROWS[k : k + 1]).item() for k in range(12)]
    assert sprinkler.log_marginal_likelihood(ROWS[:12]) == pytest.approx(sum(steps))


def test_bic_takes_gaps_and_the_marginal_likelihood_refuses_them():
    table = {"a": [0, 0, 0, 1, 1, 1, 1], "b": [0, 1, None, 0, 0, 1, None]}
    net = BayesianNetwork.learn([("a", "b")], table)
    likelihood = (3 / 7) ** 3 * (4 / 7) ** 4 * (1 / 2) ** 2 * (2 / 3) ** 2 / 3
    assert net.bic(table) == pytest.approx(math.log(likelihood) - 1.5 * math.log(7))
    with pytest.raises(InputError, match="no closed form with gaps, and 2 rows"):
        net.log_marginal_likelihood(table)
    with pytest.raises(InputError, match="positive count"):
        sprinkler.log_marginal_likelihood(ROWS, 0)


def test_predict_gives_each_row_its_most_probable_joint_state():
    cases, targets = ROWS[["wet"]][:20].set_axis(range(50, 70)), ["rain", "sprinkler"]
    expected = [sprinkler.most_probable({"wet": wet}, variables=targets) for wet in cases["wet"]]
    assert sprinkler.predict(cases, targets).to_dict("index") == dict(zip(cases.index, expected, strict=True))
    impossible = {"either": ["no", "yes"], "lung": ["yes", "yes"]}
    assert asia.predict(impossible, "xray", allow_impossible=True).isna().tolist() == [True, False]


def test_cross_validation_reaches_the_true_networks_loss():
    rows = sprinkler.simulate(2000, random_seed=2)
    truth = np.log(sprinkler.predict_proba(rows, "wet").to_numpy()[np.arange(2000), rows["wet"].cat.codes])
    features = rows.drop(columns="wet").assign(noise=np.random.default_rng(1).normal(size=2000))
    scores = cross_val_score(NetworkClassifier(random_state=1), features, rows["wet"], scoring="neg_log_loss")
    assert scores.mean() == pytest.approx(truth.mean(), abs=0.01)
    graphs = {"edges": [[("cloudy", "wet")], sprinkler.edges]}
    search = GridSearchCV(NetworkClassifier(), graphs, scoring="neg_log_loss", cv=2)
    assert search.fit(features, rows["wet"]).best_params_ == {"edges": sprinkler.edges}


def test_the_classifier_takes_arrays_gaps_and_new_labels():
    sizes = np.linspace(0, 1, 40)
    model = NetworkClassifier(random_state=1).fit(sizes[:, None], sizes > 0.5)
    assert model.predict([[-3.0], [7.0]]).tolist() == [False, True]
    model = NetworkClassifier(sprinkler.edges).fit(ROWS.drop(columns="wet"), ROWS["wet"])
    case = pd.DataFrame({"cloudy": [None], "sprinkler": ["broken"], "rain": ["yes"]})[model.feature_names_in_]
    assert_allclose(model.predict_proba(case)[0], model.network_.query("wet", {"rain": "yes"}))
    with pytest.raises(InputError, match="X has a column 'wet'"):
        model.fit(ROWS, ROWS["wet"])
