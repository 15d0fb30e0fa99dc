import re

import pytest

from edged.adapters.web import security
from edged.adapters.web.app import ENDPOINTS

GUARDED_ROUTES = [
    (endpoint.method, re.sub(r"\{\w+:int\}", "1", endpoint.path).replace("{name}", "door"))
    for endpoint in ENDPOINTS
    if endpoint.path != "/healthz"
]
PAGES = [("GET", path) for path in ("/", "/display", "/static/console.js", "/no-such-path")]


def get_statuses(client, routes):
    return {route: client.request(*route).status_code for route in routes}


def test_every_route_but_healthz_needs_a_token(console):
    with console.create_client() as client:
        assert set(get_statuses(client, GUARDED_ROUTES + PAGES).values()) == {401}
        response = client.get("/healthz")
        assert (response.status_code, response.text) == (200, "up\n")
        assert client.get("cameras", params={"token": console.tokens.console}).status_code == 401


def test_the_display_token_opens_only_the_display(console):
    with console.create_client(console.tokens.display) as client:
        statuses = get_statuses(client, GUARDED_ROUTES + PAGES)
        [state] = client.get_json("display")
    allowed = {path for (_, path), status in statuses.items() if status != 403}
    assert allowed == {"/display", "/api/v1/display", "/static/console.js"}
    assert state.keys() == {"name", "reason", "advice", "prompt", "answered"}


def test_the_cookie_opens_only_pages(console):
    with console.create_client() as client:
        response = client.get("/", params={"token": console.tokens.console})
        assert "HttpOnly" in response.headers["set-cookie"]
        assert console.tokens.console not in response.headers["set-cookie"] + response.text
        assert set(get_statuses(client, PAGES[:3]).values()) == {200}
        assert set(get_statuses(client, GUARDED_ROUTES).values()) == {401}
        assert client.get("/static/..%2fsecurity.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_write_from_another_origin_is_refused(console, headers):
    response = console.api.patch("cameras/door", json={"flip": True}, headers=headers)
    assert response.status_code == 403
    assert "access-control-allow-origin" not in response.headers
    assert not console.api.get_json("cameras")[0]["flip"]


def test_wrong_tokens_are_limited_and_the_right_one_is_not(console, caplog):
    statuses = []
    with console.create_client() as client:
        for index in range(2 * security.MAX_FAILURES + 1):
            token = f"Bearer {console.tokens.console[:-1]}é".encode()
            headers = {"Authorization": token, "X-Forwarded-For": f"127.0.0.{index}"}
            statuses.append(client.get("cameras", headers=headers).status_code)
        assert client.get("/healthz").status_code == 200
    assert set(statuses) == {401, 429}
    assert console.api.get("cameras").status_code == 200
    assert console.tokens.console[:-1] not in caplog.text


def test_failures_are_counted_per_address_and_expire():
    counter, limit = security.FailureCounter(), security.MAX_FAILURES
    assert [counter.record_failure("a", 0) for _ in range(limit + 1)] == [False] * limit + [True]
    assert not counter.record_failure("b", 1)
    assert not counter.record_failure("a", security.FAILURE_WINDOW_SECONDS)


def test_responses_are_not_cached_or_framed(console):
    for path in ("/", "cameras/door/preview", "cameras/none/preview"):
        headers = console.api.get(path).headers
        assert headers["cache-control"] == "no-store"
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
