"""Admission and queueing of one worker's requests."""

import threading
from collections import OrderedDict
from concurrent.futures import Future
from dataclasses import dataclass, field

from edged.errors import EdgedError
from edged.protocol.messages import Report, Request, RequestCounts
from edged.protocol.verdict import Reason
from edged.service.clock import Clock
from edged.service.events import Route

MAX_PENDING_REQUESTS = 32
MAX_BURST, MAX_REQUESTS_PER_SECOND = 2000, 100
MAX_REMEMBERED_IDS = 4096


class RequestIgnored(EdgedError):
    """A request that gets no answer."""


class DuplicateRequest(RequestIgnored):
    """The id is among the last `MAX_REMEMBERED_IDS`."""


class RateLimited(RequestIgnored):
    """Requests arrive faster than the rate limit allows."""


@dataclass(eq=False)
class PendingRequest:
    """An admitted request. `arrival_time` is in monotonic seconds."""

    request: Request
    route: Route
    arrival_time: float
    is_challenge: bool = False
    future: Future[Report] = field(default_factory=Future)
    answer: Report | None = None
    """Set when the answer is published. `future` resolves later, once the journal has it."""
    timeout_reason: Reason | None = None
    """The reason to report at the deadline; None until the evaluation has started."""

    def __post_init__(self) -> None:
        self.future.set_running_or_notify_cancel()  # The requester can no longer cancel it.

    @property
    def deadline(self) -> float:
        return self.arrival_time + self.request.get_timeout(self.is_challenge)

    @property
    def is_private(self) -> bool:
        """Whether the answer reaches only the requester, and so may carry a crop."""
        is_http_crop = self.route.origin == "http" and self.request.crop
        return is_http_crop or self.route.response_topic is not None


class RequestQueue:
    """A bounded queue with a token-bucket rate limit and duplicate detection. Thread-safe."""

    def __init__(self, clock: Clock) -> None:
        self.pending: tuple[PendingRequest, ...] = ()
        """In order of arrival."""
        self.counts = RequestCounts(accepted=0, refused=0, ignored=0)
        self._clock = clock
        self._lock = threading.Lock()
        self._is_closed = False
        self._id_hashes: OrderedDict[int, None] = OrderedDict()
        self._token_count, self._refill_time = float(MAX_BURST), clock.monotonic()

    def add_request(self, pending: PendingRequest) -> bool:
        """Queue a request. Return False if the queue is full or closed.

        Raises:
            RequestIgnored: The rate limit is exceeded, or the id is a duplicate.
        """
        with self._lock:
            self._consume_token()
            self._remember_id(pending.request.id)
            if self._is_closed or len(self.pending) >= MAX_PENDING_REQUESTS:
                self.counts["refused"] += 1
                return False
            self.counts["accepted"] += 1
            self.pending += (pending,)
            return True

    def remove_request(self, pending: PendingRequest) -> None:
        with self._lock:
            self.pending = tuple(other for other in self.pending if other is not pending)

    def count_ignored(self) -> int:
        """Count one ignored request, and return the total."""
        with self._lock:
            self.counts["ignored"] += 1
            return self.counts["ignored"]

    def close(self) -> None:
        """Refuse further requests. The pending ones stay."""
        with self._lock:
            self._is_closed = True

    def _consume_token(self) -> None:
        now = self._clock.monotonic()
        refill = (now - self._refill_time) * MAX_REQUESTS_PER_SECOND
        self._token_count, self._refill_time = min(MAX_BURST, self._token_count + refill), now
        if self._token_count < 1:
            raise RateLimited(f"more than {MAX_REQUESTS_PER_SECOND} requests arrive per second")
        self._token_count -= 1

    def _remember_id(self, request_id: str) -> None:
        if hash(request_id) in self._id_hashes:
            raise DuplicateRequest("the request's id was used before")
        self._id_hashes[hash(request_id)] = None
        if len(self._id_hashes) > MAX_REMEMBERED_IDS:
            self._id_hashes.popitem(last=False)
