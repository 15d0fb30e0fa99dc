"""The benchmark reports what it claims to measure. No test asserts a speed."""

import json

import pytest

from edged.bench import jobs
from edged.system import board
from tests.command import get_error_line, run_edged
from tests.images import get_live_still, write_video


@pytest.fixture(autouse=True)
def _use_small_ensembles(monkeypatch):
    monkeypatch.setattr(jobs, "MEMBER_COUNT", 3)


def test_runs_without_data_and_shows_published_rates_on_a_known_board(tmp_path, monkeypatch):
    (tmp_path / "proc/device-tree").mkdir(parents=True)
    (tmp_path / "proc/device-tree/model").write_text("Raspberry Pi 4 Model B Rev 1.4\0")
    monkeypatch.setattr(board, "ROOT", tmp_path)
    text = run_edged("bench", "--seconds", 0.01).stdout
    (row,) = (line for line in text.splitlines() if line.startswith("paper recipe, PLS"))
    assert row.endswith("4.84") and "Raspberry Pi 4" in text and "Start-up" in text
    assert "A calibrated model is not timed" in text


def test_ratios_come_from_the_same_run(site_weights, sample, monkeypatch):
    monkeypatch.setenv("EDGED_MODELS", str(site_weights))
    source = sample / "cam10/live/s00"
    results = json.loads(
        run_edged("bench", "--source", source, "--compare", "--json", "--seconds", 0.01).stdout
    )
    ours, peer = results["timings"]["descriptors alone"], results["peer"]
    assert results["frame_size"] == [640, 480] and results["faces_per_frame"] == 1
    assert 0 < sum(ours["stage_ms"].values()) <= ours["mean_ms"]
    assert peer["networks_ms"][peer["runtime"]] == min(peer["networks_ms"].values())
    ratio = results["speedups"]["descriptors alone against Silent-Face"]
    assert ratio == pytest.approx(peer["mean_ms"] / ours["mean_ms"])
    for name in ("calibrated", "default, during a challenge"):
        expected_ratio = peer["mean_ms"] / results["timings"][name]["mean_ms"]
        assert results["speedups"][f"{name} against Silent-Face"] == pytest.approx(expected_ratio)
    assert "paper recipe, PLS against scikit-image, scoring only" in results["speedups"]


def test_frames_that_would_not_be_scored_are_refused(tmp_path):
    frozen = write_video(tmp_path / "a.avi", [get_live_still()] * 30)
    assert "moving frames" in get_error_line("bench", "--source", frozen)
