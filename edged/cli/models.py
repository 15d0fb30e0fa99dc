"""`edged models`."""

from pathlib import Path

import click

from edged.errors import EdgedError


@click.group()
def models() -> None:
    """Install the third-party weights, or restore an earlier model."""


@models.command()
@click.option(
    "--from",
    "mirror",
    metavar="DIRECTORY|URL",
    help="Take the files from a copy of a weights directory instead of their publishers.",
)
def fetch(mirror: str | None) -> None:
    """Install YuNet (MIT), Silent-Face and the calibration encoder DINOv2-S (both Apache-2.0).

    The download is 92 MB. The files, 23 MB, go to the directory named by EDGED_MODELS, else to your
    data directory. Each file that can be reached is installed, even if another fails.
    """
    from edged.inference import download, weights

    errors = []
    for result in download.fetch_weights(
        download.ALL_FILES, weights.get_weights_directory(), mirror
    ):
        match result.status:
            case "present":
                click.echo(f"already there: {result.path}")
            case "installed":
                click.echo(f"installed: {result.path}")
            case "skipped":
                click.echo(f"skipped: {result.error}; calibration needs this file")
            case "failed":
                errors.append(result.error)
    if errors:
        hint = [] if mirror else ["without a network, use `edged models fetch --from DIRECTORY`"]
        raise EdgedError("; ".join(errors + hint))


@models.command()
@click.argument("path", metavar="M.onnx", type=click.Path(path_type=Path))
def rollback(path: Path) -> None:
    """Swap M.onnx with M.previous.onnx, the model that `edged train` replaced."""
    from edged.inference.model import Model
    from edged.inference.store import get_previous_path, replace_model

    model = Model.load(get_previous_path(path))
    replace_model(path, model.graph)
    click.echo(f"{path} is model {model.id} again. Reload the service to use it.")
