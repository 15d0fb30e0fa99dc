import contextlib
import resource
import sqlite3
import stat
import subprocess
import sys
import time

import pytest

from edged import config
from edged.adapters.history.reader import HistoryReader
from edged.adapters.history.writer import History, convert_event
from edged.errors import EdgedError
from edged.protocol.history import Entry, Filter
from edged.service import events

DAY = 86400


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a ?#% directory" / "history.db"


@pytest.fixture
def open_history(path):
    with contextlib.ExitStack() as stack:
        yield lambda **limits: stack.enter_context(
            contextlib.closing(History(config.Config(history=config.History(path=path, **limits))))
        )


def create_answer(request_id="a", age=0, camera="door", reason="live", **fields):
    verdict = reason if reason in ("live", "spoof") else "unknown"
    fields |= {"verdict": verdict, "reason": reason, "request_id": request_id}
    return Entry(time=time.time() - age, camera=camera, kind="answer", **fields)


def get_request_ids(history, **criteria):
    return [entry.request_id for entry in history.iterate_entries(Filter(**criteria))]


def test_filters_paging_and_refusal_counts(open_history, path):
    history = open_history()
    history.record_entry(create_answer("a", age=100))
    history.record_entry(create_answer("b", age=50, reason="too_dark"))
    history.record_entry(create_answer("c", camera="gate", reason="spoof"))
    history.record_entry(create_answer("d", reason="too_dark"))
    history.record_entry(Entry(time=time.time(), camera="door", kind="attack", verdict="spoof"))
    assert get_request_ids(history, camera="door", kind="answer") == ["a", "b", "d"]
    assert get_request_ids(history, verdict="spoof") == ["c", None]
    assert get_request_ids(history, since=time.time() - 75, until=time.time() - 25) == ["b"]
    assert get_request_ids(history, camera="' OR ''='") == []
    assert [entry.request_id for entry in history.get_entries(Filter(before_id=4), 2)] == ["c", "b"]
    assert list(history.count_refusals(Filter()).items()) == [("too_dark", 2), ("spoof", 1)]
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}


def test_text_that_is_not_utf8(open_history):
    history = open_history()
    history.record_entry(create_answer(detail="caf\udce9.onnx"))
    assert history.get_entries(Filter(), 1)[0].detail == "caf\\udce9.onnx"
    with pytest.raises(EdgedError, match="utf-8"):
        history.get_entries(Filter(camera="\udce9"), 1)


def test_an_entry_survives_sigkill(path):
    program = """
import os, pathlib, sys
from edged import config
from edged.adapters.history.writer import Entry, History
history = History(config.Config(history=config.History(path=pathlib.Path(sys.argv[1]))))
history.record_entry(Entry(time=4e9, camera="door", kind="answer", request_id="last"))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -9
    assert get_request_ids(HistoryReader(path)) == ["last"]


def test_old_entries_expire_unless_the_clock_was_not_set(open_history):
    history = open_history(max_days=7)
    for request_id, age in [("old", 8 * DAY), ("new", 6 * DAY), ("1970", time.time()), ("now", 0)]:
        history.record_entry(create_answer(request_id, age))
    history.maintain()
    assert get_request_ids(history) == ["new", "1970", "now"]


def get_total_bytes(path):
    return sum(file.stat().st_size for file in path.parent.iterdir())


def test_the_files_stay_within_the_size_limit(open_history, path):
    history = open_history(max_megabytes=1)
    for index in range(6000):
        history.record_entry(create_answer(str(index), detail="x" * 200))
        assert index % 100 or get_total_bytes(path) <= 1e6
    request_ids = get_request_ids(history)
    assert 2000 < len(request_ids) < 4000
    assert request_ids == list(map(str, range(6000 - len(request_ids), 6000)))


def test_a_lower_size_limit_shrinks_the_file(open_history, path):
    history = open_history()
    for index in range(1500):
        history.record_entry(create_answer(str(index), detail="x" * 1000))
    history.close()
    history = open_history(max_megabytes=1)
    history.maintain()
    history.close()
    assert get_total_bytes(path) <= 1e6
    assert get_request_ids(history)[-1] == "1499"


def test_idle_maintenance_writes_nothing(open_history, path):
    history = open_history()
    history.record_entry(create_answer())
    history.maintain()
    files = [path, path.with_name("history.db-wal")]
    before = [file.stat().st_mtime_ns for file in files]
    history.maintain()
    assert [file.stat().st_mtime_ns for file in files] == before


def test_entries_are_kept_while_writes_fail(open_history):
    history, limits = open_history(), resource.getrlimit(resource.RLIMIT_FSIZE)
    history.maintain()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(EdgedError, match=r"history\.db"):
            history.record_entry(create_answer("during"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    history.record_entry(create_answer("after"))
    assert get_request_ids(history) == ["during", "after"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 2", "version 2 is not supported"),
        ("PRAGMA application_id = 0", "not an edged history"),
        (None, "not a database"),
    ],
)
def test_an_unknown_file_is_reported_and_left_unchanged(open_history, path, statement, cause):
    open_history().close()
    if statement:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
    else:
        path.write_text("somebody's notes\n" * 100)
    content, history = path.read_bytes(), open_history()
    with pytest.raises(EdgedError, match=cause):
        history.record_entry(create_answer())
    with pytest.raises(EdgedError, match=cause):
        history.get_entries(Filter(), 1)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("health", "warnings", "kind", "reason"),
    [
        ("ok", (), "health", "ok"),
        ("stopped", ("drift",), "health", "stopped"),
        ("ok", ("drift",), "fault", "drift"),
        ("frozen", ("drift",), "fault", "frozen"),
    ],
)
def test_health_events(health, warnings, kind, reason):
    entry = convert_event(events.HealthEvent(name="door", time=1, health=health, warnings=warnings))
    assert (entry.kind, entry.reason) == (kind, reason)
