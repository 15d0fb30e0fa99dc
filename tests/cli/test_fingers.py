import json
import shutil

import pytest

from edged.descriptors.finger import PAPER_RECIPE
from edged.inference.model import STARTER_PATH, Model
from tests import scans
from tests.command import run_edged

SAGEM_SIZE = 112, 120


def evaluate_rows(*arguments):
    result = run_edged("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return {row["name"]: row for row in json.loads(result.stdout)["rows"]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`scans` and its model, `test` with a further material, and two sensors as LivDet has them."""
    root = tmp_path_factory.mktemp("fingers")
    scans.train_model(root)
    scans.write_dataset(root / "test", range(20, 24), ("latex", "glue"))
    for sensor, size in (("Biometrika", scans.SIZE), ("Sagem", SAGEM_SIZE)):
        scans.write_dataset(root / f"livdet/Training/{sensor}Train", range(6), size=size)
        scans.write_dataset(
            root / f"livdet/Testing/{sensor}Test", (20, 21), ("latex", "glue"), size
        )
    return root


@pytest.fixture(autouse=True)
def _change_directory(root, monkeypatch):
    monkeypatch.chdir(root)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_train_and_then_check(tmp_path, kernel):
    out = tmp_path / "m.onnx"
    options = "--recipe", "wcbf", "--learner", "svm", "--kernel", kernel, "--seed", 3
    result = run_edged("train", "scans", "--out", out, *options)
    assert result.exit_code == 0
    assert "30 live scans of 10 fingers" in result.stdout and "Ferrfake" in result.stdout
    card = Model.load(out).card
    assert (card.learner, card.seed, card.calibrated) == (f"svm ({kernel})", 3, True)
    assert run_edged("check", "--model", out, "scans/live/1_1.png").exit_code == 0
    assert run_edged("check", "--model", out, "test/spoof/latex/20_0.png").exit_code == 1


def test_train_the_papers_form_on_one_sensor_of_livdet(tmp_path):
    options = "--layout", "livdet", "--sensor", "SAGEM", "--paper-form", "--general"
    assert run_edged("train", "livdet", "--out", tmp_path / "m.onnx", *options).exit_code == 0
    model = Model.load(tmp_path / "m.onnx")
    assert (model.card.recipe, model.sensor.width, model.calibrated) == (
        PAPER_RECIPE,
        SAGEM_SIZE[0],
        False,
    )
    assert model.card.data.live_frames == 18  # None of the test part.


def test_check_continues_after_an_invalid_file(tmp_path):
    (bad := tmp_path / "bad.png").write_bytes(b"half")
    small = "livdet/Testing/SagemTest/live/20_0.png"
    files = [str(bad), "absent.png", "scans", small, "scans/live/1_1.png"]
    result = run_edged("check", "--model", "finger.onnx", "--json", *files)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["file"] for line in lines] == files
    assert [line["reason"] for line in lines] == ["error"] * 3 + ["wrong_sensor", "live"]
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 3)


def test_evaluate_agrees_with_check_and_separates_materials(root, tmp_path):
    shutil.copytree("test", data := tmp_path / "data")
    scans.write_scans(
        data / "spoof/twin", None, range(1, 3)
    )  # Live scans, so that some spoofs pass.
    (data / "spoof/twin/1_9.png").write_bytes(b"half")

    def count_live(pattern):
        lines = run_edged(
            "check", "--model", "finger.onnx", *data.glob(pattern)
        ).stdout.splitlines()
        return sum(line.startswith("live") for line in lines)

    live, accepted_spoofs = count_live("live/*"), count_live("spoof/*/*")
    report = evaluate_rows(data, "--model", "finger.onnx")
    overall, known, unknown = (row["overall"] for row in report.values())
    assert list(report) == ["all", "known materials", "unknown materials"]
    assert accepted_spoofs and (overall["spoofs"], known["spoofs"], unknown["spoofs"]) == (
        30,
        12,
        18,
    )
    assert overall["ferrlive"] == pytest.approx(1 - live / 12)
    assert (known["ferrfake"], unknown["ferrfake"]) == pytest.approx((0, accepted_spoofs / 18))
    assert overall["ace"] == pytest.approx((1 - live / 12 + accepted_spoofs / 30) / 2)
    assert overall["accuracy"] == pytest.approx((live + 30 - accepted_spoofs) / 42)
    assert overall["ace_interval"][0] < overall["ace"] < overall["ace_interval"][1]


def test_evaluate_trains_the_model_that_train_does():
    trained = evaluate_rows("test", "--recipe", "wcbf", "--train-on", "scans")
    assert trained == evaluate_rows("test", "--model", "finger.onnx")


def test_evaluate_livdet_in_the_terminal_and_as_a_page(tmp_path):
    result = run_edged("evaluate", "livdet", "--layout", "livdet", "--html", tmp_path / "r.html")
    for text in (result.stdout, (tmp_path / "r.html").read_text()):
        assert all(word in text for word in ("Ferrlive", "unknown materials", "sagem", "glue"))
        assert "APCER" not in text
    one = evaluate_rows(
        "livdet", "--layout", "livdet", "--sensor", "Biometrika", "--model", "finger.onnx"
    )
    assert list(one["all"]["groups"]) == ["biometrika"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train scans --out m.onnx --recipe wcbf --learner mlp", "only --learner svm"),
        ("train scans --out m.onnx --recipe wcbf --members 5", "--members is for faces"),
        ("train scans --out m.onnx --kernel rbf", "add --recipe wcbf"),
        ("train scans --out m.onnx --base finger.onnx", "judges fingerprints"),
        ("train scans/live --out m.onnx --recipe wcbf", "directory named live"),
        ("train livdet --out m.onnx --layout livdet", "--sensor biometrika or sagem"),
        ("train livdet --out m.onnx --layout livdet --sensor x", "no sensor 'x'"),
        ("train livdet --out m.onnx --recipe wcbf", "one sensor"),
        ("evaluate test --recipe wcbf", "--train-on"),
        ("evaluate test --recipe wcbf --train-on test", "shares files"),
        ("evaluate test --recipe wcbf --layout nuaa", "only layout"),
        ("evaluate test --model finger.onnx --conditions", "for faces"),
        ("evaluate test --model finger.onnx --kernel rbf", "--kernel needs"),
        ("evaluate livdet --layout livdet --recipe face", "for faces"),
        ("evaluate livdet --layout livdet --model finger.onnx", "128x144"),
        ("evaluate livdet --layout livdet --model STARTER", "judges faces"),
    ],
)
def test_usage_error_is_one_line(root, command, cause):
    result = run_edged(*(STARTER_PATH if word == "STARTER" else word for word in command.split()))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not (root / "m.onnx").exists()
