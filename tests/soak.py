"""The harness of scripts/soak.py: a calibrated daemon, its cameras' true states, and an audit."""

import bisect
import collections
import contextlib
import json
import resource
import secrets
import signal
import subprocess
import threading
import time
import urllib.request
from typing import NamedTuple

import onnx

from edged.client import verify_signature
from edged.demo.scene import render_frame
from edged.inference.card import CARD_KEY
from edged.protocol.signing import read_key
from tests import requirements
from tests.broker import Mosquitto, find_free_port, wait_until, write_password_file
from tests.harness import Daemon, run_edged_process
from tests.images import write_clip

FPS, WIDTH, FRAME_COUNT = 8, 640, 20
CLOCK_JUMP = 3600
YAW_SCENES = {"right2": -34, "right1": -17, "live": 0, "left1": 17, "left2": 34}
"""In the order of a head turn, with degrees to the person's own left."""
LIVE_STATES = {*YAW_SCENES, "resized"}
WITHDRAWAL_SECONDS = collections.defaultdict(lambda: 0.3, frozen=1.0, compressed=1.0)
"""For how long after the live face has left a `live` is still allowed, by the camera's state."""


def write_scenes(directory):
    """Write the recordings of the scripted cameras, on the scene of `tests.images.write_site`."""

    def write_scene(path, subject, yaw=0):
        times = [index / FPS for index in range(FRAME_COUNT)]
        write_clip(path, [render_frame(subject, t, person=1, yaw=yaw, width=WIDTH) for t in times])

    write_scene(directory / "live", "live")
    write_scene(directory / "spoof", "tablet")
    write_scene(directory / "scenes/print", "print")
    for name, yaw in YAW_SCENES.items():
        if yaw:
            write_scene(directory / "scenes" / name, "live", yaw)
    options = f"-v error -r {FPS} -loop 1 -i live/0.jpg -frames:v 60 -c:v libx264 -pix_fmt yuv420p"
    options += " -b:v 170k -maxrate 170k -bufsize 170k -g 10 scenes/compressed.mp4"
    subprocess.run(
        [requirements.require_program("ffmpeg"), *options.split()], cwd=directory, check=True
    )


def bind_model(model_path, camera_names):
    """Return the graph of a one-camera site model, bound to each of these identical cameras."""
    graph = onnx.load(model_path)
    [entry] = [entry for entry in graph.metadata_props if entry.key == CARD_KEY]
    card = json.loads(entry.value)
    card["site"]["cameras"] = [card["site"]["cameras"][0] | {"name": name} for name in camera_names]
    entry.value = json.dumps(card)
    return graph


class SentRequest(NamedTuple):
    """`may_pass` is False for a challenge whose prompts are ignored."""

    time: float
    is_challenge: bool
    may_pass: bool


