"""Time the real daemon against a real Mosquitto, and print a Markdown table.

    python scripts/time_daemon.py LIVE [--seconds 60] [--sizes 640x480 960x540] [--cameras 1 4]

LIVE is a recording of a live face, no larger than the smallest size; its frames are padded to each.
Latency and CPU come from a scripted 30 fps camera that holds decoded frames and
whose own sleeping counts too. The empty scene is the demo's porch with sensor noise.
Memory and start-up come from plain `edged run` on a video of those frames.
Needs the dev extra, Mosquitto and Linux.
"""

import argparse
import contextlib
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from edged.system import board
from tests.broker import WAIT_TIMEOUT, Mosquitto
from tests.fake_hardware import FPS, load_frames
from tests.harness import (
    EDGED_COMMAND,
    Daemon,
    create_key_file,
    open_notify_socket,
    wait_for_next_verdict,
)

RUN_COUNT = 7
Rows = Iterator[tuple[str, str]]


def measure_cpu_percent(pid: int, seconds: float) -> float:
    """Per cent of one core, from the scheduler's nanoseconds: ticks are too coarse for this."""

    def read_cpu_nanoseconds() -> int:
        files = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(file.read_text().split()[0]) for file in files)

    before = read_cpu_nanoseconds()
    time.sleep(seconds)
    return (read_cpu_nanoseconds() - before) / seconds / 1e7


def measure_scripted(
    broker: Mosquitto, live: Path, size: str, names: list[str], seconds: float
) -> Rows:
    subscriber = broker.subscribe("edged/+/verdict")
    daemon = Daemon(broker.directory, broker.url, [live, live], dict.fromkeys(names, "live"))
    daemon.environment["FRAME_SIZE"] = size

    def set_scene(state: str, cameras: list[str]) -> None:
        for name in cameras:
            daemon.send_command("camera", name, state)

    with contextlib.ExitStack() as stack:
        daemon.start()
        stack.callback(daemon.kill)
        for name in names:
            subscriber.wait_for_verdict(name, verdict="live")
        time.sleep(1)
        subscriber.messages.clear()
        yield "Face in view, % of a core", f"{measure_cpu_percent(daemon.process.pid, seconds):.1f}"
        delays = [
            1000 * (m.time - json.loads(m.payload)["time"]) for m in list(subscriber.messages)
        ]
        median, p99 = np.percentile(delays, [50, 99])
        yield "Captured to received, median ms", f"{median:.1f}"
        yield "Captured to received, 99th percentile ms", f"{p99:.1f} (of {len(delays)})"

        latencies = []
        for _ in range(max(3, round(seconds / 4))):  # The other cameras keep their faces.
            set_scene("empty", names[:1])
            time.sleep(2.2 + random.random() / 2)  # Until the daemon idles.
            subscriber.messages.clear()
            appearance_time = time.time()
            set_scene("live", names[:1])
            first = wait_for_next_verdict(subscriber, names[0], verdict="live")
            [received] = [
                m.time for m in list(subscriber.messages) if json.loads(m.payload) == first
            ]
            latencies.append(1000 * (received - appearance_time))
        yield "Face appears to `live`, median ms", f"{statistics.median(latencies):.0f}"

        set_scene("empty", names)
        time.sleep(3)
        yield (
            "Empty scene, % of a core",
            f"{measure_cpu_percent(daemon.process.pid, seconds / 2):.2f}",
        )


def measure_plain(
    broker: Mosquitto, live: Path, size: str, names: list[str], seconds: float
) -> Rows:
    frames = load_frames(live, size)
    codec, shape = cv2.VideoWriter.fourcc(*"MJPG"), frames[0].shape[1::-1]
    video = cv2.VideoWriter(str(broker.directory / "live.avi"), cv2.CAP_FFMPEG, codec, FPS, shape)
    for frame in 10 * (frames + frames[-2:0:-1]):
        video.write(frame)
    video.release()
    tables = [f'[[camera]]\nname = "{name}"\nsource = "live.avi"\nloop = true' for name in names]
    daemon, start_durations = Daemon(broker.directory, broker.url, tables="\n".join(tables)), []
    for attempt in range(1, RUN_COUNT + 1):
        with open_notify_socket(daemon) as notifications, contextlib.ExitStack() as stack:
            start_time = time.monotonic()
            daemon.start()
            stack.callback(daemon.kill)
            while "READY=1" not in next(notifications):
                pass
            start_durations.append(time.monotonic() - start_time)
            if attempt == RUN_COUNT:
                time.sleep(seconds / 4)
                yield "Peak memory, MB", f"{board.get_peak_memory_mb(daemon.process.pid):.0f}"
    yield "Start to ready, median s", f"{statistics.median(start_durations):.2f}"


def measure_commands(directory: Path) -> Rows:
    help_durations, ask_durations = [], []
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(WAIT_TIMEOUT)
        url = f"mqtt://127.0.0.1:{server.getsockname()[1]}"
        ask = [
            *EDGED_COMMAND,
            "ask",
            "door",
            "--broker",
            url,
            "--key-file",
            create_key_file(directory),
        ]
        for _ in range(RUN_COUNT):
            start_time = time.monotonic()
            subprocess.run([*EDGED_COMMAND, "--help"], check=True, capture_output=True)
            help_durations.append(time.monotonic() - start_time)
            start_time = time.monotonic()
            with subprocess.Popen(ask) as process, server.accept()[0]:
                ask_durations.append(time.monotonic() - start_time)
                process.kill()
                process.wait()
    yield "`edged --help`", f"{statistics.median(help_durations):.3f}"
    yield "`edged ask` before it connects", f"{statistics.median(ask_durations):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("live", type=lambda text: Path(text).resolve())
    parser.add_argument("--seconds", type=float, default=60, help="of latency for each column")
    parser.add_argument("--sizes", nargs="+", default=["640x480", "960x540"])
    parser.add_argument("--cameras", nargs="+", type=int, default=[1, 4])
    options = parser.parse_args()
    table: dict[str, list[str]] = {"": [], "---": []}
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for size, count in [(size, count) for count in options.cameras for size in options.sizes]:
            table[""].append(f"{count} x {size}")
            table["---"].append("---")
            names = [f"door{number}" for number in range(count)]
            for measure in (measure_scripted, measure_plain):
                with Mosquitto(directory) as broker:
                    for row, value in measure(broker, options.live, size, names, options.seconds):
                        table.setdefault(row, []).append(value)
        print((directory / "edged.log").read_text().splitlines()[0])
        print(f"Load average {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores\n")
        for row, values in table.items():
            print(f"| {row} | {' | '.join(values)} |")
        print()
        for row, value in measure_commands(directory):
            print(f"{row}: median {value} s")


if __name__ == "__main__":
    main()
