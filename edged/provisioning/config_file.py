"""Adding to edged.toml without disturbing its other keys, comments or layout."""

import itertools
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from edged.config import DEFAULT_NAME, Broker, Config, load_config, read_text, validate_name
from edged.errors import EdgedError
from edged.provisioning.cameras import normalize_source
from edged.provisioning.files import FileWriter, create_directory

CONFIG_NAME = "edged.toml"
CONSOLE_TOKEN_NAME = "console-token"
HEADER = """\
# Written by `edged init`, which keeps your changes. docs/configuration.md describes every key.
# Relative paths start at this file's directory.

detector = "yunet"
second_opinion = true
"""


class ConfigFile:
    """An edged.toml that is edited in memory until `save`.

    Attributes:
        new_secret_paths: Files that the edits refer to, and that the caller must generate.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_new = not path.exists()
        self.new_secret_paths: list[Path] = []
        existing = Config() if self.is_new else load_config(path)
        self._sources = {camera.name: camera.spec for camera in existing.cameras}
        self._original_text = HEADER if self.is_new else read_text(path)
        self._document: Any = tomlkit.parse(self._original_text)
        if self.is_new:
            self._document["state_directory"] = str(existing.get_state_directory())
            self._document.add(tomlkit.nl())

    @property
    def device_names(self) -> list[str]:
        return [str(table.get("name", DEFAULT_NAME)) for table in self._get_device_tables()]

    def _get_device_tables(self) -> list[Any]:
        return [*self._document.get("camera", ()), *self._document.get("scanner", ())]

    def add_camera(self, name: str | None, source: str) -> None:
        """Add a camera with its own key, unless the config already has this source."""
        names_with_source = [
            other_name
            for other_name, other_source in self._sources.items()
            if normalize_source(other_source) == normalize_source(source)
        ]
        if name in names_with_source or (names_with_source and name is None):
            return
        if name is None:
            numbered_names = (f"{DEFAULT_NAME}{number}" for number in itertools.count(2))
            candidates = itertools.chain([DEFAULT_NAME], numbered_names)
            name = next(c for c in candidates if c not in self.device_names)
        elif validate_name(name) in self.device_names:
            raise EdgedError(
                f"{self._path} already has {name!r} with another source; edit it there"
            )
        self._sources[name] = source
        table = {"name": name, "source": source, "key_file": self._add_secret(f"keys/{name}")}
        self._document.setdefault("camera", tomlkit.aot()).append(table)

    def add_missing_keys(self) -> None:
        """Give a key to each camera and scanner that would otherwise publish unsigned verdicts."""
        for name, table in zip(self.device_names, self._get_device_tables(), strict=True):
            if "key_file" not in table and "key_file" not in self._document:
                table["key_file"] = self._add_secret(f"keys/{name}")

    def set_broker(self, url: str, password_name: str) -> str | None:
        """Use an existing broker. Return the URL's password, which goes to `password_name`."""
        username, password = Broker(url).read_credentials()
        parts = urlsplit(url)
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        table = self._document.setdefault("broker", tomlkit.table())
        if username or ("url" in table and Broker(table["url"]).address != Broker(url).address):
            for key in ("username", "password_file"):  # Never send a login to another broker.
                table.pop(key, None)
        table["url"] = url
        if username:
            table["username"] = username
        if password:
            table["password_file"] = password_name
        return password

    def use_local_broker(self, url: str, username: str, password_name: str) -> None:
        password_file = self._add_secret(password_name)
        self._document["broker"] = {
            "url": url,
            "username": username,
            "password_file": password_file,
        }
        self._document["home_assistant"] = tomlkit.table()

    def enable_console(self) -> None:
        if "view" not in self._document:
            token_file = self._add_secret(CONSOLE_TOKEN_NAME)
            self._document["view"] = {"host": "0.0.0.0", "port": 8080, "token_file": token_file}

    def _add_secret(self, relative_path: str) -> str:
        self.new_secret_paths.append(self._path.parent / relative_path)
        return relative_path

    def validate(self) -> Config:
        """Parse the edited text as the daemon will, from the same directory."""
        create_directory(self._path.parent)
        with tempfile.NamedTemporaryFile(dir=self._path.parent, prefix=f".{CONFIG_NAME}.") as draft:
            draft.write(tomlkit.dumps(self._document).encode())
            draft.flush()
            return load_config(Path(draft.name))

    def save(self, writer: FileWriter) -> None:
        if (text := tomlkit.dumps(self._document)) != self._original_text:
            writer.write_private(self._path, text)  # A camera's URL may contain a password.
