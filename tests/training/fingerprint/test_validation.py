import pytest

from edged.fingerprint import ScanJudge
from edged.inference.card import ScanValidation
from edged.training.fingerprint.data import find_fingers
from edged.training.fingerprint.trainer import FingerprintSettings, FingerprintTraining
from edged.training.fingerprint.validation import list_failures
from tests import scans


@pytest.mark.parametrize(
    ("counts", "fingers", "expected"),
    [
        ((100, 15, 100, 3), (10, 10), []),
        ((100, 16, 100, 3), (10, 10), ["16 of 100 live scans were rejected, which is over 15%"]),
        ((100, 15, 100, 4), (10, 10), ["4 of 100 spoofs passed, which is over 3%"]),
        ((100, 0, 100, 0), (10, 9), ["the names identify 9 spoof fingers, and it takes 10"]),
    ],
)
def test_bounds_are_inclusive(counts, fingers, expected):
    assert list_failures(ScanValidation(*counts), *fingers) == expected


@pytest.mark.parametrize(
    ("spoof_material", "finger_count", "name", "cause"),
    [
        ("latex", 6, "{}_{}.png", "identify 6 live fingers"),
        ("latex", 10, "{}{}.png", "identify 0 live fingers"),
        (None, 10, "{}_{}.png", "live scans were rejected"),  # The classes are the same.
    ],
)
def test_failed_validation_gives_a_passive_model(
    tmp_path, spoof_material, finger_count, name, cause
):
    for label, material in (("live", None), ("spoof", spoof_material)):
        scans.write_scans(tmp_path / label, material, range(finger_count), 2, name=name)
    training = FingerprintTraining(find_fingers(tmp_path), FingerprintSettings())
    assert ScanJudge(training.fit_model()).analyze_image(scans.render_scan()).assurance == "passive"
    assert cause in training.format_summary()
