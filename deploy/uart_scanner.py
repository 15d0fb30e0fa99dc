"""Take a fingerprint from a UART sensor, and ask edged whether the finger is live.

    python uart_scanner.py controller.toml finger --port /dev/ttyUSB0
    python uart_scanner.py --save scans/live/thumb_01.png          # to collect training scans

For the optical sensors that adafruit-circuitpython-fingerprint drives and that send 256x288
pictures. Exit status: 0 live or saved, 1 any other answer, 2 an error.
"""

import argparse
import io
import struct
import sys
import time
from pathlib import Path

import adafruit_fingerprint as adafruit
import PIL.Image
import serial

from edged.client import Client, EdgedError
from edged.config import load_config

SCAN_SIZE = 256, 288


def capture_scan(sensor: adafruit.Adafruit_Fingerprint) -> bytes:
    """Wait for a finger, and return its image as a PNG."""
    while (status := sensor.get_image()) == adafruit.NOFINGER:
        time.sleep(0.05)
    if status != adafruit.OK:
        raise EdgedError(f"the sensor captured no image (code {status})")
    try:
        packed = bytes(sensor.get_fpdata("image"))
    except UnboundLocalError:  # The library's reaction to a negative acknowledgement.
        raise EdgedError("the sensor refused to upload its image") from None
    except struct.error:
        raise EdgedError("the sensor's reply was truncated; check the wiring and --baud") from None
    if 2 * len(packed) != SCAN_SIZE[0] * SCAN_SIZE[1]:
        raise EdgedError(f"expected {SCAN_SIZE} pixels from the sensor, got {2 * len(packed)}")
    png = io.BytesIO()
    PIL.Image.frombytes("L", SCAN_SIZE, packed, "raw", "L;4").save(png, "PNG")  # 4 bits a pixel
    return png.getvalue()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", type=Path, nargs="?", help="names the broker and the key")
    parser.add_argument("scanner", nargs="?", help="the name of the scanner in edged")
    parser.add_argument("--port", default="/dev/serial0")
    parser.add_argument("--baud", type=int, default=57600)
    parser.add_argument("--save", type=Path, help="write the scan to this new file instead")
    options = parser.parse_args()
    if not (options.save or options.scanner):
        parser.error("give a config and a scanner, or --save")
    sys.setrecursionlimit(3000)  # The library recurses once for each packet, of 32 bytes or more.
    with serial.Serial(options.port, options.baud, timeout=2) as uart:
        scan = capture_scan(adafruit.Adafruit_Fingerprint(uart))
    if options.save:
        with options.save.open("xb") as file:
            file.write(scan)
        return 0
    config = load_config(options.config)
    answer = Client(config.broker, config.key_file).ask(options.scanner, scan=scan)
    print(answer.verdict, answer.advice)
    return 0 if answer.live else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EdgedError, OSError, RuntimeError, IndexError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
