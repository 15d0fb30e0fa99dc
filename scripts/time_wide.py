"""Time the commands and the Python class on usual inputs and on ten times as much.

    python scripts/time_wide.py LIVE [GROUP...]

LIVE is a directory of 640x480 JPEG frames of one live face, from which FFmpeg makes the inputs of
`check`. `train` and `evaluate` use the simulated scene. Each row is a fresh process with cached
kernels and no cached features, and shows its CPU seconds, wall seconds and peak memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from edged.adapters.history.writer import History
from edged.config import load_config
from edged.demo import scene
from edged.protocol.history import Entry

EDGED = ["-m", "edged"]
WIDESCREEN_FILTER = "crop=640:360,scale={}:{}"
PIPELINE_PROGRAM = """
import sys, cv2, edged, pathlib
frames = [cv2.imread(str(path)) for path in sorted(pathlib.Path(sys.argv[1]).glob("*.jpg"))]
frames += frames[-2:0:-1]
liveness = edged.Liveness()
for index in range(int(sys.argv[2])):
    liveness.update(frames[index % len(frames)], index / 30)
"""


def run_ffmpeg(*arguments):
    """Return the last argument, which is the output path."""
    arguments[-1].parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def encode_frames(directory, output_path, video_filter, seconds=None):
    """Encode a still, or with `seconds` an H.264 clip in which the frames repeat."""
    source = ["-framerate", 30, "-loop", 1, "-pattern_type", "glob", "-i", f"{directory}/*.jpg"]
    length = ["-t", seconds, "-preset", "ultrafast"] if seconds else ["-frames:v", 1]
    return run_ffmpeg(*source, "-vf", video_filter, *length, output_path)


def repeat_clip(path, count, output_path=None):
    output_path = output_path or path.with_stem(f"{path.stem}x{count}")
    return run_ffmpeg("-stream_loop", count - 1, "-i", path, "-c", "copy", output_path)


def measure_process(work_directory, arguments):
    """Return (CPU seconds, wall seconds, peak MB) of `python arguments`."""
    environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=work_directory)}
    if arguments[0] == "uncached":
        environment["NUMBA_CACHE_DIR"], arguments = environment["XDG_CACHE_HOME"], arguments[1:]
    # `ru_maxrss` of a child starts at the size of its parent, so a small process sits in between.
    report_path = work_directory / "usage"
    wrapper = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], "
        "sys.argv[2:]), 0); print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, "
        "os.waitstatus_to_exitcode(status), file=open(sys.argv[1], 'w'))"
    )
    command = [sys.executable, "-c", wrapper, report_path, sys.executable, *arguments]
    start_time = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
    cpu_seconds, peak_mb, exit_status = map(float, report_path.read_text().split())
    if exit_status not in (0, 1):
        sys.exit(f"{arguments} ended with status {exit_status:.0f}")
    return cpu_seconds, time.monotonic() - start_time, peak_mb


def list_startup_cases(live_directory, _):
    photo = min(live_directory.glob("*.jpg"))
    yield "import numpy, cv2, numba, onnxruntime", 9, "-c", "import numpy, cv2, numba, onnxruntime"
    yield "check: one photo", 9, *EDGED, "check", photo
    yield (
        "first start, no cached kernels",
        1,
        "uncached",
        "-c",
        PIPELINE_PROGRAM,
        photo.parent,
        "30",
    )


def list_check_cases(live_directory, work_directory):
    def encode(name, video_filter, seconds=None):
        return encode_frames(live_directory, work_directory / name, video_filter, seconds)

    photos, check = sorted(live_directory.glob("*.jpg")) * 1000, [*EDGED, "check"]
    yield "check: a 12-megapixel photo", 1, *check, encode("12.jpg", "scale=4000:3000")
    yield "check: 100 photos", 1, *check, *photos[:100]
    yield "check: 1,000 photos", 1, *check, *photos[:1000]
    clip = encode("1080.mp4", WIDESCREEN_FILTER.format(1920, 1080), 10)
    yield "check: 10 s of 1080p", 1, *check, clip
    yield "check: 100 s of 1080p", 1, *check, repeat_clip(clip, 10)
    five_faces = "crop=300:420,scale=192:270,split=5,hstack=5,pad=960:540"
    yield "check: 10 s of qHD, five faces", 1, *check, encode("5.mp4", five_faces, 10)
    for frame_count in (300, 3000):
        arguments = "-c", PIPELINE_PROGRAM, live_directory, str(frame_count)
        yield f"Liveness.update: {frame_count:,} frames", 1, *arguments


def write_site(directory):
    """Write six 30 s qHD recordings: three people, each live and in one type of attack."""
    for person, attack in enumerate(scene.ATTACKS, 1):
        for subject, kind in (("live", "live"), (attack, f"spoof/{attack}")):
            with tempfile.TemporaryDirectory() as frame_directory:
                for index in range(150):
                    frame = scene.render_frame(subject, index / 30, person=person)
                    cv2.imwrite(f"{frame_directory}/{index:03}.jpg", frame)
                clip = encode_frames(frame_directory, Path(frame_directory, "0.mp4"), "null", 5)
                repeat_clip(clip, 6, directory / kind / f"p{person}_0.mp4")


def list_training_cases(_, work_directory):
    write_site(work_directory / "1x")
    for path in (work_directory / "1x").rglob("*.mp4"):
        for camera in range(10):  # Each is encoded differently, because `train` ignores copies.
            options = "-t", 5, "-preset", "ultrafast", "-crf", 16 + camera
            clip = run_ffmpeg("-i", path, *options, work_directory / "part.mp4")
            relative_path = path.relative_to(work_directory / "1x")
            repeat_clip(clip, 6, work_directory / "10x" / f"camera{camera}" / relative_path)
    for size, name in (("1x", "six 30 s recordings"), ("10x", "60 recordings, on 10 cameras")):
        data, model_path = work_directory / size, work_directory / "site.onnx"
        yield f"train: {name}", 1, *EDGED, "train", data, "--out", model_path
        yield f"evaluate: {name}", 1, *EDGED, "evaluate", data


def fill_history(config, entry_count):
    """Record `entry_count` answers, spread over the last 30 days. One in five is a refusal."""
    history, now = History(config), time.time()
    for index in range(entry_count):
        verdict, reason = ("live", "live") if index % 5 else ("unknown", "too_dark")
        history.record_entry(
            Entry(
                time=now - 30 * 86400 * (1 - index / entry_count), camera="door", kind="answer",
                verdict=verdict, reason=reason, assurance="calibrated", score=0.97,
                request_id=f"{index:032x}", model="0123456789ab",
            )
        )  # fmt: skip
    history.close()


def list_history_cases(_, work_directory):
    for entry_count in (10_000, 100_000):
        config_path = work_directory / f"{entry_count}.toml"
        config_path.write_text(f'history.path = "{entry_count}.db"')
        fill_history(load_config(config_path), entry_count)
        history = [*EDGED, "history", "--config", config_path, "--json"]
        yield f"history: all {entry_count:,} entries", 1, *history
        yield f"history: the last hour of {entry_count:,}", 1, *history, "--since", "1h"


GROUPS = {
    "startup": list_startup_cases,
    "check": list_check_cases,
    "training": list_training_cases,
    "history": list_history_cases,
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("live", type=Path)
    parser.add_argument("groups", nargs="*", choices=[*GROUPS], help="default: all")
    options = parser.parse_args()
    print("| | CPU s | Wall s | Peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for group in options.groups or GROUPS:
            cases = list(GROUPS[group](options.live, Path(name)))
            runs = {label: [] for label, *_ in cases}
            for round_index in range(max(run_count for _, run_count, *_ in cases)):
                for label, run_count, *arguments in cases:  # Alternate, so that ratios hold.
                    if round_index < run_count:
                        runs[label].append(measure_process(Path(name), arguments))
                    if round_index == run_count - 1:
                        cpu, wall, peak_mb = map(statistics.median, zip(*runs[label], strict=True))
                        print(f"| {label} | {cpu:.2f} | {wall:.2f} | {peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
