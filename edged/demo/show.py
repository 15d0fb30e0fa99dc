"""The demo: a broker, the real daemon as a subprocess, and a subscriber."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from edged.adapters.mqtt.connection import MqttConnection
from edged.capture.cameras import open_camera
from edged.client import Client, Verifier
from edged.config import Broker
from edged.demo.broker import start_broker
from edged.demo.camera import serve_camera
from edged.demo.script import Script
from edged.demo.transcript import AVAILABILITY_TOPIC, CAMERA_NAME, VERDICT_TOPIC, Transcript
from edged.imaging.files import read_frames
from edged.inference import download, weights
from edged.source_spec import is_camera, redact_source
from edged.terminal import MessageFormatter

SIMULATION_NOTICE = (
    "The scene is simulated from a public-domain NASA portrait. The verdicts are the real "
    "model's,\nbut the tablet is drawn to be an easy attack. "
    "To try it on yourself: make demo SOURCE=0"
)


def run_demo(source: str | None, print_line: Callable[[str], None]) -> int:
    """Run until `source` ends, by default the simulated scene. Returns the daemon's exit status."""
    source = None if source is None else _validate_source(source)
    url = start_broker()
    if source is None:
        print_line(SIMULATION_NOTICE)
    elif is_camera(source):
        print_line(
            f"Look at {redact_source(source)}, then show it a photo of a face. Ctrl-C stops."
        )
    options = fetch_weights(print_line)
    print_line(f"Starting edged and a broker at {url}; the first start compiles the kernels.\n")
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edged-demo-")))
        key_file = directory / "key"
        key_file.write_text(secrets.token_hex(32))
        formatter = MessageFormatter(Verifier(key_file, allow_passive=True))
        transcript, script = Transcript(formatter, print_line), None
        if source is None:
            script = Script(transcript, Client(url, key_file), "cascade" not in options)
            source = stack.enter_context(serve_camera(script.render_frame))
        topics = [VERDICT_TOPIC, AVAILABILITY_TOPIC]
        stack.enter_context(MqttConnection(Broker(url), topics, transcript.events.put))
        options += ["--source", source, "--broker", url, "--name", CAMERA_NAME, "--key-file", "key"]
        daemon = stack.enter_context(_start_daemon(options, directory))
        if script:
            threading.Thread(target=_run_script, args=[script, daemon], daemon=True).start()
        transcript.print_until_exit(daemon.stderr or ())
        exit_status = daemon.wait()
    if transcript.example:
        print_line(f"\nA verdict in full, as it came on {VERDICT_TOPIC}:\n{transcript.example}")
    return exit_status


def fetch_weights(print_line: Callable[[str], None]) -> list[str]:
    """Download missing weights, and return the `edged run` options to do without failed ones."""
    results = download.fetch_weights(download.PASSIVE_FILES, weights.get_weights_directory())
    errors = {result.path.name: result.error for result in results if result.status == "failed"}
    options, fallbacks = [], []
    if weights.YUNET in errors:
        options += ["--detector", "cascade"]
        fallbacks.append("on the built-in detector")
    if errors.keys() - {weights.YUNET}:
        options.append("--no-second-opinion")
        fallbacks.append("without the second opinion")
    if errors:
        print_line(f"{next(iter(errors.values()))}; the demo runs {' and '.join(fallbacks)}.")
    return options


def _validate_source(source: str) -> str:
    """Return `source` for the daemon. Raises `EdgedError` where the daemon would keep retrying."""
    if is_camera(source):
        open_camera(source).close()
        return source
    path = Path(source).expanduser()
    next(read_frames(path))
    return str(path.absolute())


def _run_script(script: Script, daemon: subprocess.Popen[str]) -> None:
    try:
        script.run_steps()
    finally:
        daemon.terminate()


@contextlib.contextmanager
def _start_daemon(options: list[str], directory: Path) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "edged", "run", *options]
    # FFmpeg would otherwise request the simulated camera's stream from `http_proxy`.
    no_proxy = f"127.0.0.1,{os.environ.get('no_proxy', '')}"
    daemon = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        cwd=directory,
        env=os.environ | {"no_proxy": no_proxy},
    )
    try:
        yield daemon
    finally:
        daemon.terminate()
        daemon.wait()
