"""`edged train`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edged.cli.connection import FILE
from edged.cli.training import (
    FACE_SETTINGS,
    build_face_settings,
    build_fingerprint_settings,
    get_configured_weights,
    training_options,
    validate_modality_options,
)
from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.datasets.recording import Recording
    from edged.inference.model import Model
    from edged.training.site.calibration import CalibrationResult

ENSEMBLE_OPTIONS = ("learner", "members", "target_bpcer", "opinion_weight")
"""These configure an ensemble that is trained from scratch, as does `--recipe paper`."""
SITE_OPTIONS = {
    "camera": "--camera",
    "detector": "--detector",
    "no_second_opinion": "--no-second-opinion",
    "as_json": "--json",
}


@click.command()
@click.argument("data", type=FILE)
@click.option("--out", type=FILE, required=True, metavar="M.onnx", help="The model to write.")
@click.option("--camera", metavar="NAME", help="Calibrate on this camera's recordings only.")
@click.option("--detector", type=click.Choice(["auto", "yunet", "cascade"]), help="[default: auto]")
@click.option("--no-second-opinion", is_flag=True, help="Calibrate without MiniFASNet.")
@click.option("--json", "as_json", is_flag=True, help="Print progress and result as JSON lines.")
@click.option("--from-scratch", is_flag=True, help="Make no use of the starter model.")
@click.option("--general", is_flag=True, help="DATA is not from the site: train a passive model.")
@click.option("--base", type=FILE, help="Train a passive model that builds on this one.")
@training_options
@click.option("--layout", type=click.Choice(["livdet"], False), help="DATA is this public dataset.")
@click.option("--sensor", metavar="NAME", help="Which of the fingerprint sensors in DATA.")
@click.option("--terms", default="", help="Terms of use, stored in the model.")
def train(data: Path, out: Path, **options: Any) -> None:
    """Calibrate on DATA: [CAMERA/]live/... and [CAMERA/]spoof/TYPE/...

    It takes three live people and two attack types. The model is written only if it passes
    validation, and an earlier one is kept as M.previous.onnx.

    --general, --base, --learner, --members and --recipe paper train a passive model instead, which
    is not validated and opens no door by itself.

    For fingerprints, name the scans FINGER_N.png, or give each finger a directory.

    Exit status: 0 written, 1 refused by validation, 2 an error.
    """
    from edged.inference.store import check_writable

    is_fingerprint = options["recipe"] == "wcbf" or bool(options["layout"])
    validate_modality_options(is_fingerprint)
    check_writable(out)
    is_ensemble = options["recipe"] == "paper" or any(
        options[name] is not None for name in ENSEMBLE_OPTIONS
    )
    if not (is_fingerprint or is_ensemble or options["general"] or options["base"]):
        result = _calibrate_site(data, options)
        _report_calibration(result, out, options["as_json"])
        sys.exit(0 if result.model else 1)
    for name, flag in SITE_OPTIONS.items():
        if options[name]:
            raise EdgedError(f"{flag} is only for calibrating a camera")
    if is_fingerprint:
        model, summary = _train_fingerprints(data, options)
    else:
        model, summary = _train_passive(data, options, is_ensemble or options["from_scratch"])
    click.echo(f"{summary}\n{_write_model(model, out)}")


def _write_model(model: Model, path: Path) -> str:
    from edged.inference.store import replace_model

    previous_path = replace_model(path, model.graph)
    kept = f" The earlier one is now {previous_path}." if previous_path else ""
    return f"Wrote model {model.id} to {path}.{kept}"


def _calibrate_site(data: Path, options: dict[str, Any]) -> CalibrationResult:
    from edged.config import Config, load_config
    from edged.inference.weights import get_weights_directory
    from edged.overrides import apply_overrides
    from edged.training.site.calibration import CalibrationSettings, calibrate_site

    def print_progress(fraction: float, stage: str) -> None:
        if options["as_json"]:
            click.echo(json.dumps({"progress": round(fraction, 3), "stage": stage}))

    config = apply_overrides(load_config(options["config"])) if options["config"] else Config()
    settings = CalibrationSettings(
        config.weights or get_weights_directory(),
        detector=options["detector"] or config.detector,
        second_opinion=False if options["no_second_opinion"] else config.second_opinion,
        use_starter=not options["from_scratch"],
        largest_face_cameras=options["largest"],
        cameras=config.cameras,
        terms=options["terms"],
    )
    return calibrate_site(_select_recordings(data, options), settings, print_progress)


def _select_recordings(data: Path, options: dict[str, Any]) -> list[Recording]:
    from edged.datasets.directories import find_recordings, scan_recordings
    from edged.evaluation.protocols import validate_camera_names

    # One missing class is a matter for validation; `find_recordings` reports an empty tree.
    recordings = scan_recordings(data) or find_recordings(data)
    validate_camera_names(options["largest"], recordings)
    if camera := options["camera"]:
        validate_camera_names((camera,), recordings)
    return [recording for recording in recordings if camera in (None, "", recording.camera)]


def _report_calibration(result: CalibrationResult, path: Path, as_json: bool) -> None:
    """Write the model, if there is one, and print the result."""
    from msgspec.structs import asdict

    lines = [_write_model(result.model, path)] if result.model else []
    if not as_json:
        lines += [f"- {step}" for step in result.next_steps]
        click.echo("\n".join([result.format_summary(), *lines]))
        return
    fields = {
        "passed": bool(result.model),
        "model": result.model and result.model.id,
        "summary": result.format_summary(),
        "next_steps": result.next_steps,
        "suspect_recordings": result.suspect_recordings,
    }
    click.echo(json.dumps(fields | (asdict(result.counts) if result.counts else {})))


def _train_passive(data: Path, options: dict[str, Any], from_scratch: bool) -> tuple[Model, str]:
    from edged.datasets.directories import find_recordings
    from edged.evaluation.protocols import validate_camera_names
    from edged.inference.model import Model
    from edged.training.passive import MIN_RECORDINGS_FROM_SCRATCH, train_passive_model

    if from_scratch and options["base"]:
        raise EdgedError("--base cannot go with --from-scratch, --learner, --members or --recipe")
    recordings = find_recordings(data)
    validate_camera_names(options["largest"], recordings)
    uses_base = options["base"] or not (
        from_scratch or len(recordings) >= MIN_RECORDINGS_FROM_SCRATCH
    )
    settings = build_face_settings(
        **{name: options[name] for name in FACE_SETTINGS},
        calibrated=False,
        terms=options["terms"],
    )
    base = Model.load(options["base"]) if uses_base else None
    weights_directory = get_configured_weights(options["config"])
    model, summary = train_passive_model(
        recordings, settings, base, options["largest"], weights_directory
    )
    return model, f"{summary}This model is passive: it opens no door without a challenge."


def _train_fingerprints(data: Path, options: dict[str, Any]) -> tuple[Model, str]:
    from edged.training.fingerprint.data import select_training_fingers
    from edged.training.fingerprint.trainer import FingerprintTraining

    settings = build_fingerprint_settings(
        options, calibrated=not options["general"], terms=options["terms"]
    )
    training = FingerprintTraining(
        select_training_fingers(data, options["layout"], options["sensor"]), settings
    )
    return training.fit_model(), training.format_summary()
