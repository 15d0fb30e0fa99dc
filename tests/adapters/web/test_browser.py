"""The console in Chromium. The walkthrough runs against the real daemon and Mosquitto."""

import base64
import contextlib
import csv
import os
import re
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from edged.protocol.history import Entry
from edged.protocol.messages import Request
from tests import requirements, scans
from tests.adapters.web.camera import SimulatedCamera
from tests.adapters.web.harness import ApiClient
from tests.broker import WAIT_TIMEOUT, Mosquitto, wait_until
from tests.harness import Daemon

PHONE, LAPTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
PAGES = ["Cameras", "Calibrate", "Door display", "History", "Status"]
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=WAIT_TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield requirements.launch_chromium(playwright)


@pytest.fixture
def open_page(browser):
    """Opens a URL in a new profile. Script errors, CSP reports and outside loads fail the test."""
    problems = []

    def open_url(url, viewport=PHONE):
        allowed = (*(prefix + url[: url.index("/", 8)] for prefix in ("", "blob:")), "data:")
        page = stack.enter_context(browser.new_context(viewport=viewport)).new_page()
        page.set_default_timeout(WAIT_TIMEOUT * 1000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda line: "Security Policy" in line.text and problems.append(line.text)
        )
        page.on(
            "request",
            lambda request: request.url.startswith(allowed) or problems.append(request.url),
        )
        page.goto(url)
        return page

    with contextlib.ExitStack() as stack:
        yield open_url
    assert not problems


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def go_to_page(page, title):
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


