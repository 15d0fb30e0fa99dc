import numpy as np
import pytest

from edged.face.analyzer import FaceAnalyzer
from edged.face.drift import WINDOW_SIZE, DriftMonitor
from edged.face.pipeline import Liveness
from edged.inference.model import Model
from edged.training.site.placeholder import create_placeholder_model
from edged.training.transforms import adjust_tone
from tests.images import render_clip


@pytest.fixture(scope="module")
def analyzer(site_model, site_weights):
    return FaceAnalyzer(site_model, weights=site_weights)


def test_the_starter_vetoes_an_attack_that_the_heads_accept(site_weights):
    """The placeholder's heads accept everything, like a model that never saw this attack."""
    analyzer = FaceAnalyzer(create_placeholder_model(site_weights, "yunet"), weights=site_weights)
    live, attack = (render_clip(name, 20, person=1, width=640)[0] for name in ("live", "tablet"))
    assert FaceAnalyzer(weights=site_weights).analyze_image(attack).verdict == "spoof"
    assert analyzer.analyze_image(live).verdict == "live"
    assert analyzer.analyze_image(attack).verdict == "spoof"


def test_the_descriptors_withdraw_live_without_the_verifier(analyzer, monkeypatch):
    for scorer in analyzer.fusion.scorers:
        if scorer.max_age:
            monkeypatch.setattr(scorer, "score", lambda frame, face: 5.0)
    liveness = Liveness.from_analyzer(analyzer)
    live, attack = (render_clip(name, 20, person=1, width=640) for name in ("live", "monitor"))
    verdicts = [liveness.update(frame, i / 30).verdict for i, frame in enumerate(live + attack)]
    assert verdicts[19] == "live" and "live" not in verdicts[20 + 9 :]


def test_the_verifier_runs_before_live_and_then_about_once_a_second(analyzer, monkeypatch):
    (verifier,) = (scorer for scorer in analyzer.fusion.scorers if scorer.name == "verifier")
    score, run_times = verifier.score, []
    monkeypatch.setattr(verifier, "score", lambda *view: run_times.append(now) or score(*view))
    liveness = Liveness.from_analyzer(analyzer)
    for index, frame in enumerate(render_clip("live", 30, 10, person=1, width=640)):
        verdict = liveness.update(frame, now := index / 10)
    assert verdict.verdict == "live" and run_times[0] == 0
    assert len(run_times) >= 3 and all(0.7 <= gap <= 1 for gap in np.diff(run_times))


def test_drift_is_reported_while_most_faces_are_out_of_range(analyzer):
    frame = render_clip("live", 20, person=1, width=640)[0]
    verdict, monitor = analyzer.analyze_image(frame), DriftMonitor(analyzer.model, "door")
    dark = adjust_tone(frame, 0.45)
    frames = [frame] * WINDOW_SIZE + [dark] * WINDOW_SIZE + [frame] * WINDOW_SIZE
    warnings = [monitor.update(image, verdict, second) for second, image in enumerate(frames)]
    assert not any(warnings[: WINDOW_SIZE + 15]) and warnings[-1] is None
    assert warnings[2 * WINDOW_SIZE].startswith("faces are darker than")
    passive = DriftMonitor(Model.load(), "door")
    assert not any(passive.update(dark, verdict, second) for second in range(WINDOW_SIZE))
