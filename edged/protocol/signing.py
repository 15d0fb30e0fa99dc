"""HMAC-SHA256 over the exact bytes of a JSON payload, carried as its last field.

A signed payload ends in `,"sig":"<64 hex digits>"}`, and the signature covers every byte before
that suffix. So a verifier needs no canonical JSON, and no field is left unsigned.
"""

import hmac
from pathlib import Path

from edged.config import Camera, Config, Scanner, read_secret
from edged.errors import EdgedError

MIN_KEY_LENGTH = 32
SUFFIX_BYTES = 74


def get_key_files(config: Config) -> dict[str, Path]:
    """Return the key file of each camera and scanner that has one: its own, else the default."""
    sections: list[Camera | Scanner] = [*config.cameras, *config.scanners]
    paths = {section.name: section.key_file or config.key_file for section in sections}
    return {name: path for name, path in paths.items() if path}


def read_key(path: Path) -> bytes:
    """Return the file's text without surrounding white space. Hex digits are not decoded."""
    key = read_secret(path).encode()
    if len(key) < MIN_KEY_LENGTH:
        raise EdgedError(
            f"{path}: a key needs at least {MIN_KEY_LENGTH} characters, got {len(key)}; "
            "generate one with `openssl rand -hex 32`"
        )
    return key


def compute_signature(payload: bytes, key: bytes) -> str:
    """Return the value of `sig`, as 64 hex digits, for a JSON object that lacks the field."""
    return hmac.digest(key, payload.removesuffix(b"}"), "sha256").hex()


def sign_payload(payload: bytes, key: bytes) -> bytes:
    """Append `sig` to a JSON object."""
    signature = compute_signature(payload, key).encode()
    return b'%s,"sig":"%s"}' % (payload.removesuffix(b"}"), signature)


def has_valid_signature(payload: bytes, key: bytes) -> bool:
    return hmac.compare_digest(payload, sign_payload(payload[:-SUFFIX_BYTES] + b"}", key))
