"""Measure the daemon's memory, and its answers on a CPU throttled to a 400 ms verifier.

    python scripts/time_calibrated_daemon.py [--only memory|throttled] [--width 960] [--cache DIR]

It calibrates a model on the simulated scene, and runs the real daemon against a real Mosquitto.
Memory comes from plain `edged run` on an H.264 video. The throttle suspends the daemon whenever
one of its threads exceeds its share of CPU time, which emulates a board with several slow cores.
It is accurate only on an idle machine.
Needs the dev extra, Mosquitto, Linux and `edged models fetch`.
"""

import argparse
import collections
import contextlib
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import av
import onnx

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from edged.errors import EdgedError
from edged.system import board
from tests.broker import Mosquitto, find_free_port, wait_until
from tests.fake_hardware import FPS
from tests.harness import EDGED_COMMAND, Daemon, wait_for_next_verdict
from tests.images import render_clip, write_clip, write_site

VERIFIER_SECONDS = 0.4
THROTTLE_PERIOD = 0.001
WARM_UP_RELOADS, RELOAD_COUNT = 5, 50
REQUEST_COUNT, SWAP_COUNT = 40, 10

type Rows = Iterator[tuple[str, str]]


def prepare_inputs(directory: Path, width: int) -> None:
    """Write site.onnx, a live and an attack recording, and the live one as live.mp4."""
    site = write_site(directory / "site", width=width, frame_count=16)
    subprocess.run([*EDGED_COMMAND, "train", site, "--out", directory / "site.onnx"], check=True)
    write_clip(directory / "spoof", render_clip("tablet", 45, person=1, width=width))
    frames = render_clip("live", 45, person=1, width=width)
    write_clip(directory / "live", frames)
    with av.open(directory / "live.mp4", "w") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": "14", "preset": "veryfast"})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        for frame in 2 * (frames + frames[-2:0:-1]):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())


