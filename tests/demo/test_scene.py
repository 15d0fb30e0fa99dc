import numpy as np
import pytest

from edged.demo import scene
from edged.demo.person import REACTION_SECONDS, TARGET_YAWS, TURN_SECONDS, SimulatedPerson
from edged.face.challenge import ChallengeRules
from edged.face.detector import find_faces, open_detector, redetect_face
from edged.face.pose import measure_yaw


@pytest.mark.parametrize(
    "render_still", [scene.render_empty_still, scene.render_live_still, scene.render_tablet_still]
)
def test_stills_are_qhd_colour_frames(render_still):
    frame = render_still()
    assert (frame.shape, frame.dtype, frame.flags.c_contiguous) == ((540, 960, 3), np.uint8, True)
    assert np.ptp(frame, axis=2).mean() > 10


def test_camera_noise_is_deterministic_and_never_repeats_a_frame():
    image = scene.render_empty_still()
    frames = [scene.add_camera_noise(image, index / 30, sway=0) for index in range(30)]
    assert len({frame.tobytes() for frame in frames}) == 30
    assert np.array_equal(frames[3], scene.add_camera_noise(image, 0.1, sway=0))
    assert np.std(frames[0] - image.astype(float)) == pytest.approx(scene.NOISE, rel=0.1)


def test_the_person_turns_after_the_reaction_time():
    person = SimulatedPerson()
    previous_yaw = 0.0
    for seconds, direction in enumerate(["left", "center", "right"]):
        person.follow_prompt(direction, seconds)
        assert person.get_yaw(seconds + REACTION_SECONDS) == pytest.approx(previous_yaw)
        previous_yaw = person.get_yaw(seconds + REACTION_SECONDS + TURN_SECONDS)
        assert previous_yaw == pytest.approx(TARGET_YAWS[direction])


@pytest.mark.parametrize("seconds", [0.0, 0.7, 1.6, 2.3])
def test_the_turned_head_exceeds_the_threshold_of_the_challenge(weights, seconds):
    detector, yaws = open_detector("yunet", weights), {}
    for direction, degrees in TARGET_YAWS.items():
        frame = scene.render_frame("live", seconds, yaw=degrees)
        face = redetect_face(detector, frame, find_faces(detector, frame)[0].box, is_precise=True)
        yaws[direction] = measure_yaw(face.landmarks)
    threshold = ChallengeRules().turn_threshold
    assert min(yaws["left"] - yaws["center"], yaws["center"] - yaws["right"]) > threshold
