"""Checks uploaded images and clips in memory, one at a time."""

import asyncio
import io
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.exceptions import HTTPException

from edged.face.analyzer import FaceAnalyzer
from edged.protocol.verdict import Box
from edged.service.checking import CheckResult, check_file

MAX_UPLOAD_BYTES = 32_000_000
MAX_BUFFERED_BYTES = 2 * MAX_UPLOAD_BYTES
"""For all uploads together. Only received bytes count, so a slow client blocks no other."""
MAX_CLIP_SECONDS = 60


class UploadChecker:
    """For the event loop's thread only. Its own worker thread keeps a clip from delaying pages."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "check")
        self._buffered_bytes = 0

    async def check_upload(
        self, analyzer: FaceAnalyzer, chunks: AsyncIterator[bytes], box: Box | None
    ) -> CheckResult:
        buffer = io.BytesIO()
        try:
            async for chunk in chunks:
                self._buffered_bytes += buffer.write(chunk)
                if self._buffered_bytes > MAX_BUFFERED_BYTES:
                    raise HTTPException(503, "too many uploads are waiting", {"Retry-After": "2"})
            if not buffer.tell():
                raise HTTPException(400, "the request body must be an image or a clip")
            check = partial(check_file, name="upload", max_seconds=MAX_CLIP_SECONDS)
            return await asyncio.wrap_future(
                self._executor.submit(check, analyzer, buffer.getvalue(), box)
            )
        finally:
            self._buffered_bytes -= buffer.tell()

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
