"""`edged init`. tests/provisioning/test_mosquitto.py runs its output on a real broker."""

import os
import re

import cv2
import numpy as np
import pytest

from edged.config import load_config, read_secret
from tests import requirements
from tests.command import get_error_line, run_edged


@pytest.fixture
def directory(tmp_path, write_board_files):
    requirements.require_program("mosquitto")
    return tmp_path / "site"


def run_init(directory, *options):
    result = run_edged("init", "--directory", directory, *options)
    assert result.exit_code == 0, result.output
    return result


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def append_text(path, text):
    path.write_text(path.read_text() + text)


def decode_terminal_qr_code(output):
    """Each character is two modules high, and is drawn light on a dark terminal."""
    rows = [line for line in output.splitlines() if re.fullmatch("[█▀▄ ]{20,}", line)]
    halves = ("█▀", "█▄")
    modules = np.array([[c in half for c in row] for row in rows for half in halves], np.uint8)
    image = np.pad(np.kron(modules[:-1], np.full((8, 8), 255, np.uint8)), 32, constant_values=255)
    return cv2.QRCodeDetector().detectAndDecode(image)[0]


def test_new_site_has_private_distinct_secrets_and_a_scannable_link(directory):
    result = run_init(directory, "--source", "front=0", "--source", "rtsp://a:b@camera/?x=1")
    config = load_config(directory / "edged.toml")
    assert [(camera.name, camera.spec) for camera in config.cameras] == [
        ("front", "0"),
        ("door", "rtsp://a:b@camera/?x=1"),
    ]
    key_paths = [camera.key_file for camera in config.cameras]
    secret_paths = [*key_paths, config.view.token_file, config.broker.password_file]
    assert len(set(map(read_secret, secret_paths))) == 4 and config.key_file is None
    world_readable = [path.name for path in read_files(directory) if path.stat().st_mode & 0o007]
    assert world_readable == ["edged.conf"]
    link = decode_terminal_qr_code(result.stdout)
    assert re.fullmatch(rf"https://.+:8080/\?token={read_secret(config.view.token_file)}", link)
    assert link in result.stdout and link in run_init(directory, "--link").stdout


def test_second_run_changes_nothing(directory):
    assert "no camera found" in run_init(directory).stderr
    files = read_files(directory)
    assert "Nothing to change" in run_init(directory, "--source", "/dev/video0").stdout
    assert read_files(directory) == files


def test_adding_a_camera_keeps_the_users_edits_and_all_secrets(directory):
    run_init(directory, "--source", "front=0")
    additions = {
        "edged.toml": "\n# The porch light is on a timer.\n[snapshots]\nfolder = 'pictures'\n",
        "mosquitto/edged.acl": "user zigbee\ntopic readwrite zigbee2mqtt/#\n",
        "mosquitto/edged.passwd": "zigbee:$6$salt$hash\n",
        "mosquitto/conf.d/edged.conf": "log_type all\n",
        "controllers/front/allowed.txt": "0042\n",
    }
    for name, text in additions.items():
        append_text(directory / name, text)
    files = read_files(directory)
    run_init(directory, "--source", "back=1")
    changed = {path.name for path, content in files.items() if path.read_bytes() != content}
    assert changed == {"edged.toml", "edged.acl", "edged.passwd"}
    assert all(text in (directory / name).read_text() for name, text in additions.items())
    assert "user controller-back" in (directory / "mosquitto/edged.acl").read_text()
    assert [c.name for c in load_config(directory / "edged.toml").cameras] == ["front", "back"]


def test_deleting_a_password_file_rotates_only_that_password(directory):
    run_init(directory)
    hashes_path = directory / "mosquitto/edged.passwd"
    old_entries = set(hashes_path.read_text().splitlines())
    (directory / "passwords/frigate").unlink()
    run_init(directory)
    [new_entry] = set(hashes_path.read_text().splitlines()) - old_entries
    assert new_entry.startswith("frigate:$")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_config_with_a_shared_key_and_no_console_is_unchanged(directory, encoding):
    directory.mkdir()
    (directory / "key").write_text("k" * 32)
    text = 'key_file = "key"\r\n[[camera]]\r\nsource = 0\r\n[[camera]]\r\nname = "b"\r\nsource = 1'
    (directory / "edged.toml").write_bytes(text.encode(encoding))
    result = run_init(directory)
    assert (directory / "edged.toml").read_bytes() == text.encode(encoding)
    assert "share one key" in result.stderr and "--console" in result.stdout
    assert not (directory / "mosquitto").exists()
    assert "?token=" in run_init(directory, "--console").stdout


def test_existing_broker_is_used_and_its_password_leaves_the_url(directory):
    result = run_init(directory, "--broker", "mqtt://door:p%40ss@broker.lan:1884")
    broker = load_config(directory / "edged.toml").broker
    assert (broker.url, broker.read_credentials()) == ("mqtt://broker.lan:1884", ("door", "p@ss"))
    assert "p@ss" not in result.output and not (directory / "mosquitto").exists()
    assert "user door\n" in (directory / "mosquitto.acl").read_text()
    run_init(directory, "--broker", "mqtt://other.lan")
    assert load_config(directory / "edged.toml").broker.read_credentials() == (None, None)


def test_mosquitto_that_the_user_configured_is_unchanged(directory, tmp_path):
    settings_path = tmp_path / "mosquitto/conf.d/edged.conf"
    settings_path.parent.mkdir(parents=True)
    settings_path.write_text("listener 1883\npassword_file /etc/mosquitto/passwd\n")
    files = read_files(tmp_path / "mosquitto")
    result = run_init(directory, "--mosquitto-directory", tmp_path / "mosquitto")
    assert "already configures Mosquitto" in result.stderr
    assert read_files(tmp_path / "mosquitto") == files


def test_service_can_traverse_the_directories_under_a_strict_umask(directory):
    previous_umask = os.umask(0o077)
    try:
        run_init(directory)
    finally:
        os.umask(previous_umask)
    assert {path.stat().st_mode & 0o777 for path in directory.rglob("*/")} == {0o755}


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (["--source", "a b=1"], "'a b'"),
        (["--source", "front=1"], "another source"),
        (["--source", "absent.mp4"], "absent.mp4"),
        (["--source", "back="], "neither a camera"),
        (["--broker", "http://user:hunter2@host"], "mqtt://"),
    ],
)
def test_bad_input_changes_nothing(directory, options, expected_text):
    run_init(directory, "--source", "front=0")
    files = read_files(directory)
    line = get_error_line("init", "--directory", directory, *options)
    assert expected_text in line and "hunter2" not in line
    assert read_files(directory) == files
