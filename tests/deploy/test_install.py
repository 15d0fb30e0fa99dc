"""What the installer does before it touches the system. scripts/try-install.sh tries the rest."""

import os
import subprocess

import pytest

from tests import requirements


@pytest.fixture
def install(tmp_path):
    """The system is always 32-bit here, so that no test can get as far as installing."""
    getconf = tmp_path / "getconf"
    getconf.write_text("#!/bin/sh\necho 32\n")
    getconf.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    return lambda *arguments: subprocess.run(
        [requirements.ROOT / "deploy/install.sh", *arguments],
        capture_output=True,
        text=True,
        env=environment,
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "32-bit"),
        (["--source"], "--source needs a value"),
        (["--weights", "absent"], "absent is not a directory"),
        (["--source=rtsp://admin:hunter2@camera"], "unknown option --source;"),
    ],
)
def test_bad_input_is_a_one_line_error(install, arguments, cause):
    result = install(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line, "hunter2" in line) == (2, True, False)


def test_every_option_is_in_the_manual(install):
    options = [word for word in install("--help").stdout.split() if word.startswith("--")]
    manual = (requirements.ROOT / "docs/install.md").read_text()
    assert "--uninstall" in options
    assert [option for option in options if option not in manual] == []