def measure_memory(broker: Mosquitto, inputs: Path, is_calibrated: bool) -> Rows:
    port, model_path = find_free_port(), broker.directory / "site.onnx"
    graph = onnx.load(inputs / "site.onnx")
    onnx.save(graph, model_path)
    tables = f'[[camera]]\nname = "door"\nsource = "{inputs / "live.mp4"}"\nloop = true\n'
    if is_calibrated:
        tables += f'model = "site.onnx"\n[view]\nport = {port}\ntoken_file = "key"'
    label = "Calibrated, with the console" if is_calibrated else "Default"
    daemon, subscriber = Daemon(broker.directory, broker.url, tables=tables), broker.subscribe()
    preview = urllib.request.Request(
        f"http://127.0.0.1:{port}/api/v1/cameras/door/preview",
        headers={"Authorization": f"Bearer {daemon.key_file.read_text().strip()}"},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.ExitStack() as stack:
        daemon.start()
        stack.callback(daemon.kill)
        wait_until(lambda: any(verdict["score"] for verdict in subscriber.get_verdicts()))
        for _ in range(20):
            daemon.client.ask("door")
            if is_calibrated:
                opener.open(preview).read()
            time.sleep(0.25)
        yield f"{label}: peak MB", f"{board.get_peak_memory_mb(daemon.process.pid):.0f}"
        readings = []
        for index in range(WARM_UP_RELOADS + RELOAD_COUNT):
            graph.doc_string = str(index)  # A changed file, as after a new calibration.
            onnx.save(graph, model_path)
            daemon.process.send_signal(signal.SIGHUP)
            time.sleep(0.6)
            readings.append(board.get_anonymous_memory_mb(daemon.process.pid))
        assert "refused" not in daemon.log, daemon.log
        baseline = statistics.median(readings[WARM_UP_RELOADS:][:5])
        growth = statistics.median(readings[-5:]) - baseline
        yield f"{label}: growth over {RELOAD_COUNT} reloads, MB", f"{growth:+.1f}"
        yield (
            f"{label}: peak with reloads, MB",
            f"{board.get_peak_memory_mb(daemon.process.pid):.0f}",
        )


def read_verifier_durations(daemon: Daemon) -> list[float]:
    return [float(text) for text in re.findall(r"duration (\S+)", daemon.log)]


def find_cpu_share(daemon: Daemon) -> float:
    """Return the throttle under which the verifier takes `VERIFIER_SECONDS` of wall time."""
    cpu_share = 0.1
    for _ in range(3):
        call_count = len(read_verifier_durations(daemon))
        with throttle_process(daemon.process.pid, cpu_share):
            for _ in range(6):
                time.sleep(0.5)
                daemon.client.ask("door", 5)
        duration = statistics.median(read_verifier_durations(daemon)[call_count:])
        cpu_share *= duration / VERIFIER_SECONDS
    return cpu_share


@contextlib.contextmanager
def throttle_process(pid: int, cpu_share: float) -> Iterator[None]:
    """Limit each thread of a process to `cpu_share` of a core. Idle time earns no credit."""
    is_done = threading.Event()

    def read_cpu_seconds() -> dict[Path, float]:
        paths = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return {path: int(path.read_text().split()[0]) / 1e9 for path in paths}

    def run() -> None:
        previous = read_cpu_seconds()
        while not is_done.is_set():
            start_time = time.monotonic()
            os.kill(pid, signal.SIGCONT)
            time.sleep(THROTTLE_PERIOD)
            os.kill(pid, signal.SIGSTOP)
            current = read_cpu_seconds()
            used = max(seconds - previous.get(path, 0) for path, seconds in current.items())
            previous = current
            time.sleep(max(0, start_time + used / cpu_share - time.monotonic()))
        os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def measure_throttled(broker: Mosquitto, inputs: Path) -> Rows:
    recordings, top = [inputs / "live", inputs / "spoof"], f'model = "{inputs / "site.onnx"}"'
    daemon = Daemon(broker.directory, broker.url, recordings, top=top, calibrated=False)
    subscriber, generator = broker.subscribe(), random.Random(0)
    with contextlib.ExitStack() as stack:
        daemon.start()
        stack.callback(daemon.kill)
        subscriber.wait_for_verdict(verdict="live")
        daemon.send_command("time edged.face.scorers.verifier:VerifierScorer.score")
        cpu_share, call_count = find_cpu_share(daemon), len(read_verifier_durations(daemon))
        yield "Throttle", f"1/{1 / cpu_share:.0f} of a core per thread"
        stack.enter_context(throttle_process(daemon.process.pid, cpu_share))
        durations, reasons = [], collections.Counter[str]()
        for _ in range(REQUEST_COUNT):
            time.sleep(generator.random())
            start_time = time.monotonic()
            try:
                reasons[daemon.client.ask("door", 5).reason] += 1
            except EdgedError:
                reasons["unanswered"] += 1
            durations.append(time.monotonic() - start_time)
        verifier_seconds = statistics.median(read_verifier_durations(daemon)[call_count:])
        yield "Verifier, median s", f"{verifier_seconds:.2f}"
        yield "Frames a second", str(subscriber.get_json("edged/door/stats")[-1]["fps"])
        yield "Answers", ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        yield "Request to answer, median s", f"{statistics.median(durations):.2f}"
        yield "Answers within 1.5 s", f"{sum(s <= 1.5 for s in durations)} of {REQUEST_COUNT}"
        yield "Request to answer, maximum s", f"{max(durations):.2f}"
        overruns = []
        for _ in range(SWAP_COUNT):
            daemon.send_command("camera door live")
            wait_for_next_verdict(subscriber, verdict="live")
            time.sleep(generator.random())
            daemon.send_command("camera door spoof")
            swap_time = time.time()
            time.sleep(1.5)
            overruns.append(subscriber.get_verdicts(verdict="live")[-1]["time"] - swap_time)
        yield "Last live frame after a swap to an attack, maximum s", f"{max(overruns):+.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=["memory", "throttled"])
    parser.add_argument("--width", type=int, default=960, help="of the 16:9 frames")
    parser.add_argument("--cache", type=Path, help="keep the model and the recordings here")
    options = parser.parse_args()
    measurements = {
        "memory": [(measure_memory, False), (measure_memory, True)],
        "throttled": [(measure_throttled,)],
    }
    with tempfile.TemporaryDirectory() as temporary:
        inputs = (options.cache or Path(temporary, "inputs")).resolve()
        if not (inputs / "live.mp4").exists():
            prepare_inputs(inputs, options.width)
        for name in [options.only] if options.only else measurements:
            for measure, *arguments in measurements[name]:
                with Mosquitto(Path(tempfile.mkdtemp(dir=temporary))) as broker:
                    for row, value in measure(broker, inputs, *arguments):
                        print(f"| {row} | {value} |", flush=True)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
