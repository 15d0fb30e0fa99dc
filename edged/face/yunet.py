"""The YuNet face detector (Wu, Peng and Yu 2023) on onnxruntime."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edged.face.roll import estimate_roll
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import (
    Face,
    compute_intersection_area,
    compute_iou,
    fit_window,
    get_centre,
    get_size,
)
from edged.imaging.jit import kernel
from edged.inference.runtime import open_model_file, open_session, parse_model_proto
from edged.protocol.verdict import Box

STRIDES = (8, 16, 32)
FULL_FRAME_PIXELS = 320  # the long side
REGION_PIXELS, PRECISE_REGION_PIXELS = 64, 128
REGION_SCALE = 1.7  # face sizes
CANDIDATE_CONFIDENCE, MIN_CONFIDENCE, HIGH_CONFIDENCE = 0.2, 0.6, 0.8
MAX_CANDIDATES = 3
CANDIDATE_ROLLS = (0.0, math.radians(40), math.radians(-40))
MIN_ROLLED_WIDTH = 48  # pixels; smaller candidates are tried upright only
MERGE_IOU = 0.3
ROW_LENGTH = 16  # x, y, width, height, turn, five landmarks, squared confidence


class Placement(NamedTuple):
    """Maps a network input to the frame: scale, rotate by `roll`, then move to (x, y)."""

    x: float
    y: float
    scale: float
    roll: float = 0.0

    def get_matrix(self) -> Floats:
        cosine, sine = self.scale * math.cos(self.roll), self.scale * math.sin(self.roll)
        return np.array([[cosine, -sine, self.x], [sine, cosine, self.y]])


class YuNet:
    name = "yunet"

    def __init__(self, weights: Path) -> None:
        with open_model_file(weights, "YuNet's weights") as data:
            self._session = open_session(_make_input_dynamic(data))

    def detect_full_frame(self, frame: Image) -> list[Face]:
        """Also re-detects up to MAX_CANDIDATES low-confidence boxes at a higher resolution.

        Large ones are also tried with a roll, so that a tilted photo counts as a second face.
        """
        faces, candidates = self.detect_single_pass(frame, (MIN_CONFIDENCE, CANDIDATE_CONFIDENCE))
        for candidate in _select_disjoint(candidates, faces)[:MAX_CANDIDATES]:
            is_large = candidate.box.width >= MIN_ROLLED_WIDTH
            for roll in CANDIDATE_ROLLS if is_large else [0.0]:
                redetected = _select_confident(self.detect_in_region(frame, candidate.box, roll))
                if redetected:
                    faces += _select_disjoint(redetected, faces)
                    break
        return faces

    def detect_single_pass(
        self, frame: Image, min_confidences: Sequence[float] = (MIN_CONFIDENCE,)
    ) -> list[list[Face]]:
        """Run the network once at 320 px, and return the faces for each of `min_confidences`."""
        small, scale = _downscale(frame)
        return self._detect(small, Placement(0, 0, scale), min_confidences)

    def detect_in_region(
        self, frame: Image, box: Box, roll: float = 0.0, is_precise: bool = False
    ) -> list[Face]:
        pixels = PRECISE_REGION_PIXELS if is_precise else REGION_PIXELS
        if roll:
            return self._detect(*_extract_rotated_region(frame, box, roll, pixels))[0]
        side = REGION_SCALE * get_size(box)
        left, top, width, height = fit_window(frame, box, side, side)
        region = cv2.resize(frame[top : top + height, left : left + width], (pixels, pixels))
        return self._detect(region, Placement(left, top, width / pixels))[0]

    def estimate_roll(self, frame: Image, face: Face, is_full_circle: bool) -> float:
        def get_confidence(roll: float) -> float:
            region, placement = _extract_rotated_region(frame, face.box, roll, REGION_PIXELS)
            (faces,) = self._detect(region, placement, [CANDIDATE_CONFIDENCE])
            return max(
                (f.confidence for f in faces if compute_iou(f.box, face.box) > MERGE_IOU),
                default=0.0,
            )

        return estimate_roll(get_confidence, face.roll, is_full_circle)

    def detect_rotated(self, frame: Image) -> list[Face]:
        small, scale = _downscale(frame)
        height, width = frame.shape[:2]
        views = [
            (small, Placement(0, 0, scale)),
            (
                cv2.rotate(small, cv2.ROTATE_90_COUNTERCLOCKWISE),
                Placement(width, 0, scale, math.pi / 2),
            ),
            (cv2.rotate(small, cv2.ROTATE_90_CLOCKWISE), Placement(0, height, scale, -math.pi / 2)),
        ]
        # The upright view gives a weak response to a face that is upside down.
        candidates = [
            face for view in views for face in self._detect(*view, [CANDIDATE_CONFIDENCE])[0]
        ]
        if not candidates:
            return []
        best = max(candidates, key=lambda face: face.confidence)
        roll = self.estimate_roll(frame, best, is_full_circle=True)
        return _select_confident(self.detect_in_region(frame, best.box, roll))[:1] if roll else []

    def _detect(
        self,
        image: Image,
        placement: Placement,
        min_confidences: Sequence[float] = (MIN_CONFIDENCE,),
    ) -> list[list[Face]]:
        height, width = image.shape[:2]
        rows, columns = -(-height // 32) * 32, -(-width // 32) * 32
        planes = np.zeros((1, 3, rows, columns), np.float32)
        _split_channels(image.reshape(height, -1), planes[0])
        (anchors,) = self._session.run(None, {"input": planes})[0]
        scratch, matrix = np.empty((len(anchors), ROW_LENGTH)), placement.get_matrix()
        results = []
        for min_confidence in min_confidences:
            count = _decode_anchors(anchors, rows, columns, min_confidence, scratch)
            merged = np.empty((count, ROW_LENGTH))
            count = _merge_boxes(scratch, count, merged) if count else 0
            results.append([_build_face(row, placement, matrix) for row in merged[:count]])
        return results


def _downscale(frame: Image) -> tuple[Image, float]:
    """Return the frame with a long side of 320 px, and the frame pixels per pixel of it."""
    height, width = frame.shape[:2]
    scale = FULL_FRAME_PIXELS / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(frame, size), 1 / scale


def _extract_rotated_region(
    frame: Image, box: Box, roll: float, pixels: int
) -> tuple[Image, Placement]:
    """Return the region around `box`, rotated so that a face with this `roll` is upright."""
    (x, y), side = get_centre(box), REGION_SCALE * get_size(box)
    cosine, sine = side / 2 * math.cos(roll), side / 2 * math.sin(roll)
    placement = Placement(x - cosine + sine, y - sine - cosine, side / pixels, roll)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix, size = placement.get_matrix(), (pixels, pixels)
    return cv2.warpAffine(
        frame, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    ), placement


def _build_face(row: Floats, placement: Placement, matrix: Floats) -> Face:
    """Convert a row in the network input's pixels to a face in the frame's."""
    left, top, width, height, turn, *_, squared_confidence = row.tolist()
    (xx, xy, x), (yx, yy, y) = matrix.tolist()
    centre_x, centre_y = left + width / 2, top + height / 2
    x, y = x + xx * centre_x + xy * centre_y, y + yx * centre_x + yy * centre_y
    width, height = placement.scale * width, placement.scale * height
    landmarks = cv2.transform(row[5:15].reshape(1, 5, 2), matrix)[0]
    box = Box(x - width / 2, y - height / 2, width, height)
    return Face(box, turn, placement.roll, landmarks, math.sqrt(squared_confidence))


def _select_confident(faces: list[Face]) -> list[Face]:
    return [face for face in faces if face.confidence >= HIGH_CONFIDENCE]


def _select_disjoint(faces: list[Face], others: list[Face]) -> list[Face]:
    return [f for f in faces if not any(compute_intersection_area(f.box, o.box) for o in others)]


def _make_input_dynamic(data: bytes) -> bytes:
    """Return the published 640x640 graph with sides of any multiple of 32, and a single output.

    That output has a row per anchor: class, objectness, 4 for the box and 10 for the landmarks.
    """
    model = parse_model_proto(data)
    graph = model.graph
    shape = graph.input[0].type.tensor_type.shape
    shape.dim[2].dim_param, shape.dim[3].dim_param = "height", "width"
    del graph.value_info[:], graph.output[:]

    def add_concat(inputs: list[str], output: str, axis: int) -> None:
        attribute = {"name": "axis", "type": "INT", "i": axis}
        graph.node.add(op_type="Concat", input=inputs, output=[output], attribute=[attribute])

    for stride in STRIDES:
        heads = [f"{head}_{stride}" for head in ("cls", "obj", "bbox", "kps")]
        add_concat(heads, f"rows_{stride}", 2)
    add_concat([f"rows_{stride}" for stride in STRIDES], "rows", 1)
    graph.output.add(name="rows")
    return bytes(model.SerializeToString())


@kernel
def _split_channels(image: Image, planes: Floats) -> None:
    """Copy an Hx3W interleaved image to the top left of three float planes."""
    for y in range(len(image)):
        row, blue, green, red = image[y], planes[0, y], planes[1, y], planes[2, y]
        for x in range(len(row) // 3):
            blue[x], green[x], red[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]


@kernel
def _decode_anchors(
    anchors: Floats, height: int, width: int, min_confidence: float, rows: Floats
) -> int:
    """Write a row for each anchor that reaches `min_confidence`, and return their count."""
    count = index = 0
    for stride in STRIDES:
        for y in range(height // stride):
            for x in range(width // stride):
                a = anchors[index]
                index += 1
                if a[0] * a[1] < min_confidence * min_confidence:
                    continue
                w, h = math.exp(a[4]) * stride, math.exp(a[5]) * stride
                eyes_x, eyes_y = a[8] - a[6], a[9] - a[7]
                nose_x = a[10] - (a[6] + a[8] + a[12] + a[14]) / 4
                nose_y = a[11] - (a[7] + a[9] + a[13] + a[15]) / 4
                row = rows[count]
                row[0], row[1] = (x + a[2]) * stride - w / 2, (y + a[3]) * stride - h / 2
                row[2], row[3] = w, h
                eye_distance = eyes_x * eyes_x + eyes_y * eyes_y + 1e-6
                row[4] = (nose_x * eyes_x + nose_y * eyes_y) / eye_distance
                for k in range(5):
                    row[5 + 2 * k] = (x + a[6 + 2 * k]) * stride
                    row[6 + 2 * k] = (y + a[7 + 2 * k]) * stride
                row[15] = a[0] * a[1]
                count += 1
    return count


@kernel
def _merge_boxes(rows: Floats, count: int, merged: Floats) -> int:
    """Merge the first `count` rows by face, the most confident first, and return the face count.

    A face's anchors are averaged by squared confidence, which jitters less than keeping the best.
    """
    last = rows.shape[1] - 1
    for face_count in range(count):
        best = rows[0]
        for index in range(count):
            best = rows[index] if rows[index, last] > best[last] else best
        if best[last] == 0:
            return face_count
        face, total_weight = merged[face_count], 0.0
        for k in range(last):
            face[k] = 0
        face[last] = best[last]
        for index in range(count):
            row = rows[index]
            # The overlap of two intervals is half of their lengths minus their ends' distances.
            w = row[2] + best[2] - abs(row[0] - best[0]) - abs(row[0] + row[2] - best[0] - best[2])
            h = row[3] + best[3] - abs(row[1] - best[1]) - abs(row[1] + row[3] - best[1] - best[3])
            area = w * h / 4 if w > 0 and h > 0 else 0.0
            if area >= MERGE_IOU * (best[2] * best[3] + row[2] * row[3] - area):
                for k in range(last):
                    face[k] += row[last] * row[k]
                total_weight += row[last]
                row[last] = 0
        for k in range(last):
            face[k] /= total_weight
    return count
