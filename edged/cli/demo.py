"""`edged demo`."""

import signal
import sys

import click


@click.command()
@click.option("--source", help="A webcam such as 0, or a video.  [default: a simulated scene]")
def demo(source: str | None) -> None:
    """Run the daemon and a broker, and print what a subscriber receives."""
    from edged.demo import show

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    sys.exit(show.run_demo(source or None, click.echo))
