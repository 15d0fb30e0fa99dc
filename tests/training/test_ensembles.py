"""Bagging, export and thresholds, on synthetic features."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from edged.descriptors.recipes import FaceRecipe
from edged.face.vote import Rules
from edged.inference.card import Card, Rule, TrainingSummary
from edged.inference.runtime import open_session
from edged.training import bagging, learners, thresholds
from edged.training.bagging import RowMetadata
from edged.training.export import build_ensemble_graph, read_projection
from edged.training.projection import Projection

CARD = Card(FaceRecipe(), {}, "any", 1, 0, TrainingSummary(0, 0, 0, 0, 0), calibrated=False)


def generate_rows(cameras, recordings, frames=10):
    """`recordings` of each class on each camera, and features that separate the classes."""
    recording = np.repeat(np.arange(2 * cameras * recordings), frames)
    live = recording % 2 == 0
    rows = RowMetadata(
        live, recording, recording // (2 * recordings), np.arange(len(live)) % frames
    )
    noise = np.random.default_rng(0).normal(5, 3, (len(live), 40))
    return rows, (noise + live[:, None]).astype(np.float32)


@pytest.mark.parametrize("learner", ["pls", "svm", "mlp"])
@pytest.mark.parametrize(("recipe", "components"), [("face", 12), ("paper", None)])
def test_graph_votes_equal_scikit_learn_predictions(learner, recipe, components):
    rows, features = generate_rows(2, 3)
    projection = Projection.fit(features, rows.compute_weights(), np.ones(40), components)
    inputs, members = projection(features), []

    def fit_member(indices, random):
        parameters = learners.HYPERPARAMETERS[recipe]
        members.append(
            learners.fit_estimator(learner, parameters, inputs[indices], rows.live[indices], random)
        )
        return learners.extract_layers(members[-1])

    layers, _, _ = bagging.fit_bagged_ensemble(
        fit_member, rows, rows.compute_weights(), 7, 40, seed=0
    )
    graph = build_ensemble_graph(projection, layers, share=True).serialize_model(CARD)
    score, margins = open_session(graph).run(None, {"features": features})
    votes = np.column_stack([member.predict(inputs).ravel() > 0 for member in members])
    assert np.array_equal(margins > 0, votes) and 0 < votes.mean() < 1
    assert np.allclose(score, votes.mean(1))
    assert np.allclose(margins, bagging.compute_margins(layers, inputs), atol=1e-3)
    model = onnx.load_model_from_string(graph)
    onnx.checker.check_model(model)
    assert sum(node.op_type == "MatMul" for node in model.graph.node) <= 4
    if components:
        assert np.allclose(read_projection(model.graph)(features), inputs, atol=1e-4)


@given(st.integers(1, 6), st.integers(1, 4), st.integers(1, 12))
def test_bootstrap_is_balanced_and_omits_the_excluded_fold(cameras, recording_count, member_count):
    rows, _ = generate_rows(cameras, recording_count, frames=3)
    draws = []

    def fit_member(indices, _):
        draws.append(indices)
        return [(np.zeros((1, 1)), np.zeros(1))]

    _, folds, excluded_folds = bagging.fit_bagged_ensemble(
        fit_member, rows, rows.compute_weights(), member_count, 20, seed=1
    )
    for indices, fold in zip(draws, excluded_folds, strict=True):
        assert rows.live[indices].sum() == 20 == len(indices) / 2
        assert fold not in folds[indices]
    unit = rows.camera if cameras >= 4 else rows.recording
    assert all(len(set(folds[unit == one])) == 1 for one in set(unit))
    assert set(folds) - {-1} <= set(excluded_folds)


def test_weights_are_balanced_over_classes_and_cameras():
    live = np.arange(5500) % 2 == 0
    camera = (np.arange(5500) < 500).astype(int)
    weights = RowMetadata(live, 2 * camera + live, camera, np.arange(5500)).compute_weights()
    assert weights[live].sum() == pytest.approx(0.5)
    assert weights[camera == 1].sum() == pytest.approx(0.5, abs=0.03)


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), min_size=2, max_size=30))
def test_the_papers_threshold_maximises_f1(pairs):
    scores, live = map(np.array, zip(*pairs, (0, False), (9, True), strict=True))
    best = max(f1_score(live, scores >= cut) for cut in np.unique(scores)[1:])
    assert f1_score(
        live, scores >= thresholds.find_best_f1_threshold(scores, live)
    ) == pytest.approx(best)


def test_rule_is_biased_towards_rejection_and_improved_by_the_second_opinion():
    random = np.random.default_rng(0)
    live, weights = np.arange(4000) % 2 == 0, np.ones(4000)
    scores, opinions = np.where(live, 1, -1) + random.standard_normal((2, 4000))
    descriptor_rule = thresholds.fit_rule(scores, live, weights)
    accepted = descriptor_rule.compute_evidence(scores) >= 0
    assert accepted[~live].mean() < (~accepted)[live].mean() < 0.25
    fused = thresholds.fit_fused_rule(
        thresholds.add_second_opinion(descriptor_rule), scores, opinions, live, weights
    )
    assert ((fused.compute_evidence(scores, opinions) >= 0) == live).mean() > (
        accepted == live
    ).mean()


def test_uninformative_scores_bound_the_apcer():
    scores, live = np.random.default_rng(0).standard_normal(2000), np.arange(2000) % 2 == 0
    rule = thresholds.fit_rule(scores, live, np.ones(2000))
    assert (rule.compute_evidence(scores[~live]) >= 0).mean() <= 0.051


@pytest.mark.parametrize(("offset", "expected_rate"), [(5, 0.15), (-1, 0.9)])
def test_a_target_bpcer_raises_the_threshold_and_never_lowers_it(offset, expected_rate):
    scores = offset + np.random.default_rng(0).standard_normal(4000)
    rule = thresholds.raise_threshold(Rule(0.15, 2), 2 * (scores - 0.15), np.ones(4000), 0.15)
    is_rejected = rule.compute_evidence(scores) < Rules().final_threshold
    assert is_rejected.mean() == pytest.approx(expected_rate, abs=0.01) and rule.threshold >= 0.15
