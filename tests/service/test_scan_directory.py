import os
import queue
import shutil
import time

import pytest

from edged.errors import EdgedError
from tests.broker import WAIT_TIMEOUT, wait_until

ScanDirectoryWatcher = pytest.importorskip(
    "edged.service.scan_directory", reason="needs Linux"
).ScanDirectoryWatcher


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/from before.png").write_bytes(b"old")
    return tmp_path / "scans"


@pytest.fixture
def get_next_scan(directory):
    """Returns the next (name, bytes) that the watcher delivers."""
    scans = queue.Queue()
    watcher = ScanDirectoryWatcher(directory, 100, lambda *scan: scans.put(scan))
    watcher.start()
    yield lambda: scans.get(timeout=WAIT_TIMEOUT)
    watcher.close()


def test_a_scan_is_read_completely_and_deleted(directory, get_next_scan):
    with (directory / "slow.PNG").open("wb", buffering=0) as slow:
        slow.write(b"first half, ")
        time.sleep(0.3)
        (directory / "quick.bmp").write_bytes(b"quick")
        assert get_next_scan() == ("quick", b"quick")
        slow.write(b"second half")
    assert get_next_scan() == ("slow", b"first half, second half")
    assert [path.name for path in directory.iterdir()] == ["from before.png"]


def test_a_scan_may_be_renamed_into_place(directory, get_next_scan):
    (directory / "a.png.part").write_bytes(b"scan")
    (directory / "a.png.part").rename(directory / "a.png")
    assert get_next_scan() == ("a", b"scan")


def test_other_files_are_ignored(directory, get_next_scan, tmp_path):
    (tmp_path / "private.png").write_bytes(b"private")
    (tmp_path / "link.png").symlink_to(tmp_path / "private.png")
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "directory.png").mkdir()
    for name in ("link.png", "pipe.png", "directory.png"):
        (tmp_path / name).rename(directory / name)
    for name in ("notes.txt", "._a.png", "большой палец.png"):
        (directory / name).write_bytes(b"x" * 500)
    assert get_next_scan() == ("unnamed", b"x" * 101)
    assert len(list(directory.iterdir())) == 6


def test_a_removed_directory_is_recreated(directory, get_next_scan):
    shutil.rmtree(directory)
    wait_until(directory.exists)
    time.sleep(0.3)
    (directory / "a.png").write_bytes(b"scan")
    assert get_next_scan() == ("a", b"scan")


def test_a_regular_file_cannot_be_watched(directory):
    with pytest.raises(EdgedError, match="cannot be watched"):
        ScanDirectoryWatcher(directory / "from before.png", 100, print)
