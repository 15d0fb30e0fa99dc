"""Running per-recording jobs in parallel, with a progress bar and a disk cache."""

import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import platformdirs
from tqdm import tqdm

import edged

MAX_CACHE_BYTES = "2G"


class Job(NamedTuple):
    """A call of `function(*arguments)` that advances the progress bar by `size`.

    With a `key`, the result is cached until the key, the `files` or edged's source change.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    size: int = 1
    key: object = None
    files: Sequence[Path] = ()


def run_jobs(
    jobs: Sequence[Job], title: str, unit: str, on_progress: Callable[[float], None] | None = None
) -> list[Any]:
    """Return the jobs' results in order. `title` and `unit` label the progress bar.

    After each job, its thread calls `on_progress` with the completed fraction, in [0, 1].
    Threads suffice: decoders, kernels and networks release the GIL, and threads share the models.
    """
    cache_directory = platformdirs.user_cache_path("edged")
    cache_directory.mkdir(0o700, parents=True, exist_ok=True)
    memory = joblib.Memory(cache_directory, verbose=0)
    call_cached = memory.cache(_call_job, ignore=["job"])
    total, completed, lock = sum(job.size for job in jobs), 0, threading.Lock()
    with tqdm(desc=title, total=total, unit=unit, disable=None, leave=False) as progress_bar:

        def run_job(job: Job) -> Any:
            nonlocal completed
            result = _call_job(job) if job.key is None else call_cached(job, _get_cache_key(job))
            with lock:
                completed += job.size
                progress_bar.update(job.size)
                if on_progress:
                    on_progress(completed / total if total else 1.0)
            return result

        results = joblib.Parallel(n_jobs=-1, prefer="threads")(map(joblib.delayed(run_job), jobs))
    memory.reduce_size(MAX_CACHE_BYTES)
    return list(results)


def _call_job(job: Job, cache_key: str = "") -> Any:
    """Run `job`. `cache_key` is the only argument that joblib hashes."""
    return job.function(*job.arguments)


def _get_cache_key(job: Job) -> str:
    stats = ((path, path.stat()) for path in job.files)
    files = [(str(path.resolve()), stat.st_size, stat.st_mtime_ns) for path, stat in stats]
    return repr((_hash_source(), job.key, files))


@functools.cache
def _hash_source() -> str:
    """Hash every module, since a list of the relevant ones would go stale unnoticed."""
    paths = sorted(Path(edged.__file__).parent.rglob("*.py"))
    return str(joblib.hash([path.read_bytes() for path in paths]))
