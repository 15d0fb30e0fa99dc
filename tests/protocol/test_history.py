import csv
import io
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.protocol.history import Entry, format_csv


def export_entry(**fields):
    entry = Entry(id=7, time=1_800_000_000.25, camera="door", kind="answer", **fields)
    [row] = csv.DictReader(io.StringIO("".join(format_csv([entry])), newline=""))
    return row


def test_csv_has_iso_times_and_plain_numbers():
    row = export_entry(score=0.5, request_id="a-1")
    assert datetime.fromisoformat(row["time"]).timestamp() == 1_800_000_000.25
    assert (row["id"], row["score"], row["request_id"], row["reason"]) == ("7", "0.5", "a-1", "")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_csv_escapes_formulas(text):
    assert export_entry(request_id=text)["request_id"] == f"'{text}"


@given(st.text())
def test_csv_keeps_any_text_in_one_cell(text):
    assert export_entry(detail=text)["detail"] in (text, f"'{text}")
