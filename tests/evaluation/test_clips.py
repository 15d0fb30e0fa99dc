import pytest

from edged.datasets.recording import Recording
from edged.evaluation.clips import build_clip_trial
from edged.protocol.verdict import Reason, Verdict
from edged.service.checking import CheckResult


@pytest.mark.parametrize(("is_live", "expected"), [(False, "live"), (True, "spoof")])
def test_a_moment_of_live_accepts_an_attack_but_not_a_live_clip(is_live, expected):
    result = CheckResult(Verdict("spoof", Reason.SPOOF, 0.1), ever_live=True)
    trial = build_clip_trial("door", Recording("clip", (), is_live), result)
    assert trial.verdict.verdict == expected
