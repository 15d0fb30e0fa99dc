"""The soak's short parts at a small size, and its audit on reports that break the rules."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.requirements import ROOT
from tests.soak import SoakRig


def run_soak(*options):
    command = [sys.executable, ROOT / "scripts/soak.py", *options]
    return subprocess.check_output(command, text=True)


def test_every_request_is_answered_and_recorded(site_model, site_weights, monkeypatch):
    monkeypatch.setenv("EDGED_MODELS", str(site_weights))
    assert '"answers": 20' in run_soak("--only=requests", "--requests=20", "--model", site_model)


def test_watch_verifies_every_verdict_of_a_fleet():
    assert '"verified": 20' in run_soak("--only=fleet", "--doors=10", "--verdicts=2")


@pytest.mark.parametrize(
    ("capture_time", "is_allowed"),
    [
        (5, True),
        (10.2, True),
        (10.4, False),
        (20.1, False),
        (31, True),
        (40.9, True),
        (41.1, False),
    ],
)
def test_the_audit_allows_live_only_until_the_withdrawal_deadline(capture_time, is_allowed):
    truth = [(0, "live"), (10, "spoof"), (20, "frozen"), (30, "live"), (40, "compressed")]
    rig, report = SimpleNamespace(truth={"door": truth}), SimpleNamespace(camera="door")
    assert SoakRig.is_live_allowed(rig, report, capture_time) == is_allowed
