"""The real service, history and web server in the test's process, on a simulated camera."""

import contextlib
import functools
import socket
from urllib.parse import urlsplit

import httpx

from edged.adapters.history.writer import History
from edged.adapters.snapshots import SnapshotStore
from edged.adapters.web.links import load_tokens
from edged.adapters.web.server import WebServer
from edged.config import load_config
from edged.doctor.finding import Finding
from edged.overrides import apply_overrides
from edged.service.registry import Service
from tests import requirements
from tests.adapters.web.camera import SimulatedCamera
from tests.broker import WAIT_TIMEOUT, wait_until
from tests.harness import create_key_file

CONFIG = """\
# The installer's own comment.
key_file = "key"
state_directory = "state"
weights = "{weights}"
{top}
[[camera]]
name = "door"
source = "{source}"  # Another one.
[snapshots]
folder = "snapshots"
[view]
port = 0
{view}
"""
FINDINGS = [("clock", Finding("ok", "synchronised")), ("key", Finding("warn", "<b>weak", "Renew"))]


class ApiClient(httpx.Client):
    """Sends `token` with each request. Paths without a leading slash start at /api/v1/."""

    def __init__(self, url, token, **options):
        headers = {"Authorization": f"Bearer {token}".encode()} if token else {}
        super().__init__(headers=headers, timeout=WAIT_TIMEOUT, trust_env=False, **options)
        self.url = url.rstrip("/")

    def build_request(self, method, url, **options):
        path = url if url.startswith("/") else f"/api/v1/{url}"
        return super().build_request(method, self.url + path, **options)

    def get_json(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()


class Console:
    def __init__(self, directory, camera, service, history, server):
        self.directory, self.camera, self.service = directory, camera, service
        self.history, self.url = history, server.url
        self.address = "127.0.0.1", urlsplit(server.url).port
        self.tokens = load_tokens(service.config.view, directory / "state")
        self.api = ApiClient(self.url, self.tokens.console)

    def create_client(self, token=None, **options):
        return ApiClient(self.url, token, **options)

    def connect(self):
        return socket.create_connection(self.address, WAIT_TIMEOUT)

    def wait_for_preview(self, **fields):
        def get_matching_preview():
            preview = self.api.get_json("cameras/door/preview")
            return preview if fields.items() <= preview.items() else None

        return wait_until(get_matching_preview, f"a preview with {fields}")


@contextlib.contextmanager
def run_console(directory, top="", view="", camera=None):
    with contextlib.ExitStack() as stack:
        camera = camera or stack.enter_context(SimulatedCamera())
        weights, config_file = requirements.require_shared_path("models"), directory / "edged.toml"
        config_file.write_text(
            CONFIG.format(weights=weights, source=camera.url, top=top, view=view)
        )
        create_key_file(directory)
        read_config = functools.partial(load_config, config_file)
        service = Service(lambda: apply_overrides(read_config()))
        history = stack.enter_context(contextlib.closing(History(service.config)))
        stack.callback(service.stop)
        service.dispatcher.add_output("history", history, is_journal=True)
        snapshots = SnapshotStore(service.config.snapshots)
        snapshots.subscribe(service.dispatcher)
        server = WebServer(service, history, snapshots, lambda: FINDINGS, read_config)
        stack.callback(server.close)
        service.start()
        console = Console(directory, camera, service, history, server)
        stack.callback(console.api.close)
        yield console
