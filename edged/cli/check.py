"""`edged check`."""

import contextlib
import gc
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edged.cli import print_error

if TYPE_CHECKING:
    from edged.protocol.verdict import Verdict


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--model", type=click.Path(path_type=Path), help="[default: the starter model]")
@click.option("--no-second-opinion", is_flag=True, help="Judge by the descriptors alone.")
@click.option("--detector", type=click.Choice(["auto", "yunet", "cascade"]), default="auto")
@click.option("--box", metavar="X,Y,W,H", help="Judge only this face of a photo, in its pixels.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per file.")
def check(
    files: tuple[str, ...],
    model: Path | None,
    no_second_opinion: bool,
    detector: str,
    box: str | None,
    as_json: bool,
) -> None:
    """Judge photos, videos and directories of frames, or fingerprint scans.

    Exit status: 0 all live, 1 any not live, 2 an error.
    """
    with _suspend_garbage_collection():
        from edged.inference.model import Model
        from edged.service.checking import (
            check_files,
            create_file_checker,
            parse_box,
            serialize_check_result,
        )

        face_box = None if box is None else parse_box(box)
        second_opinion = False if no_second_opinion else None
        checker = create_file_checker(Model.load(model), second_opinion, detector, face_box)
    exit_status = 0
    for file, result in zip(files, check_files(checker, [*map(Path, files)]), strict=True):
        if isinstance(result, Exception):
            print_error(result)
            exit_status = 2
        else:
            exit_status = max(exit_status, int(result.verdict.verdict != "live"))
        if as_json:
            click.echo(json.dumps({"file": file, **serialize_check_result(result)}))
        elif not isinstance(result, Exception):
            click.echo(_format_line(file, result.verdict))
    sys.exit(exit_status)


@contextlib.contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Exempt the libraries' objects from collection, which is a sixth of a short run's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _format_line(file: str, verdict: Verdict) -> str:
    score = "    " if verdict.score is None else f"{verdict.score:.2f}"
    name = file if file.isprintable() else repr(file)
    explanation = f"  ({verdict.reason}: {verdict.advice})" if verdict.verdict == "unknown" else ""
    return f"{verdict.verdict:7}  {score}  {name}{explanation}"
