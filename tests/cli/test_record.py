import json
import stat
import threading

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from edged.cli import main
from edged.datasets.directories import find_recordings, read_recording
from edged.datasets.recorder import drop_late_frames
from edged.errors import SourceError
from edged.face.detector import find_faces, open_detector
from tests.command import get_error_line, run_edged
from tests.images import render_clip, write_video


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.avi", render_clip("live", 10, 10), 10)


def get_labels(root):
    return [(r.camera, r.live, r.person, r.attack) for r in find_recordings(root)]


def test_recordings_are_private_and_labelled(clip, tmp_path):
    root = tmp_path / "new" / "recordings"
    options = "--source", clip, "--out", root, "--seconds", 1
    output = run_edged("record", "live", "--person", "Zoë_B", *options).stdout
    assert "10 usable frames" in output and "Come closer" in output
    assert "Person 2 of 3" in output and "Person 1" not in output
    for _ in range(2):
        run_edged("record", "spoof", "--attack", "Phone", *options)
    assert get_labels(root) == [("door", True, "zoë-b", ""), *2 * [("door", False, "", "phone")]]
    timestamps = [seconds for _, seconds, _ in read_recording(find_recordings(root)[0])]
    assert timestamps == pytest.approx(np.arange(10) / 10, abs=0.01)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))}
    assert modes == {0o700, 0o600}


def test_the_guided_flow_asks_until_it_has_three_people_and_three_attacks(tmp_path):
    clip = write_video(tmp_path / "a.avi", render_clip("live", 10, 10)[:1])
    arguments = ["record", "--source", str(clip), "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, arguments, input="a\nA\nb\nc\n\n\n\n")
    assert result.exit_code == 0 and "edged train" in result.stdout
    labels = [person or attack for _, _, person, attack in get_labels(tmp_path / "out")]
    assert labels == ["a", "a", "b", "c", "phone", "print", "screen"]


def test_frames_are_rotated_and_faces_outside_the_zone_are_blanked(weights, tmp_path):
    frame = render_clip("live", 10, 10)[0]
    write_video(tmp_path / "a.avi", [np.hstack([frame, frame])[::-1, ::-1].copy()])
    config, root = tmp_path / "edged.toml", tmp_path / "out"
    config.write_text('[[camera]]\nsource = "a.avi"\nrotate = 180\n')
    assert "other_face" in get_error_line("record", "live", "--config", config, "--out", root)
    assert not root.exists()
    config.write_text(config.read_text() + "zone = [0, 0, 0.5, 1]\n")
    run_edged("record", "live", "--config", config, "--out", root)
    (path,) = root.rglob("*.jpg")
    stored = cv2.imread(str(path))
    (face,) = find_faces(open_detector("yunet", weights), stored[:, :480].copy())
    x, y = round(face.box.x + face.box.width / 2), round(face.box.y + face.box.height / 2)
    kept, blanked = (stored[y - 16 : y + 16, c - 16 : c + 16, 1].std() for c in (x, x + 480))
    assert blanked < 2 < 10 < kept
    assert json.loads(path.with_name("camera.json").read_text()) == {"rotate": 180, "flip": False}


def test_a_slow_recorder_drops_frames_and_still_gets_the_cameras_error():
    is_busy, has_ended = threading.Event(), threading.Event()

    def read_frames():
        yield 0
        is_busy.wait()
        yield from range(1, 100)
        has_ended.set()
        raise SourceError("unplugged")

    frames = drop_late_frames(read_frames())
    assert next(frames) == 0
    is_busy.set()
    assert has_ended.wait(10) and next(frames) == 1
    with pytest.raises(SourceError, match="unplugged"):
        next(frames)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["live"], "--source"),
        (["live", "--source", "none.mp4"], "No such file"),
        (["live", "--source", "0", "--attack", "phone"], "goes with"),
        (["spoof", "--source", "0", "--attack", "../x"], "directory name"),
        (["live", "--source", "0", "--person", "a/b"], "directory name"),
        (["--source", "0", "--person", "a"], "record live"),
    ],
)
def test_invalid_arguments_are_reported(arguments, cause):
    assert cause in get_error_line("record", *arguments)
