import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.face.fusion import Fusion, LinearRule, build_passive_rules, combine_scores
from edged.inference.card import Rule

SCORERS = [SimpleNamespace(name="a"), SimpleNamespace(name="b")]
VETO_RULES = [LinearRule({"a": 1, "b": 2}, -1), LinearRule({"a": 3})]


def test_evidence_is_the_minimum_over_the_rules():
    fusion = Fusion(SCORERS, VETO_RULES)
    assert fusion.combine({"a": 2, "b": 1}) == 3
    assert fusion.combine({"a": -1, "b": 100}) == -3
    assert fusion.combine({"a": np.array([2, -1]), "b": np.array([1, 100])}).tolist() == [3, -3]


@pytest.mark.parametrize("rules", [VETO_RULES, VETO_RULES[::-1]])
def test_a_nan_score_is_not_hidden_by_another_rule(rules):
    assert math.isnan(Fusion(SCORERS, rules).combine({"a": 1, "b": math.nan}))


@pytest.mark.parametrize("scorers", [[], SCORERS[:1], [*SCORERS, SimpleNamespace(name="a")]])
def test_scorers_must_match_the_names_in_the_rules(scorers):
    with pytest.raises(ValueError, match="the scorers are"):
        Fusion(scorers, VETO_RULES)


@given(st.floats(-20, 20), st.floats(-20, 20), st.floats(-20, 20))
def test_passive_rules_reproduce_the_rule_of_a_card(score, first, second):
    rules = build_passive_rules(Rule(0.8, 0.5, 0.9), "score", ["first", "second"])
    evidence = combine_scores(rules, {"score": score, "first": first, "second": second})
    assert evidence == pytest.approx(0.5 * (score + 0.9 * (first + second) / 2 - 0.8), abs=1e-9)
