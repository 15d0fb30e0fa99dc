import errno
import os
import stat

import pytest

from edged.errors import EdgedError
from edged.system.atomic import PRIVATE_MODE, write_atomically


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_mode_is_kept_unless_given(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    path.chmod(0o640)
    write_atomically(path, "né")
    assert (path.read_bytes(), get_mode(path)) == ("né".encode(), 0o640)
    write_atomically(path, b"secret", mode=PRIVATE_MODE)
    assert (path.read_bytes(), get_mode(path)) == (b"secret", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_symbolic_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_atomically(tmp_path / "link", b"data")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"data"


def test_full_disk_names_the_path_and_keeps_the_old_file(tmp_path, monkeypatch):
    def fail_sync(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(EdgedError) as caught:
        write_atomically(path, b"new")
    assert str(caught.value) == f"{path}: No space left on device"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_named_pipe_is_written_directly(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, b"data", mode=PRIVATE_MODE)
        assert reader.read() == b"data"
    assert path.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [("absent/file", "No such file"), ("", "directory")])
def test_invalid_path_is_named(tmp_path, name, cause):
    with pytest.raises(EdgedError, match=f"^{tmp_path / name}: .*{cause}"):
        write_atomically(tmp_path / name, b"")
