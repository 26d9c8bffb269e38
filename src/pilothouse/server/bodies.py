"""Reading a telemetry request's body, within its limit and the memory for all of them."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request

from pilothouse.ingest.intake import MAX_REQUEST_BYTES, Intake
from pilothouse.otlp.problems import BadRequest
from pilothouse.store.errors import Unavailable

#: A sender that stalls holds memory that others need.
_UPLOAD_SECONDS = 60
_TOO_LARGE = "The request is over the limit of 64 MiB after decompression. Send smaller batches."


@asynccontextmanager
async def body_of(request: Request, intake: Intake) -> AsyncGenerator[bytes]:
    """The body, decompressed. It counts against the server's memory until the block ends."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "gzip", ""):
        raise HTTPException(415, f"Content-Encoding {encoding!r} is not supported. Use gzip.")
    with intake.holding() as hold:
        body = await _read(request, hold)
        if encoding == "gzip":
            size = len(body)
            body = await intake.offload(lambda: _gunzip(body))
            hold(max(0, len(body) - size))
        yield body


async def _read(request: Request, hold: Callable[[int], None]) -> bytes:
    chunks, size, stream = [], 0, request.stream()
    try:
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in stream:
                if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
                hold(len(chunk))
                chunks.append(chunk)
    except TimeoutError:
        raise Unavailable(f"The body took more than {_UPLOAD_SECONDS} s to arrive.") from None
    except HTTPException, Unavailable:
        chunks.clear()
        # Closing on a sender that is still writing would show it a reset, not the reason.
        if request.headers.get("connection", "").lower() == "close":
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    async for _ in stream:
                        pass
        raise
    return b"".join(chunks)


def _gunzip(body: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadRequest(f"The body is not valid gzip: {error}.") from error
    if len(data) > MAX_REQUEST_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    return data
