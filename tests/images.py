"""Hypothesis strategies and builders for test images and datasets."""

import functools

import cv2
import numpy as np
from hypothesis import strategies as st

from edged.demo import scene
from edged.imaging.files import read_frames


@st.composite
def draw_image(draw, channels=(), min_size=1, max_size=40):
    """Noise, few levels or one level; of any odd size; contiguous or a strided view."""
    height, width = draw(st.integers(min_size, max_size)), draw(st.integers(min_size, max_size))
    low, high = draw(st.sampled_from([(0, 255), (100, 103), (250, 255), (0, 0), (77, 77)]))
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    full_image = random.integers(low, high + 1, (2 * height, 2 * width, *channels), np.uint8)
    return full_image[::2, ::-2] if draw(st.booleans()) else full_image[:height, :width].copy()


@functools.cache
def get_live_still():
    return cv2.resize(scene.render_live_still(), (480, 270), interpolation=cv2.INTER_AREA)


@functools.cache
def get_tablet_still():
    return cv2.resize(scene.render_tablet_still(), (480, 270), interpolation=cv2.INTER_AREA)


@functools.cache
def read_burst(sample, camera, kind):
    """The 30 frames of one class of a real camera."""
    (recording,) = (sample / camera / kind).iterdir()
    return [frame for _, frame in read_frames(recording)]


@functools.lru_cache(maxsize=12)
def render_clip(subject, frame_count=30, fps=30, start=0.0, person=0, width=480):
    """Frames of the simulated scene, in which a face moves non-rigidly. Do not modify them."""
    times = (start + index / fps for index in range(frame_count))
    return [scene.render_frame(subject, seconds, person=person, width=width) for seconds in times]


def write_clip(directory, frames):
    """Write `frames` as numbered JPEG files."""
    directory.mkdir(parents=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(directory / f"{index}.jpg"), frame)
    return directory


def write_still_frames(directory, image, frame_count=6, start=0.0):
    """Write one still with sensor noise and rigid motion."""
    directory.mkdir(parents=True)
    for index in range(frame_count):
        cv2.imwrite(
            str(directory / f"{index}.jpg"), scene.add_camera_noise(image, start + index / 3)
        )
    return directory


def write_video(path, frames, fps=30):
    frames = list(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"MJPG"), fps, frames[0].shape[1::-1]
    )
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def write_dataset(root, cameras=("",), recordings=2, frames=5):
    """Write the simulated scene as CAMERA/live/N and CAMERA/spoof/tablet/N."""
    for camera_index, camera in enumerate(cameras):
        for index in range(recordings):
            start = 10.0 * index + 100 * camera_index
            for subject, directory in (("live", "live"), ("tablet", "spoof/tablet")):
                clip = render_clip(subject, frames, 3, start)
                write_clip(root / camera / directory / f"{index}", clip)
    return root


def write_site(root, people=3, attacks=scene.ATTACKS, frame_count=12, width=640):
    """Write live/pN_0 and spoof/ATTACK/pN_0 for each simulated person N, counting from 1."""
    for person in range(1, people + 1):
        for subject in ("live", *attacks):
            directory = root / ("live" if subject == "live" else f"spoof/{subject}")
            clip = render_clip(subject, frame_count, 3, 0.0, person, width)
            write_clip(directory / f"p{person}_0", clip)
    return root
