"""`edged ask`."""

import sys
from pathlib import Path
from typing import Any

import click

from edged.cli.connection import FILE, add_connection_options, load_connection_config
from edged.errors import EdgedError


@click.command()
@click.argument("name")
@click.option(
    "--timeout",
    type=float,
    help="Seconds for the door to decide.  [default: 3; 26 for a challenge]",
)
@click.option("--challenge", is_flag=True, help="Require head turns, and print the prompts.")
@click.option("--scan", type=FILE, help="A fingerprint image for the scanner NAME.")
@click.option("--crop", type=FILE, help="Write a JPEG of the live face here, with mode 0600.")
@click.option("--calibrated", is_flag=True, help="Accept only a model calibrated on the site.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@add_connection_options
def ask(
    name: str,
    timeout: float | None,
    challenge: bool,
    scan: Path | None,
    crop: Path | None,
    calibrated: bool,
    as_json: bool,
    **connection_options: Any,
) -> None:
    """Ask a door whether the face at it is live.

    Exit status: 0 a fresh and verified live, 1 any other answer, 2 no answer or an error.
    """
    import json

    import msgspec

    from edged.client import Client, Prompt
    from edged.protocol.signing import get_key_files
    from edged.system.atomic import PRIVATE_MODE, write_atomically
    from edged.terminal import format_report, sanitize_text

    def print_prompt(prompt: Prompt) -> None:
        click.echo(f"{prompt.prompt:7}  {sanitize_text(prompt.advice)}", err=as_json)

    if crop and crop.is_file():  # An earlier face must not be mistaken for this one.
        crop = crop.resolve()
        crop.unlink()
    config = load_connection_config(**connection_options)
    key_file = get_key_files(config).get(name, config.key_file)
    answer = Client(config.broker, key_file).ask(
        name,
        timeout,
        crop=bool(crop),
        scan=_read_scan_file(scan) if scan else None,
        challenge=challenge,
        on_prompt=print_prompt,
    )
    answer.sig = None  # It covers the payload's bytes, not this rendering of them.
    click.echo(json.dumps(msgspec.to_builtins(answer)) if as_json else format_report(answer))
    if not answer.live or (calibrated and not answer.calibrated):
        sys.exit(1)
    if crop:
        if not answer.crop:
            raise EdgedError(f"{name} sent no crop: that needs share_crop = true, and one face")
        write_atomically(crop, answer.crop, mode=PRIVATE_MODE, sync=False)


def _read_scan_file(path: Path) -> bytes:
    from edged.adapters.mqtt.connection import MAX_PACKET_BYTES

    max_bytes = MAX_PACKET_BYTES // 2
    with path.open("rb") as file:
        scan = file.read(max_bytes + 1)
    if len(scan) > max_bytes:
        raise EdgedError(f"{path}: a scan may be at most {max_bytes // 10**6} MB")
    return scan
