import itertools

import pytest

from edged.protocol.messages import Request
from edged.service import requests
from edged.service.events import Route
from edged.service.requests import DuplicateRequest, PendingRequest, RateLimited, RequestQueue
from tests.harness import FakeClock


def add_request(queue, request_id):
    return queue.add_request(PendingRequest(Request(str(request_id)), Route("mqtt"), 0.0))


def test_an_id_is_admitted_once():
    queue = RequestQueue(FakeClock())
    assert add_request(queue, "a1")
    with pytest.raises(DuplicateRequest):
        add_request(queue, "a1")
    assert [pending.request.id for pending in queue.pending] == ["a1"]


def test_a_flood_is_limited_to_the_rate_and_memory_is_bounded():
    clock, request_ids = FakeClock(), itertools.count()
    queue = RequestQueue(clock)

    def count_admitted():
        for admitted_count in itertools.count():
            try:
                add_request(queue, next(request_ids))
            except RateLimited:
                return admitted_count

    assert count_admitted() == requests.MAX_BURST
    clock.advance(1)
    assert count_admitted() == requests.MAX_REQUESTS_PER_SECOND
    clock.advance(1000)
    assert count_admitted() == requests.MAX_BURST
    assert len(queue._id_hashes) == requests.MAX_REMEMBERED_IDS
    assert len(queue.pending) == queue.counts["accepted"] == requests.MAX_PENDING_REQUESTS