@pytest.fixture
def site(tmp_path, site_weights):
    """An uncalibrated door: `edged run`, unpatched, with a camera and a broker."""
    with SimulatedCamera() as camera, Mosquitto(tmp_path) as broker:
        tables = f'[[camera]]\nsource = "{camera.url}"\n[view]\nport = 0'
        daemon = Daemon(tmp_path, broker.url, tables=tables)
        daemon.environment["EDGED_MODELS"] = str(site_weights)
        # At the lowest priority, training would starve behind the tests that run in parallel.
        (tmp_path / "nice").write_text('#!/bin/sh\nshift\nexec "$@"\n')
        (tmp_path / "nice").chmod(0o700)
        daemon.environment["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
        with daemon:
            yield SimpleNamespace(camera=camera, daemon=daemon)


def get_link(daemon, count=1):
    daemon.wait_for_log("token=", count)
    return re.findall(r"http\S+token=\S+", daemon.log)[-1]


def record_scene(page, site, subject, person, label, during=lambda: None):
    site.camera.show(subject, person)
    page.get_by_label("In view").select_option("live" if subject == "live" else "spoof")
    page.get_by_label("Person" if subject == "live" else "Attack type", exact=True).fill(label)
    site.camera.wait_for_frames(4)
    click_button(page, "Start recording")
    click_button(page, "Start now")
    expect(page.get_by_text(re.compile(r"^\d\d+ usable frames"))).to_be_visible()
    during()
    click_button(page, "Stop")
    expect(page.locator(".recording", has_text=label)).to_be_visible()


def test_from_an_uncalibrated_camera_to_a_signed_live(site, open_page):
    daemon, page = site.daemon, open_page(get_link(site.daemon))
    expect(page.locator("#reason")).to_have_text("No face")
    assert "token" not in page.url
    assert daemon.client.ask("door").reason == "not_calibrated"
    page.get_by_role("link", name="Calibrate it").click()
    expect(page.get_by_text("No recordings yet")).to_be_visible()

    record_scene(page, site, "live", 1, "first")
    click_button(page, "Train")
    expect(page.get_by_text("Validation failed", exact=True)).to_be_visible()
    expect(page.get_by_role("heading", name="What to do next")).to_be_visible()
    expect(page.get_by_role("button", name="Activate")).to_be_disabled()

    for subject, person, label in [
        ("live", 2, "second"), ("live", 3, "third"),
        ("print", 1, "mistake"), ("tablet", 2, "phone"), ("monitor", 3, "screen"),
    ]:  # fmt: skip
        record_scene(page, site, subject, person, label)
    page.locator(".recording", has_text="mistake").click()
    page.get_by_role("dialog").get_by_label("Attack type").fill("print")
    click_button(page, "Save")
    expect(page.get_by_text("The plan is complete")).to_be_visible()
    site.camera.show("empty")
    click_button(page, "Train again")
    expect(page.get_by_role("progressbar", name="Training")).to_be_visible()
    expect(page.locator(".step-3 .notice")).to_contain_text("Validation passed")
    assert daemon.client.ask("door").reason == "not_calibrated"
    click_button(page, "Activate")
    expect(page.get_by_text("Calibrated", exact=True)).to_be_visible()

    site.camera.show("live", 2)
    answer = wait_until(lambda: daemon.client.ask("door", timeout=10), "a verified live")
    assert (answer.verdict, answer.assurance) == ("live", "calibrated")

    answers = []
    record_scene(page, site, "live", 1, "extra", lambda: answers.append(daemon.client.ask("door")))
    assert [(report.verdict, report.reason) for report in answers] == [("unknown", "recording")]
    page.locator(".recording", has_text="extra").click()
    click_button(page, "Delete")
    expect(page.get_by_text("Delete this recording?")).to_be_visible()
    click_button(page, "Delete")
    expect(page.locator(".recording")).to_have_count(6)

    daemon.kill()
    expect(page.get_by_role("alert")).to_contain_text("edged does not answer")
    daemon.start()
    page = open_page(get_link(daemon, 2), LAPTOP)
    expect(page.get_by_text("Calibrated", exact=True)).to_be_visible()
    go_to_page(page, "History")
    expect(page.locator(".entry", has_text=answer.request_id)).to_contain_text("Passed")
    go_to_page(page, "Status")
    expect(page.locator(".findings li").first).to_be_visible()
    go_to_page(page, "Calibrate")
    click_button(page, "Roll back")
    click_button(page, "Roll back")
    expect(page.get_by_text("Not calibrated", exact=True)).to_be_visible()
    assert daemon.client.ask("door").reason == "not_calibrated"


def test_signing_in_and_out(console, open_page):
    page = open_page(console.url)
    for token, error in [("x" * 20, "wrong"), (console.tokens.display, "only the door display")]:
        page.get_by_label("Token").fill(token)
        click_button(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text(error)
    page.get_by_label("Token").fill(console.tokens.console)
    click_button(page, "Sign in")
    expect(page.locator("#verdict")).to_have_text("Unknown")
    page.reload()
    for title in [*PAGES, PAGES[0]]:
        go_to_page(page, title)
    click_button(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(console.url)
    expect(page.get_by_label("Token")).to_be_visible()


def test_zone_rotation_and_flip(console, open_page):
    page, worker = (
        open_page(f"{console.url}?token={console.tokens.console}"),
        console.service.cameras["door"],
    )
    console.camera.show("live")
    expect(page.locator(".face")).to_have_count(1)
    click_button(page, "Set zone")
    box = page.locator(".stage").bounding_box()
    page.mouse.move(box["x"] + 0.05 * box["width"], box["y"] + 0.3 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 2 * box["height"])
    page.mouse.up()
    click_button(page, "Save zone")
    expect(page.locator("#reason")).to_have_text("No face")
    assert worker.camera.zone == pytest.approx((0.05, 0.3, 0.2, 0.7), abs=0.01)
    for name in ("Edit zone", "Remove zone", "90°", "Flip"):
        click_button(page, name)
    expect(page.get_by_role("button", pressed=True)).to_have_text(["90°", "Flip"])
    assert (worker.camera.rotate, worker.camera.flip, worker.camera.zone) == (90, True, None)
    console.api.patch("cameras/door", json={"rotate": 0, "flip": False}).raise_for_status()


def test_history_filters_chart_and_export(console, open_page):
    for index in range(60):
        fields = {"verdict": "unknown", "reason": "too_dark" if index % 3 else "blurred"}
        entry = Entry(
            time=time.time() - 7200, camera="door", kind="answer", request_id=MARKUP, **fields
        )
        console.history.record_entry(entry)
    page = open_page(f"{console.url}?token={console.tokens.console}#/history")
    page.get_by_label("Show").select_option(label="Unknown")
    expect(page.locator(".chart li")).to_have_text(["Too dark40", "Blurred20"])
    click_button(page, "Show older entries")
    expect(page.locator(".entry", has_text=MARKUP)).to_have_count(60)
    with page.expect_download() as download:
        click_button(page, "Export CSV")
    assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == 60
    page.get_by_label("Period").select_option(label="Last hour")
    expect(page.get_by_text("No entries")).to_be_visible()


def test_the_door_display_shows_advice_a_prompt_and_the_answer(console, open_page):
    page = open_page(f"{console.url}?token={console.tokens.console}#/door")
    page.goto(page.get_by_label("Link", exact=True).input_value())
    heading = page.get_by_role("heading")
    expect(heading).to_have_text("Look at the camera")
    console.camera.show("live", 2)
    console.service.cameras["door"].submit_request(Request("a", challenge=True))
    prompt = page.wait_for_function(
        """() => document.body.innerText.startsWith("Turn ") &&
            [document.querySelector("h1").innerText, document.querySelector("svg").dataset.icon]"""
    )
    assert prompt.json_value() in (["Turn left", "left"], ["Turn right", "right"])
    console.camera.show("empty")
    expect(heading).to_have_text("Not accepted")
    page.context.set_offline(True)
    expect(heading).to_have_text("No connection")


def test_a_daemon_with_only_a_scanner(open_page, tmp_path):
    tables = (
        f'[[scanner]]\nname = "finger"\nmodel = "{scans.train_model(tmp_path)}"\n[view]\nport = 0'
    )
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, broker.url, tables=tables) as daemon:
        url, token = get_link(daemon).split("?token=")
        scan = scans.encode_image(scans.render_scan("latex"))
        with ApiClient(url, token) as client:
            request = {"id": "a", "scan": base64.b64encode(scan).decode()}
            answer = client.post("cameras/finger/requests", json=request).json()
        assert (answer["verdict"], answer["request_id"]) == ("spoof", "a")
        page = open_page(get_link(daemon))
        expect(page.get_by_text("No cameras")).to_be_visible()
        go_to_page(page, "History")
        expect(page.get_by_text("Refused as an attack")).to_be_visible()
        go_to_page(page, "Status")
        expect(page.get_by_role("heading", name="finger")).to_be_visible()
