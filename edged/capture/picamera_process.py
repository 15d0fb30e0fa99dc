"""The picamera2 capture subprocess: `picamera_process.py DESCRIPTOR [INDEX WIDTH HEIGHT]`.

It runs on the system Python (3.11 or later), to which libcamera's bindings are tied, and imports
nothing from edged. It writes messages to the file descriptor: a `HEADER`, then `length` bytes.
With `INDEX` it writes frames until SIGINT or an error; without, the list of camera modules.
"""

import concurrent.futures
import contextlib
import os
import signal
import struct
import sys
from typing import Any, BinaryIO

HEADER = struct.Struct("<4sIHHq")
"""Kind, payload length, width, height, and the exposure time in ns on CLOCK_BOOTTIME."""
FRAME = b"FRM1"  # height x width x 3 bytes of BGR
ERROR = b"ERR1"  # UTF-8 text; the last message
CAMERAS = b"CAM1"  # UTF-8 text, one libcamera id per line
MAX_TEXT_BYTES = 4096
FRAME_TIMEOUT = 3.0


class CaptureError(Exception):
    """An error whose text is ready for the user."""


def write_text(output: BinaryIO, kind: bytes, text: str) -> None:
    payload = text.encode(errors="replace")[:MAX_TEXT_BYTES]
    output.write(HEADER.pack(kind, len(payload), 0, 0, 0) + payload)


def import_libraries() -> tuple[Any, Any]:
    try:
        import libcamera
        import picamera2
    except (ImportError, ValueError) as error:  # ValueError: built against another numpy.
        raise CaptureError(
            f"{sys.executable} cannot import picamera2 ({error}); run "
            "`sudo apt install --no-install-recommends python3-picamera2`, and remove any numpy "
            "that pip installed for that Python"
        ) from None
    return picamera2, libcamera


def list_camera_ids(picamera2: Any) -> list[str]:
    """Return the ids of the camera modules. libcamera lists USB cameras too, after them."""
    ids = [camera["Id"] for camera in picamera2.Picamera2.global_camera_info()]
    return [camera_id for camera_id in ids if "/usb" not in camera_id]


def start_camera(camera: Any, controls: Any, size: tuple[int, int]) -> None:
    # Noise reduction changes the texture that edged measures, so no preset may choose it.
    settings = {"NoiseReductionMode": controls.draft.NoiseReductionModeEnum.Fast}
    if "AfMode" in camera.camera_controls:
        settings["AfMode"] = controls.AfModeEnum.Continuous
    sensor_width, sensor_height = camera.sensor_resolution
    camera.configure(
        camera.create_video_configuration(
            # libcamera's format names are the reverse of memory order: RGB888 is B, G, R.
            main={"size": size, "format": "RGB888"},
            # The binned mode has the full field of view; a smaller size may select a cropped mode.
            sensor={"output_size": (sensor_width // 2, sensor_height // 2)},
            controls=settings,
            buffer_count=4,
            queue=False,
        )
    )
    granted_format = camera.camera_configuration()["main"]["format"]
    if granted_format != "RGB888":
        raise CaptureError(f"the camera offers {granted_format} instead of RGB888")
    camera.start()


def write_frames(camera: Any, output: BinaryIO) -> None:
    while True:
        try:
            with camera.captured_request(wait=FRAME_TIMEOUT) as request:
                image, metadata = request.make_array("main"), request.get_metadata()
        except concurrent.futures.TimeoutError:
            raise CaptureError(
                f"no frame for {FRAME_TIMEOUT:g} s; check the ribbon cable"
            ) from None
        height, width = image.shape[:2]
        pixels = image.tobytes()
        output.write(HEADER.pack(FRAME, len(pixels), width, height, metadata["SensorTimestamp"]))
        output.write(pixels)
        output.flush()


def run_command(output: BinaryIO, arguments: list[int], cleanup: contextlib.ExitStack) -> None:
    picamera2, libcamera = import_libraries()
    camera_ids = list_camera_ids(picamera2)
    if not arguments:
        write_text(output, CAMERAS, "\n".join(camera_ids))
        return
    index, width, height = arguments
    if index >= len(camera_ids):
        raise CaptureError(
            "no such camera module; check the ribbon cable and `rpicam-hello --list-cameras` "
            "(a USB camera is source 0)"
        )
    try:
        camera = picamera2.Picamera2(index)
        cleanup.callback(camera.close)
        # Runs first: close() would block behind a capture job that timed out.
        cleanup.callback(camera.cancel_all_and_flush)
        start_camera(camera, libcamera.controls, (width, height))
    except (RuntimeError, IndexError, OSError) as error:
        raise CaptureError(
            f"cannot start ({error.__cause__ or error}); "
            "is another program, or the edged service, using it?"
        ) from None
    write_frames(camera, output)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    descriptor, *arguments = map(int, sys.argv[1:])
    # The pipe closes last: its end of file tells edged that the camera is released.
    with (
        contextlib.suppress(BrokenPipeError, KeyboardInterrupt),
        os.fdopen(descriptor, "wb") as output,
        contextlib.ExitStack() as cleanup,
    ):
        try:
            run_command(output, arguments, cleanup)
        except CaptureError as error:
            write_text(output, ERROR, str(error))
        except BrokenPipeError:
            raise
        except Exception as error:
            write_text(output, ERROR, f"picamera2 failed ({type(error).__name__}: {error})")
        output.flush()


if __name__ == "__main__":
    main()
