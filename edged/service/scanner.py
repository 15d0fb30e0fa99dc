"""The worker of one fingerprint scanner. Scans are never stored or logged."""

import logging
import math
import threading

import msgspec
from msgspec.structs import replace

from edged.config import Scanner
from edged.fingerprint import MAX_SCAN_BYTES, ScanJudge
from edged.protocol.messages import (
    Alert,
    Health,
    InvalidRequest,
    Request,
    RequestId,
    decode_json_request,
)
from edged.protocol.verdict import Reason, Verdict, round_score
from edged.service.events import AlertEvent, Route
from edged.service.models import Models
from edged.service.reports import ModelInfo
from edged.service.requests import PendingRequest
from edged.service.statistics import WorkCounters
from edged.service.worker import Worker, WorkerContext

MAX_REQUEST_BYTES = 2 * MAX_SCAN_BYTES
"""Allows for base64. The scan of a longer request is not decoded."""
OVERSIZED_SCAN = bytes(MAX_SCAN_BYTES + 1)

log = logging.getLogger(__name__)


class _RequestHeader(msgspec.Struct):
    id: RequestId
    response_topic: str | None = None


class ScannerWorker(Worker):
    """Answers each request, and each file in the scanner's directory, with one report."""

    def __init__(
        self, scanner: Scanner, judge: ScanJudge, key: bytes | None, context: WorkerContext
    ) -> None:
        super().__init__(scanner.name, key, context)
        self._judge = judge
        self._scan_count, self._scan_seconds = 0, 0.0
        self._scan_lock = threading.Lock()
        self._watcher = None
        if scanner.folder:
            from edged.service.scan_directory import ScanDirectoryWatcher  # Linux only.

            self._watcher = ScanDirectoryWatcher(scanner.folder, MAX_SCAN_BYTES, self._answer_file)

    @property
    def health(self) -> Health:
        return "ok"

    def _get_model_info(self) -> ModelInfo:
        model = self._judge.model
        return ModelInfo(model.id, model.calibrated)

    def _get_model_summary(self) -> str:
        return f"model {self.model_id}"

    def _get_work_counters(self) -> WorkCounters:
        return WorkCounters(self._scan_count, 0, {"scan": self._scan_seconds})

    def _apply_models(self, models: Models) -> None:
        with self._scan_lock:
            self._judge = models.scan_judges[self.name]

    def _decode_request(self, payload: bytes) -> Request:
        """Accept any request with a valid id, so that a bad scan gets an answer."""
        header = decode_json_request(payload, _RequestHeader)
        request = Request(header.id, response_topic=header.response_topic)
        if len(payload) > MAX_REQUEST_BYTES:
            return replace(request, scan=OVERSIZED_SCAN)
        try:
            return decode_json_request(payload, Request)
        except InvalidRequest:
            return request

    def _open_input(self) -> None:
        if self._watcher:
            self._watcher.start()

    def _process_input(self) -> float:
        if self._requests.pending:
            self._answer_request(self._requests.pending[0])
        return -math.inf if self._requests.pending else math.inf

    def _publish_final_reports(self) -> None:
        if self._watcher:
            self._watcher.close()
        for pending in self._requests.pending:
            self._answer_request(pending)

    def _close_input(self) -> None:
        """The watcher is closed earlier, since it publishes reports."""

    def _answer_file(self, request_id: str, scan: bytes) -> None:
        """Runs on the watcher's thread, so that a backlog waits on disk and is never `busy`."""
        request = Request(request_id, scan=scan)
        self._answer_request(PendingRequest(request, Route("directory"), self._clock.monotonic()))

    def _answer_request(self, pending: PendingRequest) -> None:
        scan = pending.request.scan or b""
        if len(scan) > MAX_SCAN_BYTES:
            pending.request.scan = None  # It is truncated, so the report must not carry its hash.
        with self._scan_lock:
            if not self.is_calibrated:
                self._refuse_request(pending, Reason.NOT_CALIBRATED)
                return
            verdict = self._analyze_scan(scan)
            if verdict.verdict == "spoof":
                alert = Alert("spoof", round_score(verdict.score))
                self._dispatcher.publish(AlertEvent(self.name, self._clock.time(), alert))
            # The scan belongs to its request, so the verdict's validity starts with the decision.
            now = self._clock.monotonic()
            if verdict.verdict == "live" and now > pending.deadline:
                self._refuse_request(pending, Reason.TOO_SLOW)
            else:
                self._publish_verdict(verdict, now, pending)

    def _analyze_scan(self, scan: bytes) -> Verdict:
        start_time = self._clock.monotonic()
        try:
            verdict = self._judge.judge(scan)
        except Exception:
            log.exception("%s: the analysis of a scan failed", self.name)
            verdict = Verdict("unknown", Reason.ERROR)
        self._scan_count += 1
        self._scan_seconds += self._clock.monotonic() - start_time
        return verdict
