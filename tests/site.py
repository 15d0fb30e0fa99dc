"""Fixtures for site calibration. `conftest.py` loads this module as a plugin."""

import pytest

from edged.errors import EdgedError
from edged.inference import download
from tests import requirements
from tests.command import run_edged
from tests.images import write_site

SITE_FRAME_COUNT = 10


@pytest.fixture(scope="session")
def checkpoint_path():
    """The DINOv2-S checkpoint, downloaded once into the hub client's cache."""
    try:
        return download.download_checkpoint()
    except EdgedError as error:
        requirements.report_missing(f"the DINOv2 checkpoint ({error})")


@pytest.fixture(scope="session")
def encoder_directory(checkpoint_path, tmp_path_factory):
    """A weights directory that holds only the encoder, built as `edged models fetch` builds it."""
    directory = tmp_path_factory.mktemp("encoder")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(download, "download_checkpoint", lambda: checkpoint_path)
        (result,) = download.fetch_weights([download.ENCODER_FILE], directory)
    assert result.status == "installed", result.error
    return directory


@pytest.fixture(scope="session")
def site_weights(encoder_directory, tmp_path_factory):
    """A weights directory with the encoder, YuNet and the second opinion."""
    directory = tmp_path_factory.mktemp("site-weights")
    for source in (encoder_directory, requirements.require_shared_path("models")):
        for path in source.glob("*.onnx"):
            (directory / path.name).symlink_to(path)
    return directory


@pytest.fixture(scope="session")
def site_recordings(tmp_path_factory):
    """live/ and spoof/ of three simulated people at 640x360. Do not modify them."""
    return write_site(tmp_path_factory.mktemp("site"), frame_count=SITE_FRAME_COUNT)


@pytest.fixture(scope="session")
def site_cache(tmp_path_factory):
    """An XDG_CACHE_HOME in which `site_model` leaves the features of `site_recordings`."""
    return tmp_path_factory.mktemp("site-cache")


@pytest.fixture(scope="session")
def site_model(site_weights, site_recordings, site_cache, tmp_path_factory):
    """The path of a model validated on `site_recordings`. It needs `site_weights` to load."""
    path = tmp_path_factory.mktemp("site-model") / "site.onnx"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("EDGED_MODELS", str(site_weights))
        monkeypatch.setenv("XDG_CACHE_HOME", str(site_cache))
        result = run_edged("train", site_recordings, "--out", path)
    assert result.exit_code == 0, result.output
    return path
