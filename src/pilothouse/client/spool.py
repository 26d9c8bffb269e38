"""Parcels on disk, in a folder that every process with one server and token shares.

Format 1. A segment is a file named TIME.KIND.OWNER.v1, where KIND is a `Cargo` or "drops". It
holds entries: the payload's length and CRC-32 (4 bytes each, little-endian), then the payload.
Only its owner touches it, for as long as the owner holds OWNER.lock. After that, the first
process to rename it owns it.
"""

import hashlib
import logging
import os
import struct
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from pilothouse.client.address import Address
from pilothouse.client.config import ClientConfig
from pilothouse.model.ids import new_id

log = logging.getLogger("pilothouse.client")

_FORMAT = "v1"
_HEADER = struct.Struct("<II")


class Spool:
    """One owner's view of the folder. Not thread-safe. Makes no file until it has to."""

    def __init__(self, config: ClientConfig) -> None:
        root = Path(config.spool_dir or _default_root())
        address = Address.parse(config.server_addr)
        server = address._replace(host="localhost") if address.local else address
        # What is left under a token must never go out under another, unless the server has
        # refused that token. Then, like what had none, it is for the next client to send.
        self._unclaimed = _folder(root, str(server))
        self.folder = _folder(root, f"{server} {config.token}") if config.token else self._unclaimed
        self.token_refused = False
        self._limit = config.spool_limit
        self._owner = new_id()
        self._lock: int | None = None
        self._latest = 0
        self._used = 0
        self._written = 0
        self._measured_at = float("-inf")
        self._warned = False

    def write(self, kind: str, payload: bytes, path: Path | None, *, share: float) -> Path | None:
        """Add to the segment at `path`, or to a new one. Returns None if there is no room.

        `share` is how much of the limit may be in use afterwards.
        """
        if not self._limit or self._usage() + _HEADER.size + len(payload) > self._limit * share:
            return None
        entry = _HEADER.pack(len(payload), zlib.crc32(payload)) + payload
        try:
            self._hold_lock()
            self._latest = max(time.time_ns(), self._latest + 1)
            path = path or self._segment(f"{self._latest:020}", kind)
            _append(path, entry)
        except OSError as error:
            if not self._warned:
                log.warning("Pilothouse can't write to its spool in %s: %s", self.folder, error)
            self._warned = True
            return None
        self._written += len(entry)
        return path

    def read(self, path: Path) -> list[bytes]:
        """A segment's payloads, but for damaged ones, up to where a crash tore it."""
        try:
            data = path.read_bytes()
        except OSError as error:
            log.warning("Pilothouse can't read a file in its spool: %s", error)
            return []
        payloads, offset = [], 0
        while offset + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, offset)
            payload = data[offset + _HEADER.size : offset + _HEADER.size + length]
            if not length or len(payload) < length:
                break
            if zlib.crc32(payload) == checksum:
                payloads.append(payload)
            offset += _HEADER.size + length
        if lost := len(data) - sum(_HEADER.size + len(payload) for payload in payloads):
            log.warning("Pilothouse skipped %d damaged bytes of %s.", lost, path)
        return payloads

    def remove(self, path: Path) -> None:
        with suppress(OSError):
            size = path.stat().st_size
            path.unlink()
            self._used -= size

    def adopt(self) -> list[tuple[str, Path, int]]:
        """Take over the segments whose owners are gone, oldest first: kind, path and size."""
        adopted = []
        gone = {self._owner: False}
        found = {*_files(self.folder), *_files(self._unclaimed)}
        for path in sorted(found, key=lambda path: path.name):
            match path.name.split("."):
                case [stamp, kind, owner, version] if version == _FORMAT:
                    if owner not in gone:
                        gone[owner] = _clear_lock(path.with_name(f"{owner}.lock"))
                    if gone[owner]:
                        with suppress(OSError):  # another process was quicker
                            self._hold_lock()
                            # Two owners may have used one instant, and a rename overwrites.
                            mine = path.rename(self._segment(f"{stamp[:20]}-{new_id()[:8]}", kind))
                            adopted.append((kind, mine, mine.stat().st_size))
                case [owner, "lock"] if owner != self._owner:
                    with suppress(OSError):  # a new one may be just about to be locked
                        if path.stat().st_mtime < time.time() - 60:
                            _clear_lock(path)
        return adopted

    def release(self) -> None:
        """Leave what is still here to other processes."""
        if self._lock is not None:
            if self.token_refused:
                with suppress(OSError):
                    self._unclaimed.mkdir(mode=0o700, exist_ok=True)
                    for path in list(self.folder.glob(f"*.{self._owner}.{_FORMAT}")):
                        path.rename(self._unclaimed / path.name)
            self.close_lock()
            with suppress(OSError):
                (self.folder / f"{self._owner}.lock").unlink()

    def close_lock(self) -> None:
        """A forked child calls this alone, so that the lock lasts as long as its parent."""
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)

    def _segment(self, stamp: str, kind: str) -> Path:
        return self.folder / f"{stamp}.{kind}.{self._owner}.{_FORMAT}"

    def _usage(self) -> int:
        """Every process's bytes. Others' are counted afresh often enough to bound the excess."""
        if time.monotonic() - self._measured_at > 1 or self._written > self._limit // 64:
            self._used, self._written, self._measured_at = 0, 0, time.monotonic()
            for path in _files(self.folder):
                with suppress(OSError):
                    self._used += path.stat().st_size
        return self._used + self._written

    def _hold_lock(self) -> None:
        path = self.folder / f"{self._owner}.lock"
        if self._lock is not None and path.exists():
            return
        self.close_lock()  # someone cleared the folder
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        _take(self._lock)


def _folder(root: Path, sender: str) -> Path:
    return root / hashlib.sha256(sender.encode()).hexdigest()[:16]


def _files(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _default_root() -> Path:
    try:
        return platformdirs.user_state_path("pilothouse") / "spool"
    except RuntimeError:  # a container's user may have no home; nothing can be made under this
        return Path(os.devnull, "no-home")


def _append(path: Path, entry: bytes) -> None:
    with open(path, "ab", buffering=0, opener=lambda name, how: os.open(name, how, 0o600)) as file:
        end = file.tell()
        try:
            rest = memoryview(entry)
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            file.truncate(end)  # half an entry would hide all that follow it
            if not end:
                path.unlink()
            raise


def _clear_lock(path: Path) -> bool:
    """Remove a lock file, unless its owner is alive."""
    try:
        with path.open("r+b") as file:
            _take(file.fileno())
        path.unlink()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _take(descriptor: int) -> None:
    """Lock a file until it is closed. Windows needs no lock: an open file can't be removed."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
