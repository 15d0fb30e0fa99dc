import pytest

from edged.capture import picamera
from edged.errors import SourceError
from edged.provisioning import cameras

PI = {"proc/device-tree/model": "Raspberry Pi 4 Model B\0"}


@pytest.fixture
def add_video_device(write_board_files):
    """Returns a function that adds a V4L2 node to the fake /sys and /dev, with udev's links."""

    def add_device(number, driver, index=0, name="Camera"):
        node = f"sys/class/video4linux/video{number}"
        files = {f"{node}/index": f"{index}\n", f"{node}/name": name, f"{node}/device/uevent": ""}
        root = write_board_files(files | {f"dev/video{number}": ""})
        (root / node / "device/driver").symlink_to(f"../{driver}")
        for link_name in (f"by-id/usb-model-{number}", f"by-path/port-{number}"):
            link = root / "dev/v4l" / link_name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(f"../../video{number}")

    return add_device


def test_pi_lists_modules_and_usb_cameras_but_no_codec_or_metadata_node(
    write_board_files, add_video_device, monkeypatch
):
    write_board_files(PI)
    monkeypatch.setattr(picamera, "list_cameras", lambda: ["imx708", "imx219"])
    add_video_device(0, "uvcvideo")
    add_video_device(1, "uvcvideo", index=1)
    add_video_device(10, "bcm2835-codec")
    expected = ["picamera", "picamera:1", "/dev/v4l/by-id/usb-model-0"]
    assert cameras.find_cameras(pytest.fail) == expected
    assert cameras.normalize_source("0") == cameras.normalize_source(expected[2])


def test_several_usb_cameras_are_identified_by_port(add_video_device):
    add_video_device(0, "uvcvideo")
    add_video_device(2, "uvcvideo")
    expected = ["/dev/v4l/by-path/port-0", "/dev/v4l/by-path/port-2"]
    assert cameras.find_cameras(pytest.fail) == expected


def test_jetson_lists_csi_sensors(write_board_files, add_video_device):
    write_board_files({"etc/nv_tegra_release": "# R36"})
    add_video_device(0, "tegra-camrtc-capture-vi", name="vi-output, imx219 9-0010")
    assert cameras.find_cameras(pytest.fail) == ["argus"]


def test_pi_without_picamera2_warns_and_does_not_fall_back_to_source_0(
    write_board_files, monkeypatch
):
    def fail_to_import():
        raise SourceError("picamera2 cannot be imported")

    write_board_files(PI)
    monkeypatch.setattr(picamera, "list_cameras", fail_to_import)
    warnings = []
    assert cameras.find_cameras(warnings.append) == []
    assert "picamera2 cannot be imported" in warnings[0]
    assert cameras.get_default_source() == "picamera"
