import json

import pytest
from playwright.sync_api import sync_playwright

from edged.datasets.directories import find_recordings
from edged.evaluation import attempts, faces
from edged.face.analyzer import FaceAnalyzer
from edged.training import fit
from tests import requirements
from tests.command import get_error_line, run_edged
from tests.images import render_clip, write_dataset, write_video

HTML_NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data"), ("front", HTML_NAME), frames=2)


def run_evaluate(*arguments):
    result = run_edged("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def index_rows(results, table="Error rates"):
    return {row["name"]: row for row in results["rows"] if row["table"] == table}


def test_frames_get_the_verdicts_that_check_gives(weights, sample):
    rows = index_rows(run_evaluate(sample / "cam03", "--no-attempts", "--frames", 30))
    for name, options in (("default", []), ("descriptors alone", ["--no-second-opinion"])):
        stills = sorted(sample.glob("cam03/live/*/*.jpg"))
        lines = run_edged("check", "--json", *options, *stills).stdout.splitlines()
        refusals = [json.loads(line)["verdict"] != "live" for line in lines]
        assert 0 < rows[name]["overall"]["bpcer"] == pytest.approx(sum(refusals) / 30)
    assert {"Silent-Face", "default, with the cascade"} <= set(rows)


def test_the_weights_directory_of_the_config_is_used(data, tmp_path):
    config = tmp_path / "edged.toml"
    config.write_text(f'weights = "{requirements.require_shared_path("models")}"')
    assert "Silent-Face" not in index_rows(run_evaluate(data, "--no-attempts"))
    assert "Silent-Face" in index_rows(run_evaluate(data, "--config", config))


def test_a_site_model_on_its_training_data_is_flagged(site_model, site_recordings, site_weights,
                                                      monkeypatch):  # fmt: skip
    monkeypatch.setenv("EDGED_MODELS", str(site_weights))
    results = run_evaluate(site_recordings, "--model", site_model, "--frames", 6, "--no-attempts")
    rows = index_rows(results)
    assert list(rows) == ["calibrated", "Silent-Face"] and "own training data" in results["method"]
    assert rows["calibrated"]["overall"]["hter"] == 0
    assert all(row["overall"]["apcer_interval"] is None for row in results["rows"])


def test_other_data_gets_intervals(data):
    results = run_evaluate(data, "--no-attempts")
    assert "training data" not in results["method"]
    assert index_rows(results)["descriptors alone"]["overall"]["apcer_interval"] == [0, 0]


def test_a_camera_is_left_out_of_its_own_round(data, monkeypatch):
    cameras, train = [], fit.train_ensemble

    def record_cameras(samples, settings, training_mask, validation):
        cameras.append(set(samples.get_cameras()[training_mask]))
        return train(samples, settings, training_mask, validation)

    monkeypatch.setattr(fit, "train_ensemble", record_cameras)
    results = run_evaluate(data, "--leave-one-camera-out", "--members", 4)
    row = index_rows(results)["descriptors alone"]
    assert list(row["groups"]) == [HTML_NAME, "front"] and cameras == [{"front"}, {HTML_NAME}]
    assert row["overall"]["hter"] == 0 and row["overall"]["apcer_by_attack"] == {"tablet": 0}


def test_ablation_and_sweep_across_datasets(data, monkeypatch):
    monkeypatch.setattr(faces, "ENSEMBLE_SIZES", (2, 3))
    results = run_evaluate(data / "front", "--train-on", data / HTML_NAME, "--members", 2,
                           "--ablation", "--sweep", "--no-attempts")  # fmt: skip
    assert list(index_rows(results, "Each descriptor alone")) == ["LBP", "HOG", "GLCM", "WCBF"]
    sizes = index_rows(results, "Ensemble sizes, descriptors alone")
    assert list(sizes) == ["PLS 2", "PLS 3", "SVM 2", "SVM 3", "MLP 2", "MLP 3"]


def test_clips_are_played_through_the_vote_and_under_conditions(tmp_path, monkeypatch):
    monkeypatch.setattr(attempts, "PHOTO_ATTACK_DURATION", 6.0)
    for kind, subject in (("live", "live"), ("spoof", "tablet")):
        frames = render_clip(subject, frame_count=40, fps=5)
        write_video(tmp_path / kind / "clip.avi", frames, fps=5)
    results = run_evaluate(tmp_path, "--frames", 2, "--conditions")
    summaries = {row["name"]: row["overall"] for row in results["attempts"]}
    segments = summaries["5 s attempts, descriptors alone"]
    assert (segments["live"], segments["attacks"], summaries["whole recordings"]["live"]) == (
        2,
        2,
        1,
    )
    assert summaries["a photo held still for a minute"]["attacks"] == 2
    clips = index_rows(results, "Whole recordings, as `edged check` judges them")
    clip_rates = clips["descriptors alone"]["overall"]
    assert (clip_rates["live"], clip_rates["attacks"], clip_rates["apcer"]) == (1, 1, 0)
    infrared = index_rows(results, "Conditions: descriptors alone")["infrared"]["overall"]
    assert (infrared["apcer"], infrared["bpcer"], infrared["live_called_spoof"]) == (0, 1, 0)


def test_a_hand_held_photo_is_scored_and_not_dismissed_as_frozen(weights, sample, monkeypatch):
    monkeypatch.setattr(attempts, "PHOTO_ATTACK_DURATION", 2.0)
    recording = next(r for r in find_recordings(sample / "cam05") if r.live)
    for (attempt,) in attempts.play_photo_attacks(recording, 0, FaceAnalyzer()).values():
        assert attempt.live_after is not None


def test_an_official_protocol_runs_from_its_tree(tmp_path):
    lists = tmp_path / "Protocols" / "Protocol_1"
    lists.mkdir(parents=True)
    for person, part in ((1, "Train"), (21, "Dev"), (36, "Test")):
        names = {access: f"1_1_{person:02}_{access}" for access in (1, 2)}
        (lists / f"{part}.txt").write_text(f"+1,{names[1]}\n-1,{names[2]}\n")
        for access, subject in ((1, "live"), (2, "tablet")):
            frames = render_clip(subject, frame_count=4, fps=1, start=person)
            write_video(tmp_path / f"{part}_files" / f"{names[access]}.avi", frames)
    results = run_evaluate(tmp_path, "--layout", "oulu-npu", "--members", 3, "--no-attempts")
    rates = index_rows(results, "Whole recordings, by mean score")["descriptors alone"]["overall"]
    assert (rates["live"], rates["attacks"], rates["apcer_by_attack"]) == (1, 1, {"print": 0})


def test_html_report_is_self_contained_and_escapes_names(data, tmp_path):
    text = run_edged("evaluate", data, "--html", tmp_path / "report.html").stdout
    assert "APCER" in text and HTML_NAME in text
    with sync_playwright() as playwright:
        browser = requirements.launch_chromium(playwright)
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.locator("svg").count() == 2 and page.locator("img").count() == 0
        assert HTML_NAME in page.inner_text("body") and len(requests) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--ablation"], "needs --leave-one-camera-out"),
        (["--leave-one-camera-out", "--target-bpcer", "nan"], "must be a number"),
        (["--protocol", 2], "needs --layout"),
        (["--camera", "back"], "no camera 'back'"),
        (["--layout", "siw"], "Train"),
    ],
)
def test_invalid_options_are_named(data, options, cause):
    assert cause.casefold() in get_error_line("evaluate", data, *options).casefold()


def test_training_on_the_test_data_is_refused(data):
    assert "shares files" in get_error_line("evaluate", data, "--train-on", data / "front")
