"""`edged doctor`."""

import sys
from pathlib import Path

import click

from edged.cli.connection import FILE

SERVICE_CONFIG = Path("/etc/edged/edged.toml")
GRADE_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


@click.command()
@click.argument("names", nargs=-1, metavar="[CHECK]...")
@click.option("--config", "config_file", type=FILE, help=f"[default: {SERVICE_CONFIG}, if there]")
@click.option("--source", help="Try this camera instead of the config's.")
@click.option("--broker", metavar="URL", help="Try this broker instead of the config's.")
def doctor(
    names: tuple[str, ...], config_file: Path | None, source: str | None, broker: str | None
) -> None:
    """Check what the daemon needs, and print a fix for each problem.

    The checks are board, clock, onnxruntime, kernels, weights, model, key, permissions, broker,
    camera and service. Exit status: 0 nothing fails, 1 something does, 2 bad input.
    """
    from edged.config import Camera, Config, load_config, override_fields
    from edged.doctor import run_checks
    from edged.overrides import apply_overrides

    if not config_file and SERVICE_CONFIG.exists():
        config_file = SERVICE_CONFIG
    config = load_config(config_file) if config_file else Config()
    config = override_fields(
        config,
        cameras=None if source is None else (Camera(source),),
        broker=override_fields(config.broker, url=broker),
    )
    config = apply_overrides(config)
    failed = False
    for name, finding in run_checks(config, names):
        grade = click.style(f"{finding.grade:4}", fg=GRADE_COLOURS[finding.grade], bold=True)
        click.echo(f"{grade}  {name:11}  {finding.text}")
        if finding.fix:
            click.echo(f"{'':19}fix: {finding.fix}")
        failed |= finding.grade == "FAIL"
    sys.exit(int(failed))
