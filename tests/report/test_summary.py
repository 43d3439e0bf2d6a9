import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.sampling.convergence import diagnose
from models import product_reviews
from tests.checking.cases import normal_chains, review_draws

LAYOUT = ["mean", "sd", "eti89_lb", "eti89_ub", "mode"]


@pytest.mark.parametrize("options", [{}, {"ci_prob": 0.5, "ci_kind": "hdi"}])
def test_a_trace_gets_arviz_values_at_full_precision(options):
    draws = {"x": 1234.5 + 0.1 * normal_chains(0), "m": np.exp(normal_chains(1, (2, 3)))}
    trace = az.from_dict({"posterior": draws}, coords={"k": ["a", "b"]}, dims={"m": ["k"]})
    table, expected = bp.summary(trace, **options), az.summary(trace, round_to="none", **options)
    pd.testing.assert_frame_equal(table.drop(columns="mode"), expected, rtol=2e-4, check_names=False)
    np.testing.assert_allclose(table.loc["x", ["mean", "mode"]], 1234.5, atol=0.03)


def test_text_and_boolean_draws_give_probabilities_by_state():
    normal = normal_chains(0)
    table = bp.summary({"sky": np.where(normal > 1, "rain", "sun"), "never": normal > 9, "x": normal})
    expected = {
        "sky=rain": (normal > 1).mean(),
        "sky=sun": (normal <= 1).mean(),
        "never=False": 1,
        "never=True": 0,
    }
    assert table["probability"].dropna().to_dict() == pytest.approx(expected)
    assert table.columns[:5].tolist() == LAYOUT


def test_every_posterior_has_the_same_first_columns():
    posterior, trace = bp.exact(product_reviews.model), {"p": review_draws()}
    check = bp.check(posterior, trace)
    for result in (posterior, posterior["p"], trace, bp.histogram(trace, "p"), check):
        table = bp.summary(result)
        assert table.columns[:5].tolist() == LAYOUT
        np.testing.assert_allclose(table["mean"], [0.6, 0.598], atol=0.02)
    np.testing.assert_allclose(bp.summary(check)["exact_eti89_lb"], stats.beta([3, 61], [2, 41]).ppf(0.055))


def test_var_names_picks_variables_or_elements():
    trace = {"p": review_draws(), "summary": normal_chains(0)}
    assert bp.summary(trace, var_names="summary").index.tolist() == ["summary"]
    assert bp.summary(trace, var_names=["p[1]"]).index.tolist() == ["p[1]"]
    with pytest.raises(KeyError, match="Did you mean 'summary'"):
        bp.summary(trace, var_names="sumary")


def test_draws_that_are_not_finite_spoil_only_their_own_row():
    draws = review_draws()
    draws[0, 0, 0] = np.nan
    assert bp.summary({"p": draws}).isna().any(axis=1).tolist() == [True, False]


def test_anything_else_is_refused():
    with pytest.raises(ValueError, match="Cannot summarise a Model"):
        bp.summary(product_reviews.model)


def test_results_that_need_no_pymc_are_summarised_without_it():
    script = """
import sys, pandas as pd, bayes_ppl as bp
net = bp.BayesianNetwork(states={"rain": ["yes", "no"]}, parents={}, tables={"rain": [0.2, 0.8]})
assert bp.summary(net.marginals({}))["probability"].tolist() == [0.2, 0.8]
assert bp.summary(net.most_probable({}))["state"].to_dict() == {"rain": "no"}
counts = pd.DataFrame({"name": ["A", "B"], "good": [2, 60], "bad": [1, 40]})
ranking = bp.rank(counts, label="name", successes="good", failures="bad")
assert "eti50_lb" in bp.summary(ranking, 0.5)
assert "posterior" in bp.summary(bp.bayes_rule({"a": 0.5, "b": 0.5}, {"a": 0.1, "b": 0.3}))
assert "mean" in bp.summary(bp.NaiveBayes().fit([[0.1], [0.3], [1.2], [1.5]], [0, 0, 1, 1]))
assert "pymc" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_tail_ess_follows_arviz_settings():
    trace = az.from_dict({"posterior": {"x": normal_chains(0, ess=200)}})
    usual = bp.summary(trace)["ess_tail"].item()
    with az.rc_context({"stats.ci_prob": 0.5}):
        expected = az.ess(trace, method="tail")["x"].item()
        assert bp.summary(trace)["ess_tail"].item() == pytest.approx(expected)
        assert diagnose(trace["posterior"]["x"].to_numpy()).ess_tail == pytest.approx(expected)
    assert usual != pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("call", [bp.summary, bp.histogram])
def test_draws_without_a_chain_axis_are_refused(call):
    with pytest.raises(ValueError, match="first axis must be the chain"):
        call({"p": review_draws().reshape(4000, 2)})


def test_stacked_draws_keep_their_chains_and_a_subset_is_one_chain():
    trace = az.from_dict({"posterior": {"p": review_draws()}})
    stacked = az.extract(trace, keep_dataset=True)
    for form in (stacked, stacked.reset_index("sample"), stacked.isel(sample=slice(None, None, -1))):
        np.testing.assert_array_equal(bp.histogram(form).draws, review_draws())
    subset = az.extract(trace, num_samples=500, keep_dataset=True, random_seed=0)
    table = bp.summary(subset)
    np.testing.assert_allclose(table["mean"], subset["p"].mean("sample"))
    np.testing.assert_allclose(table["ess_bulk"], az.ess(subset, sample_dims="sample")["p"])


@pytest.mark.parametrize("dim", ["sample", "summary", "element"])
def test_any_name_of_a_dim_works(dim):
    trace = az.from_dict({"posterior": {"p": review_draws()}}, coords={dim: ["A", "B"]}, dims={"p": [dim]})
    assert bp.summary(trace).index.tolist() == bp.histogram(trace).labels == ["p[A]", "p[B]"]
    bp.check(product_reviews.model, trace).assert_agrees()


def test_a_table_of_draws_is_read_as_draws_or_refused():
    trace = az.from_dict({"posterior": {"x": normal_chains(0), "p": review_draws()}})[
        "posterior"
    ].to_dataset()
    table, expected = trace[["x"]].to_dataframe(), bp.summary(trace[["x"]])
    for form in (table, table.reset_index()):
        pd.testing.assert_frame_equal(bp.summary(form), expected)
    for form in (table.reset_index(drop=True), trace.to_dataframe()):
        with pytest.raises(ValueError, match="one row for each"):
            bp.summary(form)
