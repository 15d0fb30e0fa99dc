"""Calibration: record, review, train, activate and roll back.

Handlers that start a job run on the event loop, which makes their check for a conflict atomic.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from edged.adapters.web.context import Context
from edged.adapters.web.preview import encode_jpeg
from edged.adapters.web.recording import RecordingJob, RecordingProgress
from edged.adapters.web.routes.cameras import CameraInfo, describe_camera
from edged.adapters.web.routing import Router
from edged.adapters.web.training import TrainingJob, TrainingProgress, build_train_arguments
from edged.datasets import library
from edged.datasets.labels import Label, parse_label
from edged.datasets.recorder import RECOMMENDED_FRAME_COUNT, RECORDING_SECONDS, Recorder
from edged.datasets.recording import Recording
from edged.imaging.files import read_frames
from edged.service.camera import CameraWorker

CAMERA = "/api/v1/cameras/{name}"

router = Router()


class RecordingLabel(Struct, forbid_unknown_fields=True):
    """A live recording names its `person`, and a spoof its `attack`: print, phone, tablet..."""

    kind: Literal["live", "spoof"]
    person: str = ""
    attack: str = ""

    def parse(self) -> Label:
        return parse_label(self.kind, self.person or None, self.attack or None)


class RecordingOptions(RecordingLabel):
    seconds: Annotated[float, Meta(ge=1, le=120)] = RECORDING_SECONDS


class RecordingInfo(RecordingLabel, kw_only=True):
    id: str
    frames: int


class MissingRecording(RecordingLabel, kw_only=True):
    description: str


class RecordingList(Struct):
    """`missing` lists what the guided plan still needs."""

    recordings: list[RecordingInfo]
    missing: list[MissingRecording]
    recommended_frames: int


class RecordingQuery(Struct, forbid_unknown_fields=True):
    id: str


class FrameQuery(RecordingQuery):
    index: Annotated[int, Meta(ge=0)] = 0


class Calibration(Struct):
    """`recording` and `training` describe the latest job since the daemon started."""

    recording: RecordingProgress | None
    training: TrainingProgress | None
    can_activate: bool
    can_roll_back: bool


@router.add("GET", f"{CAMERA}/calibration")
def get_calibration(context: Context, camera: CameraWorker) -> Calibration:
    """Get the progress of recording and training."""
    recording = context.recording_jobs.get(camera.name)
    training = context.training_jobs.get(camera.name)
    has_candidate = context.settings.get_candidate_path(camera.name).exists()
    return Calibration(
        recording=recording.get_progress() if recording else None,
        training=training.progress if training else None,
        can_activate=has_candidate and not (training and training.is_running),
        can_roll_back=context.settings.can_roll_back(camera.name),
    )


@router.add("POST", f"{CAMERA}/recorder")
async def start_recording(context: Context, camera: CameraWorker, body: RecordingOptions) -> None:
    """Start a recording. Until it ends, every answer is `unknown` with the reason `recording`."""
    _require_idle(context, camera)
    if camera.health != "ok":
        raise HTTPException(409, f"cannot record while the health is {camera.health or 'unknown'}")
    detector = context.get_analyzer(camera.name).detector
    recorder = Recorder(context.recordings_directory, camera.camera, body.parse(), detector)
    context.recording_jobs[camera.name] = RecordingJob(camera, recorder, body.kind, body.seconds)


@router.add("DELETE", f"{CAMERA}/recorder")
def stop_recording(context: Context, camera: CameraWorker) -> None:
    """End the recording early, and keep its frames."""
    if job := context.recording_jobs.get(camera.name):
        job.stop()


@router.add("GET", f"{CAMERA}/recordings")
def list_recordings(context: Context, camera: CameraWorker) -> RecordingList:
    """List the recordings, and those that are still needed."""
    recordings = _scan_recordings(context, camera)
    return RecordingList(
        [
            RecordingInfo(*_get_label_fields(item), id=item.name, frames=len(item.files))
            for item in recordings
        ],
        [
            MissingRecording(*_get_label_fields(step.label), description=step.description)
            for step in library.list_missing_steps(recordings)
        ],
        RECOMMENDED_FRAME_COUNT,
    )


@router.add("GET", f"{CAMERA}/recordings/frame", returns="image/jpeg")
def get_recording_frame(context: Context, camera: CameraWorker, query: FrameQuery) -> Response:
    """Get one frame of a recording."""
    cached = context.recordings.get(camera.name, {}).get(query.id)
    files = (cached or _find_recording(context, camera, query.id)).files
    if query.index >= len(files):
        raise HTTPException(404, f"index must be below {len(files)}, got {query.index}")
    _, frame = next(read_frames(files[query.index]))
    return Response(encode_jpeg(frame), media_type="image/jpeg")


@router.add("PATCH", f"{CAMERA}/recordings")
def relabel_recording(
    context: Context, camera: CameraWorker, query: RecordingQuery, body: RecordingLabel
) -> None:
    """Relabel a recording. This discards a trained model that is not yet active."""
    _require_idle(context, camera)
    name = _find_recording(context, camera, query.id).name
    library.relabel_recording(context.recordings_directory, name, body.parse())
    context.recordings.pop(camera.name, None)
    _discard_candidate(context, camera)


@router.add("DELETE", f"{CAMERA}/recordings")
def delete_recording(context: Context, camera: CameraWorker, query: RecordingQuery) -> None:
    """Delete a recording."""
    _require_idle(context, camera)
    name = _find_recording(context, camera, query.id).name
    library.delete_recording(context.recordings_directory, name)
    context.recordings.pop(camera.name, None)


@router.add("POST", f"{CAMERA}/training")
async def start_training(context: Context, camera: CameraWorker) -> None:
    """Train and validate a model on the camera's recordings, in a low-priority process."""
    _require_idle(context, camera)
    if any(job.is_running for job in context.training_jobs.values()):
        raise HTTPException(409, "another camera is training; wait until it ends")
    context.training_jobs[camera.name] = TrainingJob(
        build_train_arguments(
            context.recordings_directory, camera.name, context.get_analyzer(camera.name)
        ),
        context.settings.get_candidate_path(camera.name),
        context.service.config.weights,
    )


