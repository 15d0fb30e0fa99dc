"""One self-contained directory per door, with everything that its controller needs."""

from pathlib import Path

import msgspec
import tomlkit

from edged.config import Config, read_secret
from edged.provisioning.files import FileWriter
from edged.system import board

CONFIG_HEADER = """\
# For whatever opens this door. To use it on another machine, copy the whole directory, and
# replace localhost with this machine's name.

"""
ALLOWLIST_HEADER = "# Who may enter: one badge number, or one name from Frigate, per line.\n"
RELAY_SETTINGS = """\
# Read by edged-door@{name}.service. docs/integration.md describes the options.
PROGRAM=door_relay.py
OPTIONS="--pin {line}"
"""


def get_username(name: str) -> str:
    return f"controller-{name}"


def get_password_path(site_directory: Path, name: str) -> Path:
    return site_directory / "controllers" / name / "mqtt-password"


def write_bundle(
    writer: FileWriter,
    site_directory: Path,
    config: Config,
    name: str,
    key_path: Path,
    has_own_login: bool,
) -> None:
    """Write controllers/<name>/. The key is copied on every run; the user may edit the rest.

    Args:
        has_own_login: Whether the broker has a user for this controller. If not, the bundle refers
            to the daemon's login.
    """
    password_path = get_password_path(site_directory, name)
    directory = password_path.parent
    writer.write_secret(directory / "key", read_secret(key_path))
    broker = msgspec.structs.asdict(config.broker)
    if has_own_login:
        writer.create_secret(password_path)
        broker |= {"username": get_username(name), "password_file": password_path.name}
    broker_table = {key: str(value) for key, value in broker.items() if value is not None}
    templates = {
        "controller.toml": CONFIG_HEADER
        + tomlkit.dumps({"key_file": "key", "broker": broker_table}),
        "allowed.txt": ALLOWLIST_HEADER,
        "relay.env": RELAY_SETTINGS.format(name=name, line=_get_header_pin_11_line()),
    }
    for file_name, text in templates.items():
        if not (directory / file_name).exists():
            writer.write_private(directory / file_name, text)


def _get_header_pin_11_line() -> int:
    """The line of /dev/gpiochip0 behind pin 11 of the 40-pin header, from Jetson.GPIO's tables."""
    if not board.is_jetson():
        return 17
    return 112 if "Orin" in (board.get_model_name() or "") else 50
