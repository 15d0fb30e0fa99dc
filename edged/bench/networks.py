"""Silent-Face's networks on OpenCV's runtime.

    python networks.py SECONDS WEIGHTS...

As a script it prints OpenCV's version and the milliseconds per face. It imports nothing from edged,
so that `--peer-python` can run it with another OpenCV.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

INPUT_SHAPE = (1, 3, 80, 80)


def load_on_opencv(path: str) -> Callable[[Any], object]:
    network = cv2.dnn.readNetFromONNX(path)

    def run_network(tensor: Any) -> object:
        network.setInput(tensor)
        return network.forward()

    return run_network


def time_networks(seconds: float, paths: list[str]) -> float:
    cv2.setNumThreads(1)
    networks = [load_on_opencv(path) for path in paths]
    tensor = np.random.default_rng(0).uniform(0, 255, INPUT_SHAPE).astype(np.float32)
    durations: list[float] = []
    while sum(durations[1:]) < seconds:
        start = time.process_time()
        for run_network in networks:
            run_network(tensor)
        durations.append(time.process_time() - start)
    return 1000 * float(np.mean(durations[1:]))


if __name__ == "__main__":
    print(cv2.__version__, time_networks(float(sys.argv[1]), sys.argv[2:]))
