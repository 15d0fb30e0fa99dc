"""Mosquitto's settings, users and ACL for a broker on this machine."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from edged.config import Config, HomeAssistant, read_secret, read_text
from edged.errors import EdgedError
from edged.provisioning import controllers
from edged.provisioning.files import FileWriter
from edged.system.atomic import PRIVATE_MODE

DAEMON_USER, HOME_ASSISTANT_USER, FRIGATE_USER = "edged", "homeassistant", "frigate"
SETTINGS_NAME, PASSWORDS_NAME, ACL_NAME = "conf.d/edged.conf", "edged.passwd", "edged.acl"
SETTINGS_HEADER = "# Written by `edged init`, which keeps your changes while this line stays.\n"
ACL_BEGIN = "# BEGIN edged init: replaced on every run. Put your own rules outside this block.\n"
ACL_END = "# END edged init\n"
MAX_MESSAGE_BYTES = 8_000_000
ACCESS_SETTING = re.compile(
    r"^\s*(listener|port|bind_address|allow_anonymous|password_file|acl_file|\w*plugin)\s",
    re.MULTILINE,
)


def get_version() -> tuple[int, int]:
    """Return (major, minor) of the installed Mosquitto."""
    output = subprocess.run([_find_program("mosquitto"), "-h"], capture_output=True, text=True)
    if not (match := re.search(r"version (\d+)\.(\d+)", output.stdout)):
        raise EdgedError("`mosquitto -h` prints no version; name a broker with --broker URL")
    return int(match[1]), int(match[2])


def _find_program(name: str) -> str:
    if path := shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        return path
    raise EdgedError(
        f"{name} is not installed: run `sudo apt install mosquitto`, or give --broker URL"
    )


def is_generated(directory: Path) -> bool:
    path = directory / SETTINGS_NAME
    return path.exists() and SETTINGS_HEADER in read_text(path)


def find_foreign_settings(directory: Path) -> Path | None:
    """Return a file in which the user has configured listeners or access, unless ours exists."""
    if is_generated(directory):
        return None
    paths = sorted([*directory.glob("mosquitto.conf"), *directory.glob("conf.d/*.conf")])
    return next((p for p in paths if ACCESS_SETTING.search(p.read_text(errors="replace"))), None)


def configure(writer: FileWriter, directory: Path, site_directory: Path, config: Config) -> None:
    """Write the settings once, and bring the users and the ACL up to date with `config`."""
    assert config.broker.password_file
    password_paths = {DAEMON_USER: config.broker.password_file}
    for name in _get_device_names(config):
        path = controllers.get_password_path(site_directory, name)
        password_paths[controllers.get_username(name)] = path
    for username in (HOME_ASSISTANT_USER, FRIGATE_USER):
        password_paths[username] = site_directory / "passwords" / username
    for path in password_paths.values():
        writer.create_secret(path)

    passwords_path, acl_path = directory / PASSWORDS_NAME, directory / ACL_NAME
    _write_for_broker(writer, passwords_path, _merge_passwords(passwords_path, password_paths))
    _write_for_broker(writer, acl_path, _merge_acl(acl_path, build_acl(config)))
    if not is_generated(directory):
        settings = build_settings(directory, config.broker.address.port, get_version())
        writer.write(directory / SETTINGS_NAME, settings)


def _write_for_broker(writer: FileWriter, path: Path, text: str) -> None:
    """Started as root, Mosquitto reads these files as the user `mosquitto`."""
    if writer.write(path, text, PRIVATE_MODE) and os.geteuid() == 0:
        with contextlib.suppress(LookupError):
            shutil.chown(path, "mosquitto", "mosquitto")


def build_settings(directory: Path, port: int, version: tuple[int, int]) -> str:
    """An unknown option is fatal, so each is written only for a `version` that has it."""
    lines = [
        f"listener {port}",
        "allow_anonymous false",
        f"password_file {directory / PASSWORDS_NAME}",
        f"acl_file {directory / ACL_NAME}",
        "# An MQTT 3.1.1 client cannot reject an oversized message, so the broker must.",
        f"{'max_packet_size' if version >= (1, 6) else 'message_size_limit'} {MAX_MESSAGE_BYTES}",
    ]
    if version >= (1, 5):
        lines += [
            "# Otherwise a verdict can wait for the previous one's ACK.",
            "set_tcp_nodelay true",
        ]
    return SETTINGS_HEADER + "\n".join(lines) + "\n"


def _get_device_names(config: Config) -> list[str]:
    return [camera.name for camera in config.cameras] + [s.name for s in config.scanners]


def build_acl(config: Config) -> str:
    """Return the rules for every user. A controller reaches only its own door and answers."""
    names, prefix = _get_device_names(config), (config.home_assistant or HomeAssistant()).prefix
    # `edged ask` and `edged watch` use the daemon's login when given the daemon's config.
    daemon_rules = [f"readwrite edged/{name}/#" for name in names]
    daemon_rules += [f"write {prefix}/device/edged_{name}/config" for name in names]
    rules = {config.broker.username or DAEMON_USER: [*daemon_rules, f"read {prefix}/status"]}
    public_topics = ("verdict", "availability", "prompt", "event", "stats")
    for name in names:
        username = controllers.get_username(name)
        rules[username] = [
            f"write edged/{name}/request",
            f"read edged/{name}/answer/{username}/#",
            *(f"read edged/{name}/{topic}" for topic in public_topics),
            "read frigate/tracked_object_update",
        ]
    # Frigate signs nothing, so no other user may write under its prefix.
    rules[FRIGATE_USER] = ["readwrite frigate/#"]
    rules[HOME_ASSISTANT_USER] = [
        *(f"read edged/+/{topic}" for topic in public_topics),
        "read frigate/#",
        f"readwrite {prefix}/#",
    ]
    return "\n".join(
        "".join([f"user {username}\n", *(f"topic {rule}\n" for rule in user_rules)])
        for username, user_rules in rules.items()
    )


def _merge_acl(path: Path, rules: str) -> str:
    before, _, rest = (read_text(path) if path.exists() else "").partition(ACL_BEGIN)
    if rest and ACL_END not in rest:
        raise EdgedError(f"{path}: the line {ACL_END.strip()!r} is missing; restore it")
    separator = "\n" if before and not before.endswith("\n") else ""
    return before + separator + ACL_BEGIN + rules + ACL_END + rest.partition(ACL_END)[2]


def _merge_passwords(path: Path, password_paths: dict[str, Path]) -> str:
    """Hash the passwords that are new or were changed since `path` was written; keep the rest."""
    lines = read_text(path).splitlines() if path.exists() else []
    entries = {line.partition(":")[0]: line for line in lines}
    plain_entries = [
        f"{username}:{read_secret(password_path)}\n"
        for username, password_path in password_paths.items()
        if username not in entries or password_path.stat().st_mtime > path.stat().st_mtime
    ]
    if plain_entries:
        # The hash format depends on the version. A file keeps the passwords out of `ps`.
        with tempfile.TemporaryDirectory() as temporary_directory:
            draft = Path(temporary_directory, PASSWORDS_NAME)
            draft.touch(PRIVATE_MODE)
            draft.write_text("".join(plain_entries))
            command = [_find_program("mosquitto_passwd"), "-U", str(draft)]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise EdgedError(f"mosquitto_passwd failed: {result.stderr}")
            entries |= {line.partition(":")[0]: line for line in draft.read_text().splitlines()}
    return "".join(f"{line}\n" for line in entries.values())
