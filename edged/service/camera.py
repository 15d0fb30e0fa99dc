"""The worker of one camera: the newest frame in, rolling verdicts and answers out."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

from msgspec.structs import asdict

from edged.capture.reader import FrameReader
from edged.capture.source import Frame
from edged.config import Camera
from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.face.pipeline import Liveness
from edged.imaging.arrays import Image
from edged.protocol.messages import VALID_SECONDS, Alert, Health, Prompt, Request, decode_request
from edged.protocol.verdict import Box, Reason, Verdict, round_score
from edged.service.answers import decide_answer, encode_face_crop, withdraw_live
from edged.service.binding import CalibrationBinding
from edged.service.challenges import ChallengeRunner
from edged.service.events import AlertEvent, PromptEvent, SettingsEvent
from edged.service.health import HealthMonitor
from edged.service.models import Models
from edged.service.reports import MAX_LIVE_AGE, ModelInfo
from edged.service.requests import PendingRequest
from edged.service.statistics import WorkCounters
from edged.service.worker import Heartbeat, Worker, WorkerContext

# In seconds.
REPEAT_INTERVAL = 0.3  # between verdicts on a face, well before the previous one expires
STALL_TIMEOUT = 1.5  # without a frame, until the camera counts as lost
SOURCE_HANG_TIMEOUT = 60.0  # for a call into the camera's driver
CONNECTION_TIMEOUT = 5.0  # that a recording waits for a transport before it plays
IDLE_TIMEOUT = 2.0  # without a face, until frames are skipped
IDLE_FRAME_INTERVAL = 0.09
ATTACK_GAP = 5.0  # without an attack, after which the next one raises a new alert

NO_CAMERA = Verdict("unknown", Reason.NO_CAMERA)
COLLECTING = Verdict("unknown", Reason.COLLECTING)

type FrameCallback = Callable[[Frame, Verdict], None]

log = logging.getLogger(__name__)


class CameraSnapshot(NamedTuple):
    """The latest frame and its published verdict. `image` is upright BGR at qHD, read-only."""

    image: Image | None
    frame_number: int
    verdict: Verdict
    prompt: Prompt | None = None


class CameraWorker(Worker):
    """Runs the face pipeline on one camera's frames.

    Args:
        camera_count: The number of cameras of the daemon, which a model's binding depends on.
        executor: Runs the slow scorers. If None, they run on the worker's thread.
        create_reader: Replaced in tests.
    """

    def __init__(
        self,
        camera: Camera,
        analyzer: FaceAnalyzer,
        key: bytes | None,
        context: WorkerContext,
        *,
        camera_count: int = 1,
        executor: Executor | None = None,
        create_reader: Callable[[Camera, Callable[[], None]], FrameReader] = FrameReader,
    ) -> None:
        super().__init__(camera.name, key, context)
        self.camera = camera
        self._analyzer, self._camera_count = analyzer, camera_count
        self._reader = create_reader(camera, self.wake)
        self._liveness = Liveness.from_analyzer(
            analyzer, _get_zone(camera), executor, flip=camera.flip
        )
        self._binding = CalibrationBinding(analyzer.model, camera, camera_count)
        self._challenge = ChallengeRunner(self._liveness, self._publish_prompt)
        self._recording_callback: FrameCallback | None = None
        self._was_recording = False
        self._health_monitor = HealthMonitor(self._reader.is_camera)
        self._verdict: Verdict | None = None
        self._snapshot = CameraSnapshot(None, 0, NO_CAMERA), -math.inf
        self._published_state: tuple[object, ...] | None = None
        self._frame_count = self._loss_count = 0
        self._capture_time = self._attack_time = self._publish_time = -math.inf
        self._arrival_time = self._clock.monotonic()
        self._idle_start_time = math.inf

    @property
    def health(self) -> Health | None:
        return self._health_monitor.health

    @property
    def warnings(self) -> tuple[str, ...]:
        rotation = ("rotate",) if self._health_monitor.needs_rotation else ()
        return rotation + self._binding.warnings + super().warnings

    @property
    def is_recording(self) -> bool:
        return self._recording_callback is not None

    @property
    def has_running_threads(self) -> bool:
        return not (self.has_exited and self._reader.ended)

    def get_heartbeats(self) -> dict[str, Heartbeat]:
        heartbeats = super().get_heartbeats()
        if self._reader.is_camera:
            source = Heartbeat(self._reader.heartbeat_count, SOURCE_HANG_TIMEOUT)
            heartbeats[f"{self.name}'s source"] = source
        return heartbeats

    def get_snapshot(self) -> CameraSnapshot:
        """Return the current frame and verdict. A `live` expires as it does on MQTT."""
        snapshot, capture_time = self._snapshot
        if self._clock.monotonic() - capture_time > VALID_SECONDS:
            snapshot = snapshot._replace(verdict=withdraw_live(snapshot.verdict, Reason.TOO_SLOW))
        verdict = self._get_model_info().apply_assurance(snapshot.verdict)
        return snapshot._replace(verdict=verdict, prompt=self._challenge.prompt)

    def set_camera(self, camera: Camera) -> None:
        """Apply new settings before the next frame, discarding all evidence. The source stays."""
        previous, self.camera = asdict(self.camera), camera
        changes = {key: value for key, value in asdict(camera).items() if value != previous[key]}
        changes.pop("model", None)  # `set_models` reports that.
        if changes:
            self._submit_command(lambda: self._apply_camera(camera, changes))

    def start_recording(self, on_frame: FrameCallback) -> None:
        """Pass every frame and the pipeline's verdict to `on_frame`, which must not block.

        Until `stop_recording`, every request and every `live` is `unknown` (`recording`).
        """
        with self._publish_lock:
            if self.is_recording:
                raise EdgedError(f"{self.name} is already recording")
            self._recording_callback = on_frame
        self.wake()

    def stop_recording(self) -> None:
        self._recording_callback = None
        self.wake()

    def _requires_challenge(self, request: Request) -> bool:
        return request.challenge or self.camera.challenge

    def _get_model_info(self) -> ModelInfo:
        return ModelInfo(self._analyzer.id, self._binding.is_calibrated)

    def _get_model_summary(self) -> str:
        return self._analyzer.summary

    def _get_work_counters(self) -> WorkCounters:
        frame_count = self._frame_count + self._reader.skipped_count
        return WorkCounters(
            frame_count, self._reader.dropped_count, dict(self._liveness.stage_seconds)
        )

    def _apply_models(self, models: Models) -> None:
        self._analyzer = models.analyzers[self.name]
        self._liveness.set_analyzer(self._analyzer)
        self._reset_binding(self.camera, self._snapshot[0].image)

    def _apply_camera(self, camera: Camera, changes: dict[str, object]) -> None:
        self._reader.set_camera(camera)
        self._liveness.set_zone(_get_zone(camera))
        self._liveness.flip = camera.flip
        self._health_monitor.needs_rotation &= "rotate" not in changes
        self._reset_binding(camera, None if "rotate" in changes else self._snapshot[0].image)
        for pending in self._requests.pending:
            pending.is_challenge |= camera.challenge
        self._dispatcher.publish(SettingsEvent(self.name, self._clock.time(), changes))

    def _reset_binding(self, camera: Camera, image: Image | None) -> None:
        self._discard_evidence()
        self._binding = CalibrationBinding(self._analyzer.model, camera, self._camera_count)
        if image is not None:
            self._binding.check_frame_size(image)

    def _decode_request(self, payload: bytes) -> Request:
        return decode_request(payload)

    def _open_input(self) -> None:
        deadline = self._clock.monotonic() + (0 if self._reader.is_camera else CONNECTION_TIMEOUT)
        while self._clock.monotonic() < deadline:
            if self._connection_count or self._is_stopping:
                break
            self._sleep(0.5)
            self._heartbeat_count += 1
        self._arrival_time = self._clock.monotonic()
        self._reader.start()

    def _process_input(self) -> float | None:
        if self._was_recording != (is_recording := self.is_recording):
            self._was_recording = is_recording
            self._discard_evidence()
        has_ended, frame = self._reader.ended, self._reader.take_frame()
        now = self._clock.monotonic()
        is_stalled = not frame and now - self._arrival_time >= STALL_TIMEOUT
        if is_stalled or self._loss_count != self._reader.loss_count:
            self._loss_count = self._reader.loss_count
            self._handle_camera_loss(is_stalled)
        if frame:
            self._arrival_time = now
            self._process_frame(frame)
        self._publish_rolling_verdict(has_new_frame=frame is not None)
        deadline = self._process_requests(frame)
        self._throttle_when_idle()
        if has_ended:
            return None
        if self._verdict is NO_CAMERA:
            return deadline
        return min(deadline, self._arrival_time + STALL_TIMEOUT)

    def _publish_final_reports(self) -> None:
        if self._verdict and self._verdict.faces:
            self._publish_verdict(NO_CAMERA, self._clock.monotonic())
        self._set_verdict(NO_CAMERA, None)
        for pending in self._requests.pending:
            self._refuse_request(pending, Reason.NO_CAMERA)
        self._challenge.finish_if_answered()

    def _close_input(self) -> None:
        self._reader.close()
        self.error = self._reader.error

    def _set_verdict(self, verdict: Verdict, image: Image | None) -> None:
        self._verdict = verdict
        self._snapshot = CameraSnapshot(image, self._frame_count, verdict), self._capture_time

    def _discard_evidence(self) -> None:
        """Reset the pipeline, and withdraw the verdict on a face without waiting for a frame."""
        self._liveness.reset()
        for pending in self._requests.pending:
            pending.timeout_reason = None
        if self._verdict and self._verdict.faces:
            self._set_verdict(COLLECTING, self._snapshot[0].image)

    def _handle_camera_loss(self, is_stalled: bool) -> None:
        if self._verdict is not NO_CAMERA:
            self._liveness.reset()
            if self.health == "ok" and is_stalled:
                log.warning("%s: no frame for %g s", self.name, STALL_TIMEOUT)
        self._set_verdict(NO_CAMERA, None)
        self._health_monitor.record_loss()

    def _process_frame(self, frame: Frame) -> None:
        self._capture_time = max(self._capture_time, frame.capture_time)
        self._frame_count += 1
        try:
            verdict = self._analyze_frame(frame)
        except Exception:
            log.exception("%s: the analysis of a frame failed", self.name)
            self._liveness.reset()
            verdict = Verdict("unknown", Reason.ERROR)
        if self._was_recording:
            verdict = withdraw_live(verdict, Reason.RECORDING)
        self._set_verdict(self._withdraw_stale_live(verdict), frame.image)
        self._challenge.update_prompt(verdict.prompt)
        if self._health_monitor.record_frame(frame.image, verdict, self._capture_time):
            self._reader.request_reopen()

    def _analyze_frame(self, frame: Frame) -> Verdict:
        self._binding.check_frame_size(frame.image)
        for pending in self._requests.pending:
            if pending.timeout_reason is None:
                self._liveness.request_refresh(pending.arrival_time)
                pending.timeout_reason = Reason.COLLECTING
        verdict = self._liveness.update(frame.image, self._capture_time)
        if on_frame := self._recording_callback:
            on_frame(frame, verdict)
        else:
            self._publish_alerts(frame.image, verdict)
        return verdict

    def _publish_alerts(self, image: Image, verdict: Verdict) -> None:
        if self._binding.detect_drift(image, verdict, self._capture_time):
            self._dispatcher.publish(
                AlertEvent(self.name, self._clock.time(), Alert("drift", None))
            )
        if verdict.attack_suspected:
            if self._capture_time - self._attack_time >= ATTACK_GAP:
                alert = Alert("spoof", round_score(verdict.score))
                event = AlertEvent(self.name, self._clock.time(), alert, image)
                self._dispatcher.publish(event)
            self._attack_time = self._capture_time

    def _withdraw_stale_live(self, verdict: Verdict) -> Verdict:
        is_stale = self._clock.monotonic() - self._capture_time > MAX_LIVE_AGE
        return withdraw_live(verdict, Reason.TOO_SLOW) if is_stale else verdict

    def _throttle_when_idle(self) -> None:
        """Skip frames of an empty scene, whose main cost is waking this thread for each one."""
        is_needed = self._requests.pending or self._was_recording
        if is_needed or not self._verdict or self._verdict.reason != Reason.NO_FACE:
            self._idle_start_time = math.inf
        else:
            self._idle_start_time = min(self._idle_start_time, self._capture_time)
        is_idle = self._capture_time - self._idle_start_time >= IDLE_TIMEOUT
        self._reader.skip_until = self._capture_time + IDLE_FRAME_INTERVAL if is_idle else 0.0

    def _publish_rolling_verdict(self, has_new_frame: bool) -> None:
        """Publish the first verdict of a connection, each change, and repeats about a face."""
        verdict, now = self._verdict, self._clock.monotonic()
        if verdict is None or (verdict.faces and not has_new_frame):
            return
        model = self._get_model_info()
        assurance = model.apply_assurance(verdict).assurance
        state = verdict.verdict, verdict.reason, assurance, model.id, self._connection_count
        if state != self._published_state:
            log.debug("%s: %s (%s)", self.name, verdict.verdict, verdict.reason)
        elif not (verdict.faces and now - self._publish_time >= REPEAT_INTERVAL):
            return
        self._publish_verdict(verdict, now if verdict is NO_CAMERA else self._capture_time)
        self._published_state, self._publish_time = state, now

    def _publish_prompt(self, prompt: Prompt) -> None:
        self._dispatcher.publish(PromptEvent(self.name, self._clock.time(), prompt))

    def _process_requests(self, frame: Frame | None) -> float:
        """Answer the requests that are decided or due. Return the earliest remaining deadline."""
        for pending in self._requests.pending:
            if reason := self._get_refusal_reason(pending):
                self._refuse_request(pending, reason)
            elif pending.is_challenge and not self._challenge.pending:
                self._start_challenge(pending)
            elif frame and pending.timeout_reason and self._capture_time > pending.arrival_time:
                self._evaluate_request(pending, frame)
            self._challenge.finish_if_answered()
        return min((pending.deadline for pending in self._requests.pending), default=math.inf)

    def _get_refusal_reason(self, pending: PendingRequest) -> Reason | None:
        if self._was_recording or self.is_recording:
            return Reason.RECORDING
        if not (pending.is_challenge or self.is_calibrated):
            return Reason.NOT_CALIBRATED
        if pending.is_challenge and self._challenge.pending not in (None, pending):
            return Reason.BUSY
        if pending.is_challenge and self._verdict is NO_CAMERA:
            return Reason.NO_CAMERA
        if self._clock.monotonic() >= pending.deadline:
            return self._get_timeout_reason(pending)
        return None

    def _start_challenge(self, pending: PendingRequest) -> None:
        try:
            self._challenge.start(pending, max(self._capture_time, pending.arrival_time))
        except EdgedError as error:
            log.warning("%s: %s", self.name, error)
            self._refuse_request(pending, Reason.ERROR)

    def _get_timeout_reason(self, pending: PendingRequest) -> Reason:
        if self._verdict is NO_CAMERA or self._capture_time <= pending.arrival_time:
            return Reason.NO_CAMERA
        return pending.timeout_reason or Reason.TOO_SLOW

    def _evaluate_request(self, pending: PendingRequest, frame: Frame) -> None:
        """Answer `pending` if the frames after its arrival decide it."""
        rolling = self._snapshot[0].verdict
        recent = self._withdraw_stale_live(self._liveness.get_verdict_since(pending.arrival_time))
        if not (answer := decide_answer(pending, rolling, recent)):
            return
        crop = None
        may_share_crop = pending.request.crop and pending.is_private and self.camera.share_crop
        if may_share_crop and answer.verdict == "live" and len(answer.faces) == 1:
            crop = encode_face_crop(frame.image, answer.faces[0].box)
        self._publish_verdict(answer, self._capture_time, pending, crop)


def _get_zone(camera: Camera) -> Box | None:
    return Box(*camera.zone) if camera.zone else None
