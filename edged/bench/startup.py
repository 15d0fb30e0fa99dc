"""The start-up time and peak memory of one camera's pipeline, measured in a fresh process.

The subprocess reads frames as a .npy array from standard input:
python -m edged.bench.startup [MODEL]
"""

import io
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edged.face.pipeline import Liveness
from edged.imaging.arrays import Image
from edged.system import board

DISTINCT_FRAME_COUNT, FRAME_COUNT, FPS = 3, 30, 30


def measure_startup(model_path: Path | None, frames: Sequence[Image]) -> tuple[float, float | None]:
    """Return the seconds until the pipeline is ready, and its peak resident memory in MB."""
    command = [sys.executable, "-m", __name__, *([str(model_path)] if model_path else [])]
    buffer = io.BytesIO()
    np.save(buffer, np.stack(frames[:DISTINCT_FRAME_COUNT]))
    start_time = time.monotonic()
    result = subprocess.run(command, input=buffer.getvalue(), stdout=subprocess.PIPE, check=True)
    ready_time, peak_memory_mb = map(float, result.stdout.split())
    return ready_time - start_time, peak_memory_mb or None


def main() -> None:
    liveness = Liveness(sys.argv[1] if sys.argv[1:] else None)
    ready_time = time.monotonic()
    frames = np.load(io.BytesIO(sys.stdin.buffer.read()))
    for index in range(FRAME_COUNT):
        liveness.update(frames[index % len(frames)], index / FPS)
    print(ready_time, board.get_peak_memory_mb() or 0)


if __name__ == "__main__":
    main()
