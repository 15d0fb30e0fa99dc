"""`edged init`."""

from pathlib import Path

import click

SERVICE_DIRECTORY, SYSTEM_MOSQUITTO_DIRECTORY = Path("/etc/edged"), Path("/etc/mosquitto")
DIRECTORY = click.Path(path_type=Path, file_okay=False, readable=False)


@click.command()
@click.option("--directory", type=DIRECTORY, default=SERVICE_DIRECTORY, show_default=True,
              help="Where the config and the secrets go.")  # fmt: skip
@click.option("--source", "sources", multiple=True, metavar="[NAME=]SOURCE",
              help="Add this camera instead of scanning. May be repeated.")  # fmt: skip
@click.option("--no-scan", is_flag=True, help="Do not add the attached cameras.")
@click.option("--broker", metavar="URL", help="Use this existing broker, and leave it unchanged.")
@click.option("--broker-port", type=click.IntRange(1, 65535), default=1883, show_default=True,
              help="The port of the local Mosquitto, for a new config.")  # fmt: skip
@click.option("--mosquitto-directory", type=DIRECTORY,
              help="[default: /etc/mosquitto; with --directory, its mosquitto/]")  # fmt: skip
@click.option("--console", is_flag=True, help="Turn the console on in an existing config.")
@click.option("--link", is_flag=True, help="Only print the console's link and its QR code.")
def init(
    directory: Path, sources: tuple[str, ...], no_scan: bool, broker: str | None, broker_port: int,
    mosquitto_directory: Path | None, console: bool, link: bool,
) -> None:  # fmt: skip
    """Find the cameras, and write the config, keys, console token and Mosquitto's users and ACL.

    It only adds what is missing, so run it again after adding a camera.
    """
    from edged.config import load_config
    from edged.provisioning import CONFIG_NAME, Options, provision
    from edged.provisioning.console import describe_console

    directory = directory.absolute()
    if link:
        click.echo(describe_console(load_config(directory / CONFIG_NAME)))
        return
    is_service = directory == SERVICE_DIRECTORY
    default_mosquitto = SYSTEM_MOSQUITTO_DIRECTORY if is_service else directory / "mosquitto"
    mosquitto_directory = (mosquitto_directory or default_mosquitto).absolute()
    result = provision(
        Options(directory, mosquitto_directory, sources, not no_scan, broker, broker_port, console)
    )
    for warning in result.warnings:
        click.echo(f"edged: {warning}", err=True)
    for path in result.changed_paths:
        click.echo(f"wrote {path}")
    if not result.changed_paths:
        click.echo("Nothing to change.")
    elif is_service:
        units = "mosquitto edged" if result.broker_settings_path else "edged"
        click.echo(f"To apply it, run: sudo systemctl restart {units}")
    else:
        if result.broker_settings_path:
            click.echo(f"Start the broker with: mosquitto -c {result.broker_settings_path}")
        click.echo(f"Start edged with: edged run --config {directory / CONFIG_NAME}")
    click.echo(f"\n{describe_console(result.config)}")
