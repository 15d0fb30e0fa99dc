"""The UART example with Adafruit's real library, and a fake sensor on a pseudo-terminal."""

import contextlib
import io
import os
import struct
import subprocess
import sys
import threading

import numpy as np
import PIL.Image
import pytest

from tests.broker import Mosquitto
from tests.harness import FakeDoor, create_face_verdict, create_key_file
from tests.requirements import ROOT

GRAY_LEVELS = np.random.default_rng(0).integers(0, 16, (288, 256), np.uint8)
GET_IMAGE, UPLOAD_IMAGE, READ_PARAMETERS = 0x01, 0x0A, 0x0F
DATA, ACKNOWLEDGE, LAST_DATA = 2, 7, 8
OK, NO_FINGER, UPLOAD_FAILED = b"\x00", b"\x02", b"\x0f"


def encode_packet(packet_type, body):
    checksummed = struct.pack(">BH", packet_type, len(body) + 2) + body
    return b"\xef\x01\xff\xff\xff\xff" + checksummed + struct.pack(">H", sum(checksummed) & 0xFFFF)


def encode_upload():
    """The acknowledgement and the image, in the smallest packets that sensors use."""
    packed = (GRAY_LEVELS[:, ::2] << 4 | GRAY_LEVELS[:, 1::2]).tobytes()
    return encode_packet(ACKNOWLEDGE, OK) + b"".join(
        encode_packet(DATA if start + 32 < len(packed) else LAST_DATA, packed[start : start + 32])
        for start in range(0, len(packed), 32)
    )


def emulate_sensor(descriptor, upload_reply):
    """Report no finger at the first attempt, and a finger afterwards."""
    statuses = iter([NO_FINGER])
    reader, writer = os.fdopen(descriptor, "rb"), os.fdopen(descriptor, "wb", closefd=False)
    with contextlib.suppress(OSError), reader, writer:
        while header := reader.read(9):
            command = reader.read(header[8])[0]
            status = next(statuses, OK) if command == GET_IMAGE else OK
            reply = encode_packet(ACKNOWLEDGE, status + bytes(16 * (command == READ_PARAMETERS)))
            writer.write(upload_reply if command == UPLOAD_IMAGE else reply)
            writer.flush()


def run_scanner(*arguments, upload_reply=None):
    sensor_end, host_end = os.openpty()
    sensor_arguments = sensor_end, upload_reply or encode_upload()
    threading.Thread(target=emulate_sensor, args=sensor_arguments, daemon=True).start()
    command = [sys.executable, ROOT / "deploy/uart_scanner.py", "--port", os.ttyname(host_end)]
    try:
        return subprocess.run([*command, *arguments], capture_output=True, text=True)
    finally:
        os.close(host_end)


def test_save_keeps_every_pixel_and_never_overwrites(tmp_path):
    assert run_scanner("--save", tmp_path / "thumb.png").returncode == 0
    np.testing.assert_array_equal(PIL.Image.open(tmp_path / "thumb.png"), 17 * GRAY_LEVELS)
    assert run_scanner("--save", tmp_path / "thumb.png").returncode == 2


@pytest.mark.parametrize(
    ("upload_reply", "expected_message"),
    [(encode_packet(ACKNOWLEDGE, UPLOAD_FAILED), "refused"), (encode_upload()[:54], "truncated")],
    ids=["negative acknowledgement", "truncated checksum"],
)
def test_failed_upload_is_a_one_line_error(upload_reply, expected_message, tmp_path):
    result = run_scanner("--save", tmp_path / "thumb.png", upload_reply=upload_reply)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and expected_message in line
    assert not (tmp_path / "thumb.png").exists()


def test_exit_status_follows_the_answer(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        FakeDoor(broker.url, create_key_file(tmp_path), "finger") as door,
    ):
        (tmp_path / "controller.toml").write_text(f'key_file="key"\nbroker.url="{broker.url}"')
        for state, expected_status in [("live", 0), ("spoof", 1)]:
            door.answer = create_face_verdict(state)
            assert run_scanner(tmp_path / "controller.toml", "finger").returncode == expected_status
    assert PIL.Image.open(io.BytesIO(door.requests[0][0].scan)).size == (256, 288)
