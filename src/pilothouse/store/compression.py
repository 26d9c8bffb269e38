"""zstd, with its compressor kept: making one costs as much as compressing a small row."""

import threading
from compression import zstd


class _Own(threading.local):
    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(level=3)


_own = _Own()
decompress = zstd.decompress


def compress(data: bytes) -> bytes:
    return _own.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)
