"""The daemon as a child process, and a door whose verdicts a test dictates."""

import contextlib
import itertools
import json
import math
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

import jsonschema

from edged.adapters.mqtt.adapter import MqttAdapter
from edged.cli import ENVIRONMENT
from edged.client import Client
from edged.config import Broker, Config
from edged.protocol.messages import Request, decode_json_request
from edged.protocol.signing import read_key
from edged.protocol.verdict import Box, FaceVerdict, Reason, Verdict
from edged.service.dispatcher import Dispatcher
from edged.service.reports import ModelInfo
from edged.service.statistics import WorkCounters
from edged.service.worker import Worker, WorkerContext
from tests import requirements
from tests.broker import WAIT_TIMEOUT, Mosquitto, wait_until

EDGED_COMMAND = [sys.executable, "-m", "edged"]


class FakeClock:
    """A `Clock` that moves only in `advance`. `unix_offset` sets its wall clock."""

    def __init__(self):
        self.seconds, self.unix_offset = 1000.0, 1.8e9

    def monotonic(self):
        return self.seconds

    def time(self):
        return self.seconds + self.unix_offset

    def advance(self, seconds):
        self.seconds += seconds


def run_edged_process(*arguments):
    """Run a command in a child process until it exits."""
    command = [*EDGED_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * WAIT_TIMEOUT)


def run_expecting_error(*arguments):
    """Return the one line with which a command rejects bad input."""
    result = run_edged_process(*arguments)
    assert result.returncode == 2, result.stderr
    [line] = result.stderr.splitlines()
    return line


def validate_payload(payload, leaf="verdict"):
    """Validate against the published schema, which must also name every field."""
    schema = json.loads((requirements.ROOT / "docs/mqtt.schema.json").read_text())
    jsonschema.Draft202012Validator(schema | {"$ref": f"#/$defs/{leaf}"}).validate(payload)
    assert payload.keys() <= schema["$defs"][leaf]["properties"].keys()


def get_sample_recordings(sample, camera="cam05"):
    """Return the directories of a sample camera's live and spoof recordings."""
    return [next((sample / camera / kind).iterdir()) for kind in ("live", "spoof")]


def create_key_file(directory, name="key"):
    path = directory / name
    path.write_text(secrets.token_hex(32) + "\n")
    return path


class Daemon:
    """`with Daemon(...)` runs `edged run` on a config.

    With `recordings` (a live and a spoof one) it has a scripted camera for each of `cameras`, a
    mapping from name to initial state; see tests/fake_hardware.py. `top`, `broker` and `camera` are
    further lines for those parts of the config, and `tables` go at its end. With `calibrated`, any
    model counts as calibrated; without it, the model's own validation and binding decide.
    """

    def __init__(
        self,
        directory,
        url,
        recordings=None,
        cameras=None,
        top="",
        broker="",
        camera="",
        tables="",
        calibrated=True,
    ):
        self.url, self.key_file = url, create_key_file(directory)
        self.config, self.log_file = directory / "edged.toml", directory / "edged.log"
        cameras = cameras or ({"door": "live"} if recordings else {})
        lines = ['key_file = "key"', top, "[broker]", f'url = "{url}"', broker]
        for name in cameras:
            lines += ["[[camera]]", f'name = "{name}"', f'source = "/dev/fake/{name}"', camera]
        self.config.write_text("\n".join([*lines, tables]))
        scripted_command = [sys.executable, "-m", "tests.fake_hardware", *(recordings or ())]
        program = scripted_command if recordings else EDGED_COMMAND
        self.command = [*program, "run", "--config", self.config]
        self.environment = {"STATE_DIRECTORY": str(directory / "state")}
        if recordings:
            states = " ".join(f"{name}={state}" for name, state in cameras.items())
            self.environment |= ENVIRONMENT | {"CAMERAS": states, "CALIBRATED": f"{calibrated:d}"}
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log)

    def start(self, log_path=None):
        with (log_path or self.log_file).open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=requirements.ROOT,
                env=os.environ | self.environment,
            )

    def kill(self):
        if self.process and not self.process.stdout.closed:
            self.process.kill()
            self.process.communicate()

    def stop(self, signal_number):
        self.process.send_signal(signal_number)
        return self.process.wait(WAIT_TIMEOUT)

    def send_command(self, *words):
        """Send a command to the scripted hardware, and wait until it is in effect."""
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == b"done\n", self.log

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log.count(text) >= count, f"{text!r} in the log")

    @property
    def client(self):
        return Client(self.url, self.key_file)


