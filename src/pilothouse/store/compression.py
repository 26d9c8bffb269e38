"""zstd, with its contexts kept: making one costs more than compressing a small row."""

import threading

import zstandard


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=3)
        self.decompressor = zstandard.ZstdDecompressor()


_own = _Contexts()


def compress(data: bytes) -> bytes:
    return _own.compressor.compress(data)


def decompress(data: bytes) -> bytes:
    return _own.decompressor.decompress(data)
