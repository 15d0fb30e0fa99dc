"""Face recipes: which descriptors are computed on which crops. A model stores its recipe."""

import threading
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from msgspec import Meta, Struct

from edged.descriptors.glcm import glcm
from edged.descriptors.hog import compute_folded_hog, hog
from edged.descriptors.lbp import (
    LUMA_PLANE,
    compute_log_frequencies,
    convert_colour_planes,
    lbp,
)
from edged.descriptors.plan import Plan
from edged.descriptors.spectrum import compute_log_spectrum
from edged.descriptors.wcbf import wcbf
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import crop_square
from edged.imaging.scale import LONG_SIDE, SHORT_SIDE, resize
from edged.protocol.verdict import Box

Descriptor = Literal["lbp", "hog", "glcm", "wcbf"]
FeatureBlocks = list[tuple[Descriptor, Floats]]
Pixels = Annotated[int, Meta(ge=8, le=2048)]
CropScale = Annotated[float, Meta(ge=0.25, le=8)]


class _Workspace(NamedTuple):
    """A recipe's input buffers, and the plan that computes `blocks` from them."""

    inputs: list[Image]
    plan: Plan
    blocks: FeatureBlocks


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workspaces: dict[Recipe, _Workspace] = {}


_thread_state = _ThreadState()


class Recipe(Struct, frozen=True, forbid_unknown_fields=True, tag_field="name"):
    def _extract_blocks(self, frame: Image, box: Box) -> FeatureBlocks:
        """Return the 1-D blocks of the features, with their descriptors' names.

        The thread's next call overwrites them.
        """
        raise NotImplementedError

    def _create_workspace(self) -> _Workspace:
        raise NotImplementedError

    def _get_workspace(self) -> _Workspace:
        workspace = _thread_state.workspaces.get(self)
        if workspace is None:
            workspace = _thread_state.workspaces[self] = self._create_workspace()
        return workspace

    def extract_features(self, frame: Image, box: Box) -> Floats:
        """Return the float32 features of the face at `box` in an HxWx3 BGR frame."""
        return np.concatenate(
            [block for _, block in self._extract_blocks(frame, box)], dtype=np.float32
        )

    def get_column_descriptors(self) -> list[Descriptor]:
        """Return the descriptor's name for each feature."""
        blocks = self._extract_blocks(np.zeros((64, 64, 3), np.uint8), Box(16, 16, 32, 32))
        return [name for name, block in blocks for _ in block]


class PaperRecipe(Recipe, frozen=True, tag="paper"):
    """Vareto and Schwartz's: HOG and spectrum GLCM of the whole frame, colour LBP of the face."""

    width: Pixels = LONG_SIDE
    height: Pixels = SHORT_SIDE
    cell: Pixels = 96

    def prepare_images(
        self, frame: Image, box: Box, canvas: Image | None = None
    ) -> tuple[Image, Image]:
        """Return the grey frame, centred on a black `height` x `width` canvas, and the BGR face.

        A `canvas` of that size is reused.
        """
        frame_height, frame_width = frame.shape[:2]
        scale = min(self.width / frame_width, self.height / frame_height)
        width, height = max(1, round(frame_width * scale)), max(1, round(frame_height * scale))
        if (frame_height, frame_width) == (self.height, self.width):
            canvas = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY, canvas)
        else:
            grey = resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), width, height)
            left, top = (self.width - width) // 2, (self.height - height) // 2
            borders = top, self.height - height - top, left, self.width - width - left
            canvas = cv2.copyMakeBorder(grey, *borders, cv2.BORDER_CONSTANT, canvas, (0,))
        x, y = max(0, round(box.x)), max(0, round(box.y))
        return canvas, frame[y : round(box.y + box.height), x : round(box.x + box.width)]

    def _extract_blocks(self, frame: Image, box: Box) -> FeatureBlocks:
        (canvas,), plan, blocks = self._get_workspace()
        _, face = self.prepare_images(frame, box, canvas)
        plan.execute()
        counts = lbp(convert_colour_planes(face))
        return [*blocks, ("lbp", counts.ravel() / max(1, int(counts[0].sum())))]

    def _create_workspace(self) -> _Workspace:
        canvas, plan = np.empty((self.height, self.width), np.uint8), Plan()
        blocks: FeatureBlocks = [
            ("hog", hog(canvas, self.cell, run=plan.record).ravel()),
            ("glcm", glcm(compute_log_spectrum(canvas, plan.record), plan.record).ravel()),
        ]
        return _Workspace([canvas], plan, blocks)


class FaceRecipe(Recipe, frozen=True, tag="face"):
    """The same descriptors and WCBF, on square crops. Their sides are in face sizes."""

    pixels: Annotated[int, Meta(ge=16, le=256)] = 64
    face: CropScale = 1.0  # spectrum GLCM
    head: CropScale = 1.6  # LBP and WCBF
    context: CropScale = 2.6  # LBP and HOG
    margin: Annotated[int, Meta(ge=0, le=255)] = 3
    cell: Annotated[int, Meta(ge=2, le=16)] = 8
    levels: Literal[5, 9, 15, 27] = 9  # This and the following are WCBF's.
    gain: Annotated[float, Meta(gt=0, le=1000)] = 8.0
    contrast: Annotated[float, Meta(gt=0, le=10)] = 0.15  # in standard deviations

    def _extract_blocks(self, frame: Image, box: Box) -> FeatureBlocks:
        crops, plan, blocks = self._get_workspace()
        for crop, scale in zip(crops, (self.face, self.head, self.context), strict=True):
            crop[:] = crop_square(frame, box, scale, self.pixels)
        plan.execute()
        return blocks

    def _create_workspace(self) -> _Workspace:
        crops, plan = list(np.empty((3, self.pixels, self.pixels, 3), np.uint8)), Plan()
        run = plan.record
        face = np.empty((self.pixels, self.pixels), np.uint8)
        run(cv2.cvtColor, crops[0], cv2.COLOR_BGR2GRAY, face)
        head, context = (convert_colour_planes(crop, run) for crop in crops[1:])
        blocks: FeatureBlocks = [
            ("lbp", compute_log_frequencies(lbp(head, self.margin, run), run)),
            ("lbp", compute_log_frequencies(lbp(context, self.margin, run), run)),
            ("hog", compute_folded_hog(context[LUMA_PLANE], self.cell, run).ravel()),
            ("glcm", glcm(compute_log_spectrum(face, run), run).ravel()),
            ("wcbf", self._record_wcbf(head[LUMA_PLANE], plan)),
        ]
        return _Workspace(crops, plan, blocks)

    def _record_wcbf(self, luma: Image, plan: Plan) -> Floats:
        """Return the array that `plan` fills with WCBF's log frequencies."""
        threshold = np.empty(1)

        def update_threshold() -> None:
            threshold[0] = self.contrast * max(1.0, cv2.meanStdDev(luma)[1].item())

        plan.record(update_threshold)
        counts = wcbf(luma, threshold, levels=self.levels, gain=self.gain, run=plan.record)
        return compute_log_frequencies(counts.reshape(1, -1), plan.record, fold=False)
