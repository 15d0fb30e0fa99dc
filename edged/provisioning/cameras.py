"""Finding the cameras that are attached to this machine."""

import re
from collections.abc import Callable
from pathlib import Path

from edged.capture import picamera
from edged.errors import EdgedError
from edged.source_spec import is_camera
from edged.system import board


def find_cameras(warn: Callable[[str], None]) -> list[str]:
    """Return a `source` for each camera module and then each USB camera. None is opened."""
    module_count = 0
    if board.is_raspberry_pi():
        try:
            module_count = len(picamera.list_cameras())
        except EdgedError as error:
            warn(f"camera modules cannot be listed: {error}")
    elif board.is_jetson():
        module_count = sum(name.startswith("vi-output") for _, name, _ in _list_video_devices())
    scheme = get_default_source()
    modules = [f"{scheme}:{index}" if index else scheme for index in range(module_count)]
    return modules + _find_usb_cameras()


def get_default_source() -> str:
    if board.is_raspberry_pi():
        return "picamera"
    return "argus" if board.is_jetson() else "0"


def _list_video_devices() -> list[tuple[str, str, str]]:
    """Return (node name, card name, driver) of each V4L2 device's first node."""
    return [
        (node.name, (node / "name").read_text(), (node / "device/driver").resolve().name)
        for node in sorted(board.ROOT.glob("sys/class/video4linux/video*"))
        if (node / "index").read_text().strip() == "0"  # A UVC camera's node 1 is metadata.
    ]


def _find_usb_cameras() -> list[str]:
    """Prefer udev's links, because the numbers of /dev/video* can swap at boot.

    Identical cameras may lack serial numbers, so several are identified by their USB ports.
    """
    nodes = [node for node, _, driver in _list_video_devices() if driver == "uvcvideo"]
    link_directory = "dev/v4l/by-id" if len(nodes) == 1 else "dev/v4l/by-path"
    links = {
        link.resolve().name: f"/{link_directory}/{link.name}"
        for link in sorted(board.ROOT.glob(f"{link_directory}/*"), reverse=True)
    }
    return [links.get(node, f"/dev/{node}") for node in nodes]


def normalize_source(source: str) -> str:
    """Return one spelling for all sources that name the same device, such as 0 and /dev/video0."""
    if source.isdecimal():
        source = f"/dev/video{int(source)}"
    if source.startswith("/"):
        return str((board.ROOT / source.lstrip("/")).resolve())
    return re.sub(r"^(picamera|argus):0$", r"\1", source)


def parse_source_argument(argument: str) -> tuple[str | None, str]:
    """Split `[NAME=]SOURCE`. A recording's path becomes absolute."""
    name, source = None, argument
    match = re.fullmatch(r"([^/:=]*)=(.*)", argument)
    if match and not Path(argument).exists():
        name, source = match.groups()
    if is_camera(source):
        return name, source
    path = Path(source).expanduser()
    if not (source and path.exists()):
        raise EdgedError(f"--source: {source!r} is neither a camera nor an existing recording")
    return name, str(path.absolute())
