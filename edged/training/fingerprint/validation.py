"""The bounds that a fingerprint model must meet on held-out fingers to be `calibrated`."""

from collections.abc import Sequence

from edged.inference.card import ScanValidation
from edged.metrics.rates import Trial

MAX_SPOOF_ACCEPTANCE = 0.03
MAX_LIVE_REJECTION = 0.15
MIN_VALIDATION_FINGERS = 10
"""Per class, identified by file or directory names."""


def count_errors(trials: Sequence[Trial]) -> ScanValidation:
    """Count the scans and the errors of each class. Any verdict but `live` is a rejection."""
    live = [trial.verdict.verdict == "live" for trial in trials if trial.recording.live]
    spoofs = [trial.verdict.verdict == "live" for trial in trials if not trial.recording.live]
    return ScanValidation(len(live), live.count(False), len(spoofs), spoofs.count(True))


def list_failures(counts: ScanValidation, live_fingers: int, spoof_fingers: int) -> list[str]:
    """Return one clause per bound that is not met; [] if the validation passes."""
    failures = [
        f"the names identify {count} {label} fingers, and it takes {MIN_VALIDATION_FINGERS}"
        for label, count in (("live", live_fingers), ("spoof", spoof_fingers))
        if count < MIN_VALIDATION_FINGERS
    ]
    if counts.spoofs_accepted > MAX_SPOOF_ACCEPTANCE * counts.spoof_count:
        failures.append(
            f"{counts.spoofs_accepted} of {counts.spoof_count} spoofs passed, which is over"
            f" {MAX_SPOOF_ACCEPTANCE:.0%}"
        )
    if counts.live_rejected > MAX_LIVE_REJECTION * counts.live_count:
        failures.append(
            f"{counts.live_rejected} of {counts.live_count} live scans were rejected, which is over"
            f" {MAX_LIVE_REJECTION:.0%}"
        )
    return failures
