"""Replacing a `collecting` that lasts too long with its cause."""

import math

from edged.protocol.verdict import Reason, Verdict

# In seconds.
COLLECTING_TIMEOUT = 1.9
MAX_PAUSE = 1.0  # a longer interruption of `collecting` starts the timeout again
MAX_FRAME_INTERVAL = 0.6  # beyond this, the vote's window hardly holds enough frames

DECIDED = (Reason.LIVE, Reason.SPOOF, Reason.UNSURE, Reason.CAUTIOUS)


class StallMonitor:
    """Measures how long a camera has been `collecting`, across track restarts."""

    def __init__(self) -> None:
        self._start_time = self._collecting_time = self._frame_time = -math.inf
        self._interruption: Reason | None = None
        self._cause: Reason | None = None

    def update(self, verdict: Verdict, timestamp: float, is_scorer_pending: bool) -> None:
        """Take the vote's verdict on every frame."""
        previous_time, self._frame_time = self._frame_time, timestamp
        if verdict.reason in DECIDED:
            self._collecting_time, self._cause = -math.inf, None
        elif verdict.reason == Reason.COLLECTING:
            if previous_time - self._collecting_time > MAX_PAUSE or previous_time == -math.inf:
                self._start_time, self._interruption = timestamp, None
            self._collecting_time = timestamp
            elapsed = timestamp - self._start_time
            interval = min(elapsed, timestamp - previous_time)
            if interval > MAX_FRAME_INTERVAL:
                self._interruption = Reason.LOW_FRAME_RATE
            if elapsed + interval < COLLECTING_TIMEOUT:  # This verdict holds until the next frame.
                self._cause = None
            elif is_scorer_pending:
                self._cause = Reason.LOW_FRAME_RATE
            else:
                self._cause = self._interruption or Reason.UNSTEADY
        elif verdict.faces:
            self._interruption = verdict.reason

    def explain(self, verdict: Verdict) -> Verdict:
        """Return `verdict` with the cause in place of every `collecting`, after the timeout."""
        if self._cause is None or verdict.reason != Reason.COLLECTING:
            return verdict
        faces = tuple(
            face._replace(reason=self._cause) if face.reason == Reason.COLLECTING else face
            for face in verdict.faces
        )
        return verdict._replace(reason=self._cause, faces=faces)
