"""The link between a camera's challenge and the request that started it."""

from collections.abc import Callable

from edged.face.pipeline import Liveness
from edged.protocol.messages import Prompt
from edged.protocol.verdict import PROMPT_ADVICE, Direction
from edged.service.requests import PendingRequest


class ChallengeRunner:
    """Runs one challenge at a time, for the request in `pending`, and reports its prompts."""

    def __init__(self, liveness: Liveness, on_prompt: Callable[[Prompt], None]) -> None:
        self.pending: PendingRequest | None = None
        self.prompt: Prompt | None = None
        self._liveness, self._on_prompt = liveness, on_prompt

    def start(self, pending: PendingRequest, now: float) -> None:
        """Raises `EdgedError` if the detector gives no landmarks."""
        self._liveness.start_challenge(now)
        self.pending = pending

    def update_prompt(self, direction: Direction | None) -> None:
        """Call `on_prompt` if `direction` is new. None ends the prompts."""
        if self.pending and direction != (self.prompt and self.prompt.prompt):
            advice = PROMPT_ADVICE[direction] if direction else ""
            prompt = Prompt(self.pending.request.id, direction, advice)
            self.prompt = prompt if direction else None
            self._on_prompt(prompt)

    def finish_if_answered(self) -> None:
        """End the prompts, and abort a challenge that is still running, once it has an answer."""
        if self.pending and self.pending.answer is not None:
            if not self.pending.answer.live:
                self._liveness.cancel_challenge()
            self.update_prompt(None)
            self.pending = None
