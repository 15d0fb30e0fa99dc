"""A directory that stands in for the board's /proc, /sys, /dev and /etc."""

import pytest

from edged.system import board


@pytest.fixture
def write_board_files(tmp_path, monkeypatch):
    """Returns a function that writes {relative path: text} under a fake root, and returns that."""
    root = tmp_path / "board"
    monkeypatch.setattr(board, "ROOT", root)

    def write_files(texts):
        for name, text in texts.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return root

    return write_files
