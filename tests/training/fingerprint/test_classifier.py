import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.descriptors.finger import WcbfRecipe
from edged.inference.card import SCAN_RULE_KEY, Card, Rule, Sensor, TrainingSummary
from edged.inference.runtime import open_session
from edged.training.fingerprint.classifier import (
    COVARIANCE_RIDGE,
    PARAMETER_GRIDS,
    ClassifierSettings,
    FeatureSpace,
    fit_classifier,
    split_folds,
)

CARD = Card(WcbfRecipe(), {SCAN_RULE_KEY: Rule(0, 1)}, "svm", 1, 0, TrainingSummary(1, 1, 1, 1, 1),
            True,
            sensor=Sensor(1, 1))  # fmt: skip


def generate_classes(seed, count=120, separation=3.0):
    """Two overlapping classes that differ in the first feature; the last one never varies."""
    live = np.arange(count) < count / 2
    features = np.random.default_rng(seed).normal(size=(count, 12))
    features[:, 0] += separation * live
    features[:, -1] = 0.5
    return features.astype(np.float32), live, np.arange(count) // 3


def run_exported(classifier, features):
    session = open_session(classifier.build_graph().serialize_model(CARD))
    return session.run(["score", "margins"], {"features": features})


@pytest.mark.parametrize("learner", PARAMETER_GRIDS)
def test_onnx_decides_as_scikit_learn_does(learner):
    classifier = fit_classifier(*generate_classes(0), ClassifierSettings(learner))
    new = generate_classes(1, 600)[0]
    scores, margins = run_exported(classifier, new)
    points = classifier.space.projection(new)
    assert getattr(classifier.estimator, "kernel", "ridge") == learner
    assert margins[:, 0] == pytest.approx(classifier.estimator.decision_function(points), abs=1e-3)
    assert np.array_equal(margins[:, 0] > 0, classifier.estimator.predict(points))
    assert np.array_equal(scores > 0, classifier.compute_scores(new) > 0)
    assert 0.3 < np.mean(scores > 0) < 0.6


@pytest.mark.parametrize("learner", PARAMETER_GRIDS)
def test_the_limit_refuses_what_the_discriminant_alone_would_pass(learner):
    classifier = fit_classifier(*generate_classes(0), ClassifierSettings(learner))
    typical = np.float32([[4] + [0] * 10 + [0.5]])
    outlier = typical + np.float32([0] * 11 + [1])
    scores, margins = run_exported(classifier, np.concatenate([typical, outlier]))
    assert (margins[:, 0] > classifier.threshold).all()
    assert scores[0] > 0 > scores[1]


def test_the_distance_is_mahalanobis_with_a_ridge():
    features, live, _ = generate_classes(0)
    space = FeatureSpace.fit(features.astype(float), live, [(slice(None), 1)])
    offsets = space.projection(features) - space.centre
    scatter = offsets[live].T @ offsets[live]
    ridge = COVARIANCE_RIDGE * scatter.trace()
    inverse = ridge * np.linalg.inv(scatter + ridge * np.eye(12))
    assert space.compute_distances(features) == pytest.approx(
        ((offsets @ inverse) * offsets).sum(1)
    )


def test_constant_features_pass_nothing():
    _, live, fingers = generate_classes(0)
    same = np.ones((len(live), 12), np.float32)
    assert (
        run_exported(fit_classifier(same, live, fingers, ClassifierSettings("poly")), same)[0] <= 0
    ).all()


@given(
    live=st.lists(st.integers(0, 15), min_size=2, max_size=40).filter(lambda f: len(set(f)) > 1),
    spoof=st.lists(st.integers(0, 15), min_size=2, max_size=40).filter(lambda f: len(set(f)) > 1),
    seed=st.integers(0, 99),
)
def test_folds_hold_out_each_finger_whole_and_leave_both_classes(live, spoof, seed):
    fingers, labels = np.array(live + spoof), np.arange(len(live + spoof)) < len(live)
    folds = list(split_folds(labels, fingers, seed))
    assert (np.sum(folds, axis=0) == 1).all()
    for held_out in folds:
        assert not set(fingers[held_out]) & set(fingers[~held_out])
        assert set(labels[~held_out]) == {True, False}


def test_each_block_gets_its_fraction_of_the_variance():
    features, live, _ = generate_classes(0)
    features[:, 2:] *= 1000
    blocks = (slice(2), 0.6), (slice(2, None), 0.4)
    variances = FeatureSpace.fit(features, live, blocks).projection(features).var(axis=0)
    assert [variances[:2].sum(), variances[2:].sum()] == pytest.approx([0.6, 0.4], abs=1e-4)
