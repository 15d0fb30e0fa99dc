"""The options with which `ask` and `watch` connect to a broker."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edged.config import Config

FILE = click.Path(path_type=Path, readable=False)

OPTIONS = (
    click.option("--config", type=FILE, help="A config file, for its broker and its keys."),
    click.option("--broker", "url", metavar="URL", help="mqtt://HOST[:PORT] or mqtts://..."),
    click.option("--key-file", type=FILE, help="The key that verdicts are signed with."),
    click.option("--username", help="The user's name on the broker."),
    click.option("--password-file", type=FILE, help="The user's password."),
    click.option("--ca-file", type=FILE, help="The CA certificate for the broker."),
    click.option("--cert-file", type=FILE, help="A client certificate."),
    click.option("--cert-key-file", type=FILE, help="The client certificate's private key."),
    click.option("--protocol", type=click.Choice(["3.1.1", "5"]), help="The version of MQTT."),
)


def add_connection_options[Command: Callable[..., None]](command: Command) -> Command:
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def load_connection_config(config: Path | None, key_file: Path | None, **broker: Any) -> Config:
    """Return the config file, or the defaults, overridden by the options that are not None."""
    from edged.config import Config, load_config, override_fields

    base = load_config(config) if config else Config()
    if key_file:  # It also replaces the keys of single cameras and scanners.
        base = override_fields(base, key_file=key_file, cameras=(), scanners=())
    return override_fields(base, broker=override_fields(base.broker, **broker))
