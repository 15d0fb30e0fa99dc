import contextlib
import csv
import json
import time
from datetime import datetime

import pytest
from click.testing import CliRunner

from edged.adapters.history.writer import History
from edged.cli.history import history, parse_time
from edged.config import load_config
from edged.protocol.history import Entry


@pytest.fixture
def run_history(tmp_path):
    config_file, now = tmp_path / "edged.toml", time.time()
    config_file.write_text('[history]\npath = "door.db"')
    with contextlib.closing(History(load_config(config_file))) as store:
        store.record_entry(Entry(time=now - 7200, camera="door", kind="fault", reason="frozen"))
        for camera, verdict, reason in [("door", "unknown", "too_dark"), ("gate", "live", "live")]:
            fields = {"verdict": verdict, "reason": reason, "request_id": f"={camera}"}
            store.record_entry(Entry(time=now, camera=camera, kind="answer", **fields))
    return lambda *options: CliRunner().invoke(history, ["--config", config_file, *options])


@pytest.mark.parametrize(
    ("options", "request_ids"),
    [
        ([], [None, "=door", "=gate"]),
        (["--since", "1h"], ["=door", "=gate"]),
        (["--until", "1h"], [None]),
        (["--limit", "2"], ["=door", "=gate"]),
        (["--camera", "door", "--kind", "answer"], ["=door"]),
        (["--verdict", "LIVE"], ["=gate"]),
        (["--request-id", "none"], []),
    ],
)
def test_json_lines(run_history, options, request_ids):
    lines = run_history("--json", *options).stdout.splitlines()
    assert [json.loads(line)["request_id"] for line in lines] == request_ids


def test_text_and_csv(run_history):
    assert "door  answer    unknown  too_dark  request =door" in run_history().stdout
    rows = csv.DictReader(run_history("--csv").stdout.splitlines())
    assert [row["request_id"] for row in rows] == ["", "'=door", "'=gate"]


def test_a_missing_file_is_named_and_not_created(run_history, tmp_path):
    (tmp_path / "door.db").unlink()
    assert "door.db: No such file" in str(run_history().exception)
    assert not (tmp_path / "door.db").exists()


def test_time_forms(run_history):
    today = datetime.now().replace(hour=8, minute=2, second=0, microsecond=0)
    assert parse_time("8:02") == parse_time(f"{today.date()} 8:02") == today.timestamp()
    assert parse_time("2027-01-31t08:02z") == 1801382520
    result = run_history("--since", "01/02/2027")
    assert (result.exit_code, "expected 2h, 8:02 or" in result.stderr) == (2, True)
