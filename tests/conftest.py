import signal

import pytest
from hypothesis import settings

from tests import requirements

pytest_plugins = ["tests.fake_board", "tests.site"]

# A background job inherits an ignored SIGINT, and would pass that on to the processes under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolate_user_directories(monkeypatch, tmp_path_factory):
    """No test uses the weights, the cache or the state of the user who runs it."""
    monkeypatch.setenv("EDGED_MODELS", str(tmp_path_factory.mktemp("weights")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def weights(monkeypatch, _isolate_user_directories):
    """Installs YuNet and the second opinion."""
    directory = requirements.require_shared_path("models")
    monkeypatch.setenv("EDGED_MODELS", str(directory))
    return directory


@pytest.fixture(scope="session")
def sample():
    """Real recordings: <camera>/<live|spoof>/<recording>/<frame>.jpg."""
    return requirements.require_shared_path("data/sample")
