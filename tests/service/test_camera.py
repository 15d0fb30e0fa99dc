"""The camera worker with the real pipeline on real recordings, on a fake clock."""

import itertools
import json

import cv2
import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from edged.client import verify_signature
from edged.errors import EdgedError
from edged.protocol.messages import VALID_SECONDS, Request
from edged.service import camera
from edged.service.events import (
    AlertEvent,
    HealthEvent,
    ModelEvent,
    Route,
    SettingsEvent,
    StatsEvent,
)
from edged.service.health import FAULT_TIMEOUT
from edged.service.models import Models
from edged.service.requests import MAX_PENDING_REQUESTS
from tests.fake_hardware import FPS, load_scenes
from tests.harness import get_sample_recordings, validate_payload
from tests.service.harness import KEY, CameraHarness


def get_states(reports):
    return {report.verdict for report in reports}


def get_health_changes(harness):
    return [event.health for event in harness.get_events(HealthEvent)]


@pytest.mark.parametrize("options", [{}, {"detector": "cascade", "second_opinion": False}])
def test_live_recordings_give_live_and_attacks_never_do(load_analyzer, sample, options):
    """The starter model was trained on these cameras, so this checks wiring and not accuracy."""

    def play_recording(camera_name, state):
        scenes = load_scenes(*get_sample_recordings(sample, camera_name))
        harness = CameraHarness(load_analyzer(calibrated=False, **options), scenes)
        return get_states(harness.play(state, 1))

    assert all("live" in play_recording(name, "live") for name in ("cam05", "cam10"))
    attack_states = [play_recording(name, "spoof") for name in ("cam03", "cam05", "cam10")]
    assert set().union(*attack_states) == {"unknown", "spoof"}


def test_an_answer_rests_on_frames_after_the_request(harness):
    rolling = harness.play("live", 1)[-1]
    request_time = harness.clock.time()
    answer = harness.ask("live")
    assert answer.live and answer.crop is None and answer.seq > rolling.seq
    assert answer.waited == pytest.approx(answer.time - request_time, abs=1e-3)
    assert answer.waited >= 0.2 and answer.frames <= round(FPS * answer.waited) < rolling.frames
    payload = msgspec.json.encode(answer)
    assert verify_signature("door", payload, KEY) == answer
    validate_payload(json.loads(payload))


@pytest.mark.parametrize(("state", "reason"), [("stalled", "no_camera"), ("empty", "no_face")])
def test_a_face_that_left_before_the_request_does_not_count(harness, state, reason):
    answer = harness.ask(state, timeout=1)
    assert (answer.verdict, answer.reason) == ("unknown", reason)
    assert answer.waited == pytest.approx(1, abs=1.1 / FPS)


def test_a_verdict_on_a_face_is_repeated_and_an_empty_scene_is_not(harness):
    times = [report.time for report in harness.play("live", 2)]
    assert len(times) >= 6 and max(b - a for a, b in itertools.pairwise(times)) < 0.35
    harness.play("empty", 1)
    assert harness.play("empty", 1) == []
    harness.worker.record_connection()
    assert [report.reason for report in harness.play("empty", 1)] == ["no_face"]


def test_an_idle_camera_skips_frames_and_stops_when_a_face_arrives(harness):
    harness.play("empty", camera.IDLE_TIMEOUT)
    assert harness.reader.skipped_count == 0
    harness.play("empty", 2)
    assert harness.reader.skipped_count >= FPS
    reports = harness.play("live", 0.5)
    assert reports[0].faces
    skipped_count = harness.reader.skipped_count
    harness.play_until_live()
    assert harness.reader.skipped_count == skipped_count


def test_a_crop_is_the_face_and_is_signed(harness):
    answer = harness.ask("live", crop=True)
    crop = cv2.imdecode(np.frombuffer(answer.crop, np.uint8), cv2.IMREAD_COLOR)
    assert min(320, answer.faces[0].box[2]) <= max(crop.shape) <= 320
    assert verify_signature("door", msgspec.json.encode(answer), KEY).crop == answer.crop


def test_a_crop_needs_share_crop_and_a_private_route(harness, create_harness):
    future = harness.worker.submit_request(Request("a", crop=True), Route("mqtt"))
    harness.play("live", 3, future.done)
    for answer in (future.result(0), create_harness().ask("live", crop=True)):
        assert answer.live and answer.crop is None


