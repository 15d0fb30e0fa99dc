"""The failure paths of calibration. test_browser.py follows the successful one."""

import os
import shutil
import sys

import pytest

from edged.adapters.web import training
from edged.datasets import recorder
from edged.errors import EdgedError
from tests import requirements
from tests.broker import wait_until

CAMERA = "cameras/door"


def wait_for_job(console, name, **fields):
    def get_matching_job():
        job = console.api.get_json(f"{CAMERA}/calibration")[name]
        return job if fields.items() <= job.items() else None

    return wait_until(get_matching_job, f"{name} with {fields}")


def test_a_recording_excludes_other_changes_and_ends_by_itself(console):
    assert console.api.post(f"{CAMERA}/recorder", json={"kind": "live"}).status_code == 204
    assert console.api.post(f"{CAMERA}/recorder", json={"kind": "live"}).status_code == 409
    assert console.api.post(f"{CAMERA}/training").status_code == 409
    assert console.api.patch(CAMERA, json={"rotate": 90}).status_code == 409
    console.api.delete(f"{CAMERA}/recorder").raise_for_status()
    console.api.post(f"{CAMERA}/recorder", json={"kind": "live", "seconds": 1}).raise_for_status()
    assert wait_for_job(console, "recording", running=False)["frames"] == 0
    assert not console.service.cameras["door"].is_recording


def test_a_full_disk_ends_the_recording_with_its_cause(console, monkeypatch):
    def fail(path, *_, **__):
        raise EdgedError(f"{path}: No space left on device")

    monkeypatch.setattr(recorder, "write_atomically", fail)
    console.camera.show("live")
    console.api.post(f"{CAMERA}/recorder", json={"kind": "live"}).raise_for_status()
    assert "No space left" in wait_for_job(console, "recording", running=False)["error"]
    assert not console.service.cameras["door"].is_recording


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("import sys; sys.exit('edged: no encoder')", "no encoder"),
        ("import os; os.kill(os.getpid(), 9)", "memory"),
        ("""print('{"passed": true, "summary": ""}'); raise SystemExit(3)""", "status 3"),
    ],
)
def test_a_training_fault_is_reported(console, monkeypatch, program, error):
    monkeypatch.setattr(training, "TRAIN_COMMAND", [sys.executable, "-c", program])
    console.api.post(f"{CAMERA}/training").raise_for_status()
    assert error in wait_for_job(console, "training", state="error")["error"]


def test_training_has_the_lowest_priority_and_can_be_cancelled(console, monkeypatch):
    program = (
        """import os, time; print('{"stage": "%d"}' % os.getpid(), flush=True); time.sleep(99)"""
    )
    monkeypatch.setattr(training, "TRAIN_COMMAND", [*training.TRAIN_COMMAND[:3], "-c", program])
    console.api.post(f"{CAMERA}/training").raise_for_status()
    wait_until(lambda: wait_for_job(console, "training")["stage"].isdigit())
    pid = int(wait_for_job(console, "training")["stage"])
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    (console.directory / "state/models/door/candidate.onnx").touch()
    assert not console.api.get_json(f"{CAMERA}/calibration")["can_activate"]
    console.api.delete(f"{CAMERA}/training").raise_for_status()
    wait_for_job(console, "training", state="cancelled")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_model_that_cannot_be_loaded_changes_nothing(start_console, tmp_path):
    console, directory = start_console(), tmp_path / "state/models/door"
    directory.mkdir(parents=True)
    for _ in range(3):
        shutil.copy(requirements.ROOT / "models/starter.onnx", directory / "candidate.onnx")
        console.api.post(f"{CAMERA}/model/activate").raise_for_status()
    models, overrides = set(directory.iterdir()), (tmp_path / "state/overrides.json").read_bytes()
    assert len(models) == 2
    (directory / "candidate.onnx").write_text("damaged")
    assert console.api.post(f"{CAMERA}/model/activate").status_code == 400
    assert set(directory.iterdir()) == models | {directory / "candidate.onnx"}
    assert (tmp_path / "state/overrides.json").read_bytes() == overrides
