"""Runs `edged train` as a child process that yields the CPU and the memory to the door."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from edged.face.analyzer import FaceAnalyzer

TRAIN_COMMAND = ["nice", "-n19", sys.executable, "-P", "-m", "edged", "train"]
MAX_OOM_SCORE = 1000


class TrainingResult(Struct):
    """The validation's outcome. The counts are of held-out attempts."""

    passed: bool
    summary: str
    next_steps: list[str] = []
    suspect_recordings: list[str] = []
    attacks: int = 0
    attacks_accepted: int = 0
    live: int = 0
    live_rejected: int = 0


class TrainingProgress(Struct):
    """`progress` runs from 0 to 1. `failed` is a verdict on the recordings; `error` is a fault."""

    state: Literal["running", "passed", "failed", "error", "cancelled"] = "running"
    progress: float = 0.0
    stage: str = "Starting"
    result: TrainingResult | None = None
    error: str | None = None


def build_train_arguments(root: Path, camera_name: str, analyzer: FaceAnalyzer) -> list[str]:
    """Select the camera's recordings, and the detector and scorers that it runs with."""
    arguments = [str(root), f"--camera={camera_name}", f"--detector={analyzer.detector.name}"]
    return arguments if analyzer.second_opinion else [*arguments, "--no-second-opinion"]


class TrainingJob:
    """Writes `output_path` only if the model passes validation."""

    def __init__(self, arguments: list[str], output_path: Path, weights: Path | None) -> None:
        self.progress = TrainingProgress()
        self._is_cancelled = False
        output_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        output_path.unlink(missing_ok=True)
        environment = os.environ | ({"EDGED_MODELS": str(weights)} if weights else {})
        environment.pop("NOTIFY_SOCKET", None)
        self._process = subprocess.Popen(
            [*TRAIN_COMMAND, *arguments, f"--out={output_path}", "--json"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=environment,
            process_group=0,
        )
        with contextlib.suppress(OSError):
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text(str(MAX_OOM_SCORE))
        self._thread = threading.Thread(target=self._read_output, name="training", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self.progress.state == "running"

    def cancel(self) -> None:
        if self._process.poll() is None:
            self._is_cancelled = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._thread.join(2)

    def _read_output(self) -> None:
        result, last_message = None, ""
        with self._process as process:
            for line in process.stdout or ():
                try:
                    if '"passed":' in line:
                        result = msgspec.json.decode(line, type=TrainingResult)
                    else:
                        self.progress = msgspec.json.decode(line, type=TrainingProgress)
                except msgspec.DecodeError:
                    last_message = line.strip().removeprefix("edged: ") or last_message
        status = process.returncode
        if self._is_cancelled:
            self.progress = TrainingProgress("cancelled", stage="")
        elif result and status == int(not result.passed):
            self.progress = TrainingProgress("passed" if result.passed else "failed", 1, "", result)
        else:
            if status == -signal.SIGKILL:
                last_message = "training was killed, probably because memory ran out"
            error = last_message or f"training exited with status {status}"
            self.progress = TrainingProgress("error", stage="", error=error)
