"""A bad verdict names its plainest cause and a remedy, and the remedy cures it."""

import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from bayes_ppl.report.page import write_report
from models import eight_schools, eight_schools_centred, product_reviews
from tests.checking.cases import normal_chains, prior_only


def remedy(result, start):
    [found] = [text for text in result.remedies if text.startswith(start)]
    return found


@pytest.fixture(scope="module")
def centred():
    return bp.check(eight_schools_centred.model, random_seed=1)


def test_non_centring_cures_a_funnel(centred):
    assert centred.verdict != "agree"
    assert "tau" in centred.reason
    assert "mu + tau * theta_z" in remedy(centred, "Non-centre theta")
    cured = bp.check(eight_schools.model, random_seed=1)
    assert (cured.verdict, cured.remedies) == ("agree", [])


def test_draws_of_the_reference_cure_anything(centred):
    assert "result.posterior.draw()" in centred.remedies[-1]
    bp.check(centred.posterior, centred.posterior.draw(random_seed=1)).assert_agrees()


def test_the_report_names_data_marks_faults_and_gives_remedies(centred, tmp_path):
    write_report(centred, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Normal(theta, error)", "<mark>", "Non-centre theta"))
    assert "shared" not in page


def test_centring_cures_a_ridge():
    years, y = np.linspace(2000, 2003, 30), np.random.default_rng(0).normal(size=30)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 1e4) + pm.Normal("b", 0, 10) * pm.Data("year", years), observed=y)
    result = bp.check(model, random_seed=1)
    assert result.verdict != "agree"
    assert "2001.5" in remedy(result, "Centre year")
    pm.set_data({"year": years - 2001.5}, model)
    bp.check(model, random_seed=1).assert_agrees()


def test_a_higher_target_accept_cures_divergences():
    result = bp.check(eight_schools.model, random_seed=1, target_accept=0.1)
    assert result.verdict != "agree"
    assert "0.99" in remedy(result, "Sample with a higher target_accept")
    assert not any(text.startswith(("Non-centre", "Centre")) for text in result.remedies)
    bp.check(eight_schools.model, random_seed=1, target_accept=0.99).assert_agrees()


def test_more_draws_cure_a_short_run():
    result = bp.check(product_reviews.model, random_seed=1, draws=60)
    draws = int(remedy(result, "Take more draws").split()[4].replace(",", ""))
    bp.check(product_reviews.model, random_seed=1, draws=draws).assert_agrees()


def test_chains_that_differ_lead_the_reason():
    draws = normal_chains(0, (2,))
    draws[0, :, 1] += 8
    result = bp.check(prior_only(pm.Normal, 0, 1, shape=2), {"x": draws})
    assert result.verdict == "disagree"
    assert result.reason.startswith("The chains mix poorly: R-hat is 1.5")
    first, second = (line for line in repr(result).splitlines() if line.startswith("x[") and "Normal" in line)
    assert ("*" in first, second.count("*")) == (False, 4)
