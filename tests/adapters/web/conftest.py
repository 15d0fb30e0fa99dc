import contextlib

import pytest

from tests.adapters.web.harness import run_console


@pytest.fixture(scope="module")
def _shared_console(tmp_path_factory):
    with run_console(tmp_path_factory.mktemp("console")) as console:
        yield console


@pytest.fixture
def console(_shared_console):
    """A shared, healthy console on an empty scene. A test restores what it changes."""
    _shared_console.camera.show("empty")
    _shared_console.wait_for_preview(reason="no_face")
    yield _shared_console
    _shared_console.camera.show("empty")


@pytest.fixture
def start_console(tmp_path):
    """Starts a console of the test's own."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(run_console(tmp_path, **options))
