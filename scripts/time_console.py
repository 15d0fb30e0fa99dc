"""Time the console of the real daemon over HTTPS, and print two Markdown tables.

    python scripts/time_console.py LIVE [--seconds 20] [latency] [routes]

LIVE is a recording of a live face, which a scripted camera plays at 30 fps. `latency` compares
verdicts with and without viewers, in alternating rounds. `routes` times the API on a usual input
and on one ten times as large. Needs the dev extra and Mosquitto.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import multiprocessing
import random
import secrets
import ssl
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from edged.adapters.history.writer import History
from edged.adapters.web.certificate import generate_certificate
from edged.config import load_config
from edged.protocol.history import Entry
from tests.broker import Mosquitto, find_free_port
from tests.fake_hardware import load_frames
from tests.harness import Daemon, run_edged_process, wait_for_next_verdict
from tests.images import write_video

TOKEN = "a token for loopback only"
PREVIEW_PATH = "/api/v1/cameras/door/preview"
ROUND_COUNT, REPEAT_COUNT = 3, 5
# Name: (clients, path, seconds between one client's requests).
LOADS = {
    "No viewer": (0, PREVIEW_PATH, 0.09),
    "20 viewers": (20, PREVIEW_PATH, 0.09),
    "20 API clients that never pause": (20, "/api/v1/status", 0),
    "Uploads to `check` without pause": (2, "/api/v1/check", 0),
}


def connect(port, directory):
    context = ssl.create_default_context(cafile=directory / "cert.pem")
    return http.client.HTTPSConnection("127.0.0.1", port, context=context)


def send_request(connection, path, body=None):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, content


def run_clients(port, directory, client_count, path, interval):
    body = (directory / "upload.avi").read_bytes() if path.endswith("check") else None

    def poll():
        connection = connect(port, directory)
        while True:
            send_request(connection, path, body)
            time.sleep(interval)

    for _ in range(client_count):
        threading.Thread(target=poll).start()


def measure_latency(daemon, broker, port, seconds):
    delays, answer_times = defaultdict(list), defaultdict(list)
    subscriber, client = broker.subscribe("edged/door/verdict"), daemon.client
    for _, (name, load) in itertools.product(range(ROUND_COUNT), LOADS.items()):
        process = multiprocessing.Process(target=run_clients, args=(port, broker.directory, *load))
        process.start()
        time.sleep(3)
        first_index, end_time = len(subscriber.messages), time.monotonic() + seconds
        while (start := time.monotonic()) < end_time:
            client.ask("door")
            answer_times[name].append(time.monotonic() - start)
            time.sleep(random.uniform(0.1, 0.3))
        delays[name] += [
            message.time - json.loads(message.payload)["time"]
            for message in subscriber.messages[first_index:]
        ]
        process.kill()
    for name in LOADS:
        percentiles = [np.percentile(values[name], [50, 95]) for values in (delays, answer_times)]
        yield name, *(f"{1e3 * median:.1f} / {1e3 * high:.1f}" for median, high in percentiles)


def add_history_entries(config_file, count):
    reasons = itertools.cycle(["live"] * 7 + ["too_dark", "no_face", "spoof"])
    with contextlib.closing(History(load_config(config_file))) as history:
        for reason in itertools.islice(reasons, count):
            entry = Entry(
                time=time.time(), camera="door", kind="answer", reason=reason, score=0.9,
                verdict=reason if reason in ("live", "spoof") else "unknown", detail="mqtt",
                assurance="calibrated", request_id=secrets.token_hex(16), model="0123456789ab",
            )  # fmt: skip
            history.record_entry(entry)


def add_recordings(directory, frame, indices):
    jpeg = cv2.imencode(".jpg", frame[:32, :32])[1].tobytes()
    for index in indices:
        recording = directory / f"state/recordings/door/live/person-{index}_0"
        recording.mkdir(parents=True)
        for frame_index in range(300):
            (recording / f"{1.8e9 + frame_index / 10:.3f}.jpg").write_bytes(jpeg)


def measure_milliseconds(action, *arguments):
    durations = []
    for _ in range(REPEAT_COUNT):
        time.sleep(0.5 + 3 * sum(durations[-1:]))  # Let the server's CPU budget recover.
        start = time.perf_counter()
        action(*arguments)
        durations.append(time.perf_counter() - start)
    return round(1e3 * statistics.median(durations))


def measure_routes(daemon, port, frames):
    directory, rows = daemon.config.parent, defaultdict(list)

    def request(path, body=None):
        with contextlib.closing(connect(port, directory)) as connection:
            send_request(connection, path, body)

    daemon.send_command("camera", "door", "empty")
    for previous_scale, scale in ((0, 1), (1, 10)):
        add_history_entries(daemon.config, 10_000 * (scale - previous_scale))
        add_recordings(directory, frames[0], range(6 * previous_scale, 6 * scale))
        photo = cv2.resize(frames[0], None, fx=2 * scale**0.5, fy=2 * scale**0.5)
        photo_bytes = cv2.imencode(".jpg", photo)[1].tobytes()
        clip = itertools.islice(itertools.cycle(frames + frames[::-1]), 30 * scale)
        clip_bytes = write_video(directory / "clip.avi", clip).read_bytes()
        command = "history", "--config", daemon.config, "--json"
        for name, action in {
            "A new TLS connection and `/healthz`": (request, "/healthz"),
            "`/metrics`": (request, "/metrics"),
            "`check`, 1.2 megapixels": (request, "/api/v1/check", photo_bytes),
            "`check`, 1 s clip": (request, "/api/v1/check", clip_bytes),
            "`recordings`, six of 30 s": (request, "/api/v1/cameras/door/recordings"),
            "`history`, a page of 10,000 entries": (request, "/api/v1/history"),
            "`history`, a search of them": (request, "/api/v1/history?request_id=none"),
            "`history/refusals`": (request, "/api/v1/history/refusals"),
            "`history.csv`": (request, "/api/v1/history.csv"),
            "`edged history --json`": (run_edged_process, *command),
        }.items():
            rows[name].append(measure_milliseconds(*action))
    return [(name, *durations) for name, durations in rows.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("live", type=Path)
    parser.add_argument("tables", nargs="*", choices=["latency", "routes"])
    parser.add_argument("--seconds", type=float, default=20, help="of each load in each round")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Mosquitto(directory := Path(name)) as broker:
        port, contents = find_free_port(), (TOKEN.encode(), *generate_certificate("127.0.0.1"))
        for file_name, content in zip(("token", "cert.pem", "key.pem"), contents, strict=True):
            (directory / file_name).write_bytes(content)
        view = f'[view]\nport = {port}\ntoken_file = "token"\n'
        view += 'cert_file = "cert.pem"\ncert_key_file = "key.pem"'
        top = 'state_directory = "state"'
        daemon = Daemon(directory, broker.url, [options.live] * 2, top=top, tables=view)
        with contextlib.ExitStack() as stack:
            daemon.start()
            stack.callback(daemon.kill)
            wait_for_next_verdict(broker.subscribe(), verdict="live")
            if "latency" in (options.tables or ["latency"]):
                headers = ["ms, median / 95%", "Frame to verdict", "Request to answer"]
                write_video(directory / "upload.avi", load_frames(options.live))
                rows = measure_latency(daemon, broker, port, options.seconds)
                print(tabulate(rows, headers, "github"), end="\n\n")
            if "routes" in (options.tables or ["routes"]):
                rows = measure_routes(daemon, port, load_frames(options.live))
                print(tabulate(rows, ["ms, median", "This input", "Ten times it"], "github"))


if __name__ == "__main__":
    main()
