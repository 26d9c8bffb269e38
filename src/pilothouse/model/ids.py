"""Random ids. They come from the system, so seeding `random` or forking can't repeat one."""

import os

#: Asked for together, since each call of the system lets go of the interpreter.
_spare: list[bytes] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


def new_id() -> str:
    return new_trace_id()[:12].hex()


def new_trace_id() -> bytes:
    return new_span_id() + new_span_id()


def new_span_id() -> bytes:
    try:
        return _spare.pop()
    except IndexError:
        drawn = os.urandom(512)
        _spare.extend([drawn[start : start + 8] for start in range(8, 512, 8)])
        return drawn[:8]
