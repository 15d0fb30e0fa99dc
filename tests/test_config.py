import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config import Broker, Camera, Config, load_config, override_fields, validate_name
from edged.errors import EdgedError
from tests.requirements import ROOT

EXAMPLE = (ROOT / "deploy/edged.toml").read_text()
CAMERA = '[[camera]]\nsource = "0"\n'


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "edged.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "edged.toml")

    return load_text


def test_example_loads_with_every_line_uncommented(load_text):
    assert load_text(EXAMPLE).cameras == (Camera("picamera"),)
    text = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", EXAMPLE).replace("mqtt://", "mqtts://")
    config = load_text(text)
    assert config.view and config.snapshots and config.home_assistant and config.scanners


def test_every_key_is_documented():
    def iter_keys(kind):
        for field in getattr(kind, "fields", ()):
            yield field.encode_name
            yield from iter_keys(field.type)
        for inner in [*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", 0)])]:
            yield from iter_keys(inner)

    page = (ROOT / "docs/configuration.md").read_text()
    names = set(iter_keys(msgspec.inspect.type_info(Config)))
    assert "share_crop" in names
    assert [name for name in names if not re.search(rf"`\[*{name}\]*`", page)] == []


def test_bom_and_crlf_are_accepted(load_text):
    assert load_text(b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode()) == load_text(EXAMPLE)


def test_relative_paths_resolve_against_the_config_directory(load_text, tmp_path):
    (tmp_path / "дверь 1.mp4").touch()
    config = load_text('model = "my model.onnx"\n[[camera]]\nsource = "дверь 1.mp4"')
    assert config.model == tmp_path / "my model.onnx"
    assert config.cameras[0].source == str(tmp_path / "дверь 1.mp4")


@pytest.mark.parametrize("source", ["0", "picamera", "argus"])
def test_file_in_the_config_directory_does_not_shadow_a_camera(load_text, tmp_path, source):
    (tmp_path / source).mkdir()
    assert load_text(f'[[camera]]\nsource = "{source}"').cameras[0].source == source


def test_systemd_credential_takes_precedence(load_text, tmp_path, monkeypatch):
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/password").write_text("from systemd\n")
    (tmp_path / "password").write_text("from the file\n")
    text = '[broker]\nusername = "front"\npassword_file = "password"'
    assert load_text(text).broker.read_credentials() == ("front", "from the file")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "credentials"))
    assert load_text(text).broker.read_credentials() == ("front", "from systemd")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('keyfile = "key"', "unknown field `keyfile`"),
        (CAMERA + 'weights = "w"', r"unknown field `weights` - at `camera\[0\]`"),
        ('[camera]\nsource = "0"', "Expected `array`"),
        ("[[camera]]", "missing required field `source`"),
        (CAMERA * 2, "two cameras or scanners are named door"),
        (CAMERA + 'name = "a/b"', "is not a valid name"),
        (CAMERA + "rotate = 45", "rotate"),
        (CAMERA + "zone = [0.5, 0, 0.6, 1]", "inside the picture"),
        (CAMERA + "zone = [nan, 0, 0.6, 1]", "zone"),
        ('[broker]\nurl = "http://u:hunter2@host"', "must be mqtt://"),
        ('[broker]\nurl = "mqtt://u:hunter2/x@host"', "must be mqtt://"),
        ('[broker]\nurl = "mqtt://host:99999"', "must be mqtt://"),
        ('[broker]\npassword = "hunter2"', "unknown field `password`"),
        ('[broker]\nca_file = "ca.pem"', "need an mqtts://"),
        ('[broker]\npassword_file = "p"', "needs a username"),
        ('[home_assistant]\nprefix = "a/#"', "prefix"),
        ('model =\u00a0"hunter2"', "line 1, column 8.*NO-BREAK SPACE"),
        ("model = \u201cm.onnx\u201d", "LEFT DOUBLE QUOTATION MARK"),
        ('[view]\ncert_file = "c.pem"', "both cert_file and cert_key_file"),
        ("model = 3", "Expected a path"),
        ("model = ", "line 1|end of document"),
        ("a = " + "[" * 5000, "edged.toml"),
        (CAMERA.encode("utf-16"), "save it as UTF-8"),
        ("#" * 2_000_000, "larger than 1 MB"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_invalid_config_error_names_the_cause(load_text, text, cause):
    with pytest.raises(EdgedError, match=cause) as caught:
        load_text(text)
    assert "hunter2" not in str(caught.value)


def test_repr_omits_passwords():
    camera = Camera("rtsp://admin:hunter2@camera/stream")
    config = Config(broker=Broker("mqtts://me:hunter2%21@[::1]"), cameras=(camera,))
    assert "hunter2" not in repr(config)
    assert config.broker.read_credentials() == ("me", "hunter2!")
    assert str(config.broker.address) == "[::1]:8883"


def test_overrides_are_validated():
    assert override_fields(Config(model=Path("a")), model=None).model == Path("a")
    with pytest.raises(EdgedError, match="not a valid name"):
        override_fields(Camera("0"), name="#")


@given(st.text() | st.text("ab-_/+#\n$. ", max_size=4))
def test_valid_name_is_one_ascii_topic_level(name):
    try:
        validate_name(name)
    except EdgedError:
        return
    assert name.isascii() and name.replace("-", "").replace("_", "").isalnum()


def test_state_directory_precedence(load_text, tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/edged:/var/lib/other")
    assert load_text('state_directory = "s"').get_history_path() == tmp_path / "s/history.db"
    assert load_text("").get_state_directory() == Path("/var/lib/edged")
    monkeypatch.delenv("STATE_DIRECTORY")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert load_text("").get_state_directory() == tmp_path / "edged"
