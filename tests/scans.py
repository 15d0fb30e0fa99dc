"""Synthetic fingerprint scans: smooth ridges are live, and a cast's are grainy or squared off."""

import io

import numpy as np
import PIL.Image

SIZE = 128, 144  # width, height


def render_scan(material=None, finger=0, impression=0, size=SIZE, radius=0.6):
    """HxW uint8. `material` is None for live, "latex" or "glue"; `radius` is the print's radius."""
    finger_random, impression_random = (
        np.random.default_rng(finger),
        np.random.default_rng([finger, impression, 1]),
    )
    y, x = np.indices(size[::-1]) - np.array(size[::-1])[:, None, None] / 2
    core = finger_random.uniform(-15, 15, 2) + impression_random.uniform(-5, 5, 2)
    period = finger_random.uniform(8.7, 9.3) + impression_random.uniform(-0.3, 0.3)
    ridges = np.sin(np.hypot(y - core[0], x - core[1]) * 2 * np.pi / period)
    if material == "glue":
        ridges = np.tanh(4 * ridges + 1.5)
    ridges += impression_random.normal(0, 0.6 if material == "latex" else 0.15, ridges.shape)
    is_pressed = np.hypot(y, x) < radius * min(size)
    return np.rint(200 - 50 * (1 + ridges) * is_pressed).clip(0, 255).astype(np.uint8)


def encode_image(pixels, image_format="PNG", **options):
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def write_scans(
    directory, material=None, fingers=range(6), impressions=3, size=SIZE, name="{}_{}.png"
):
    for finger in fingers:
        for impression in range(impressions):
            path = directory / name.format(finger, impression)
            path.parent.mkdir(parents=True, exist_ok=True)
            PIL.Image.fromarray(render_scan(material, finger, impression, size)).save(path)
    return directory


def write_dataset(root, fingers=range(10), materials=("latex",), size=SIZE):
    write_scans(root / "live", None, fingers, size=size)
    for material in materials:
        write_scans(root / "spoof" / material, material, fingers, size=size)
    return root


def train_model(directory, size=SIZE):
    """Return a model file that passes `render_scan()` and rejects `render_scan("latex")`."""
    from edged.training.fingerprint.data import find_fingers
    from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining

    fingers = find_fingers(write_dataset(directory / "scans", size=size))
    (path := directory / "finger.onnx").write_bytes(
        FingerprintTraining(fingers, FingerprintSettings()).fit_model().graph
    )
    return path
