import numpy as np
import pytest

from edged.config import Camera, Config
from edged.doctor.cameras import check_cameras
from tests.broker import find_free_port
from tests.capture.test_rtsp import camera  # noqa: F401 (a fixture)
from tests.images import read_burst, write_clip


def check_source(source, **settings):
    return list(check_cameras(Config(cameras=(Camera(str(source), **settings),))))


def test_network_camera(camera):  # noqa: F811
    [reachable] = check_source(camera.url)
    assert reachable.grade != "FAIL" and "320x180" in reachable.text
    [unreachable] = check_source(f"rtsp://admin:hunter2@127.0.0.1:{find_free_port()}/")
    assert unreachable.grade == "FAIL" and "hunter" not in str(reachable + unreachable)


@pytest.mark.parametrize(
    ("counterclockwise_degrees", "settings"),
    [(90, {}), (180, {}), (270, {}), (90, {"flip": True}), (0, {"rotate": 90})],
)
def test_rotated_camera_gets_the_value_that_corrects_it(
    counterclockwise_degrees, settings, tmp_path, sample, weights
):
    frames = read_burst(sample, "cam05", "live")[:7]
    write_clip(tmp_path / "clip", [np.rot90(f, counterclockwise_degrees // 90) for f in frames])
    _, warning = check_source(tmp_path / "clip", **settings)
    assert warning.grade == "warn" and f"`rotate = {counterclockwise_degrees}`" in warning.fix
    [finding] = check_source(tmp_path / "clip", **settings | {"rotate": counterclockwise_degrees})
    assert finding.grade == "ok"
