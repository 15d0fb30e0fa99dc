"""A validated site model in the camera worker: its binding, drift and the slow verifier."""

import functools
from concurrent.futures import Future

import cv2
import pytest
from msgspec.structs import replace

from edged.face import drift
from edged.service.events import AlertEvent, HealthEvent
from tests.fake_hardware import FPS


class ThrottledExecutor:
    """Two threads on the harness's clock, on which each job takes `job_seconds`."""

    def __init__(self, job_seconds):
        self.job_seconds, self.jobs, self.clock, self.busy_until = job_seconds, [], None, [0.0, 0.0]

    def submit(self, function, *arguments):
        self.busy_until.sort()
        self.busy_until[0] = max(self.busy_until[0], self.clock.monotonic()) + self.job_seconds
        future = Future()
        self.jobs.append((self.busy_until[0], future, functools.partial(function, *arguments)))
        return future

    def finish_due_jobs(self):
        while self.jobs and self.jobs[0][0] <= self.clock.monotonic():
            _, future, job = self.jobs.pop(0)
            if future.set_running_or_notify_cancel():
                future.set_result(job())


def test_a_bound_camera_answers_with_calibrated_assurance(create_site_harness):
    harness = create_site_harness()
    answer = harness.ask("live")
    assert (answer.live, answer.assurance, answer.calibrated) == (True, "calibrated", True)
    assert harness.worker.warnings == ()
    assert not harness.ask("spoof", timeout=1).live


@pytest.mark.parametrize(
    ("state", "settings"),
    [
        ("resized", {}),
        ("live", {"flip": True}),
        ("live", {"rotate": 180}),
        ("live", {"camera_count": 2}),
    ],
)
def test_a_binding_mismatch_is_passive_and_raises_a_warning(create_site_harness, state, settings):
    harness = create_site_harness(**settings)
    assert harness.ask(state).reason == "not_calibrated"
    reports = harness.play(state, 0.5)
    assert {(report.assurance, report.calibrated) for report in reports} == {("passive", False)}
    assert harness.worker.get_snapshot().verdict.assurance == "passive"
    assert harness.worker.stats.warnings == ["binding_mismatch"]


def test_the_binding_follows_the_camera_settings(create_site_harness):
    harness = create_site_harness()
    for flip in (True, False):
        harness.worker.set_camera(replace(harness.worker.camera, flip=flip))
        assert harness.ask("live").reason == ("not_calibrated" if flip else "live")


def test_drift_raises_one_event_and_a_warning_until_it_ends(create_site_harness, monkeypatch):
    monkeypatch.setattr(drift, "SAMPLE_INTERVAL", 0.01)
    harness = create_site_harness()
    dark_frames = [cv2.convertScaleAbs(frame, alpha=0.5) for frame in harness.scenes["live"]]
    harness.scenes = harness.scenes | {"dark": dark_frames}
    harness.play("dark", 1.2)
    harness.play("live", 1)
    alerts = [event.alert.event_type for event in harness.get_events(AlertEvent)]
    assert alerts.count("drift") == 1
    assert [event.warnings for event in harness.get_events(HealthEvent)] == [(), ("drift",), ()]


@pytest.mark.parametrize("lead_seconds", [0, 1.0, 1.2, 1.4])
def test_a_400_ms_verifier_answers_within_1_5_s_and_breaks_no_rule(
    create_site_harness, lead_seconds
):
    executor = ThrottledExecutor(0.4)
    harness = create_site_harness(executor=executor)
    executor.clock = harness.clock
    harness.play("live", lead_seconds, executor.finish_due_jobs)
    future = harness.submit_request()
    harness.play("live", 3, lambda: executor.finish_due_jobs() or future.done())
    answer = future.result(0)
    assert answer.live and 0.4 <= answer.waited <= 1.5
    swap_time = harness.clock.time()
    reports = harness.play("spoof", 1, executor.finish_due_jobs)
    assert reports[-1].verdict != "live"
    withdrawal = next(report for report in reports if report.verdict != "live")
    assert withdrawal.time - swap_time <= 0.3 + 1 / FPS
