"""The daemon's configuration: one TOML file, validated in full before anything starts."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
import platformdirs
from msgspec import Meta, Struct, field

from edged.errors import EdgedError
from edged.source_spec import is_camera

DEFAULT_NAME = "door"
DEFAULT_BROKER = "mqtt://localhost"
MAX_FILE_BYTES = 1_000_000
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}

Fraction = Annotated[float, Meta(ge=0, le=1)]
RetentionDays = Annotated[float, Meta(gt=0, le=3650)]


def validate_name(name: str) -> str:
    """Return `name` if it is safe as a topic level, a client id and part of a file name."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise EdgedError(
            f"{name[:80]!r} is not a valid name: use up to 64 of A-Z, a-z, 0-9, - and _"
        )
    return name


class BrokerAddress(NamedTuple):
    host: str
    port: int
    tls: bool

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table. Unknown keys are rejected: a misspelt one might have tightened a check."""


class Broker(Section, frozen=True):
    url: str = DEFAULT_BROKER
    protocol: Literal["3.1.1", "5", 5] = "3.1.1"
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    cert_key_file: Path | None = None

    def __post_init__(self) -> None:
        if not self.address.tls and (self.ca_file or self.cert_file):
            raise EdgedError("the broker's ca_file and cert_file need an mqtts:// URL")
        if self.cert_key_file and not self.cert_file:
            raise EdgedError("the broker's cert_key_file needs a cert_file")
        if self.password_file and not (self.username or urlsplit(self.url).username):
            raise EdgedError("the broker's password_file needs a username")

    def __repr__(self) -> str:
        return f"Broker({self.address})"

    @property
    def address(self) -> BrokerAddress:
        """Host, port and TLS flag. Safe to log, unlike `url`, which may contain a password."""
        try:
            url = urlsplit(self.url)
            port = url.port
            is_origin = url.path in ("", "/") and not url.query and not url.fragment
            if url.scheme in DEFAULT_PORTS and url.hostname and is_origin and port != 0:
                url.hostname.encode("idna")
                port = port or DEFAULT_PORTS[url.scheme]
                return BrokerAddress(url.hostname, port, url.scheme == "mqtts")
        except ValueError:
            pass
        raise EdgedError("the broker's URL must be mqtt://HOST[:PORT] or mqtts://HOST[:PORT]")

    def read_credentials(self) -> tuple[str | None, str | None]:
        """Return (username, password). The config keys take precedence over the URL."""
        url = urlsplit(self.url)
        username = self.username or (url.username and unquote(url.username))
        if self.password_file:
            return username, read_secret(self.password_file)
        return username, url.password and unquote(url.password)


class Camera(Section, frozen=True):
    source: str | int
    name: str = DEFAULT_NAME
    rotate: Literal[0, 90, 180, 270] = 0
    flip: bool = False
    zone: tuple[Fraction, Fraction, Fraction, Fraction] | None = None
    loop: bool = False
    share_crop: bool = False
    model: Path | None = None
    key_file: Path | None = None
    challenge: bool = False

    def __post_init__(self) -> None:
        validate_name(self.name)
        if self.source == "":
            raise EdgedError(f"the source of {self.name} is empty")
        if self.zone:
            x, y, width, height = self.zone
            if not (width and height) or max(x + width, y + height) > 1.001:
                raise EdgedError(
                    f"the zone of {self.name} must be [x, y, width, height] inside the picture"
                )

    def __repr__(self) -> str:
        return f"Camera({self.name})"

    @property
    def spec(self) -> str:
        """`source` as a string. It may contain a password."""
        return str(self.source)


class Scanner(Section, frozen=True):
    name: str
    model: Path
    folder: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        validate_name(self.name)


class View(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8080
    token_file: Path | None = None
    display_token_file: Path | None = None
    cert_file: Path | None = None
    cert_key_file: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert_file) != bool(self.cert_key_file):
            raise EdgedError("[view] needs both cert_file and cert_key_file, or neither")


class HomeAssistant(Section, frozen=True):
    prefix: Annotated[str, Meta(pattern=r"^[\w-]+(/[\w-]+)*\Z")] = "homeassistant"


class Snapshots(Section, frozen=True):
    folder: Path
    max_megabytes: Annotated[float, Meta(gt=0, le=1e6)] = 50
    max_days: RetentionDays = 7


class History(Section, frozen=True):
    enabled: bool = True
    path: Path | None = None
    max_megabytes: Annotated[float, Meta(ge=1, le=1e6)] = 50
    max_days: RetentionDays = 90


class Config(Section, frozen=True):
    model: Path | None = None
    detector: Literal["auto", "yunet", "cascade"] = "auto"
    second_opinion: bool | None = None
    weights: Path | None = None
    key_file: Path | None = None
    broker: Broker = field(default_factory=Broker)
    cameras: tuple[Camera, ...] = field(default=(), name="camera")
    scanners: tuple[Scanner, ...] = field(default=(), name="scanner")
    view: View | None = None
    home_assistant: HomeAssistant | None = None
    snapshots: Snapshots | None = None
    history: History = field(default_factory=History)
    state_directory: Path | None = None

    def __post_init__(self) -> None:
        names = [camera.name for camera in self.cameras] + [s.name for s in self.scanners]
        for name in names:
            if names.count(name) > 1:
                raise EdgedError(f"two cameras or scanners are named {name}")

    def get_state_directory(self) -> Path:
        """`state_directory`, else systemd's $STATE_DIRECTORY, else the user's. May not exist."""
        from_systemd = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]
        return Path(self.state_directory or from_systemd or platformdirs.user_state_path("edged"))

    def get_history_path(self) -> Path:
        return self.history.path or self.get_state_directory() / "history.db"


def override_fields[S: Section](section: S, **values: object) -> S:
    """Return a validated copy of `section` with each value that is not None replaced."""
    overrides = {key: value for key, value in values.items() if value is not None}
    return type(section)(**(msgspec.structs.asdict(section) | overrides))


def load_config(path: Path) -> Config:
    """Parse and validate a config file. Relative paths are resolved against its directory."""
    directory = path.absolute().parent

    def decode_path(_: type, value: object) -> Path:
        if not isinstance(value, str) or not value or not value.isprintable():
            raise TypeError("Expected a path in quotes")
        # A systemd credential of the same name takes precedence.
        credentials = os.environ.get("CREDENTIALS_DIRECTORY")
        if credentials and (credential := Path(credentials, value)).is_file():
            return credential
        return directory / os.path.expanduser(value)  # noqa: PTH111 (never raises)

    def resolve_source(camera: Camera) -> Camera:
        recording = directory / camera.spec
        if is_camera(camera.spec) or not recording.exists():
            return camera
        return override_fields(camera, source=str(recording))

    text = read_text(path)
    try:
        config = msgspec.toml.decode(text, type=Config, dec_hook=decode_path)
    except (msgspec.DecodeError, EdgedError, RecursionError) as error:
        raise EdgedError(f"{path}: {_describe_error(error, text)}") from None
    return override_fields(config, cameras=tuple(map(resolve_source, config.cameras)))


def _describe_error(error: Exception, text: str) -> str:
    """The parser's message, and the offending character if it is not ASCII.

    A pasted no-break space or curly quote looks valid. The line itself may contain a password.
    """
    message = str(error).replace("`$.", "`")
    if position := re.search(r"at line (\d+), column (\d+)", message):
        line, column = int(position[1]) - 1, int(position[2]) - 1
        character = text.split("\n")[line][column : column + 1]
        if not character.isascii():
            return f"{message}: found {unicodedata.name(character, ascii(character))}"
    return message


def read_text(path: Path) -> str:
    """Read a UTF-8 file of at most MAX_FILE_BYTES characters, with or without a BOM."""
    encoding_error = EdgedError(f"{path}: not UTF-8 text; save it as UTF-8")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise encoding_error from None
    if "\0" in text:
        raise encoding_error
    if len(text) > MAX_FILE_BYTES:
        raise EdgedError(f"{path}: the file is larger than {MAX_FILE_BYTES // 10**6} MB")
    return text


def read_secret(path: Path) -> str:
    """Read a password, key or token, stripped of surrounding white space."""
    secret = read_text(path).strip()
    if not secret:
        raise EdgedError(f"{path}: the file is empty")
    return secret