def test_an_uncalibrated_camera_answers_not_calibrated_without_a_frame(create_harness):
    harness = create_harness(calibrated=False)
    rolling = harness.play_until_live()
    assert (rolling.assurance, rolling.calibrated, rolling.live) == ("passive", False, False)
    future = harness.submit_request()
    harness.worker.run_iteration()
    answer = future.result(0)
    assert (answer.verdict, answer.reason, answer.waited) == ("unknown", "not_calibrated", 0)


def test_a_full_queue_answers_busy(harness):
    futures = [harness.submit_request() for _ in range(MAX_PENDING_REQUESTS + 1)]
    assert futures.pop().result(0).reason == "busy"
    assert not futures[0].cancel()
    harness.play("live", 3, futures[-1].done)
    assert all(future.result(0).live for future in futures)


@pytest.mark.parametrize("is_stalled", [False, True])
def test_a_lost_camera_is_unhealthy_and_never_live(harness, is_stalled):
    harness.reader.loss_count += not is_stalled
    [report] = harness.play("stalled", camera.STALL_TIMEOUT + 0.1 if is_stalled else 1 / FPS)
    assert (report.verdict, report.reason) == ("unknown", "no_camera")
    assert harness.worker.stats.health == "no_camera"
    assert harness.worker.get_snapshot().image is None
    assert harness.ask("stalled", timeout=0.3).reason == "no_camera"
    assert harness.play("live", 1 / FPS)[0].reason == "collecting"
    assert get_health_changes(harness) == ["ok", "no_camera", "ok"]


@pytest.mark.parametrize(("fault", "reason"), [("frozen", "frozen"), ("corrupt", "error")])
def test_unusable_frames_are_never_live_and_become_unhealthy(harness, fault, reason):
    assert harness.play(fault, 1)[-1].reason == reason
    report_count = len(harness.get_reports())
    assert harness.ask(fault, timeout=1).reason == reason
    assert harness.worker.health == "ok"
    harness.play(fault, FAULT_TIMEOUT, lambda: harness.worker.health != "ok")
    assert harness.worker.health == reason
    assert harness.reader.reopen_count == (fault == "frozen")
    harness.reader.loss_count += harness.reader.reopen_count
    harness.play(fault, 1.5)
    assert get_health_changes(harness) == ["ok", reason]
    assert "live" not in get_states(harness.get_reports()[report_count:])
    harness.play_until_live()
    assert harness.worker.health == "ok"


def test_old_frames_give_too_slow_on_every_output(create_harness):
    harness = create_harness()
    reports = harness.play("lagging", 1)
    assert "live" not in get_states(reports) and reports[-1].reason == "too_slow"
    assert [face.verdict for face in reports[-1].faces] == ["unknown"]
    assert harness.worker.get_snapshot().verdict.reason == "too_slow"
    assert not harness.ask("lagging", timeout=1).live


def test_the_live_of_a_snapshot_expires_with_its_report(harness):
    harness.clock.advance(VALID_SECONDS - 0.01)
    assert harness.worker.get_snapshot().verdict.verdict == "live"
    harness.clock.advance(0.02)
    assert harness.worker.get_snapshot().verdict.reason == "too_slow"


def test_a_change_of_frame_size_discards_the_evidence(harness):
    [face] = harness.get_reports()[-1].faces
    reports = harness.play("resized", 1.5)
    assert (reports[0].reason, reports[-1].verdict) == ("collecting", "live")
    assert reports[-1].faces[0].track != face.track


def test_a_model_reload_withdraws_live_without_waiting_for_a_frame(harness, load_analyzer):
    analyzer = load_analyzer(second_opinion=False)
    old_model_id = harness.worker.model_id
    future = harness.worker.set_models(Models({"door": analyzer}, {}))
    [report] = harness.play("stalled", 1 / FPS)
    assert future.done() and report.verdict == "unknown"
    assert report.model == harness.get_events(ModelEvent)[-1].model_id != old_model_id
    assert "live" not in get_states(harness.play("live", 0.15))


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_a_jump_of_the_wall_clock_changes_only_the_labels(harness, jump):
    future = harness.submit_request()
    harness.clock.unix_offset += jump
    harness.play("live", 3, future.done)
    answer = future.result(0)
    assert answer.live and answer.time == pytest.approx(harness.clock.time(), abs=1e-3)


