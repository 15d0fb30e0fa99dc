"""`edged record`."""

import contextlib
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edged.cli.connection import FILE
from edged.errors import EdgedError
from edged.protocol.verdict import Reason

if TYPE_CHECKING:
    from edged.config import Camera, Config
    from edged.datasets.recorder import Recorder


@click.command()
@click.argument("kind", type=click.Choice(["live", "spoof"], False), required=False)
@click.option("--person", help="Who is shown. Validation holds each person out as a whole.")
@click.option("--attack", help="What is shown: print, phone, screen...  [default: other]")
@click.option("--config", "config_path", type=FILE, help="The daemon's config, for its camera.")
@click.option("--camera", "name", help="Which of the config's cameras.")
@click.option("--source", help="A camera or a file, as for `edged run`.")
@click.option("--out", type=FILE, default="recordings", show_default=True, help="Where to store.")
@click.option("--seconds", type=click.FloatRange(1, 600), default=30, show_default=True)
def record(
    kind: str | None, person: str | None, attack: str | None, config_path: Path | None,
    name: str | None, source: str | None, out: Path, seconds: float,
) -> None:  # fmt: skip
    """Record a live person or an attack, for `edged train`.

    Without `live` or `spoof`, it guides you through the recordings that are still missing: three
    people, a print, a phone and the largest screen at hand.

    A local camera serves one program at a time, so stop the service first, or record in the
    console. Ctrl-C ends a recording early and keeps it.
    """
    from edged.config import Config, load_config
    from edged.datasets.labels import Label, parse_label
    from edged.datasets.library import list_missing_steps, list_recordings
    from edged.datasets.recorder import Recorder
    from edged.face.detector import open_detector
    from edged.inference.weights import get_weights_directory
    from edged.overrides import apply_overrides

    if not kind and (person or attack):
        raise EdgedError("--person and --attack need `edged record live` or `edged record spoof`")
    label = parse_label(kind, person, attack) if kind else None
    config = apply_overrides(load_config(config_path)) if config_path else Config()
    camera = _select_camera(config, name, source)
    detector = open_detector(config.detector, config.weights or get_weights_directory())
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def record_label(label: Label) -> None:
        recorder = Recorder(out, camera, label, detector)
        _run_recorder(recorder, camera, label.kind, seconds)
        _report_recording(recorder)

    if label:
        record_label(label)
    while (steps := list_missing_steps(list_recordings(out, camera.name))) and not label:
        click.echo(f"\nNext: {steps[0].description}.")
        if steps[0].label.live:
            record_label(click.prompt("Name", value_proc=lambda text: parse_label("live", text)))
        else:
            click.prompt("Press Enter to start", default="", show_default=False)
            record_label(steps[0].label)
    for step in steps:
        option = "--person NAME" if step.label.live else f"--attack {step.label.attack}"
        click.echo(f"Still to record: {step.description} ({step.label.kind} {option}).")
    if not steps:
        click.echo(f"That is enough to run `edged train {out} --out site.onnx`.")


def _run_recorder(recorder: Recorder, camera: Camera, kind: str, duration: float) -> None:
    """Feed `recorder` for `duration` seconds, or until Ctrl-C, and show the instructions."""
    from tqdm import tqdm

    from edged.datasets.recorder import INSTRUCTIONS, drop_late_frames, read_camera_frames
    from edged.source_spec import is_camera

    frames = read_camera_frames(camera)
    if is_camera(camera.spec):
        frames = drop_late_frames(frames)
    instructions, shown_index = INSTRUCTIONS[kind], -1
    bar_format = "{bar:20} {n:.0f}/{total:.0f} s{postfix}"
    with (
        contextlib.suppress(KeyboardInterrupt),
        contextlib.closing(frames),
        tqdm(total=duration, bar_format=bar_format, disable=None, leave=False) as bar,
    ):
        for seconds, frame in frames:
            if seconds >= duration:
                break
            if (index := int(seconds / duration * len(instructions))) > shown_index:
                tqdm.write(f"{index + 1}/{len(instructions)}  {instructions[index]}")
                shown_index = index
            recorder.add_frame(frame, seconds)
            advice = recorder.problem.advice if recorder.problem else ""
            bar.set_postfix_str(f"{recorder.frame_count} usable frames. {advice}", refresh=False)
            bar.update(seconds - bar.n)


def _report_recording(recorder: Recorder) -> None:
    from edged.datasets.recorder import RECOMMENDED_FRAME_COUNT

    counts = recorder.problem_counts
    problem = max(counts, key=counts.__getitem__, default=Reason.NO_CAMERA)
    if not recorder.frame_count:
        raise EdgedError(f"no frame was usable ({problem}), so nothing is stored. {problem.advice}")
    click.echo(f"{recorder.frame_count} usable frames are in {recorder.directory}")
    if recorder.frame_count < RECOMMENDED_FRAME_COUNT:
        advice = f" {problem.advice}" if counts else ""
        click.echo(f"That is few; aim for {RECOMMENDED_FRAME_COUNT} or more.{advice}")


def _select_camera(config: Config, name: str | None, source: str | None) -> Camera:
    from edged.config import Camera, override_fields

    if not config.cameras:
        if source is None:
            raise EdgedError("give --source, or a --config that names a camera")
        return override_fields(Camera(source), name=name)
    matches = [camera for camera in config.cameras if name in (None, camera.name)]
    if len(matches) != 1:
        raise EdgedError(f"choose a --camera: {', '.join(c.name for c in config.cameras)}")
    return override_fields(matches[0], source=source)
