"""A camera worker on a fake clock: the real pipeline, without threads or sleeping."""

import itertools
from pathlib import Path
from types import SimpleNamespace

from edged.capture.source import Frame
from edged.config import Camera, Scanner
from edged.protocol.messages import Request
from edged.service.camera import CameraWorker
from edged.service.dispatcher import Dispatcher
from edged.service.events import VerdictEvent
from edged.service.scanner import ScannerWorker
from edged.service.worker import WorkerContext
from tests.fake_hardware import FPS, render_state
from tests.harness import FakeClock

KEY = b"0123456789abcdef0123456789abcdef"


class SynchronousDispatcher(Dispatcher):
    """Appends each event to `events` on the caller's thread."""

    def __init__(self):
        self.events, self.warnings = [], []

    def get_warnings(self, worker_name):
        return self.warnings

    def publish(self, event):
        self.events.append(event)

    def publish_answer(self, event, future):
        self.events.append(event)
        future.set_result(event.report)


class FakeReader:
    """The interface of `FrameReader`, with frames that the test supplies."""

    is_camera, ended, error = True, False, None

    def __init__(self):
        self.frame = self.camera = None
        self.dropped_count = self.skipped_count = self.loss_count = self.reopen_count = 0
        self.skip_until = 0.0

    def take_frame(self):
        frame, self.frame = self.frame, None
        return frame

    def request_reopen(self):
        self.reopen_count += 1

    def set_camera(self, camera):
        self.camera = camera

    def close(self):
        pass


def create_scanner_worker(analyze_scan, clock, is_calibrated=True):
    """Return a scanner worker whose model is the function `analyze_scan(data) -> Verdict`."""
    model = SimpleNamespace(id="0123456789ab", calibrated=is_calibrated)
    judge = SimpleNamespace(model=model, judge=analyze_scan)
    context = WorkerContext(SynchronousDispatcher(), clock)
    return ScannerWorker(Scanner("finger", Path("unused")), judge, KEY, context)


class CameraHarness:
    """`scenes` maps a state to its frames; `tests.fake_hardware.render_state` has the faults."""

    def __init__(self, analyzer, scenes, camera_count=1, executor=None, **camera_settings):
        self.clock, self.reader, self.scenes = FakeClock(), FakeReader(), scenes
        self.dispatcher = SynchronousDispatcher()
        context = WorkerContext(self.dispatcher, self.clock)
        camera = Camera("0", **camera_settings)
        self.worker = CameraWorker(
            camera,
            analyzer,
            KEY,
            context,
            camera_count=camera_count,
            executor=executor,
            create_reader=lambda *_: self.reader,
        )
        self._frame_indices, self._request_ids = itertools.count(), itertools.count()

    def play(self, state, seconds, until=lambda: False):
        """Run the worker for `seconds` or `until()`. Return the rolling reports of that time."""
        report_count = len(self.get_reports())
        for _ in range(round(seconds * FPS)):
            self.clock.advance(1 / FPS)
            if state != "stalled":
                self.show_image(render_state(self.scenes, state, next(self._frame_indices)), state)
            self.worker.run_iteration()
            if until():
                break
        return self.get_reports()[report_count:]

    def show_image(self, image, state="live"):
        capture_time = self.clock.monotonic() - (2 if state == "lagging" else 0)
        if capture_time < self.reader.skip_until:
            self.reader.skipped_count += 1
        else:
            self.reader.frame = Frame(image, capture_time)

    def play_until_live(self):
        self.play("live", 5, lambda: self.worker.get_snapshot().verdict.verdict == "live")
        assert self.get_reports()[-1].verdict == "live"
        return self.get_reports()[-1]

    def submit_request(self, **fields):
        return self.worker.submit_request(Request(f"id-{next(self._request_ids)}", **fields))

    def ask(self, state, **fields):
        """Submit a request, and play `state` until it is answered."""
        future = self.submit_request(**fields)
        self.play(state, 31, future.done)
        return future.result(0)

    def get_events(self, event_type):
        return [event for event in self.dispatcher.events if isinstance(event, event_type)]

    def get_reports(self):
        """Return the rolling reports, without the answers."""
        return [event.report for event in self.get_events(VerdictEvent) if not event.route]
