import stat

import pytest

from edged.config import load_config
from edged.errors import EdgedError
from edged.overrides import apply_overrides, get_overrides, restore_on_error, save_overrides


@pytest.fixture
def write_config(tmp_path):
    def write(camera="", source="rtsp://user:old@localhost/1", top=""):
        path = tmp_path / "edged.toml"
        path.write_text(
            f'state_directory = "state"\n{top}\n[[camera]]\nsource = "{source}"\n{camera}'
        )
        return load_config(path)

    return write


def get_camera(config):
    return apply_overrides(config).cameras[0]


def test_overrides_apply_and_can_clear_a_setting(write_config, tmp_path):
    config = write_config("zone = [0, 0, 0.5, 1]")
    assert apply_overrides(config) == config
    save_overrides(config, "door", {"rotate": 90, "zone": None})
    save_overrides(config, "door", {"model": str(tmp_path / "site.onnx")})
    camera = get_camera(config)
    assert (camera.rotate, camera.zone, camera.model) == (90, None, tmp_path / "site.onnx")
    assert stat.S_IMODE((tmp_path / "state/overrides.json").stat().st_mode) == 0o600


def test_a_later_edit_of_the_config_wins(write_config):
    save_overrides(write_config(), "door", {"rotate": 90, "flip": True, "model": "/site.onnx"})
    edited = write_config("rotate = 180", top='model = "other.onnx"')
    camera = get_camera(edited)
    assert (camera.rotate, camera.flip, camera.model) == (180, True, None)
    save_overrides(edited, "door", {"rotate": 270})
    assert get_camera(edited).rotate == 270


def test_overrides_belong_to_a_source_but_not_to_its_password(write_config):
    save_overrides(write_config(), "door", {"model": "/site.onnx"})
    assert get_camera(write_config(source="rtsp://user:new@localhost/1")).model
    assert get_camera(write_config(source="rtsp://user:old@localhost/2")).model is None


def test_a_failed_change_is_undone(write_config):
    config = write_config()
    save_overrides(config, "door", {"model": "/a.onnx"})
    save_overrides(config, "door", {"model": "/b.onnx"})
    with pytest.raises(EdgedError), restore_on_error(config):
        save_overrides(config, "door", {"model": "/c.onnx"})
        raise EdgedError("cannot load")
    override = get_overrides(config, "door")["model"]
    assert (override.value, override.previous) == ("/b.onnx", "/a.onnx")


@pytest.mark.parametrize(("old", "new"), [(": 90", ": 45"), ("{", ""), ("rotate", "source")])
def test_a_damaged_file_is_named(write_config, tmp_path, old, new):
    config, path = write_config(), tmp_path / "state/overrides.json"
    save_overrides(config, "door", {"rotate": 90})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(EdgedError, match=r"overrides\.json"):
        apply_overrides(config)
