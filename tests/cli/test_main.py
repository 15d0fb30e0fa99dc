import errno

import pytest
from click.testing import CliRunner

from edged.cli import COMMANDS, main


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_prints_its_usage(command):
    result = CliRunner().invoke(main, [command, "--help"])
    assert result.exit_code == 0
    assert result.stdout.startswith(f"Usage: main {command}")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), "edged: out of memory"),
        (MemoryError("Unable to allocate 2 GiB"), "edged: out of memory: Unable to allocate 2 GiB"),
        (OSError(errno.ENOSPC, "No space left", "m.onnx"), "edged: m.onnx: No space left"),
    ],
)
def test_resource_exhaustion_prints_one_line_and_exits_2(monkeypatch, error, expected):
    def raise_error(*_, **__):
        raise error

    monkeypatch.setattr("edged.inference.model.Model.load", raise_error)
    result = CliRunner().invoke(main, ["check", "photo.jpg"], catch_exceptions=False)
    assert (result.exit_code, result.stderr.splitlines()) == (2, [expected])
