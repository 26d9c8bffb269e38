"""Class-level wrappers, which reach the nested agents that a framework's per-run hooks miss.

Outside a run they do what they did. They wrap private names, so if a version lacks one, `wrap`
fails, and so does any run with approvals or a budget that could reach that framework.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pilothouse.model.errors import UsageError
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.outside import OUTSIDE

type Wrapper = Callable[..., Any]

_lock = threading.Lock()
_installed: set[tuple[object, str, object]] = set()
#: Set in a context that was on the main thread with no run. A thread that has it lost nothing.
_unwrapped: ContextVar[bool] = ContextVar("pilothouse_unwrapped", default=False)


def noticed(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
    """For a stray model call, which goes ahead with the gate's one warning."""
    current_gate().model_call("A model").start_sync()
    return original(*args, **kwargs)


async def aside(original: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
    """For work that only assists an agent, and so must not take its steers."""
    with current_gate().aside().installed():
        return await original(*args, **kwargs)


def _is_stray() -> bool:
    """For a context that is not yet known to be unwrapped."""
    if threading.current_thread() is threading.main_thread():
        _unwrapped.set(True)
        return False
    return bool(OUTSIDE.active)


def unsupported(what: object) -> UsageError:
    return UsageError(
        f"The installed version of this framework can't be gated: {what}. Upgrade Pilothouse, or "
        "install the version in its constraints.txt."
    )


def lacks_part_of(package: str, error: BaseException) -> bool:
    """Whether an adapter failed to load since the package has changed, and not for want of one."""
    cause = error.__cause__ or error
    return not isinstance(cause, ModuleNotFoundError) or f"{cause.name}".startswith(f"{package}.")


def _missing(owner: object, name: str) -> UsageError:
    return unsupported(f"it has no {getattr(owner, '__name__', owner)}.{name}")


def rely_on(owner: object, *names: str) -> None:
    """Raise `UsageError` now for what would otherwise be missed only in the middle of a call."""
    for name in names:
        if not hasattr(owner, name):
            raise _missing(owner, name)


def intercept(owner: object, name: str, wrapper: Wrapper, *, stray: Wrapper | None = None) -> None:
    """Inside a run, send calls of a class's method or a module's function through `wrapper`.

    It is called as `wrapper(original, *args, **kwargs)`; outside a run, the original is. Doing
    this again does nothing. Raises `UsageError` if there is no such seam, since the agent would
    otherwise run ungated.

    `stray` takes the calls that may have lost their run in a thread pool. Its gate has no run,
    and refuses what an active one would hold.
    """
    with _lock:
        if (owner, name, wrapper) in _installed:
            return
        found = inspect.getattr_static(owner, name, None)
        # Another library's wrapper may be a descriptor, which works only once it has been got.
        original = found.__func__ if isinstance(found, classmethod) else getattr(owner, name, None)
        if isinstance(found, staticmethod) or not inspect.isfunction(original):
            raise _missing(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            if current_gate().owner is not OUTSIDE:
                return wrapper(original, *args, **kwargs)
            if not _unwrapped.get() and _is_stray() and stray:
                return stray(original, *args, **kwargs)
            return original(*args, **kwargs)

        @inspect.markcoroutinefunction
        def start(*args: Any, **kwargs: Any) -> Any:
            if current_gate().owner is not OUTSIDE:
                return wrapper(original, *args, **kwargs)
            return when_awaited(*args, **kwargs)  # which may be inside a run

        @functools.wraps(original)
        async def when_awaited(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        seam = functools.wraps(original)(start if inspect.iscoroutinefunction(original) else call)
        setattr(owner, name, classmethod(seam) if isinstance(found, classmethod) else seam)
        _installed.add((owner, name, wrapper))