class SoakRig:
    """Thread-safe. All times are on this process's wall clock."""

    def __init__(self, stack, directory, scenes, model_path, camera_count):
        self.names = [f"door{index}" for index in range(camera_count)]
        self.graph, self.model_path = bind_model(model_path, self.names), directory / "site.onnx"
        onnx.save(self.graph, self.model_path)
        self.password_path, self.port = directory / "passwd", find_free_port()
        passwords = write_password_file(self.password_path, door="pw", soak="pw")
        self.broker = stack.enter_context(Mosquitto(directory, passwords))
        self.subscriber = self.broker.subscribe("edged/#", login=("soak", "pw"))
        self.daemon = Daemon(
            directory,
            self.broker.url.replace("//", "//door:pw@"),
            [scenes / "live", scenes / "spoof"],
            dict.fromkeys(self.names, "live"),
            top='model = "site.onnx"\nstate_directory = "state"',
            tables=f'[view]\nport = {self.port}\ntoken_file = "key"\n[home_assistant]\n'
            '[snapshots]\nfolder = "snapshots"\nmax_megabytes = 1',
            calibrated=False,
        )
        self.daemon.environment |= {"SCENES": str(scenes / "scenes"), "CAMERA_FPS": str(FPS)}
        # The broker and the audit stand in for other machines, so the daemon must not starve them.
        self.daemon.command = ["nice", *self.daemon.command]
        self.key = read_key(self.daemon.key_file)
        self.truth = {name: [(0.0, "live")] for name in self.names}
        self.requests, self.answers, self.prompts = {}, {}, {}
        self.received = []
        """(transport, arrival time, report) of every verdict."""
        self.live_times = dict.fromkeys(self.names, 0.0)
        self.scored_times = dict.fromkeys(self.names, 0.0)
        self.freeze_times = []
        self._command_lock = threading.Lock()
        self.subscriber.client.on_message = self._handle_message
        self.daemon.start()
        stack.callback(self.daemon.kill)
        wait_until(lambda: all(self.live_times.values()), "every camera to be live")

    def send_command(self, *words):
        with self._command_lock:
            self.daemon.send_command(*words)

    def set_state(self, name, state):
        """The moment of a change is uncertain, so it counts as the live side of it."""
        with self._command_lock:
            start_time = time.time()
            self.daemon.send_command("camera", name, state)
            self.truth[name].append((start_time if state in LIVE_STATES else time.time(), state))

    def send_request(self, name, transport="mqtt", may_pass=True, **fields):
        """Return the request's id. An HTTP request blocks until its answer."""
        request = {"id": secrets.token_hex(8), **fields}
        self.requests[request["id"]] = SentRequest(time.time(), "challenge" in fields, may_pass)
        if transport == "mqtt":
            self.subscriber.publish(f"edged/{name}/request", request)
            return request["id"]
        http_request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/api/v1/cameras/{name}/requests",
            json.dumps(request).encode(),
            {"Authorization": f"Bearer {self.key.decode()}", "Content-Type": "application/json"},
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(http_request, timeout=40) as response:
            self._record_report("http", name, response.read())
        return request["id"]

    def kill_and_restart(self):
        with self._command_lock:
            self.daemon.kill()
            states = (f"{name}={truth[-1][1]}" for name, truth in self.truth.items())
            self.daemon.environment["CAMERAS"] = " ".join(states)
            start_time = time.time()
            self.daemon.start()
            wait_until(lambda: self.received[-1][1] > start_time + 0.5, "the restart")

    def freeze_broker(self):
        self.broker.freeze()
        self.freeze_times.append(time.time())

    def restart_broker(self, password):
        self.broker.kill()
        write_password_file(self.password_path, door=password, soak="pw")
        self.broker.start()

    def limit_file_size(self, size):
        limits = size, resource.RLIM_INFINITY
        resource.prlimit(self.daemon.process.pid, resource.RLIMIT_FSIZE, limits)

    def reload_model(self, is_valid):
        self.graph.doc_string = secrets.token_hex(4)
        self.model_path.write_bytes(self.graph.SerializeToString() if is_valid else b"invalid")
        self.daemon.process.send_signal(signal.SIGHUP)

    def is_live_allowed(self, report, capture_time):
        """Whether the camera showed a live face at `capture_time`, or until just before it."""
        truth = self.truth[report.camera]
        index = bisect.bisect(truth, (capture_time,)) - 1
        change_time, state = truth[index]
        if state in LIVE_STATES and not (state == "resized" and report.calibrated):
            return True
        was_live = truth[index - 1][1] in LIVE_STATES
        return was_live and capture_time - change_time <= WITHDRAWAL_SECONDS[state]

    def audit(self):
        """Return the figures of the run, and the reports that broke a rule by kind of violation."""
        counts, violations = collections.Counter(), collections.defaultdict(list)
        answer_counts = collections.Counter()
        for transport, arrival_time, report in tuple(self.received):
            offset = get_clock_offset(report, arrival_time)
            request = self.requests.get(report.request_id)
            counts["verdicts"] += 1
            if report.request_id:
                answer_counts[transport, report.request_id] += 1
            if request and request.is_challenge:
                counts[f"challenge answers: {report.reason}"] += 1
            if report.verdict != "live":
                continue
            counts["live verdicts"] += 1
            is_allowed = self.is_live_allowed(report, report.time - offset)
            if request:
                counts[f"live answers over {transport}"] += 1
                is_allowed &= report.live and request.may_pass
                is_allowed &= report.time - offset > request.time
                is_allowed &= report.assurance == "challenge" or not request.is_challenge
            if not is_allowed:
                truth = self.truth[report.camera]
                index = bisect.bisect(truth, (report.time - offset,))
                context = [(round(t - report.time + offset, 2), s) for t, s in truth[:index][-3:]]
                violations["wrong live"].append((context, report))
            capture_time, deadline = report.time - offset, report.valid_until - offset
            if arrival_time <= deadline:
                continue
            # No sender can recall a message that the broker was forwarding when it stopped.
            if any(capture_time < freeze_time < deadline for freeze_time in self.freeze_times):
                counts["live verdicts that expired inside a frozen broker"] += 1
            else:
                violations["late live"].append((arrival_time - capture_time, report))
        violations["answered twice"] = [key for key, count in answer_counts.items() if count > 1]
        answered_ids = set(self.answers.copy())
        history = run_edged_process("history", "--config", self.daemon.config, "--json").stdout
        recorded_ids = {json.loads(line).get("request_id") for line in history.splitlines()}
        violations["missing from the history"] = sorted(answered_ids - recorded_ids)
        counts["requests"], counts["answers"] = len(self.requests), len(self.answers)
        kinds = "wrong live", "late live", "answered twice", "missing from the history"
        return dict(counts), {kind: violations[kind] for kind in kinds}

    def _handle_message(self, _client, _data, message):
        _, name, leaf = message.topic.split("/", 2)
        if leaf == "verdict":
            self._record_report("mqtt", name, message.payload)
        elif leaf == "prompt":
            self.prompts[name] = json.loads(message.payload)["prompt"]

    def _record_report(self, transport, name, payload):
        arrival_time, report = time.time(), verify_signature(name, payload, self.key)
        self.received.append((transport, arrival_time, report))
        capture_time = report.time - get_clock_offset(report, arrival_time)
        if report.request_id:
            self.answers[report.request_id] = report
        elif report.score is not None:
            self.scored_times[name] = capture_time
        if report.live:
            self.live_times[name] = capture_time


def get_clock_offset(report, arrival_time):
    """Return the injected jump of the daemon's wall clock at the time of `report`."""
    return CLOCK_JUMP * round((report.time - arrival_time) / CLOCK_JUMP)
