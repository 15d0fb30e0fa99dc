import json
import subprocess
import sys

import cv2
import onnx
import PIL.Image
import pytest

from edged.demo import scene
from edged.inference.card import FORMAT, FORMAT_KEY
from edged.inference.model import STARTER_PATH
from tests.command import get_error_line, run_edged
from tests.images import get_live_still, read_burst, write_video


@pytest.fixture
def photo(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), get_live_still())
    return tmp_path / "photo.png"


def parse_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_real_recordings_and_the_exit_status(weights, sample):
    live = sorted(sample.glob("cam[01][05]/live/*"))
    assert run_edged("check", *live).exit_code == 0
    result = run_edged("check", "--json", *live, *sorted(sample.glob("cam*/spoof/*")))
    assert result.exit_code == 1
    assert [line["verdict"] for line in parse_lines(result)] == ["live"] * 2 + ["spoof"] * 3
    assert {line["frames"] for line in parse_lines(result)} == {30}


@pytest.mark.parametrize(
    ("live_count", "attack_count", "expected"),
    [(20, 90, ("spoof", True)), (30, 12, ("live", True)), (0, 30, ("spoof", False))],
)
def test_a_clip_gets_the_verdict_that_held_longest(
    weights, sample, tmp_path, live_count, attack_count, expected
):
    frames = read_burst(sample, "cam10", "live")[:live_count]
    frames += (read_burst(sample, "cam10", "spoof") * 3)[:attack_count]
    (line,) = parse_lines(run_edged("check", "--json", write_video(tmp_path / "both.avi", frames)))
    assert (line["verdict"], line["ever_live"]) == expected
    assert (line["frames"], line["assurance"]) == (live_count + attack_count, "passive")


def test_a_still_is_judged_on_its_one_frame_and_named_as_given(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("porch.jpg", scene.render_empty_still())
    face, porch = parse_lines(run_edged("check", "--json", f"./{photo.name}", "porch.jpg"))
    assert (face["file"], face["frames"], len(face["faces"])) == ("./photo.png", 1, 1)
    assert 0 <= face["score"] <= 1
    assert (porch["verdict"], porch["reason"], porch["score"]) == ("unknown", "no_face", None)


def test_an_image_is_recognised_without_a_suffix(photo, tmp_path):
    (tmp_path / "download").write_bytes(photo.read_bytes())
    named, nameless = parse_lines(run_edged("check", "--json", photo, tmp_path / "download"))
    assert nameless | {"file": ""} == named | {"file": ""}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.jpg", "No such file"),
        ("empty.jpg", "empty"),
        ("empty.mp4", "empty"),
        ("cut.png", "damaged"),
        ("text.jpg", "not a JPEG"),
        ("text.mp4", "not an image or a video"),
        ("huge.png", "megapixels"),
        ("directory", "no images"),
    ],
)
def test_a_bad_file_gets_one_line_and_does_not_stop_the_others(photo, tmp_path, name, cause):
    bad = tmp_path / name
    match bad.stem:
        case "empty" | "text":
            bad.write_text("words" * (bad.stem == "text"))
        case "cut":
            bad.write_bytes(photo.read_bytes()[:9000])
        case "huge":
            PIL.Image.new("1", (9000, 9000)).save(bad)
        case "directory":
            bad.mkdir()
    assert cause in get_error_line("check", bad, photo)
    failed, judged = parse_lines(run_edged("check", "--json", bad, photo))
    assert (failed["verdict"], failed["reason"], judged["frames"]) == ("unknown", "error", 1)


def test_an_invalid_model_is_refused(photo, tmp_path):
    assert "No such file" in get_error_line("check", "--model", tmp_path / "none.onnx", photo)
    assert "not an edged model" in get_error_line("check", "--model", photo, photo)
    (tmp_path / "cut.onnx").write_bytes(STARTER_PATH.read_bytes()[:-999])
    assert "not an edged model" in get_error_line("check", "--model", tmp_path / "cut.onnx", photo)


def test_a_model_of_a_newer_format_asks_for_an_upgrade(photo, tmp_path):
    model = onnx.load(STARTER_PATH)
    onnx.helper.set_model_props(model, {FORMAT_KEY: str(FORMAT + 1)})
    onnx.save(model, tmp_path / "new.onnx")
    assert "upgrade edged" in get_error_line("check", "--model", tmp_path / "new.onnx", photo)


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from edged.cli import main; main(['--help'], standalone_mode=False);"
        "sys.exit(bool({'numpy', 'cv2', 'numba', 'sklearn'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
