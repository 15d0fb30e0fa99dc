import io
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import onnx
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.errors import EdgedError
from edged.face.analyzer import FaceAnalyzer
from edged.fingerprint import MAX_SCAN_BYTES, ScanJudge
from edged.fingerprint.judge import build_scan_verdict
from edged.inference.card import CARD_KEY, FORMAT_KEY, Rule
from edged.inference.model import STARTER_PATH
from edged.protocol.verdict import Reason
from tests import scans
from tests.scans import encode_image, render_scan

LIVE, CAST = render_scan(finger=50), render_scan("latex", finger=50)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scans.train_model(tmp_path_factory.mktemp("finger"))


@pytest.fixture(scope="module")
def judge(model):
    return ScanJudge(model)


def test_a_new_finger_is_live_and_its_cast_is_not(judge):
    live, cast = judge.judge(encode_image(LIVE)), judge.judge(encode_image(CAST))
    assert (live.verdict, live.reason, live.frames, live.faces) == ("live", "live", 1, ())
    assert (cast.verdict, cast.reason) == ("spoof", "spoof")
    assert 0 <= cast.score < 0.5 < live.score <= 1
    assert live.assurance == cast.assurance == "calibrated" and len(judge.model.id) == 12


def test_outliers_absent_from_training_are_rejected(judge):
    stripes = np.tile(np.repeat(np.uint8([80, 200]), 4), (144, 16))
    for image in (render_scan("glue", finger=50), stripes, 200 * (LIVE > 150).astype(np.uint8)):
        assert judge.judge(encode_image(image)).verdict == "spoof"


@pytest.mark.parametrize(
    ("form", "pixels"),
    [(form, LIVE) for form in ("BMP", "TIFF")]
    + [(form, np.dstack([LIVE] * 3)) for form in ("PNG", "BMP", "TIFF")]
    + [(form, LIVE.astype(np.uint16) * 257) for form in ("PNG", "TIFF")]
    + [("TIFF", (LIVE.astype(np.uint16) * 257).astype(">u2"))],
)
def test_the_file_format_does_not_matter(judge, form, pixels):
    assert judge.judge(encode_image(pixels, form)) == judge.judge(encode_image(LIVE))


def encode_two_pages():
    return encode_image(LIVE, "TIFF", save_all=True, append_images=[PIL.Image.fromarray(CAST)])


def encode_oversized_image():
    file = io.BytesIO()
    PIL.Image.new("1", (5000, 5000)).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lambda: encode_image(np.full_like(LIVE, 200)), "blank_scan"),
        (lambda: encode_image(render_scan(radius=0.3)), "partial_scan"),
        (lambda: encode_image(LIVE[1:]), "wrong_sensor"),
        (lambda: encode_image(LIVE.T), "wrong_sensor"),
        (lambda: encode_image(LIVE).ljust(MAX_SCAN_BYTES + 1), "oversized"),
        (encode_oversized_image, "oversized"),
        (lambda: b"", "undecodable"),
        (lambda: b"a finger", "undecodable"),
        (lambda: encode_image(LIVE)[:5000], "undecodable"),
        (lambda: encode_image(LIVE, "BMP")[:-500], "undecodable"),
        (encode_two_pages, "undecodable"),
    ],
)
def test_a_doubtful_scan_is_unknown(judge, data, reason):
    verdict = judge.judge(data())
    assert (verdict.verdict, verdict.reason, verdict.score) == ("unknown", reason, None)
    assert verdict.advice


@given(
    form=st.sampled_from(["PNG", "BMP", "TIFF"]),
    changes=st.dictionaries(st.integers(0, 130), st.integers(0, 255), min_size=1, max_size=4),
)
def test_corrupted_spoof_file_is_never_live(judge, form, changes):
    data = bytearray(encode_image(CAST, form))
    for offset, value in changes.items():
        data[offset] = value
    verdict = judge.judge(bytes(data))
    assert verdict.verdict != "live" and isinstance(verdict.reason, Reason)


@pytest.mark.parametrize("score", [np.nan, np.inf, 0.0])
def test_non_finite_or_zero_score_is_not_live(score):
    assert build_scan_verdict(Rule(0, 4), score).verdict != "live"


def test_threads_share_a_judge_and_nothing_is_logged(judge, caplog):
    caplog.set_level(logging.INFO)
    files = [
        encode_image(render_scan(material, n)) for n in range(20) for material in (None, "latex")
    ]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(judge.judge, files)) == list(map(judge.judge, files))
    assert not caplog.records


def test_a_model_of_the_other_kind_is_named(model):
    with pytest.raises(EdgedError, match="judges faces, not fingerprints"):
        ScanJudge(STARTER_PATH)
    with pytest.raises(EdgedError, match="judges fingerprints, not faces"):
        FaceAnalyzer(model)


@pytest.mark.parametrize(
    "damage",
    [
        lambda card: card.pop("sensor"),
        lambda card: card["rules"].clear(),
        lambda card: card["recipe"].update(levels=11),
    ],
)
def test_inconsistent_card_is_refused(model, tmp_path, damage):
    graph = onnx.load(model)
    entry = next(entry for entry in graph.metadata_props if entry.key == CARD_KEY)
    damage(card := msgspec.json.decode(entry.value))
    entry.value = msgspec.json.encode(card)
    onnx.save(graph, tmp_path / "bad.onnx")
    with pytest.raises(EdgedError, match="damaged"):
        ScanJudge(tmp_path / "bad.onnx")


def test_format_1_model_scores_as_before_but_is_passive(model, judge, tmp_path):
    graph = onnx.load(model)
    card = msgspec.json.decode(next(e.value for e in graph.metadata_props if e.key == CARD_KEY))
    del card["sensor"]["validation"], card["recipe"]["patches"]
    onnx.helper.set_model_props(graph, {FORMAT_KEY: "1", CARD_KEY: msgspec.json.encode(card)})
    onnx.save(graph, tmp_path / "old.onnx")
    assert card["calibrated"]
    expected = judge.analyze_image(LIVE)._replace(assurance="passive")
    assert ScanJudge(tmp_path / "old.onnx").analyze_image(LIVE) == expected


def test_constructor_compiles_the_kernel_and_loads_no_training_library(model):
    program = (
        "import sys; from edged.fingerprint import ScanJudge; ScanJudge(sys.argv[1]);"
        "from edged.descriptors.wcbf import _count_codes;"
        "print(len(_count_codes.signatures), sorted({'sklearn', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, model], text=True) == "1 []\n"
