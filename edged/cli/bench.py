"""`edged bench`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edged.cli.connection import FILE

if TYPE_CHECKING:
    from edged.bench.suite import Results


@click.command()
@click.option(
    "--source", help="A camera or a file with a face in view.  [default: a built-in scene]"
)
@click.option("--model", type=FILE, help="A passive or a calibrated face model to time.")
@click.option("--seconds", type=click.FloatRange(0.01, 600), default=1, show_default=True,
              help="How long to time each row.")  # fmt: skip
@click.option("--compare", is_flag=True, help="Time Silent-Face, scikit-image and NumPy too.")
@click.option("--peer-python", type=FILE, help="Also try Silent-Face on this Python's OpenCV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def bench(
    source: str | None, model: Path | None, seconds: float, compare: bool,
    peer_python: Path | None, as_json: bool,
) -> None:  # fmt: skip
    """Measure speed and memory on this machine. It needs no camera and no data."""
    import msgspec

    from edged.bench import suite

    results = suite.run_benchmark(source, model, seconds, compare or bool(peer_python), peer_python)
    click.echo(msgspec.json.encode(results) if as_json else "\n".join(_format_results(results)))


def _format_results(results: Results) -> Iterator[str]:
    from tabulate import tabulate

    from edged.face.pipeline import STAGES

    width, height = results.frame_size
    yield f"edged {results.version} on {results.board}; {results.setup}"
    yield f"One thread, {width}x{height} frames of {results.source}, decoding aside. CPU ms.\n"
    header = ["", "frames/s", "mean", "median", "p99", "% of a core\nat 30 fps"]
    header += [stage.replace("_", "\n") for stage in STAGES]
    published = results.published_fps
    rows = [
        [name, t.fps, t.mean_ms, t.median_ms, t.p99_ms, 100 * t.core_share]
        + [t.stage_ms.get(stage) for stage in STAGES]
        + ([published.get(name)] if published else [])
        for name, t in results.timings.items()
    ]
    header += ["the paper's\nframes/s"] if published else []
    yield tabulate(rows, header, floatfmt=["", ".1f", ".2f", ".2f", ".2f", ".1f", *[".2f"] * 5])
    yield "\nThe recipe rows have 100 members and no second opinion; WCBF is of a 312x372 scan."
    if peer := results.peer:
        yield f"Silent-Face at its fastest, on {peer.runtime}: {peer.mean_ms:.2f} ms a frame."
    yield from (f"{ratio:6.1f}x  {name}" for name, ratio in results.speedups.items())
    yield f"\nStart-up: {results.startup_seconds:.2f} s"
    if results.peak_memory_mb:
        yield f"Peak memory while judging one camera: {results.peak_memory_mb:.0f} MB"
    if None not in results.temperature:
        yield "Temperature: {:.0f} °C before, {:.0f} °C after".format(*results.temperature)
    if results.throttling is not None:
        yield f"Throttling: {', '.join(results.throttling) or 'none'}"
    yield from results.notes
