"""Waiting for a condition, so that no test depends on the machine's speed."""

import asyncio
import socket
import time


def _attempts(condition, timeout):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        yield condition()
    raise AssertionError(f"still false after {timeout} s: {condition}")


def until(condition, timeout=30):
    """The first true value of `condition()`."""
    for value in _attempts(condition, timeout):
        if value:
            return value
        time.sleep(0.01)
    return None


async def eventually(condition, timeout=30):
    """`until`, without blocking the event loop."""
    for value in _attempts(condition, timeout):
        if value:
            return value
        await asyncio.sleep(0.002)
    return None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
