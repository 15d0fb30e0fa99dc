"""Tracking faces from frame to frame, with as few detector passes as is safe."""

import itertools
import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import cv2

from edged.face.detector import Detector, align_face, is_duplicate, redetect_face, refine_faces
from edged.face.motion import FrameHistory, estimate_shift
from edged.face.quality import QualityMeasurement, measure_quality
from edged.face.scan import Scanner
from edged.face.yunet import HIGH_CONFIDENCE
from edged.imaging.arrays import Floats, Image
from edged.imaging.geometry import Face, compute_iou, get_size, is_in_zone
from edged.protocol.verdict import Box

# In seconds.
SETTLING_TIME = 0.5  # scans are frequent while a track is younger, or unconfirmed for longer
CONFIRMATION_TIMEOUT = 1.5  # a track without a confident detection is dropped
REDETECTION_INTERVAL = 0.2
ROLL_INTERVAL, LOST_ROLL_INTERVAL = 1.0, 0.2  # between estimates of a track's roll
MAX_FRAME_GAP = 1.0  # frames further apart share no track
TURN_TIMEOUT = 0.6  # for which a turning head may go undetected

ROLL_CHECK_CONFIDENCE = 0.86  # below this a tracked face may have rolled
MAX_SHIFT_STEPS = 3
MAX_SIZE_RATIO = 1.35  # a face whose size changes by more in one frame is another face
MIN_TURN = 0.2  # `Face.turn` of a turned head, or twice its change in one frame
# Mean absolute differences between thumbnails, in 8-bit levels.
ALIGNED_DIFFERENCE = 10.0  # below this the box needs no re-detection
# Above a limit that grows with the frame interval, it is another face. A photo that replaces a
# face differs by 26 or more, and usually by over 50.
BASE_DIFFERENCE, DIFFERENCE_PER_SECOND, MAX_DIFFERENCE = 22.0, 40.0, 34.0
TURN_DIFFERENCE_FACTOR = 1.8


@dataclass(slots=True)
class Track:
    """A face whose position and appearance have been continuous since the track began."""

    id: int
    face: Face
    measurement: QualityMeasurement
    template: Floats  # its thumbnail at `detection_time`
    detection_time: float
    confirmation_time: float  # of the last full-frame or high-confidence detection
    roll_time: float  # of the last estimate of its roll
    is_visible: bool = True  # if not, the other fields are those of an earlier frame


def compute_mean_difference(a: Image, b: Image) -> float:
    """Return the mean absolute difference of two arrays of the same shape and type."""
    return cv2.norm(a, b, cv2.NORM_L1) / a.size


