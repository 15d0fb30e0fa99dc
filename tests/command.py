"""Running the command line in process, which avoids reloading the Numba kernels."""

from click.testing import CliRunner

from edged.cli import main


def run_edged(*arguments):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)


def get_error_line(*arguments):
    """Run a command that must exit with status 2, and return its single line of stderr."""
    result = run_edged(*arguments)
    assert result.exit_code == 2, result.output
    (line,) = result.stderr.splitlines()
    return line