def test_an_attack_raises_one_alert_until_it_pauses(create_harness):
    harness = create_harness()
    harness.play("spoof", 1.5)
    [event] = harness.get_events(AlertEvent)
    assert event.alert.event_type == "spoof" and event.alert.score < 0.12
    assert event.image.shape == harness.scenes["spoof"][0].shape
    harness.play("empty", camera.ATTACK_GAP + 1)
    harness.play("spoof", 1)
    assert len(harness.get_events(AlertEvent)) == 2


@pytest.mark.parametrize(
    ("degrade", "reason"),
    [
        (lambda frame: cv2.convertScaleAbs(frame, alpha=0.5), "too_dark"),
        (lambda frame: cv2.resize(frame, None, fx=0.7, fy=0.7), "too_small"),
    ],
)
def test_an_attack_too_poor_to_be_called_spoof_raises_an_alert(create_harness, degrade, reason):
    harness = create_harness()
    harness.scenes = {"live": [degrade(frame) for frame in harness.scenes["spoof"]]}
    reports = harness.play("live", 1.5)
    assert (get_states(reports), reports[-1].reason) == ({"unknown"}, reason)
    assert len(harness.get_events(AlertEvent)) == 1


def test_shutdown_withdraws_live_and_answers_every_request(harness):
    futures = [harness.submit_request(timeout=30)]
    harness.worker.shut_down()
    futures.append(harness.submit_request())
    assert harness.get_reports()[-1].reason == "no_camera"
    assert [future.result(0).reason for future in futures] == ["no_camera"] * 2
    assert get_health_changes(harness)[-1] == "stopped"


def test_the_statistics_describe_the_work(harness):
    harness.ask("live")
    harness.play("live", 2)
    stats = harness.get_events(StatsEvent)[-1].stats
    validate_payload(msgspec.to_builtins(stats), "stats")
    assert stats.fps == pytest.approx(FPS, abs=0.5) and stats.stage_ms["score"] > 0
    assert stats.requests == {"accepted": 1, "refused": 0, "ignored": 0}
    assert 50 < stats.memory_mb <= stats.peak_memory_mb + 1
    assert stats.model == harness.get_reports()[-1].model


def test_a_recording_gets_every_frame_and_never_gives_live(harness):
    recorded, pending_future = [], harness.submit_request()
    harness.worker.start_recording(lambda frame, verdict: recorded.append(verdict.verdict))
    with pytest.raises(EdgedError, match="already recording"):
        harness.worker.start_recording(print)
    reports = harness.play("live", 1.5)
    assert "live" in recorded and "live" not in get_states(reports)
    assert harness.worker.get_snapshot().verdict.reason == "recording"
    answers = [pending_future.result(0), harness.ask("live"), harness.ask("live", challenge=True)]
    assert [answer.reason for answer in answers] == ["recording"] * 3
    recorded.clear()
    harness.play("empty", 3)
    harness.play("spoof", 1)
    assert len(recorded) == 4 * FPS and harness.get_events(AlertEvent) == []


def test_the_evidence_of_a_recording_is_discarded_at_its_end(harness):
    harness.worker.start_recording(lambda *_: None)
    harness.play("live", 1.5)
    harness.worker.stop_recording()
    assert "live" not in get_states(harness.play("live", 0.15))
    assert harness.ask("live").live


def test_new_settings_apply_at_once_and_discard_the_evidence(harness):
    worker = harness.worker
    worker.set_camera(replace(worker.camera, flip=True))
    assert get_states(harness.play("live", 0.15)) == {"unknown"}
    assert harness.reader.camera.flip
    worker.set_camera(replace(worker.camera, zone=(0.0, 0.0, 0.1, 0.1)))
    worker.set_camera(worker.camera)
    assert harness.play("live", 1)[-1].reason == "no_face"
    changes = [event.changes for event in harness.get_events(SettingsEvent)]
    assert changes == [{"flip": True}, {"zone": (0, 0, 0.1, 0.1)}]
