"""Challenge requests through the camera worker, with a simulated person who turns on a prompt."""

import collections

import pytest

from edged.demo.scene import render_frame
from edged.protocol.verdict import PROMPT_ADVICE
from edged.service.events import PromptEvent
from edged.service.models import Models
from tests.service.harness import CameraHarness

FPS, REACTION_FRAME_COUNT = 10, 4
YAW_STEP = 17
TARGET_YAWS = {"left": 2 * YAW_STEP, "right": -2 * YAW_STEP}


def follow_prompts(harness, future, direction=1):
    """Turn toward each prompt, or with `direction` -1 away from it, until `future` is done."""
    yaw, prompts = 0, collections.deque([None] * REACTION_FRAME_COUNT)
    while not future.done():
        target = direction * TARGET_YAWS.get(prompts.popleft(), 0)
        yaw += max(-YAW_STEP, min(YAW_STEP, target - yaw))
        harness.clock.advance(1 / FPS)
        seconds = harness.clock.monotonic()
        harness.show_image(render_frame("live", seconds, person=2, yaw=yaw, width=480))
        harness.worker.run_iteration()
        prompt = harness.worker.get_snapshot().prompt
        prompts.append(prompt and prompt.prompt)
    return future.result()


def get_prompts(harness):
    return [event.prompt for event in harness.get_events(PromptEvent)]


def test_a_passed_challenge_opens_an_uncalibrated_door(create_harness):
    harness = create_harness(calibrated=False)
    answer = follow_prompts(harness, harness.submit_request(challenge=True))
    assert (answer.live, answer.assurance, answer.calibrated) == (True, "challenge", False)
    *steps, end = get_prompts(harness)
    assert [step.prompt for step in steps[::2]] == ["center"] * (len(steps) // 2 + 1)
    assert len(steps) >= 5 and all(step.advice == PROMPT_ADVICE[step.prompt] for step in steps)
    assert {prompt.request_id for prompt in (*steps, end)} == {answer.request_id}
    assert end.prompt is None and harness.worker.get_snapshot().prompt is None
    assert all(report.time >= answer.time for report in harness.get_reports() if report.live)
    # The pass belongs to that request alone.
    assert follow_prompts(harness, harness.submit_request()).reason == "not_calibrated"
    assert not follow_prompts(harness, harness.submit_request(challenge=True, timeout=1)).live


def test_a_camera_can_require_a_challenge_and_honours_flip(create_harness):
    harness = create_harness(challenge=True, flip=True)
    answer = follow_prompts(harness, harness.submit_request(), direction=-1)
    assert (answer.live, answer.assurance, answer.calibrated) == (True, "challenge", True)


def test_three_wrong_turns_lock_the_camera(create_harness):
    harness = create_harness()
    reasons = [
        follow_prompts(harness, harness.submit_request(challenge=True), direction=-1).reason
        for _ in range(4)
    ]
    assert reasons == ["challenge_failed"] * 3 + ["challenge_locked"]


def test_a_timeout_ends_the_prompts_and_a_second_challenge_is_busy(harness):
    first, second = (harness.submit_request(challenge=True, timeout=0.5) for _ in range(2))
    harness.play("live", 1, first.done)
    assert (first.result(0).reason, second.result(0).reason) == ("challenge_failed", "busy")
    assert get_prompts(harness)[-1].prompt is None


@pytest.mark.parametrize("fault", ["loss", "reload", "corrupt", "shutdown"])
def test_a_fault_ends_a_challenge_at_once(harness, load_analyzer, fault):
    future = harness.submit_request(challenge=True)
    harness.play("live", 0.3)
    if fault == "reload":
        harness.worker.set_models(Models({"door": load_analyzer()}, {}))
    elif fault == "shutdown":
        harness.worker.shut_down()
    harness.reader.loss_count += fault == "loss"
    harness.play("corrupt" if fault == "corrupt" else "live", 0.1, future.done)
    assert future.result(0).verdict == "unknown" and get_prompts(harness)[-1].prompt is None


def test_a_challenge_without_landmarks_is_an_error(load_analyzer, scenes, caplog):
    harness = CameraHarness(load_analyzer(False, detector="cascade"), scenes)
    assert harness.ask("live", challenge=True).reason == "error"
    assert "YuNet" in caplog.text
