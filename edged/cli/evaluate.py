"""`edged evaluate`."""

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
    from edged.datasets.recording import Split
    from edged.evaluation.report import Report
    from edged.inference.model import Model


def _parse_frame_counts(
    _: click.Context, __: click.Parameter, values: tuple[str, ...]
) -> dict[str, int]:
    positive_int: Any = click.IntRange(1)
    pairs = (value.rpartition("=") for value in values)
    return {camera: positive_int.convert(count, None, None) for camera, _, count in pairs}


@click.command()
@click.argument("data", type=FILE)
@click.option("--model", type=FILE, help="Test this model.  [default: the starter model]")
@click.option("--leave-one-camera-out", "rounds", is_flag=True, help="Train without each camera.")
@click.option("--camera", "cameras", multiple=True, help="Test only this camera; repeatable.")
@click.option("--sensor", metavar="NAME", help="Test only this fingerprint sensor.")
@click.option("--train-on", type=FILE, metavar="DATA", help="Train on another dataset.")
@click.option("--train-layout", metavar="NAME", help="The layout of that dataset.")
@click.option("--layout", metavar="NAME", help="DATA is this is_public dataset; run its protocol.")
@click.option("--protocol", type=int, help="Which of its protocols.  [default: 1]")
@training_options
@click.option("--frames", metavar="[CAMERA=]N", multiple=True, callback=_parse_frame_counts,
              help="Frames to judge per class and camera.  [default: 150]")  # fmt: skip
@click.option("--no-second-opinion", is_flag=True, help="Judge by the descriptors alone.")
@click.option("--no-attempts", is_flag=True, help="Do not play recordings through the vote.")
@click.option("--conditions", is_flag=True, help="Also test under blur, dim light, crops and more.")
@click.option("--ablation", is_flag=True, help="Also train on each descriptor alone.")
@click.option("--sweep", is_flag=True, help="Also train 50 to 300 members of each learner.")
@click.option("--apcer", "apcers", type=click.FloatRange(0, 100), multiple=True, default=[1, 5],
              metavar="%", help="Give the BPCER at this APCER.  [default: 1, 5]")  # fmt: skip
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with rates from 0 to 1.")
@click.option("--html", type=FILE, help="Write a report with DET curves and histograms.")
def evaluate(
    data: Path, as_json: bool, html: Path | None, apcers: list[float], **options: Any
) -> None:
    """Measure error rates on DATA, which holds live/ and spoof/ directories at any depth.

    It tests one model, unless --leave-one-camera-out, --train-on or --layout has it train its own.
    """
    from edged.evaluation.html import render_html
    from edged.inference.model import Model
    from edged.inference.store import check_writable
    from edged.system.atomic import write_atomically

    is_training = bool(
        options["rounds"] or options["train_on"] or (options["layout"] and not options["model"])
    )
    _validate_options(options, is_training)
    if html:
        check_writable(html)
    model = None if is_training else Model.load(options["model"])
    livdet = "livdet" in (options["layout"], options["train_layout"])
    is_fingerprint = (
        livdet or options["recipe"] == "wcbf" or bool(model and model.is_fingerprint_model)
    )
    validate_modality_options(is_fingerprint)
    report = (_evaluate_fingerprints if is_fingerprint else _evaluate_faces)(
        data, model, [a / 100 for a in apcers], options
    )
    click.echo(report.format_json() if as_json else report.format_text())
    if html:
        write_atomically(html, render_html(report).encode(errors="replace"))


