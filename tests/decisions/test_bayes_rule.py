from fractions import Fraction
from math import prod

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_ppl as bp

PRIOR = {"ill": 0.01, "well": 0.99}
POSITIVE = {"well": 0.05, "ill": 0.9}


def test_a_medical_test():
    table = bp.bayes_rule(PRIOR, POSITIVE)
    assert list(table) == ["prior", "likelihood", "joint", "marginal", "posterior"]
    assert_allclose(table.loc["ill"], [0.01, 0.9, 0.009, 0.0585, 2 / 13])
    assert_frame_equal(bp.summary(table), table)


@given(st.lists(st.tuples(*[st.integers(1, 50)] * 3), max_size=6))
def test_several_pieces_match_exact_fractions(pieces):
    prior = {"a": Fraction(1, 2), "b": Fraction(1, 3), "c": Fraction(1, 6)}
    joint = [p * prod(piece[position] for piece in pieces) for position, p in enumerate(prior.values())]
    table = bp.bayes_rule(prior, [dict(zip("abc", piece, strict=True)) for piece in pieces])
    assert_allclose(table["posterior"], [float(weight / sum(joint)) for weight in joint])


def test_every_spelling_of_two_pieces_equals_taking_them_in_turn():
    other = {"ill": 0.2, "well": 0.6}
    in_turn = bp.bayes_rule(bp.bayes_rule(PRIOR, POSITIVE)["posterior"], other)["posterior"]
    frame = pd.DataFrame([POSITIVE, other])
    for evidence in [
        (POSITIVE, other),
        (iter([POSITIVE, other]),),
        (frame,),
        (frame.T,),
        (frame.to_dict("list"),),
    ]:
        assert_allclose(bp.bayes_rule(PRIOR, *evidence)["posterior"], in_turn)


def test_thousands_of_pieces_do_not_underflow():
    pieces = [{"a": 0.1, "b": 0.2}, {"a": 0.2, "b": 0.1}] * 1000 + [{"a": 0.3, "b": 0.1}]
    table = bp.bayes_rule({"a": 0.5, "b": 0.5}, pieces)
    assert_allclose(table["posterior"], [0.75, 0.25])
    assert_allclose(table.attrs["log_marginal"], 1000 * np.log(0.02) + np.log(0.2))


def test_evidence_that_no_possible_hypothesis_allows():
    with pytest.raises(bp.ImpossibleEvidenceError):
        bp.bayes_rule({"a": 1, "b": 0}, {"a": 0, "b": 1})
    with pytest.raises(bp.ImpossibleEvidenceError):
        bp.bayes_rule(PRIOR, {"ill": 0, "well": 1}, {"ill": 1, "well": 0})


def test_a_rounded_prior_is_normalised():
    assert_allclose(bp.bayes_rule(dict.fromkeys("abc", 0.33), dict.fromkeys("abc", 1))["prior"], 1 / 3)


@pytest.mark.parametrize(
    ("prior", "likelihood", "message"),
    [
        ({"ill": 0.01, "well": 0.9}, POSITIVE, "sums to 0.91"),
        (PRIOR, {"ill": 0.9}, "no value for the hypothesis 'well'"),
        (PRIOR, {"ill": 0.9, "wel": 0.1}, "Did you mean 'well'"),
        (PRIOR, {"ill": -0.9, "well": 0.1}, "likelihood of 'ill'"),
        (PRIOR, {"ill": 0.9, "well": np.nan}, "likelihood of 'well'"),
        (PRIOR, {"ill": [0.9, 0.1], "well": [0.1]}, "equally many"),
        (PRIOR, [0.9, 0.1], "must map each hypothesis"),
        ({}, {}, "each hypothesis once"),
    ],
)
def test_bad_input_names_its_cause(prior, likelihood, message):
    with pytest.raises(ValueError, match=message):
        bp.bayes_rule(prior, likelihood)
