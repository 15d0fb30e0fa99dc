"""The service in this process, on scripted cameras."""

import functools

import msgspec
import pytest
from msgspec.structs import replace

from edged.client import Rejected, verify_signature
from edged.config import Camera, Config
from edged.errors import EdgedError
from edged.protocol.messages import Request
from edged.protocol.signing import read_key
from edged.service.registry import Service
from tests.broker import WAIT_TIMEOUT
from tests.fake_hardware import ScriptedCamera
from tests.harness import create_key_file

FRONT, BACK = Camera("/dev/fake/front", "front"), Camera("/dev/fake/back", "back")


@pytest.fixture
def start_service(scenes, site_weights, monkeypatch):
    """Starts a service on `configs[0]`. A reload reads `configs[-1]`."""
    monkeypatch.setenv("EDGED_MODELS", str(site_weights))
    open_camera = functools.partial(ScriptedCamera, scenes)
    monkeypatch.setattr("edged.capture.cameras.open_camera", open_camera)
    services = []

    def start_service(configs):
        services.append(Service(lambda: configs[-1]))
        services[-1].start()
        return services[-1]

    yield start_service
    for service in services:
        service.stop()


def test_each_camera_signs_with_its_own_key_or_the_default(start_service, tmp_path):
    keys = {name: create_key_file(tmp_path, name) for name in ("front", "back")}
    cameras = replace(FRONT, key_file=keys["front"]), BACK
    service = start_service([Config(key_file=keys["back"], cameras=cameras)])
    for name, other_name in [("front", "back"), ("back", "front")]:
        answer = service.workers[name].submit_request(Request("a")).result(WAIT_TIMEOUT)
        payload = msgspec.json.encode(answer)
        assert verify_signature(name, payload, read_key(keys[name])).reason == "not_calibrated"
        with pytest.raises(Rejected):
            verify_signature(name, payload, read_key(keys[other_name]))


def test_a_reload_applies_models_and_settings_per_camera(start_service, site_model, caplog):
    configs = [Config(cameras=(FRONT, BACK))]
    service = start_service(configs)
    front, back = service.cameras.values()
    starter_id = front.model_id
    assert service.get_analyzer() is service.get_analyzer("back")
    configs.append(
        Config(cameras=(replace(FRONT, model=site_model), replace(BACK, challenge=True)))
    )
    service.reload_models().result(WAIT_TIMEOUT)
    assert front.model_id != back.model_id == starter_id
    assert service.config == configs[-1] and back.camera.challenge
    assert "restart" not in caplog.text
    configs.append(Config(cameras=(replace(FRONT, source="/dev/fake/other"), BACK)))
    service.reload_models().result(WAIT_TIMEOUT)
    assert (front.model_id, service.config) == (starter_id, configs[0])
    assert "only after a restart" in caplog.text


def test_a_refused_reload_changes_nothing(start_service, tmp_path):
    configs = [Config(cameras=(FRONT,))]
    service = start_service(configs)
    models, flipped = service.models, replace(FRONT, flip=True)
    for config, cause in [
        (Config(), "no longer lists front"),
        (Config(cameras=(flipped,), weights=tmp_path), "edged models fetch"),
        (Config(cameras=(replace(flipped, model=tmp_path / "absent.onnx"),)), "absent.onnx"),
        (Config(cameras=(replace(flipped, challenge=True),), detector="cascade"), "yunet"),
    ]:
        configs.append(config)
        with pytest.raises(EdgedError, match=cause):
            service.reload_models().result(WAIT_TIMEOUT)
        assert service.models is models and service.config == configs[0]


def test_update_camera_changes_only_run_time_settings(start_service):
    service = start_service([Config(cameras=(FRONT, BACK))])
    service.update_camera(replace(FRONT, rotate=90, source="/dev/fake/other"))
    assert service.config.cameras == (replace(FRONT, rotate=90), BACK)
    assert service.cameras["front"].camera.rotate == 90
