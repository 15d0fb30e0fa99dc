import numpy as np

from edged.protocol.verdict import Reason, Verdict
from edged.service.health import FAULT_TIMEOUT, RECOVERY_SECONDS, HealthMonitor

FPS = 10


class Feed:
    """Feeds a monitor images that always differ slightly, as those of a compressed stream do."""

    def __init__(self, is_camera=True):
        self.monitor, self.frame_count = HealthMonitor(is_camera), 0

    def play(self, reason, seconds):
        """Return the health values that occurred, and the number of requested reopens."""
        verdict = Verdict(reason if reason in ("live", "spoof") else "unknown", Reason(reason))
        states, reopen_count = set(), 0
        for _ in range(round(seconds * FPS)):
            self.frame_count += 1
            image = np.array([self.frame_count])
            reopen_count += self.monitor.record_frame(image, verdict, self.frame_count / FPS)
            states.add(self.monitor.health)
        return states, reopen_count


def create_frozen_feed():
    feed = Feed()
    feed.play("no_face", 1)
    assert feed.play("frozen", FAULT_TIMEOUT + 0.5) == ({"ok", "frozen"}, 1)
    feed.monitor.record_loss()
    return feed


def test_a_compressed_frozen_feed_stays_unhealthy_after_a_reopen():
    feed = create_frozen_feed()
    assert feed.play("no_face", 5) == ({"frozen"}, 0)
    assert feed.play("frozen", FAULT_TIMEOUT + 0.5) == ({"frozen"}, 1)


def test_a_frozen_feed_recovers_with_a_verdict_or_after_a_delay():
    assert create_frozen_feed().play("live", 0.1) == ({"ok"}, 0)
    feed = create_frozen_feed()
    feed.play("no_face", RECOVERY_SECONDS + 0.2)
    assert feed.monitor.health == "ok"


def test_a_recording_is_never_frozen():
    assert Feed(is_camera=False).play("frozen", 2 * FAULT_TIMEOUT) == ({"ok"}, 0)


def test_the_rotation_warning_lasts_until_a_face_is_decided():
    feed, flags = Feed(), []
    for reason in ("no_face", "rotate", "no_face", "live"):
        feed.play(reason, 0.1)
        flags.append(feed.monitor.needs_rotation)
    assert flags == [False, True, True, False]
