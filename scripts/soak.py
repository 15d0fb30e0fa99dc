"""Inject faults into the real daemon against a real Mosquitto, and count the broken rules.

    python scripts/soak.py [--only faults|requests|fleet] [--faults 10000] [--cameras 5]

The daemon runs a model calibrated on the simulated scene, with the console and the history. Only
the cameras and the wall clock are scripted (tests/fake_hardware.py). Needs the dev extra,
Mosquitto, ffmpeg, Linux and `edged models fetch`. The exit status is 0 if every goal is met.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import itertools
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from edged.service.supervisor import TRIM_INTERVAL
from edged.system import board
from tests.broker import Mosquitto, wait_until
from tests.harness import EDGED_COMMAND, FakeDoor, create_face_verdict, create_key_file
from tests.images import write_site
from tests.soak import CLOCK_JUMP, FPS, WIDTH, YAW_SCENES, SoakRig, write_scenes

MAX_MEMORY_GROWTH_MB = 5.0
MEMORY_SAMPLE_INTERVAL = 0.1
WARM_UP_FRACTION, KILL_FRACTION = 0.15, 0.15
"""Of the faults. `kill -9` resets the memory, so it is confined to the last part of the run."""
PROCESS_FAULT_INTERVAL = 5.0
RESUME_TIMEOUT = 60.0
AUDIT_INTERVAL = 240.0
CAMERA_FAULT_SECONDS = {
    "spoof": 0.9, "print": 0.9, "empty": 0.8, "absent": 0.5, "crashing": 0.5, "corrupt": 0.5,
    "resized": 0.9, "stalled": 1.8, "lagging": 0.9, "frozen": 1.8, "compressed": 1.8,
}  # fmt: skip
"""The longest usual duration of each. One in 200 lasts `LONG_FAULT_SECONDS` instead."""
LONG_FAULT_SECONDS = 12.0
CHALLENGE_PROBABILITY = 0.02

type Fault = tuple[Callable[[], object], Callable[[], object]]
type Result = tuple[bool, dict[str, object]]


def build_process_faults(rig: SoakRig) -> dict[str, Fault]:
    """Return the functions that start and end each fault that affects every camera."""

    def send_flood() -> None:
        for _ in range(100):
            rig.send_request(rig.names[0], timeout=0.3)
            rig.subscriber.publish(f"edged/{rig.names[0]}/request", b"invalid")

    broker, send_command = rig.broker, rig.send_command
    restore_clock = partial(send_command, "clock", 0)
    faults: dict[str, Fault] = {
        "broker killed": (broker.kill, broker.start),
        "broker frozen": (rig.freeze_broker, broker.resume),
        "password refused": (partial(rig.restart_broker, "new"), partial(rig.restart_broker, "pw")),
        "clock forward": (partial(send_command, "clock", CLOCK_JUMP), restore_clock),
        "clock back": (partial(send_command, "clock", -CLOCK_JUMP), restore_clock),
        "disk full": (
            partial(rig.limit_file_size, 0),
            partial(rig.limit_file_size, resource.RLIM_INFINITY),
        ),
        "model reloads": (partial(rig.reload_model, False), partial(rig.reload_model, True)),
        "request flood": (send_flood, lambda: None),
    }
    for name, path in [
        ("scoring raises", "edged.face.pipeline:Liveness.update"),
        ("verifier raises", "edged.face.scorers.verifier:VerifierScorer.score"),
        ("callback raises", "edged.service.requests:RequestQueue.add_request"),
    ]:
        faults[name] = partial(send_command, "break", path), partial(send_command, "restore", path)
    return faults


class FaultInjector:
    """Runs one thread of faults per camera, and one for the faults of the whole process."""

    def __init__(self, rig: SoakRig, fault_count: int, seed: int) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.live_start_count = 0
        self.resume_seconds: list[float] = []
        self.memory_readings: list[float] = []
        self._rig, self._fault_count, self._seed = rig, fault_count, seed
        self._lock, self._has_failed = threading.Lock(), threading.Event()
        self._http_pool = ThreadPoolExecutor(2 * len(rig.names))

    @property
    def progress(self) -> float:
        with self._lock:
            return 1.0 if self._has_failed.is_set() else self.counts.total() / self._fault_count

    def run(self) -> None:
        jobs = [partial(self._inject_camera_faults, name) for name in self._rig.names]
        jobs += [partial(self._inject_process_faults), partial(self._sample_memory)]
        with self._http_pool, ThreadPoolExecutor(len(jobs)) as pool:
            futures = [pool.submit(job) for job in jobs]
            for future in futures:
                future.add_done_callback(lambda done: done.exception() and self._has_failed.set())
        for future in futures:
            future.result()

    def _count_fault(self, kind: str, began_live: bool = False) -> None:
        with self._lock:
            self.counts[kind] += 1
            self.live_start_count += began_live

    def _inject_camera_faults(self, name: str) -> None:
        rig, generator = self._rig, random.Random(f"{self._seed} {name}")
        while self.progress < 1:
            if generator.random() < CHALLENGE_PROBABILITY:
                self._run_challenge(name, generator)
                continue
            state, max_seconds = generator.choice(list(CAMERA_FAULT_SECONDS.items()))
            seconds = generator.uniform(0.4, 1) * max_seconds
            began_live = time.time() - rig.live_times[name] < 0.6
            # A request precedes the fault or falls within it.
            steps = [partial(rig.set_state, name, state), partial(self._ask, name, generator)]
            generator.shuffle(steps)
            steps[0]()
            time.sleep(generator.uniform(0, 0.2))
            steps[1]()
            time.sleep(LONG_FAULT_SECONDS if generator.random() < 0.005 else seconds)
            self._count_fault(f"camera {state}", began_live)
            self._restore_camera(name)

    def _ask(self, name: str, generator: random.Random) -> None:
        timeout = generator.choice([0.3, 1, 3])
        if generator.random() < 0.25:
            self._http_pool.submit(self._rig.send_request, name, "http", timeout=timeout)
        else:
            self._rig.send_request(name, timeout=timeout)

    def _restore_camera(self, name: str) -> None:
        """Show the live face until it is scored, and for up to 1.5 s more until it is `live`."""
        rig = self._rig
        rig.set_state(name, "live")
        start_time = time.time()
        wait_until(lambda: rig.scored_times[name] > start_time, f"{name} to resume", RESUME_TIMEOUT)
        if self.progress < 1 - KILL_FRACTION:
            self.resume_seconds.append(time.time() - start_time)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: rig.live_times[name] > start_time, timeout=1.5)

    def _run_challenge(self, name: str, generator: random.Random) -> None:
        """A person who follows the prompts, one who ignores them, or a replay."""
        rig, scenes = self._rig, list(YAW_SCENES)
        behaviour = generator.choice(["followed", "followed", "followed", "ignored", "attack"])
        rig.prompts[name] = None
        rig.set_state(name, "spoof" if behaviour == "attack" else "live")
        request_id = rig.send_request(name, may_pass=behaviour == "followed", challenge=True)
        index, send_time = scenes.index("live"), time.monotonic()
        prompts = collections.deque([None] * 3, maxlen=3)  # A reaction time of three frames.
        while request_id not in rig.answers and time.monotonic() - send_time < 27:
            time.sleep(1 / FPS)
            if not rig.prompts[name] and time.monotonic() - send_time > 4:
                break  # The request or its answer was lost with the connection.
            target = {"right": 0, "left": len(scenes) - 1}.get(prompts[0], scenes.index("live"))
            prompts.append(rig.prompts[name])
            if behaviour == "followed" and index != target:
                index += 1 if target > index else -1
                rig.set_state(name, scenes[index])
        if behaviour != "followed":
            self._count_fault(f"challenge {behaviour}")
        self._restore_camera(name)

    def _sample_memory(self) -> None:
        """Record the minimum of each period in which the daemon trims its heap once."""
        pid, readings = self._rig.daemon.process.pid, []
        while (progress := self.progress) < 1 - KILL_FRACTION:
            time.sleep(MEMORY_SAMPLE_INTERVAL)
            if progress >= WARM_UP_FRACTION and (reading := board.get_anonymous_memory_mb(pid)):
                readings.append(reading)
            if len(readings) * MEMORY_SAMPLE_INTERVAL >= TRIM_INTERVAL:
                self.memory_readings.append(min(readings))
                readings.clear()

    def _inject_process_faults(self) -> None:
        rig, generator = self._rig, random.Random(self._seed)
        faults = build_process_faults(rig)
        rounds = (generator.sample(list(faults), len(faults)) for _ in itertools.count())
        for kind in itertools.chain.from_iterable(rounds):
            time.sleep(generator.uniform(1, 2) * PROCESS_FAULT_INTERVAL)
            if (progress := self.progress) >= 1:
                return
            if progress >= 1 - KILL_FRACTION:
                rig.kill_and_restart()
                self._count_fault("kill -9")
                continue
            start_fault, end_fault = faults[kind]
            start_fault()
            time.sleep(generator.uniform(0.2, 1.5))
            end_fault()
            self._count_fault(kind)
            print(f"{progress:.1%} {kind} {self.memory_readings[-1:]}", file=sys.stderr, flush=True)


def audit_rig(rig: SoakRig) -> Result:
    figures, violations = rig.audit()
    for kind, items in violations.items():
        for item in items[:20]:
            print(f"{kind}: {item}", file=sys.stderr)
    figures |= {kind: len(items) for kind, items in violations.items()}
    return not any(violations.values()), figures


def soak_faults(rig: SoakRig, options: argparse.Namespace) -> Result:
    injector, start_time = FaultInjector(rig, options.faults, options.seed), time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(injector.run)
        while not concurrent.futures.wait([future], AUDIT_INTERVAL).done:
            progress = {"faults": injector.counts.total()}
            print(json.dumps(progress | audit_rig(rig)[1]), file=sys.stderr, flush=True)
        future.result()
    time.sleep(4)
    is_met, figures = audit_rig(rig)
    # Scorers in flight make single readings vary, so compare the medians of tenths of the run.
    readings = injector.memory_readings
    size = max(1, len(readings) // 10)
    medians = [statistics.median(part) for part in itertools.batched(readings, size, strict=False)]
    growth = round(max(medians) - medians[0], 1) if medians else None
    return is_met and growth is not None and growth <= MAX_MEMORY_GROWTH_MB, figures | {
        "minutes": round((time.monotonic() - start_time) / 60, 1),
        "faults": injector.counts.total(),
        "camera faults that began on a live verdict": injector.live_start_count,
        "faults by kind": dict(sorted(injector.counts.items())),
        "seconds to resume, median": round(statistics.median(injector.resume_seconds), 2),
        "seconds to resume, maximum": round(max(injector.resume_seconds), 2),
        "anonymous MB after warm-up, medians": " ".join(f"{median:.1f}" for median in medians),
        "memory growth in MB": growth,
    }


def soak_requests(rig: SoakRig, options: argparse.Namespace) -> Result:
    """About 30 requests a second, while the scene changes. Each must get its answer."""
    generator, name = random.Random(options.seed), rig.names[0]
    states = itertools.cycle(["live", "empty", "live", "spoof", "absent"])
    for index in range(options.requests):
        if index % 100 == 0:
            rig.set_state(name, next(states))
        rig.send_request(name, timeout=generator.choice([0.1, 0.5, 1, 2]))
        time.sleep(generator.uniform(0, 0.06))
    with contextlib.suppress(AssertionError):
        wait_until(lambda: len(rig.answers) == options.requests, timeout=10)
    is_met, figures = audit_rig(rig)
    reasons = collections.Counter(answer.reason for answer in rig.answers.values())
    return is_met and len(rig.answers) == options.requests, figures | {"reasons": reasons}


def soak_fleet(directory: Path, options: argparse.Namespace) -> Result:
    """One `edged watch` verifies the verdicts of many doors, as with a face at each."""
    key, output = create_key_file(directory), directory / "watch.txt"
    expected_count = options.doors * options.verdicts
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Mosquitto(directory)).url
        command = [*EDGED_COMMAND, "watch", "--all", "--broker", url, "--key-file", key]
        file = stack.enter_context(output.open("w"))
        stack.callback(
            stack.enter_context(subprocess.Popen(command, stdout=file, stderr=file)).kill
        )
        wait_until(lambda: "watching" in output.read_text())
        doors = [stack.enter_context(FakeDoor(url, key, f"d{n}")) for n in range(options.doors)]
        start_time = time.monotonic()
        for index in range(options.verdicts):
            time.sleep(max(0, start_time + 0.3 * index - time.monotonic()))
            for door in doors:
                door.send_verdict(create_face_verdict("live" if index % 2 else "spoof"))
        with contextlib.suppress(AssertionError):
            wait_until(lambda: output.read_text().count(" score ") >= expected_count, timeout=10)
    verified_count = output.read_text().count(" score ")
    return verified_count == expected_count, {"sent": expected_count, "verified": verified_count}


def run_part(part: str, directory: Path, inputs: Path, options: argparse.Namespace) -> Result:
    if part == "fleet":
        return soak_fleet(directory, options)
    if not (inputs / "scenes").exists():
        write_scenes(inputs)
    if not (model_path := options.model or inputs / "site.onnx").exists():
        site = write_site(directory / "site", width=WIDTH, frame_count=16)
        command = [*EDGED_COMMAND, "train", site, "--out", model_path]
        subprocess.run(command, check=True, stdout=sys.stderr)
    with contextlib.ExitStack() as stack:
        rig = SoakRig(
            stack, directory, inputs, model_path, options.cameras if part == "faults" else 1
        )
        try:
            return soak_faults(rig, options) if part == "faults" else soak_requests(rig, options)
        except Exception:
            print(rig.daemon.log[-5000:], file=sys.stderr)
            raise


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = "faults", "requests", "fleet"
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--cameras", type=int, default=5)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--doors", type=int, default=200)
    parser.add_argument("--verdicts", type=int, default=100, help="of each door")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", type=Path, help="a model calibrated on the simulated scene")
    parser.add_argument("--cache", type=Path, help="keep the model and the recordings here")
    options, is_missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as temporary:
        inputs = (options.cache or Path(temporary, "inputs")).resolve()
        for part in [options.only] if options.only else parts:
            is_met, figures = run_part(part, Path(tempfile.mkdtemp(dir=temporary)), inputs, options)
            print(part, "met" if is_met else "MISSED", json.dumps(figures, indent=2), flush=True)
            is_missed |= not is_met
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
