import json
import runpy

from tests.images import read_burst, write_clip
from tests.requirements import ROOT


def test_missing_rows_are_measured_and_stored_rows_are_reused(
    weights, sample, tmp_path, monkeypatch, capsys
):
    for label in ("live", "spoof"):
        write_clip(tmp_path / "door" / label / "p1_0", read_burst(sample, "cam05", label))
    stored = {"attacks": 8, "attacks_accepted": 1, "live": 4, "live_rejected": 2}
    results_path = tmp_path / "results.json"
    results_path.write_text(json.dumps({"door": {"`calibrated`": stored}}))
    monkeypatch.syspath_prepend(ROOT / "scripts")
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "door"), "--results", str(results_path)])
    runpy.run_module("accuracy_table", run_name="__main__")
    lines = capsys.readouterr().out.splitlines()[2:]
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines] == [
        ["Silent-Face", "`door`", "0.0% (0 of 1)", "0.0% (0 of 1)"],
        ["`passive`", "`door`", "0.0% (0 of 1)", "0.0% (0 of 1)"],
        ["`calibrated`", "`door`", "12.5% (1 of 8)", "50.0% (2 of 4)"],
    ]
    assert len(json.loads(results_path.read_text())["door"]) == 3
