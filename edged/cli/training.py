"""The options that `train` and `evaluate` share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edged.cli.connection import FILE
from edged.errors import EdgedError

if TYPE_CHECKING:
    from edged.training.fingerprint import trainer
    from edged.training.fit import TrainingSettings

FACE_SETTINGS = ("recipe", "learner", "members", "seed", "target_bpcer", "opinion_weight")
FACE_OPTIONS = (
    "members",
    "target_bpcer",
    "opinion_weight",
    "largest",
    "base",
    "rounds",
    "frames",
    "conditions",
    "ablation",
    "sweep",
)
FINGERPRINT_OPTIONS = ("kernel", "paper_form", "encoder", "sensor")
OPTIONS = (
    click.option("--config", type=FILE, help="A config file, for its `weights` directory."),
    click.option(
        "--recipe",
        type=click.Choice(["face", "paper", "wcbf"], False),
        help="wcbf is for fingerprints.  [default: face]",
    ),
    click.option(
        "--learner", type=click.Choice(["pls", "svm", "mlp"], False), help="[default: mlp]"
    ),
    click.option("--members", type=click.IntRange(1, 500), help="[default: 200]"),
    click.option("--seed", type=click.IntRange(0), help="[default: 0]"),
    click.option(
        "--target-bpcer",
        type=click.FloatRange(0, 50, min_open=True),
        metavar="%",
        callback=lambda _context, _option, percentage: percentage and percentage / 100,
        help="Raise the thresholds until this share of held-out live frames is rejected.",
    ),
    click.option(
        "--opinion-weight",
        type=click.FloatRange(0, 10, min_open=True),
        metavar="W",
        help="Of the second opinion, relative to the ensemble.  [default: 0.5]",
    ),
    click.option(
        "--largest-face",
        "largest",
        metavar="CAMERA",
        multiple=True,
        help="On this camera, take the largest of several faces rather than leave the frame out.",
    ),
    click.option(
        "--kernel",
        type=click.Choice(["linear", "poly", "rbf"], False),
        help="Of the SVM for fingerprints.  [default: poly; ridge regression with the encoder]",
    ),
    click.option(
        "--encoder/--no-encoder",
        default=None,
        help="Add DINOv2 features to fingerprint models.  [default: where installed]",
    ),
    click.option("--paper-form", is_flag=True, help="Fingerprint features as in the WCBF paper."),
)


def training_options[Command: Callable[..., None]](command: Command) -> Command:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def get_configured_weights(config_path: Path | None) -> Path | None:
    """Return the `weights` directory of the config file, or None for the default directory."""
    from edged.config import load_config

    return load_config(config_path).weights if config_path else None


def build_face_settings(recipe: str | None, **options: Any) -> TrainingSettings:
    from edged.descriptors.recipes import FaceRecipe, PaperRecipe
    from edged.training.fit import TrainingSettings

    for name, value in options.items():
        if isinstance(value, float) and math.isnan(value):  # `click.FloatRange` lets NaN through.
            raise EdgedError(f"--{name.replace('_', '-')} must be a number, got nan")
    return TrainingSettings(
        PaperRecipe() if recipe == "paper" else FaceRecipe(), **_drop_unset(options)
    )


def build_fingerprint_settings(
    options: dict[str, Any], **card_fields: Any
) -> trainer.FingerprintSettings:
    from edged.training.fingerprint.trainer import FingerprintSettings

    if options["recipe"] not in (None, "wcbf"):
        raise EdgedError(
            f"--recipe {options['recipe']} is for faces, and LivDet holds fingerprints"
        )
    if options["learner"] not in (None, "svm"):
        raise EdgedError("--recipe wcbf takes only --learner svm; choose its --kernel instead")
    return FingerprintSettings.create(
        options["paper_form"],
        options["encoder"],
        get_configured_weights(options["config"]),
        kernel=options["kernel"] or ("poly" if options["learner"] else None),
        seed=options["seed"] or 0,
        **card_fields,
    )


def validate_modality_options(is_fingerprint: bool) -> None:
    """Raise `EdgedError` if an option of the other modality is set."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if (
            name in (FACE_OPTIONS if is_fingerprint else FINGERPRINT_OPTIONS)
            and context.params[name]
        ):
            modality = (
                "faces, not fingerprints" if is_fingerprint else "fingerprints: add --recipe wcbf"
            )
            raise EdgedError(f"{option.opts[0]} is for {modality}")


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