class Tracker:
    """`zone` is in fractions of the frame; faces entirely outside it are ignored.

    While `expects_turns` is set, every face is re-detected in every frame at the higher resolution,
    and a track survives the change of appearance and the missed detections of a fast head turn.
    """

    def __init__(self, zone: Box | None = None, executor: Executor | None = None) -> None:
        self.scanner = Scanner(zone, executor)
        self.expects_turns = False
        self._ids = itertools.count(1)
        self.reset()

    def reset(self) -> None:
        self.scanner.reset()
        self._tracks: list[Track] = []
        self._creation_time = self._update_time = -math.inf

    def update(
        self, detector: Detector, frame: Image, history: FrameHistory, now: float
    ) -> list[Track]:
        """Return the tracks in `frame`, the newest of `history`, sorted by descending width."""
        if not 0 <= now - self._update_time <= MAX_FRAME_GAP:
            self.reset()
        interval, self._update_time = now - self._update_time, now
        self._max_difference = min(
            MAX_DIFFERENCE, BASE_DIFFERENCE + DIFFERENCE_PER_SECOND * interval
        )
        tracks: list[Track] = []
        lost: list[Track] = []
        for old in self._tracks:
            if now - old.confirmation_time < CONFIRMATION_TIMEOUT:
                new = self._advance_track(old, detector, frame)
                if new is None:
                    lost.append(old)
                elif _is_untracked(new.face, tracks) and is_in_zone(
                    frame, new.face.box, self.scanner.zone
                ):
                    tracks.append(new)
        if len(tracks) < len(self._tracks):
            self.scanner.request_scan()
        oldest_confirmation = min((track.confirmation_time for track in tracks), default=now)
        is_unsettled = (
            now - self._creation_time < SETTLING_TIME or now - oldest_confirmation > SETTLING_TIME
        )
        tracked_faces = [track.face for track in tracks]
        faces = self.scanner.update(detector, frame, history, now, tracked_faces, is_unsettled)
        if faces:
            self._match_faces(detector, frame, faces, tracks, lost)
        if self.expects_turns:
            for old in lost:
                is_replaced = any(compute_iou(old.face.box, t.face.box) > 0 for t in tracks)
                if now - old.detection_time <= TURN_TIMEOUT and not is_replaced:
                    tracks.append(replace(old, is_visible=False))
        self._tracks = sorted(tracks, key=lambda track: -track.face.box.width)
        return self._tracks

    def _advance_track(self, old: Track, detector: Detector, frame: Image) -> Track | None:
        """Locate a track in `frame`: by its template until a re-detection is due."""
        is_due = (
            self.expects_turns or self._update_time - old.detection_time >= REDETECTION_INTERVAL
        )
        if not is_due and (new := self._follow_template(old, frame)):
            return new
        face = self._redetect(old, detector, frame)
        if face and (new := self._continue_track(old, frame, face)):
            return new
        # A covered face is often missed or boxed badly, although its image has not changed.
        return self._follow_template(old, frame) if is_due else None

    def _follow_template(self, old: Track, frame: Image) -> Track | None:
        face, measurement, difference = _match_template(
            frame, old.face, old.template, ALIGNED_DIFFERENCE
        )
        if difference >= ALIGNED_DIFFERENCE:
            return None
        times = old.detection_time, old.confirmation_time, old.roll_time
        return Track(old.id, face, measurement, old.template, *times)

    def _redetect(self, old: Track, detector: Detector, frame: Image) -> Face | None:
        box, roll, is_precise = old.face.box, old.face.roll, self.expects_turns
        face = redetect_face(detector, frame, box, roll, is_precise)
        is_doubtful = face is None or face.confidence < ROLL_CHECK_CONFIDENCE or roll != 0
        interval = ROLL_INTERVAL if face else LOST_ROLL_INTERVAL
        if is_doubtful and self._update_time - old.roll_time >= interval:
            old.roll_time = self._update_time
            face = align_face(detector, frame, face or old.face, not is_precise, is_precise) or face
        if face is None and not is_precise and roll == 0:  # A covered face needs more pixels.
            return redetect_face(detector, frame, box, is_precise=True)
        return face

    def _continue_track(self, old: Track, frame: Image, face: Face) -> Track | None:
        """Return `old` moved to a detection, unless that is another face."""
        measurement, now = measure_quality(frame, face), self._update_time
        max_difference = self._max_difference
        turn = max(abs(face.turn), abs(old.face.turn), 2 * abs(face.turn - old.face.turn))
        if self.expects_turns and turn >= MIN_TURN:
            max_difference *= TURN_DIFFERENCE_FACTOR
        previous = old.measurement.thumbnail
        difference = compute_mean_difference(measurement.thumbnail, previous)
        if difference >= max_difference:  # The box may have jumped, rather than the image.
            _, _, difference = _match_template(frame, old.face, previous, max_difference)
        size_ratio = get_size(face.box) / get_size(old.face.box)
        if difference >= max_difference or not 1 / MAX_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO:
            return None
        is_confirmed = face.landmarks is not None and face.confidence >= HIGH_CONFIDENCE
        confirmation_time = now if is_confirmed else old.confirmation_time
        template = measurement.thumbnail
        return Track(old.id, face, measurement, template, now, confirmation_time, old.roll_time)

    def _match_faces(
        self,
        detector: Detector,
        frame: Image,
        faces: list[Face],
        tracks: list[Track],
        lost: list[Track],
    ) -> None:
        """Confirm `tracks` with the `faces` of a scan, and append recovered and new tracks."""
        now = self._update_time
        for track in tracks:
            if is_duplicate(track.face, faces):
                track.confirmation_time = now
        for face in refine_faces(detector, frame, [f for f in faces if _is_untracked(f, tracks)]):
            if _is_untracked(face, tracks):
                tracks.append(
                    self._recover_track(lost, frame, face) or self._create_track(frame, face)
                )

    def _recover_track(self, lost: list[Track], frame: Image, face: Face) -> Track | None:
        """Continue the track in `lost` that `face` belongs to, and remove it from that list."""
        for index, old in enumerate(lost):
            if is_duplicate(face, [old.face]) and (new := self._continue_track(old, frame, face)):
                del lost[index]
                new.confirmation_time = self._update_time
                return new
        return None

    def _create_track(self, frame: Image, face: Face) -> Track:
        measurement, now = measure_quality(frame, face), self._update_time
        self._creation_time = now
        return Track(next(self._ids), face, measurement, measurement.thumbnail, now, now, now)


def _match_template(
    frame: Image, face: Face, template: Floats, max_difference: float
) -> tuple[Face, QualityMeasurement, float]:
    """Shift the box until its thumbnail differs from `template` by less than `max_difference`.

    Returns the last of at most MAX_SHIFT_STEPS positions, and its difference.
    """
    (x, y, width, height), size = face.box, get_size(face.box)
    for _ in range(MAX_SHIFT_STEPS):
        face = Face(Box(x, y, width, height), face.turn, face.roll, None, face.confidence)
        measurement = measure_quality(frame, face)
        difference = compute_mean_difference(measurement.thumbnail, template)
        if difference < max_difference:
            break
        right, down = estimate_shift(template, measurement.thumbnail)
        x, y = x + size * right, y + size * down
    return face, measurement, difference


def _is_untracked(face: Face, tracks: list[Track]) -> bool:
    return not is_duplicate(face, (track.face for track in tracks))
