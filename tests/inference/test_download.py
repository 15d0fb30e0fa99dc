import hashlib
import http.server
import threading

import pytest
from click.testing import CliRunner

from edged.cli import main
from edged.inference import download, weights
from tests import requirements

CONTENT = bytes(range(256)) * 1000


class PublisherHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        behaviour = self.path.split("/")[1]
        self.server.requested_paths.append(self.path)
        if behaviour == "gone":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"good": CONTENT, "cut": CONTENT[:999], "other": CONTENT[::-1]}[behaviour])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    """A local server in place of the publishers, with one file in `download.ALL_FILES`."""
    with http.server.HTTPServer(("127.0.0.1", 0), PublisherHandler) as server:
        server.requested_paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        digests = (hashlib.sha256(CONTENT).hexdigest(),)
        file = download.WeightsFile("net.onnx", f"{server.url}/good", digests)
        monkeypatch.setattr(download, "ALL_FILES", (file,))
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def run_fetch(*options):
    return CliRunner().invoke(main, ["models", "fetch", *options])


def read_installed_files():
    return {path.name: path.read_bytes() for path in weights.get_weights_directory().iterdir()}


def test_downloads_once(server):
    assert run_fetch().exit_code == 0
    assert "already there" in run_fetch().output
    assert read_installed_files() == {"net.onnx": CONTENT}
    assert server.requested_paths == ["/good/net.onnx"]


def test_replaces_a_damaged_file(server):
    (weights.get_weights_directory() / "net.onnx").write_bytes(CONTENT[:10])
    assert run_fetch().exit_code == 0
    assert read_installed_files() == {"net.onnx": CONTENT}


@pytest.mark.parametrize(
    ("behaviour", "cause"), [("gone", "HTTP 404"), ("cut", "cannot download"), ("other", "SHA-256")]
)
def test_a_failed_download_changes_nothing(server, behaviour, cause):
    (weights.get_weights_directory() / "net.onnx").write_bytes(b"earlier")
    result = run_fetch("--from", f"{server.url.replace('//', '//me:hunter2@')}/{behaviour}/")
    assert result.exit_code == 2
    [line] = result.output.splitlines()
    assert cause in line
    assert "hunter2" not in line
    assert read_installed_files() == {"net.onnx": b"earlier"}


def test_each_reachable_file_is_installed_when_another_fails(server, monkeypatch):
    (reachable,) = download.ALL_FILES
    missing = reachable._replace(name="missing.onnx", base_url=f"{server.url}/gone")
    monkeypatch.setattr(download, "ALL_FILES", (missing, reachable))
    result = run_fetch()
    assert result.exit_code == 2
    assert "missing.onnx" in result.stderr and "HTTP 404" in result.stderr
    assert read_installed_files() == {"net.onnx": CONTENT}


def test_the_encoder_is_copied_from_a_mirror(encoder_directory):
    run_fetch("--from", str(encoder_directory))
    assert download.is_intact(download.ENCODER_FILE, weights.get_weights_directory())


def test_a_checkpoint_with_another_digest_is_rejected(monkeypatch, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(CONTENT)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, **__: tmp_path / "model.safetensors"
    )
    (result,) = download.fetch_weights([download.ENCODER_FILE], weights.get_weights_directory())
    assert (result.status, "wrong SHA-256" in result.error) == ("failed", True)
    assert read_installed_files() == {}


def test_a_mirror_without_the_encoder_installs_the_other_files():
    result = run_fetch("--from", str(requirements.require_shared_path("models")))
    assert (result.exit_code, "calibration needs" in result.stdout) == (0, True)
    assert set(read_installed_files()) == {
        weights.YUNET,
        weights.SILENT_FACE_V2,
        weights.SILENT_FACE_V1SE,
    }


def test_a_directory_without_the_weights(tmp_path):
    result = run_fetch("--from", str(tmp_path))
    assert result.exit_code == 2
    assert weights.YUNET in result.output


def test_the_default_directory_is_the_users(monkeypatch, tmp_path):
    monkeypatch.delenv("EDGED_MODELS")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert weights.get_weights_directory().is_relative_to(tmp_path)