@contextlib.contextmanager
def run_scripted_daemon(directory, *, start=True, **options):
    """Yield a `Daemon` on the sample's recordings, with a `broker` and a `subscriber`."""
    recordings = get_sample_recordings(requirements.require_shared_path("data/sample"))
    with Mosquitto(directory) as broker:
        daemon = Daemon(directory, broker.url, recordings, **options)
        daemon.environment["EDGED_MODELS"] = str(requirements.require_shared_path("models"))
        daemon.broker, daemon.subscriber = broker, broker.subscribe()
        with contextlib.ExitStack() as stack:
            stack.callback(daemon.__exit__)
            if start:
                daemon.start()
            yield daemon


@contextlib.contextmanager
def open_notify_socket(daemon, abstract=False):
    """Listen in the role of systemd. Yields the daemon's messages, each as a list of lines."""
    with (
        tempfile.TemporaryDirectory() as directory,  # A socket's path must be short.
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        listener.bind("\0" * abstract + f"{directory}/notify")
        listener.settimeout(WAIT_TIMEOUT)
        daemon.environment["NOTIFY_SOCKET"] = "@" * abstract + f"{directory}/notify"
        yield (listener.recv(4096).decode().splitlines() for _ in itertools.count())


def wait_for_next_verdict(subscriber, name="door", **fields):
    """Wait for a verdict with these fields on a frame that is captured after this call."""
    start_time = time.time()

    def get_new_verdicts():
        return [v for v in subscriber.get_verdicts(name, **fields) if v["time"] > start_time]

    return wait_until(get_new_verdicts, f"a new verdict of {name} with {fields}")[0]


def create_face_verdict(state, track=1):
    reason = Reason("collecting" if state == "unknown" else state)
    score = {"live": 0.97, "spoof": 0.02, "unknown": None}[state]
    face = FaceVerdict(track, Box(200, 120, 160, 160), score, state, reason)
    return Verdict(state, reason, score, 9, (face,))


class FakeDoor(Worker):
    """The real worker base and MQTT adapter, without a camera or a thread.

    It answers each request at once with `answer`, unless that is None. `requests` lists each as
    a pair of the `Request` and its `PendingRequest`.
    """

    health = "ok"

    def __init__(self, url, key_path, name="door", calibrated=True, **config):
        self.dispatcher = Dispatcher()
        key = read_key(key_path) if key_path else None
        super().__init__(name, key, WorkerContext(self.dispatcher))
        self.answer, self.requests = create_face_verdict("live"), []
        self.model = SimpleNamespace(id="0123456789ab", calibrated=calibrated)
        config = Config(broker=Broker(url) if isinstance(url, str) else url, **config)
        self.adapter = MqttAdapter(self, config, is_camera=True)
        self.connection = self.adapter.connection
        self.dispatcher.add_output("mqtt", self.adapter)

    def __enter__(self):
        self.connection.start()
        wait_until(lambda: self._connection_count, "the door to connect")
        self.run_iteration()
        return self

    def __exit__(self, *_):
        self.dispatcher.close()
        self.adapter.close()

    def send_verdict(self, verdict, pending=None, age=0.0):
        """Publish `verdict` on a frame that is `age` seconds old."""
        self._publish_verdict(verdict, time.monotonic() - age, pending, b"a JPEG")

    def wake(self):
        for pending in self._requests.pending:
            self._requests.remove_request(pending)
            self.requests.append((pending.request, pending))
            if self.answer and not (self.model.calibrated or pending.request.challenge):
                self._refuse_request(pending, Reason.NOT_CALIBRATED)
            elif self.answer:
                self.send_verdict(self.answer, pending)

    def _get_model_info(self):
        return ModelInfo(self.model.id, self.model.calibrated)

    def _get_work_counters(self):
        return WorkCounters(0, 0, {})

    def _decode_request(self, payload):
        return decode_json_request(payload, Request)

    def _process_input(self):
        return math.inf

    def _do_nothing(self, *_):
        pass

    _get_model_summary = _apply_models = _publish_final_reports = _do_nothing
    _open_input = _close_input = _do_nothing
