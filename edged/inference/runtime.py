"""Reading model files, and onnxruntime sessions configured for a small board."""

import contextlib
import functools
import hashlib
import importlib.util
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import onnxruntime

from edged.errors import EdgedError

MAX_MODEL_BYTES = 200_000_000


_sessions: WeakValueDictionary[bytes, onnxruntime.InferenceSession] = WeakValueDictionary()


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Return a session for `graph`, shared with its other users, such as other cameras."""
    key = hashlib.sha256(graph).digest()
    if (session := _sessions.get(key)) is None:
        session = _sessions[key] = _create_session(graph)
    return session


def _create_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Return a session that runs on its caller's thread, so that no thread spins when idle."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # An arena never returns what concurrent runs needed.
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
    session._model_bytes = None  # A copy of the graph, which only a change of providers needs.
    return session


def parse_model_proto(graph: bytes) -> Any:
    """Parse a serialized model into onnx's `ModelProto`."""
    return _import_onnx_messages().ModelProto.FromString(graph)


@functools.cache
def _import_onnx_messages() -> Any:
    """Import only onnx's protobuf classes: the whole package would double the start-up time."""
    package = importlib.util.find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextlib.contextmanager
def open_model_file(path: Path, description: str) -> Iterator[bytes]:
    """Yield a file's bytes. An exception in the block becomes "PATH: not DESCRIPTION"."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_MODEL_BYTES or not path.is_file():
                raise EdgedError(
                    f"{path}: a model is a file of at most {MAX_MODEL_BYTES // 10**6} MB"
                )
            data = file.read()
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from None
    try:
        yield data
    except EdgedError:
        raise
    except Exception as error:  # protobuf's and onnxruntime's errors share no narrower base
        raise EdgedError(f"{path}: not {description}, or damaged") from error


def is_installed(directory: Path, names: Sequence[str], required: bool) -> bool:
    """Return whether all `names` exist. Raises EdgedError if only some do, or if `required`."""
    missing = [name for name in names if not (directory / name).exists()]
    if missing and (required or len(missing) < len(names)):
        raise EdgedError(f"{directory / missing[0]} is missing: run `edged models fetch`")
    return not missing
