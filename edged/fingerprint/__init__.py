"""Liveness of fingerprint scans. Nothing of a scan is stored or logged."""

from edged.fingerprint.decoding import MAX_SCAN_BYTES, read_scan
from edged.fingerprint.judge import ScanJudge

__all__ = ["MAX_SCAN_BYTES", "ScanJudge", "read_scan"]
