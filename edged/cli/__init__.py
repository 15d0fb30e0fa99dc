"""The command line. A command parses, calls and prints, and imports heavy modules lazily."""

import importlib
import os
import sys

import click

from edged import EdgedError, __version__

COMMANDS = (
    "init", "run", "demo", "check", "ask", "watch", "history", "record", "train", "evaluate",
    "bench", "doctor", "models",
)  # fmt: skip
EXIT_ERROR = 2

# edged manages its own threads, and reports each error in one line of its own.
ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "OPENCV_LOG_LEVEL": "OFF",
}


class LazyGroup(click.Group):
    """Loads the command NAME from the function of that name in `edged.cli.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"edged.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (EdgedError, OSError, MemoryError) as error:
            print_error(error)
            sys.exit(EXIT_ERROR)


def print_error(error: Exception) -> None:
    """Print `error` to standard error as one line."""
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        text = f"out of memory: {text}" if text else "out of memory"
    click.echo(f"edged: {' '.join(text.split())}", err=True)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Tell a live face or finger from a photo, a screen or a cast."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
