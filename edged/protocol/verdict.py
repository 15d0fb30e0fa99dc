"""The verdict on a camera or a scan, and its serialiser. Plain data, with no heavy imports."""

import math
from enum import StrEnum
from typing import Literal, NamedTuple, Self, TypedDict

from msgspec import Struct

State = Literal["live", "spoof", "unknown"]
Assurance = Literal["passive", "calibrated", "challenge"]
"""What a verdict rests on. A `live` opens a door only if it is not `passive`."""

ChallengeState = Literal["pending", "passed", "failed"]
Direction = Literal["center", "left", "right"]
"""A challenge's prompt, in the person's own directions."""

PROMPT_ADVICE: dict[Direction, str] = {
    "center": "Look straight at the camera.",
    "left": "Turn your head to your left.",
    "right": "Turn your head to your right.",
}


class Reason(StrEnum):
    """Why a verdict was given. `advice` tells the person at the door what to do about it."""

    advice: str

    def __new__(cls, value: str, advice: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.advice = value, advice
        return member

    def __repr__(self) -> str:
        return repr(self.value)

    LIVE = "live", ""
    SPOOF = "spoof", "Show your own face or finger, not a copy."
    NO_FACE = "no_face", "Look at the camera."
    COLLECTING = "collecting", "Keep looking at the camera."
    UNSURE = "unsure", "Keep looking at the camera, and move a little closer."
    CAUTIOUS = "cautious", "An attack was seen a moment ago. Keep looking at the camera."
    TOO_SMALL = "too_small", "Come closer."
    TOO_CLOSE = "too_close", "Step back, so that your whole head is in the picture."
    TOO_DARK = "too_dark", "More light is needed on the face."
    TOO_BRIGHT = "too_bright", "The face is overexposed. Step out of the direct light."
    BLURRED = "blurred", "Hold still, or clean the lens."
    TURNED_AWAY = "turned_away", "Face the camera."
    FACE_COVERED = "face_covered", "Uncover your face, and look straight at the camera."
    UNSTEADY = "unsteady", "The face is hard to follow. Hold still, and uncover your face."
    ROTATE = "rotate", "The picture is sideways or upside down. Set `rotate` for this camera."
    LOW_FRAME_RATE = "low_frame_rate", "Too few frames are scored. Check the camera and the load."
    NO_COLOUR = "no_colour", "The picture has no colour. Turn on a light, or turn off night mode."
    OTHER_FACE = "other_face", "Another face is in view. Come to the door alone."
    FROZEN = "frozen", "The camera repeats one picture. Check the camera."
    NO_CAMERA = "no_camera", "The camera sends no pictures. Check the camera."
    ERROR = "error", "Something went wrong. See the log."
    TOO_SLOW = "too_slow", "The verdict could not be delivered in time. Try again."
    BUSY = "busy", "Too many requests are waiting. Try again."
    NOT_CALIBRATED = (
        "not_calibrated",
        "This door is not calibrated. Calibrate it, or request a challenge.",
    )
    RECORDING = "recording", "This camera is recording for calibration. Try again later."
    CHALLENGE_PENDING = "challenge_pending", "Follow the prompts."
    CHALLENGE_FAILED = "challenge_failed", "The head turns did not match the prompts. Try again."
    CHALLENGE_LOCKED = "challenge_locked", "Too many challenges have failed. Wait, then try again."
    BLANK_SCAN = "blank_scan", "Put a finger on the sensor."
    PARTIAL_SCAN = "partial_scan", "Press the whole fingertip on the sensor."
    WRONG_SENSOR = (
        "wrong_sensor",
        "The scan's size is not that of the sensor that the model was trained for.",
    )
    OVERSIZED = "oversized", "The scan is too large."
    UNDECODABLE = "undecodable", "The scan is not a readable picture."


class Box(NamedTuple):
    """A rectangle, in pixels from the top left."""

    x: float
    y: float
    width: float
    height: float


class FaceVerdict(NamedTuple):
    """One tracked face. `score` is None until a frame of it has passed the quality gate."""

    track: int
    box: Box
    score: float | None
    verdict: State
    reason: Reason


class Verdict(NamedTuple):
    """`score` runs from 0 (attack) to 1 (live), and `frames` counts the frames behind it.

    `attack_suspected` is true if any face scores as an attack, including one that is reported as
    `unknown` because of its image quality. `challenge` and `prompt` are None outside a challenge.
    """

    verdict: State
    reason: Reason
    score: float | None = None
    frames: int = 0
    faces: tuple[FaceVerdict, ...] = ()
    assurance: Assurance = "passive"
    attack_suspected: bool = False
    challenge: ChallengeState | None = None
    prompt: Direction | None = None

    @property
    def advice(self) -> str:
        if self.prompt and self.reason == Reason.CHALLENGE_PENDING:
            return PROMPT_ADVICE[self.prompt]
        return Reason(self.reason).advice


class FaceReport(Struct):
    """One face of a verdict. `box` is [x, y, width, height] in pixels."""

    track: int
    box: tuple[int, int, int, int]
    score: float | None
    verdict: State
    reason: str


class VerdictFields(TypedDict):
    """The fields that every JSON form of a verdict has."""

    verdict: State
    reason: str
    advice: str
    score: float | None
    frames: int
    faces: list[FaceReport]
    assurance: Assurance


def serialize_verdict(verdict: Verdict) -> VerdictFields:
    """Return values that msgspec can encode, with integer boxes and scores of four decimals."""
    return VerdictFields(
        verdict=verdict.verdict,
        reason=str(verdict.reason),
        advice=verdict.advice,
        score=round_score(verdict.score),
        frames=verdict.frames,
        faces=[_serialize_face(face) for face in verdict.faces],
        assurance=verdict.assurance,
    )


def convert_evidence_to_score(evidence: float) -> float:
    """Map log-odds relative to the threshold to a score from 0 to 1, with the threshold at 0.5."""
    return 0.5 + math.tanh(evidence / 2) / 2


def round_score(score: float | None) -> float | None:
    return None if score is None else round(float(score), 4)


def _serialize_face(face: FaceVerdict) -> FaceReport:
    x, y, width, height = (round(float(value)) for value in face.box)
    score = round_score(face.score)
    return FaceReport(face.track, (x, y, width, height), score, face.verdict, str(face.reason))
