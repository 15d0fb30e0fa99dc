"""Random degradations of a site's frames, applied equally to both classes.

Without them the heads separate the classes by fine texture alone, and an attack passes as soon as
it is slightly out of focus, backlit, noisier or more compressed than the recorded ones.
"""

import numpy as np

from edged.imaging.arrays import Image
from edged.imaging.geometry import Face
from edged.training import transforms
from edged.training.views import add_backlight

MIN_FACE_WIDTH = 52  # pixels


def augment_view(frame: Image, face: Face, random: np.random.Generator) -> tuple[Image, Face]:
    """Return the view at another distance, focus, light, noise level or compression."""
    box = face.box
    if random.random() < 0.25:
        factor = min(1.0, max(random.uniform(0.45, 0.9), MIN_FACE_WIDTH / box.width))
        frame, box = transforms.rescale_view(frame, box, factor)
    if random.random() < 0.3:
        frame = transforms.blur_image(frame, random.uniform(0.4, 1.3))
    if random.random() < 0.4:
        gain, gamma = np.exp(random.uniform((-0.5, -0.2), (0.3, 0.2)))
        frame = transforms.adjust_tone(frame, gain, random.uniform(-0.12, 0.12), gamma)
    if random.random() < 0.35:
        frame = transforms.add_noise(frame, random.uniform(0.5, 4), random)
    if random.random() < 0.4:
        frame = transforms.compress_jpeg(frame, int(random.integers(35, 90)))
    box = transforms.transform_box(box, np.exp(random.normal(0, 0.04)), *random.normal(0, 0.02, 2))
    if random.random() < 0.25:
        frame, _ = add_backlight(frame, box, random)
    return frame, face._replace(box=box)
