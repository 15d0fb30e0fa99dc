from edged.service.supervisor import HangDetector
from edged.service.worker import Heartbeat


def test_a_heartbeat_must_stay_constant_for_its_whole_timeout():
    detector = HangDetector()
    results = [
        detector.find_hung_threads({"a": Heartbeat(value, timeout=2.0)}, interval=1.0)
        for value in (1, 1, 2, 2, 2)
    ]
    assert results == [[], [], [], [], ["a"]]
