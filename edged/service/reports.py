"""Conversion of verdicts to numbered, signed reports."""

import hashlib
import secrets
from typing import NamedTuple

import msgspec

from edged.protocol.messages import SCHEMA, VALID_SECONDS, Report
from edged.protocol.signing import compute_signature
from edged.protocol.verdict import Verdict, serialize_verdict
from edged.service.clock import Clock
from edged.service.requests import PendingRequest

MAX_LIVE_AGE = 0.75 * VALID_SECONDS
"""A `live` whose newest frame is older than this, in seconds, is reported as `too_slow`."""
MAX_SEND_AGE = 0.85 * VALID_SECONDS
"""The limit for sending a `live` answer, which first waits for the history. For a rolling verdict
it is `MAX_LIVE_AGE`. The rest of the validity is for the network."""


class ModelInfo(NamedTuple):
    """`is_calibrated` tells whether the model is calibrated for this camera or scanner."""

    id: str
    is_calibrated: bool

    def apply_assurance(self, verdict: Verdict) -> Verdict:
        """Set the assurance from `is_calibrated`, since the pipeline does not know its camera."""
        if verdict.assurance == "challenge":
            return verdict
        return verdict._replace(assurance="calibrated" if self.is_calibrated else "passive")


class ReportBuilder:
    """Builds the reports of one camera or scanner. Not thread-safe.

    Each public report takes the next sequence number, whether or not an output can deliver it, so
    a subscriber sees a gap exactly when it has missed one. A private answer repeats the last.
    """

    def __init__(self, name: str, key: bytes | None, clock: Clock) -> None:
        self._name, self._key, self._clock = name, key, clock
        self._run_id = secrets.token_hex(8)
        self._sequence_number = 0

    def build_report(
        self,
        verdict: Verdict,
        capture_time: float,
        model: ModelInfo,
        pending: PendingRequest | None = None,
        crop: bytes | None = None,
    ) -> Report:
        """Return a report whose JSON encoding is the signed payload.

        Args:
            capture_time: Of the newest frame behind `verdict`, in monotonic seconds.
            pending: The request that the report answers.
            crop: A JPEG of the face. It is left out unless the answer is private.
        """
        is_private = pending is not None and pending.is_private
        self._sequence_number += not is_private
        unix_time = self._clock.time() - (self._clock.monotonic() - capture_time)
        report = Report(
            schema=SCHEMA,
            camera=self._name,
            **serialize_verdict(model.apply_assurance(verdict)),
            time=round(unix_time, 4),
            valid_until=round(unix_time + VALID_SECONDS, 4),
            run=self._run_id,
            seq=max(1, self._sequence_number),
            model=model.id,
            calibrated=model.is_calibrated,
            crop=crop if is_private else None,
        )
        if pending:
            report.request_id = pending.request.id
            report.waited = round(max(0.0, capture_time - pending.arrival_time), 3)
            if pending.request.scan:
                report.scan_sha256 = hashlib.sha256(pending.request.scan).hexdigest()
        if self._key:
            report.sig = compute_signature(msgspec.json.encode(report), self._key)
        return report