@router.add("DELETE", f"{CAMERA}/training")
def cancel_training(context: Context, camera: CameraWorker) -> None:
    """Cancel the training in progress."""
    if job := context.training_jobs.get(camera.name):
        job.cancel()


@router.add("POST", f"{CAMERA}/model/activate")
def activate_model(context: Context, camera: CameraWorker) -> CameraInfo:
    """Put the model that passed validation into use, and keep the one before."""
    _require_idle(context, camera)
    context.settings.activate_candidate(camera.name)
    _discard_candidate(context, camera)
    return describe_camera(camera)


@router.add("POST", f"{CAMERA}/model/rollback")
def roll_back_model(context: Context, camera: CameraWorker) -> CameraInfo:
    """Swap the model in use with the one before it."""
    context.settings.roll_back(camera.name)
    return describe_camera(camera)


def _require_idle(context: Context, camera: CameraWorker) -> None:
    training = context.training_jobs.get(camera.name)
    if camera.is_recording or (training and training.is_running):
        activity = "recording" if camera.is_recording else "training"
        raise HTTPException(409, f"camera {camera.name} is {activity}; wait until it ends")


def _discard_candidate(context: Context, camera: CameraWorker) -> None:
    """Forget a passed training. A failed one stays, for its advice."""
    if (job := context.training_jobs.get(camera.name)) and job.progress.state == "passed":
        del context.training_jobs[camera.name]
    context.settings.get_candidate_path(camera.name).unlink(missing_ok=True)


def _scan_recordings(context: Context, camera: CameraWorker) -> list[Recording]:
    """The result is cached for requests of single frames, which are many."""
    recordings = library.list_recordings(context.recordings_directory, camera.name)
    context.recordings[camera.name] = {recording.name: recording for recording in recordings}
    return recordings


def _find_recording(context: Context, camera: CameraWorker, name: str) -> Recording:
    for recording in _scan_recordings(context, camera):
        if recording.name == name:
            return recording
    raise HTTPException(404, f"camera {camera.name} has no recording {name[:200]!r}")


def _get_label_fields(
    label: Label | Recording,
) -> tuple[Literal["live", "spoof"], str, str]:
    return "live" if label.live else "spoof", label.person, label.attack
