"""Installing the third-party weights. Nothing else in edged downloads anything."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from edged.errors import EdgedError
from edged.inference import weights
from edged.system.atomic import write_atomically

TIMEOUT = 30.0
CHECKPOINT_REPOSITORY, CHECKPOINT_FILE = "facebook/dinov2-small", "model.safetensors"
CHECKPOINT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CHECKPOINT_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"


class WeightsFile(NamedTuple):
    """A file of the weights directory. Without a `base_url` it is built from the checkpoint."""

    name: str
    base_url: str | None
    sha256_digests: tuple[str, ...]


class FetchResult(NamedTuple):
    """`skipped` means that a mirror lacks the encoder, which only calibration needs."""

    path: Path
    status: Literal["present", "installed", "skipped", "failed"]
    error: str = ""


class _NotFoundError(EdgedError):
    """The server or the directory is reachable, but lacks the file."""


# MiniFASNet has two exports: the one in the release, then the one in its repository at c175efe.
_SILENT_FACE_URL = "https://github.com/yakhyo/face-anti-spoofing/releases/download/weights"
PASSIVE_FILES = (
    WeightsFile(
        weights.YUNET,
        "https://huggingface.co/opencv/face_detection_yunet/resolve/main",
        ("8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",),
    ),
    WeightsFile(
        weights.SILENT_FACE_V2,
        _SILENT_FACE_URL,
        (
            "b32929adc2d9c34b9486f8c4c7bc97c1b69bc0ea9befefc380e4faae4e463907",
            "4eed38f0bde33c9b805942a5f25e42ce1161e2bda545254be622be957727794e",
        ),
    ),
    WeightsFile(
        weights.SILENT_FACE_V1SE,
        _SILENT_FACE_URL,
        (
            "ebab7f90c7833fbccd46d3a555410e78d969db5438e169b6524be444862b3676",
            "d819a69bac6b9ade2a0f4d9b60b618e1260f7bf3ba1fddff6c5d82131cb1083f",
        ),
    ),
)
"""The files of the passive check."""
ENCODER_FILE = WeightsFile(
    weights.ENCODER, None, ("9512d2d0ff0e920a9a8b7fd520e035289805f401c0ba20ebc6ff889ddda866fe",)
)
ALL_FILES = (*PASSIVE_FILES, ENCODER_FILE)


def is_intact(file: WeightsFile, directory: Path) -> bool:
    """Whether `directory` holds `file` with one of its digests."""
    path = directory / file.name
    return path.is_file() and _hash_file(path) in file.sha256_digests


def fetch_weights(
    files: Iterable[WeightsFile], directory: Path, mirror: str | None = None
) -> Iterator[FetchResult]:
    """Install each file that can be reached, and yield a result per file. Never raises for one.

    `mirror` is the URL or path of a copy of a weights directory, used instead of the publishers.
    """
    for file in files:
        path = directory / file.name
        try:
            if is_intact(file, directory):
                yield FetchResult(path, "present")
                continue
            directory.mkdir(parents=True, exist_ok=True)
            origin = mirror or file.base_url
            write_atomically(path, _read_file(file, origin) if origin else _build_encoder())
        except EdgedError as error:
            is_optional = mirror and file.base_url is None and isinstance(error, _NotFoundError)
            yield FetchResult(path, "skipped" if is_optional else "failed", str(error))
        except OSError as error:
            yield FetchResult(path, "failed", f"{error.filename or path}: {error.strerror}")
        else:
            yield FetchResult(path, "installed")


def download_checkpoint() -> Path:
    """Return the path of the verified DINOv2-S checkpoint in the hub client's cache."""
    from huggingface_hub import hf_hub_download

    try:
        path = Path(
            hf_hub_download(CHECKPOINT_REPOSITORY, CHECKPOINT_FILE, revision=CHECKPOINT_REVISION)
        )
    except Exception as error:  # The client's errors and its HTTP library's share no other base.
        raise _describe_download_error(error, weights.ENCODER, CHECKPOINT_REPOSITORY) from None
    if _hash_file(path) != CHECKPOINT_SHA256:
        raise EdgedError(f"{path.resolve()}: wrong SHA-256; delete it and fetch again")
    return path


def _build_encoder() -> bytes:
    from edged.inference.encoder_graph import build_encoder_graph

    return build_encoder_graph(download_checkpoint())


def _read_file(file: WeightsFile, origin: str) -> bytes:
    """Return the verified content of `file` from a URL or a directory."""
    if origin.startswith(("http://", "https://")):
        content = _download_file(origin, file.name)
    elif (path := Path(origin, file.name)).exists():
        content = path.read_bytes()
    else:
        raise _NotFoundError(f"{path}: no such file")
    if hashlib.sha256(content).hexdigest() not in file.sha256_digests:
        raise EdgedError(f"{file.name}: not the published file (wrong SHA-256); not installed")
    return content


def _download_file(base_url: str, name: str) -> bytes:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)  # It logs the URL, which may hold a password.
    url = f"{base_url.rstrip('/')}/{name}"
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=1 << 16)
    with tempfile.TemporaryDirectory(prefix="edged-") as directory:
        try:
            # pooch checks one digest, and a file may have two.
            pooch.retrieve(url, known_hash=None, fname=name, path=directory, downloader=downloader)
        except OSError as error:
            host = urlsplit(base_url).netloc.rpartition("@")[2]
            raise _describe_download_error(error, name, host) from None
        return Path(directory, name).read_bytes()


def _describe_download_error(error: Exception, name: str, origin: str) -> EdgedError:
    """Return an error that names the cause without the URL, which may hold a password."""
    status_code = getattr(getattr(error, "response", None), "status_code", None)
    cause = f"HTTP {status_code}" if status_code else getattr(error, "strerror", None)
    error_type = _NotFoundError if status_code == 404 else EdgedError
    return error_type(f"{name}: cannot download it from {origin} ({cause or type(error).__name__})")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
