import queue
import threading
from concurrent.futures import Future

import pytest

from edged.protocol.messages import Alert
from edged.service.dispatcher import SLOW_WARNING_DURATION, Dispatcher
from edged.service.events import AlertEvent, HealthEvent, Route, VerdictEvent
from edged.service.reports import ModelInfo, ReportBuilder
from tests.broker import WAIT_TIMEOUT, wait_until
from tests.harness import FakeClock, create_face_verdict

HEALTH = HealthEvent("door", 0.0, "ok")


class FakeOutput:
    """Blocks while `is_ready` is clear, and raises while `error` is set."""

    def __init__(self, is_ready=True):
        self.events, self.is_ready, self.error = queue.Queue(), threading.Event(), None
        if is_ready:
            self.is_ready.set()

    def handle_event(self, event):
        self.is_ready.wait(WAIT_TIMEOUT)
        if self.error:
            raise self.error
        self.events.put(event)

    def get_event(self):
        return self.events.get(timeout=WAIT_TIMEOUT)


def create_verdict_event(state="spoof", is_answer=True, expires_at=float("inf")):
    builder = ReportBuilder("door", None, FakeClock())
    report = builder.build_report(create_face_verdict(state), 0.0, ModelInfo("id", True))
    return VerdictEvent("door", 0.0, report, Route("mqtt") if is_answer else None, expires_at)


def publish_answer(dispatcher, **options):
    event, future = create_verdict_event(**options), Future()
    dispatcher.publish_answer(event, future)
    return event, future


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def create_dispatcher(clock):
    """Returns a dispatcher, its journal (which blocks at first) and another output."""
    created = []

    def create_dispatcher(journal_timeout=WAIT_TIMEOUT):
        dispatcher = Dispatcher(clock, journal_timeout)
        journal, output = FakeOutput(is_ready=False), FakeOutput()
        dispatcher.add_output("history", journal, is_journal=True)
        dispatcher.add_output("mqtt", output, worker_name="door")
        created.append((dispatcher, journal))
        return dispatcher, journal, output

    yield create_dispatcher
    for dispatcher, journal in created:
        journal.is_ready.set()
        dispatcher.close()


def test_an_answer_is_released_only_after_the_journal_has_it(create_dispatcher):
    dispatcher, journal, output = create_dispatcher()
    answer, future = publish_answer(dispatcher)
    dispatcher.publish(HEALTH)
    with pytest.raises(TimeoutError):
        future.result(0.1)
    assert output.events.empty()
    journal.is_ready.set()
    assert future.result(WAIT_TIMEOUT) is answer.report
    assert journal.events.get_nowait() is answer
    assert [output.get_event(), output.get_event()] == [answer, HEALTH]


def test_a_hung_journal_stops_no_answer_and_raises_a_warning(create_dispatcher, clock):
    dispatcher, _, output = create_dispatcher(journal_timeout=0.01)
    answer, future = publish_answer(dispatcher)
    assert future.result(WAIT_TIMEOUT) is output.get_event().report is answer.report
    assert dispatcher.get_warnings("door") == ["history_slow"]
    clock.advance(SLOW_WARNING_DURATION)
    assert dispatcher.get_warnings("door") == []


def test_a_live_answer_does_not_wait_for_the_journal_past_its_deadline(create_dispatcher, clock):
    dispatcher, _, _ = create_dispatcher(journal_timeout=10 * WAIT_TIMEOUT)
    _, future = publish_answer(dispatcher, state="live", expires_at=clock.monotonic() + 0.1)
    assert future.result(WAIT_TIMEOUT / 2).verdict == "live"


def test_a_failing_journal_stops_no_answer_and_warns_until_it_recovers(create_dispatcher):
    dispatcher, journal, output = create_dispatcher()
    journal.error = OSError("No space left on device")
    journal.is_ready.set()
    answer, _ = publish_answer(dispatcher)
    assert output.get_event() is answer
    wait_until(lambda: dispatcher.get_warnings("back") == ["history_failed"])
    journal.error = None
    publish_answer(dispatcher)
    wait_until(lambda: dispatcher.get_warnings("back") == [])


def test_the_journal_gets_no_rolling_verdict_and_no_image(create_dispatcher):
    dispatcher, journal, output = create_dispatcher()
    rolling = create_verdict_event(is_answer=False)
    dispatcher.publish(rolling)
    dispatcher.publish(AlertEvent("door", 0.0, Alert("spoof", 0.1), image="pixels"))
    assert (output.get_event(), output.get_event().image) == (rolling, "pixels")
    journal.is_ready.set()
    assert journal.get_event() == AlertEvent("door", 0.0, Alert("spoof", 0.1))


def test_a_blocked_output_loses_its_own_events_and_delays_no_other(create_dispatcher):
    dispatcher, _, output = create_dispatcher()
    blocked = FakeOutput(is_ready=False)
    dispatcher.add_output("blocked", blocked, queue_size=2)
    dispatcher.publish(HealthEvent("back", 0.0, "ok"))
    for _ in range(10):
        dispatcher.publish(HEALTH)
    assert [output.get_event() for _ in range(10)] == [HEALTH] * 10
    assert dispatcher.get_warnings("door") == ["blocked_slow"]
    blocked.is_ready.set()
