"""Against MediaMTX on loopback, fed by FFmpeg."""

import concurrent.futures
import contextlib
import json
import signal
import socket
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.capture import network
from edged.capture.cameras import open_camera
from edged.capture.reader import FrameReader
from edged.config import Camera
from edged.errors import SourceError
from tests import requirements
from tests.broker import find_free_port, wait_until


class NetworkCamera:
    """An RTSP server with a login, which streams a red frame."""

    def __init__(self, directory):
        self.directory, self.port, self.processes = directory, find_free_port(), []
        self.url = f"rtsp://admin:hunter%402@127.0.0.1:{self.port}/door"

    def start(self):
        permissions = [{"action": "publish"}, {"action": "read"}]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": "admin", "pass": "hunter@2", "permissions": permissions}
            ],
            "paths": {"door": {}},
        }
        config, log = self.directory / "mediamtx.yml", self.directory / "mediamtx.log"
        config.write_text(json.dumps(settings))
        with log.open("w") as output:
            self.processes = [
                subprocess.Popen([requirements.require_program("mediamtx"), config], stdout=output)
            ]
        wait_until(lambda: "listener opened" in log.read_text(), "MediaMTX")
        arguments = (
            "-nostdin -v quiet -re -f lavfi -i color=red:320x180:15 -c:v libx264 -preset ultrafast "
            "-tune zerolatency -g 8 -f rtsp -rtsp_transport tcp"
        )
        self.processes.append(
            subprocess.Popen([requirements.require_program("ffmpeg"), *arguments.split(), self.url])
        )
        wait_until(lambda: "is publishing" in log.read_text(), "FFmpeg")

    def kill(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def camera(tmp_path):
    camera = NetworkCamera(tmp_path)
    try:
        camera.start()
        yield camera
    finally:
        camera.kill()


def test_delivers_bgr_frames_in_order(camera):
    with contextlib.closing(open_camera(camera.url)) as source:
        frames = [source.read() for _ in range(5)]
    assert frames[0].image.shape == (180, 320, 3)
    assert frames[0].image[90, 160] == pytest.approx([0, 0, 255], abs=8)
    times = [frame.capture_time for frame in frames]
    assert times == sorted(times)
    assert times[-1] <= time.monotonic()


def test_reader_recovers_after_the_server_is_killed(camera, caplog):
    reader = FrameReader(Camera(camera.url, rotate=90), lambda: None)
    with contextlib.closing(reader):
        reader.start()
        assert wait_until(reader.take_frame, "a frame").image.shape == (320, 180, 3)
        camera.kill()
        wait_until(lambda: "Connection refused" in caplog.text, "the cause in the log")
        assert reader.take_frame() is None
        camera.start()
        assert wait_until(reader.take_frame, "a frame after the restart").image.any()
    assert "hunter" not in caplog.text


def test_a_backlog_keeps_its_age(camera, monkeypatch):
    monkeypatch.setattr(network, "MAX_LAG", 1.0)
    with contextlib.closing(open_camera(camera.url)) as source:
        source.read()
        time.sleep(1.5)
        with pytest.raises(SourceError, match="behind"):
            source.read()


def test_stopped_server_times_out(camera, monkeypatch):
    monkeypatch.setattr(network, "READ_TIMEOUT", 1.0)
    with contextlib.closing(open_camera(camera.url)) as source:
        camera.processes[0].send_signal(signal.SIGSTOP)
        with pytest.raises(SourceError, match=r"stalled|behind"):
            for _ in range(300):
                source.read()
        camera.kill()


def test_names_the_cause_and_never_the_password(camera, capfd):
    def get_error_message(url):
        with pytest.raises(SourceError) as caught:
            open_camera(url)
        return str(caught.value)

    messages = [
        get_error_message(camera.url.replace("%402", "%403")),
        get_error_message(camera.url + "bell"),
    ]
    camera.kill()
    messages.append(get_error_message(camera.url))
    assert "password" in messages[0]
    assert "path" in messages[1]
    assert "Connection refused" in messages[2]
    assert "hunter" not in "".join([*messages, *capfd.readouterr()])


def test_unresponsive_camera_does_not_block_another(camera, monkeypatch):
    monkeypatch.setattr(network, "OPEN_TIMEOUT", 60)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with socket.create_server(("127.0.0.1", 0)) as silent_server:
            dead = pool.submit(
                open_camera, f"rtsp://127.0.0.1:{silent_server.getsockname()[1]}/door"
            )
            with silent_server.accept()[0] as connection:
                open_camera(camera.url).close()
                connection.setblocking(False)
                assert connection.recv(4096).startswith(b"OPTIONS")
                with pytest.raises(BlockingIOError):  # The connection is still open.
                    connection.recv(1)
        assert isinstance(dead.exception(), SourceError)


@given(st.lists(st.floats(0, 2), min_size=1, max_size=60), st.floats(-1e6, 1e6))
def test_capture_time_is_independent_of_delays(delays, epoch):
    clock, arrival_time = network.StreamClock(), 0.0
    for index, delay in enumerate([0, *delays]):
        exposure_time = 100 + index / 30
        arrival_time = max(arrival_time, exposure_time + delay)
        capture_time = clock.get_capture_time(exposure_time + epoch, arrival_time)
        assert capture_time <= arrival_time
        assert capture_time == pytest.approx(exposure_time, abs=0.021)


def test_the_clock_follows_a_slow_or_restarted_camera():
    clock = network.StreamClock()
    assert all(now - clock.get_capture_time(now * 0.999, now) < 1e-6 for now in range(10_000))
    clock.get_capture_time(0, 9_999.03)
    assert clock.get_capture_time(5, 10_004.03) == pytest.approx(10_004.03)


@pytest.mark.parametrize("timestamp", [2.0, None, 1.9, -5000.0])
def test_repeated_missing_or_earlier_timestamp_keeps_the_lag(timestamp):
    clock = network.StreamClock()
    clock.get_capture_time(1.0, 101.0)
    assert clock.get_capture_time(2.0, 104.0) == pytest.approx(102.0, abs=0.02)
    assert clock.get_capture_time(timestamp, 104.1) == pytest.approx(102.0, abs=0.02)
    next_timestamp = (timestamp or 2.0) + 0.2
    assert clock.get_capture_time(next_timestamp, 104.2) == pytest.approx(102.2, abs=0.02)


def test_stream_without_timestamps_is_dated_by_arrival():
    clock = network.StreamClock()
    assert [clock.get_capture_time(None, now) for now in (5, 6, 9)] == [5, 6, 9]
