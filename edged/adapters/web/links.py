"""The console's tokens and links. Loads no server code, so that `edged init` can use it."""

import hmac
import ipaddress
import os
import secrets
import socket
import stat
from pathlib import Path
from typing import NamedTuple, TextIO
from urllib.parse import urlencode

from edged.config import View, read_secret
from edged.errors import EdgedError
from edged.system.state import write_private_file

MIN_TOKEN_LENGTH = 16
TOKEN_NAME = "console-token"


class Tokens(NamedTuple):
    console: str
    display: str


def get_token_path(view: View, state_directory: Path) -> Path:
    return view.token_file or state_directory / TOKEN_NAME


def load_tokens(view: View, state_directory: Path) -> Tokens:
    """Read the tokens. By default the console's is generated once, and the display's derived."""
    path = get_token_path(view, state_directory)
    if not (view.token_file or path.exists()):
        write_private_file(path, f"{secrets.token_urlsafe(24)}\n".encode())
    console = _read_token(path)
    if not view.display_token_file:
        return Tokens(console, derive_secret(console, "display"))
    if (display := _read_token(view.display_token_file)) == console:
        raise EdgedError(f"{view.display_token_file}: must differ from the console's token")
    return Tokens(console, display)


def _read_token(path: Path) -> str:
    token = read_secret(path)
    if len(token) < MIN_TOKEN_LENGTH or not token.isprintable():
        raise EdgedError(f"{path}: a token is one line of at least {MIN_TOKEN_LENGTH} characters")
    return token


def derive_secret(token: str, purpose: str) -> str:
    """Return 32 hex digits from which `token` cannot be recovered."""
    return hmac.digest(token.encode(), purpose.encode(), "sha256").hex()[:32]


def resolve_address(view: View) -> tuple[socket.AddressFamily, str]:
    """Return the family and the IP address to listen on."""
    try:
        family, *_, address = socket.getaddrinfo(
            view.host or None, view.port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
    except OSError, UnicodeError:
        raise EdgedError(f"the console cannot listen on {view.host!r}: unknown host") from None
    return family, str(address[0])


def uses_tls(view: View) -> bool:
    return bool(view.cert_file) or not ipaddress.ip_address(resolve_address(view)[1]).is_loopback


def build_link(view: View, token: str | None = None, host: str | None = None) -> str:
    """Return the console's URL. `host` replaces the machine's name for a wildcard address."""
    if ipaddress.ip_address(resolve_address(view)[1]).is_unspecified:
        host = host or f"{socket.gethostname().lower().removesuffix('.local')}.local"
    else:
        host = view.host
    authority = f"[{host}]:{view.port}" if ":" in host else f"{host}:{view.port}"
    query = f"?{urlencode({'token': token})}" if token else ""
    return f"{'https' if uses_tls(view) else 'http'}://{authority}/{query}"


def is_private_stream(stream: TextIO) -> bool:
    """Return False for a socket (the journal) and for a file that other users can read."""
    mode = os.fstat(stream.fileno()).st_mode
    if not stat.S_ISREG(mode):
        return not stat.S_ISSOCK(mode)
    directories = Path(f"/proc/self/fd/{stream.fileno()}").resolve().parents
    return not (mode & 0o044 and all(path.stat().st_mode & 0o011 for path in directories))
