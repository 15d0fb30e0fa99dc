import logging

from edged.system.logs import RateLimitFilter


def test_repeated_lines_are_suppressed_per_camera_and_then_counted():
    now = 0.0
    rate_limit = RateLimitFilter(lambda: now)

    def emit_line(camera):
        record = logging.LogRecord("edged", logging.WARNING, "", 0, "%s: lost", (camera,), None)
        return record.getMessage() if rate_limit.filter(record) else None

    assert [emit_line("front") for _ in range(100)] == ["front: lost"] * 3 + [None] * 97
    assert emit_line("back") == "back: lost"
    now = 61.0
    assert emit_line("front") == "front: lost (97 similar lines suppressed)"
