"""The decision on a request to a camera, and the face image that its answer can carry."""

import cv2

from edged.imaging.arrays import Image
from edged.imaging.scale import resize
from edged.protocol.verdict import Box, Reason, Verdict
from edged.service.requests import PendingRequest

CROP_MARGIN = 0.4
"""On each side, as a fraction of the box. A recogniser needs it to align the face."""
MAX_CROP_PIXELS = 320
JPEG_QUALITY = 90


def decide_answer(pending: PendingRequest, rolling: Verdict, recent: Verdict) -> Verdict | None:
    """Return the answer, or update `pending.timeout_reason` and return None if it is undecided.

    `rolling` is the camera's current verdict, and `recent` that on the frames since the request.
    """
    if rolling.reason in (Reason.ERROR, Reason.FROZEN):
        recent = rolling
    if not pending.is_challenge:
        pending.timeout_reason = recent.reason
        return None if recent.verdict == "unknown" else recent
    if rolling.challenge not in ("pending", "passed"):
        return withdraw_live(rolling, Reason.CHALLENGE_FAILED)
    if recent.verdict == "live" and recent.assurance == "challenge":
        return recent
    # A fault or a missing face explains a timeout better than the unfinished sequence does.
    is_cause = recent.reason in (Reason.NO_FACE, Reason.FROZEN, Reason.TOO_SLOW)
    pending.timeout_reason = recent.reason if is_cause else Reason.CHALLENGE_FAILED
    return None


def withdraw_live(verdict: Verdict, reason: Reason) -> Verdict:
    """Turn a `live` and its faces into `unknown` with `reason`. Other verdicts pass unchanged."""
    if verdict.verdict != "live":
        return verdict
    faces = tuple(face._replace(verdict="unknown", reason=reason) for face in verdict.faces)
    return verdict._replace(verdict="unknown", reason=reason, faces=faces)


def encode_face_crop(image: Image, box: Box) -> bytes:
    """Return a JPEG of `box` and its margin in a BGR `image`, at most 320 px on its long side."""
    margin_x, margin_y = CROP_MARGIN * box.width, CROP_MARGIN * box.height
    crop = image[
        max(0, round(box.y - margin_y)) : round(box.y + box.height + margin_y),
        max(0, round(box.x - margin_x)) : round(box.x + box.width + margin_x),
    ]
    scale = min(1.0, MAX_CROP_PIXELS / max(crop.shape))
    crop = resize(crop, round(crop.shape[1] * scale), round(crop.shape[0] * scale))
    return cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
