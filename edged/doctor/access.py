"""Checks of the signing keys, and of this user's access to secrets, directories and devices."""

import getpass
import os
import shlex
import stat
from pathlib import Path

from edged.config import Config
from edged.doctor.finding import Finding, Findings
from edged.errors import EdgedError
from edged.protocol.signing import read_key
from edged.source_spec import is_local

KEY_ADVICE = "run `edged init`, which generates a key for each camera that has none"


def check_keys(config: Config) -> Findings:
    names_by_key: dict[bytes, list[str]] = {}
    for name, path in _get_key_paths(config).items():
        if path is None:
            text = f"{name}: none, so anyone on the broker can forge a verdict"
            yield Finding("warn", text, KEY_ADVICE)
            continue
        try:
            names_by_key.setdefault(read_key(path), []).append(name)
        except EdgedError as error:
            fix = "write the output of `openssl rand -hex 32` to that file"
            yield Finding("FAIL", str(error), _suggest_access_fix(path) or fix)
    for names in names_by_key.values():
        if len(names) > 1:
            text = f"{', '.join(names)} share a key, so one door's controller can sign for another"
            yield Finding("warn", text, "give each [[camera]] its own `key_file`")
        else:
            yield Finding("ok", f"{names[0]}: verdicts are signed")


def _get_key_paths(config: Config) -> dict[str, Path | None]:
    own_paths = {camera.name: camera.key_file for camera in config.cameras}
    own_paths |= {scanner.name: scanner.key_file for scanner in config.scanners}
    return {name: path or config.key_file for name, path in (own_paths or {"all": None}).items()}


def check_permissions(config: Config) -> Findings:
    problems = [*_check_secrets(config), *_check_directories(config), *_check_devices(config)]
    yield from problems or [Finding("ok", f"as the user {getpass.getuser()}")]


def _check_secrets(config: Config) -> Findings:
    paths = [*_get_key_paths(config).values()]
    paths += [config.broker.password_file, config.broker.cert_key_file]
    if view := config.view:
        paths += [view.token_file, view.display_token_file, view.cert_key_file]
    for path in dict.fromkeys(filter(None, paths)):
        if not os.access(path, os.R_OK):
            fix = _suggest_access_fix(path) or "correct its name in the config"
            yield Finding("FAIL", f"{path} cannot be read", fix)
        elif path.stat().st_mode & stat.S_IROTH:
            fix = f"run `sudo chmod o= {shlex.quote(str(path))}`"
            yield Finding("warn", f"every user can read {path}", fix)


def _check_directories(config: Config) -> Findings:
    directories = {
        "snapshots": config.snapshots.folder if config.snapshots else None,
        "the history": config.get_history_path().parent if config.history.enabled else None,
        "the console's state": config.get_state_directory() if config.view else None,
    }
    for content, directory in directories.items():
        if directory is None:
            continue
        nearest = next(filter(os.path.exists, (directory, *directory.absolute().parents)))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            fix = "name a directory that this user owns; the service may write under /var/lib/edged"
            yield Finding("FAIL", f"{content} cannot be written to {directory}", fix)


def _check_devices(config: Config) -> Findings:
    if any(is_local(camera.spec) for camera in config.cameras):
        nodes = [*Path("/dev").glob("video*"), *Path("/dev").glob("media*")]
        if denied := [node for node in nodes if not os.access(node, os.R_OK | os.W_OK)]:
            fix = f"run `sudo usermod -aG video {getpass.getuser()}`, and log in again"
            yield Finding("FAIL", f"{min(denied)}: permission denied", fix)


def _suggest_access_fix(path: Path) -> str:
    """The command that makes an existing, unreadable file readable; else an empty string."""
    if os.access(path, os.R_OK) or not os.access(path, os.F_OK):
        return ""
    name = shlex.quote(str(path))
    return f"run `sudo chgrp {getpass.getuser()} {name} && sudo chmod 640 {name}`"
