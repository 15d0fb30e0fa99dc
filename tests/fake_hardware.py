"""`edged` with scripted hardware: run as `python -m tests.fake_hardware LIVE SPOOF run ...`.

The cameras /dev/fake/NAME and the wall clock follow commands on standard input, each acknowledged
on standard output. Everything else is the real daemon.

    camera NAME STATE         a scene (live, spoof, empty) or a fault (see `ScriptedCamera.read`)
    clock SECONDS             offset the wall clock
    break|hang|restore PATH   make a method, as module:Class.method, raise, block or work again
    time PATH                 log the duration of each call of a method
    set PATH NUMBER           set a constant, as module:NAME

$CAMERAS gives initial states as NAME=STATE, and $FRAME_SIZE, as WxH, a size to pad the recordings
to. $SCENES names a directory whose recordings become further scenes; $CAMERA_FPS is the frame rate.
Any model counts as calibrated, so that requests are evaluated, unless $CALIBRATED is 0.
"""

import functools
import itertools
import os
import pkgutil
import sys
import threading
import time
from pathlib import Path

import cv2

from edged.capture import cameras
from edged.capture.source import Frame
from edged.cli import main
from edged.demo import scene
from edged.errors import SourceError
from edged.imaging.files import read_frames
from edged.inference.model import Model

FPS = int(os.environ.get("CAMERA_FPS", "30"))
camera_states = {}
original_methods = {}
get_true_time = time.time


def load_frames(recording, size=None):
    """Return up to 60 frames. Padding, unlike scaling, preserves the face's texture."""
    frames = [image for _, image in itertools.islice(read_frames(Path(recording)), 60)]
    if not size:
        return frames
    width, height = map(int, size.split("x"))
    pad_x, pad_y = max(0, width - frames[0].shape[1]), max(0, height - frames[0].shape[0])
    margins = pad_y // 2, pad_y - pad_y // 2, pad_x // 2, pad_x - pad_x // 2
    return [cv2.copyMakeBorder(frame, *margins, cv2.BORDER_REPLICATE) for frame in frames]


@functools.cache
def load_scenes(live_recording, spoof_recording, size=None):
    """Return the frames of each scene, forwards and then backwards so that a loop has no cut."""
    live, spoof = load_frames(live_recording, size), load_frames(spoof_recording, size)
    height, width = live[0].shape[:2]
    empty = [scene.render_frame("empty", index / FPS, width=320) for index in range(7)]
    empty = [cv2.resize(frame, (width, height)) for frame in empty]
    scenes = {"live": live, "spoof": spoof, "empty": empty}
    if directory := os.environ.get("SCENES"):
        scenes |= {path.stem: load_frames(path, size) for path in Path(directory).iterdir()}
    return {name: frames + frames[-2:0:-1] for name, frames in scenes.items()}


def render_state(scenes, state, frame_index):
    """Return the image that a camera in `state` delivers."""
    frames = scenes.get(state, scenes["live"])
    image = frames[frame_index % len(frames)]
    if state == "frozen":
        return frames[0].copy()
    if state == "resized":
        return image[8:-8, 16:-16].copy()
    return image[:, :, :2].copy() if state == "corrupt" else image


def treat_models_as_calibrated(set_attribute=setattr):
    set_attribute(Model, "calibrated", True)
    set_attribute(Model, "get_binding_mismatch", lambda *_: None)


class ScriptedCamera:
    def __init__(self, scenes, spec):
        self.scenes, self.name = scenes, spec.rpartition("/")[2]
        self.frame_count, self.due_time = 0, time.monotonic()
        self.fail_if_absent()

    def fail_if_absent(self):
        if camera_states.get(self.name) == "absent":
            raise SourceError(f"/dev/fake/{self.name}: no such camera")

    def read(self):
        while camera_states.get(self.name) == "stalled":
            time.sleep(0.05)
        self.due_time = max(self.due_time + 1 / FPS, time.monotonic())
        time.sleep(max(0, self.due_time - time.monotonic()))
        self.fail_if_absent()
        state = camera_states.get(self.name, "empty")
        if state == "crashing":
            raise RuntimeError("rtsp://admin:hunter2@camera")
        self.frame_count += 1
        image = render_state(self.scenes, state, self.frame_count)
        return Frame(image, time.monotonic() - (2 if state == "lagging" else 0))

    def close(self):
        pass


def patch_method(path, command):
    owner_path, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(owner_path)
    original = original_methods.setdefault(path, getattr(owner, name))

    def fail(*_, **__):
        if command == "hang":
            threading.Event().wait()
        raise RuntimeError("injected fault")

    def log_duration(*arguments):
        start_time = time.monotonic()
        result = original(*arguments)
        os.write(2, b"duration %f\n" % (time.monotonic() - start_time))
        return result

    setattr(owner, name, {"restore": original, "time": log_duration}.get(command, fail))


def execute_commands():
    # Unbuffered, since a thread that holds a buffer's lock would block Python's exit.
    with open(0, "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            match line.decode().split():
                case ["camera", name, state]:
                    camera_states[name] = state
                case ["clock", offset]:
                    time.time = lambda offset=offset: get_true_time() + float(offset)
                case ["set", path, number]:
                    module, _, name = path.partition(":")
                    setattr(pkgutil.resolve_name(module), name, float(number))
                case [("break" | "hang" | "restore" | "time") as command, path]:
                    patch_method(path, command)
                case words:
                    raise ValueError(f"unknown command: {words}")
            os.write(1, b"done\n")
    os._exit(3)  # The parent process has exited.


if __name__ == "__main__":
    loaded_scenes = load_scenes(sys.argv.pop(1), sys.argv.pop(1), os.environ.get("FRAME_SIZE"))
    camera_states.update(pair.split("=") for pair in os.environ.get("CAMERAS", "").split())
    cameras.open_camera = functools.partial(ScriptedCamera, loaded_scenes)
    if os.environ.get("CALIBRATED", "1") == "1":
        treat_models_as_calibrated()
    threading.Thread(target=execute_commands, daemon=True).start()
    main()
