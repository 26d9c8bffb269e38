"""Deadlines for every run, kept by one thread, so that a blocked event loop can't delay them."""

import heapq
import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

logger = logging.getLogger("pilothouse")


@dataclass(slots=True)
class Alarm:
    action: Callable[[], None] | None

    def cancel(self) -> None:
        self.action = None


class _Clock:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._alarms: list[tuple[float, int, Alarm]] = []
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._sweep_at = 1024
        self._thread: threading.Thread | None = None

    def after(self, seconds: float, action: Callable[[], None]) -> Alarm:
        """Call `action`, which must not block, unless the alarm is cancelled first."""
        alarm = Alarm(action)
        with self._lock:
            if len(self._alarms) >= self._sweep_at:
                self._alarms = sorted(other for other in self._alarms if other[2].action)
                self._sweep_at = 2 * len(self._alarms) + 1024
            heapq.heappush(self._alarms, (time.monotonic() + seconds, id(alarm), alarm))
            if self._thread is None:
                self._thread = threading.Thread(target=self._tick, name="pilothouse-clock")
                self._thread.daemon = True
                self._thread.start()
            elif self._alarms[0][2] is alarm:
                self._changed.notify()
        return alarm

    def _tick(self) -> None:
        while True:
            try:
                self._ring(self._next())
            except Exception:
                logger.exception("A deadline could not be enforced.")

    def _ring(self, alarm: Alarm) -> None:
        if action := alarm.action:
            action()

    def _next(self) -> Alarm:
        with self._changed:
            while True:
                left = self._alarms[0][0] - time.monotonic() if self._alarms else 3600
                if left <= 0:
                    return heapq.heappop(self._alarms)[2]
                self._changed.wait(min(left, 3600))


_clock = _Clock()
after = _clock.after
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_clock.reset)
