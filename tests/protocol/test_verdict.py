import json

import msgspec
import numpy as np

from edged.protocol.verdict import Box, FaceVerdict, Reason, Verdict, serialize_verdict


def test_every_reason_but_live_has_advice():
    assert [reason for reason in Reason if not Verdict("unknown", reason).advice] == ["live"]
    assert Reason("too_slow") is Reason.TOO_SLOW


def test_a_verdict_is_serialised_with_plain_rounded_values():
    box, score = Box(*np.float32([1.4, 2.6, 60, 70])), np.float32(0.123456)
    face = FaceVerdict(7, box, score, "unknown", Reason.TOO_SMALL)
    fields = serialize_verdict(Verdict("unknown", Reason.TOO_SMALL, score, 3, (face,)))
    common = {"verdict": "unknown", "reason": "too_small", "score": 0.1235}
    assert json.loads(msgspec.json.encode(fields)) == common | {
        "advice": "Come closer.",
        "frames": 3,
        "faces": [common | {"track": 7, "box": [1, 3, 60, 70]}],
        "assurance": "passive",
    }