def _evaluate_faces(
    data: Path, model: Model | None, apcers: list[float], options: dict[str, Any]
) -> Report:
    from edged.evaluation.faces import Evaluation, EvaluationPlan, flag_training_data
    from edged.evaluation.protocols import validate_camera_names
    from edged.evaluation.report import Report

    splits, method = _build_splits(data, options)
    recordings = [
        r for split in splits for r in split.train + split.test + (split.validation or [])
    ]
    validate_camera_names((*options["largest"], *filter(None, options["frames"])), recordings)
    settings = build_face_settings(**{name: options[name] for name in FACE_SETTINGS})
    report = Report(_format_heading(data, model, f"{settings}, trained {method},"), apcers)
    is_public = options["layout"] or options["train_layout"]
    plan = EvaluationPlan(
        splits,
        model,
        settings,
        second_opinion=not options["no_second_opinion"],
        frame_counts=options["frames"],
        largest_face_cameras={r.camera for r in recordings} if is_public else options["largest"],
        is_public_protocol=bool(options["layout"]),
        weights=get_configured_weights(options["config"]),
        attempts=not options["no_attempts"],
        **{name: options[name] for name in ("conditions", "ablation", "sweep")},
    )
    Evaluation(plan, report).run()
    if model:
        flag_training_data(report, model, recordings)
    return report


def _evaluate_fingerprints(
    data: Path, model: Model | None, apcers: list[float], options: dict[str, Any]
) -> Report:
    from edged.evaluation.fingers import ScanReport, build_fingerprint_splits, evaluate_fingerprints

    if options["cameras"]:
        raise EdgedError("--camera is for faces; for fingerprints use --sensor")
    settings, source = build_fingerprint_settings(options), options["train_on"]
    names = ("layout", "protocol", "sensor", "train_on", "train_layout")
    splits = build_fingerprint_splits(data, **{name: options[name] for name in names})
    method = f"on {source.resolve().name}" if source else "by the protocol of livdet"
    report = ScanReport(_format_heading(data, model, f"{settings}, trained {method},"), apcers)
    evaluate_fingerprints(splits, model or settings, report, settings.weights)
    return report


def _format_heading(data: Path, model: Model | None, training_summary: str) -> str:
    return f"{f'Model {model.id}' if model else training_summary} tested on {data.resolve().name}."


def _validate_options(options: dict[str, Any], is_training: bool) -> None:
    for name in (*FACE_SETTINGS, "kernel", "paper_form", "encoder", "ablation", "sweep"):
        if not is_training and options[name] is not None and options[name] is not False:
            option = name.replace("_", "-")
            raise EdgedError(f"--{option} needs --leave-one-camera-out, --train-on or --layout")
    if is_training and options["model"]:
        raise EdgedError("--model tests a trained model, so it cannot go with training one")
    if options["rounds"] and (options["train_on"] or options["layout"]):
        raise EdgedError("--leave-one-camera-out cannot go with --train-on or --layout")
    for option, prerequisite in (("protocol", "layout"), ("train_layout", "train_on")):
        if options[option] is not None and not options[prerequisite]:
            raise EdgedError(f"--{option} needs --{prerequisite}".replace("_", "-"))


def _build_splits(data: Path, options: dict[str, Any]) -> tuple[list[Split], str]:
    """Return the splits, and a phrase that describes how their models are trained."""
    from edged.datasets.directories import find_recordings
    from edged.datasets.layouts import read_splits
    from edged.datasets.recording import Split
    from edged.evaluation import protocols

    if options["layout"]:
        splits = read_splits(options["layout"], data, options["protocol"])
    elif options["rounds"]:
        splits = protocols.build_leave_one_camera_out_splits(
            find_recordings(data), options["cameras"]
        )
        return splits, "and given its thresholds without the camera under test"
    else:
        splits = [Split("all", [], find_recordings(data))]
    if cameras := options["cameras"]:
        protocols.validate_camera_names(cameras, [r for split in splits for r in split.test])
        splits = [s._replace(test=[r for r in s.test if r.camera in cameras]) for s in splits]
    if not (source := options["train_on"]):
        return splits, f"by the protocol of {options['layout']}"
    layout = options["train_layout"]
    training = read_splits(layout, source)[0].train if layout else find_recordings(source)
    return protocols.build_cross_dataset_splits(
        training, splits, source
    ), f"on {source.resolve().name}"
