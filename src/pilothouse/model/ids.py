"""Random ids. They come from the system, so seeding `random` or forking can't repeat one."""

import os


def new_id() -> str:
    return os.urandom(12).hex()


def new_trace_id() -> bytes:
    return os.urandom(16)


def new_span_id() -> bytes:
    return os.urandom(8)
