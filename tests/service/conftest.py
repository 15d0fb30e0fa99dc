import functools

import pytest

from edged.face.analyzer import FaceAnalyzer
from tests import requirements
from tests.fake_hardware import load_scenes, treat_models_as_calibrated
from tests.harness import get_sample_recordings
from tests.images import render_clip
from tests.service.harness import CameraHarness


@pytest.fixture(scope="session")
def scenes(sample):
    return load_scenes(*get_sample_recordings(sample))


@pytest.fixture(scope="session")
def load_analyzer():
    """Returns the starter model's analyzer, cached by whether it counts as calibrated."""

    @functools.cache
    def load_analyzer(calibrated=True, **options):
        with pytest.MonkeyPatch.context() as patch:
            if calibrated:
                treat_models_as_calibrated(patch.setattr)
            return FaceAnalyzer(weights=requirements.require_shared_path("models"), **options)

    return load_analyzer


@pytest.fixture
def create_harness(load_analyzer, scenes, monkeypatch):
    def create_harness(calibrated=True, **camera_settings):
        if calibrated:
            treat_models_as_calibrated(monkeypatch.setattr)
        return CameraHarness(load_analyzer(calibrated), scenes, **camera_settings)

    return create_harness


@pytest.fixture
def harness(create_harness):
    """A calibrated camera whose rolling verdict is `live`."""
    harness = create_harness(share_crop=True)
    harness.play_until_live()
    return harness


@pytest.fixture(scope="session")
def create_site_harness(site_model, site_weights):
    """Returns a harness with a validated site model, on the scene that it was calibrated on."""
    analyzer = FaceAnalyzer(site_model, weights=site_weights)
    clips = {"live": "live", "spoof": "tablet"}
    scenes = {state: render_clip(subject, person=1, width=640) for state, subject in clips.items()}
    scenes = {state: frames + frames[-2:0:-1] for state, frames in scenes.items()}
    return functools.partial(CameraHarness, analyzer, scenes)
