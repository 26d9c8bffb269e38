"""Detectors of tool calls that go round, fail, or could never have worked."""

from pilothouse.drift.detector import Role, Signal, detector
from pilothouse.drift.trail import WINDOW, Mark, Trail
from pilothouse.model.drift import DriftKind, Severity
from pilothouse.model.text import shorten

_LOOP = 3
_NEAR_LOOP = 4
_LONGEST_CYCLE = 6
#: Good coding runs fail several times in a row while they debug, so the warning comes late.
_STREAK_NOTED, _STREAK_WARNED = 4, 8


@detector("tool", role=Role.PROOF, in_trouble=True)
def failing_loop(trail: Trail) -> Signal | None:
    """One call keeps failing the same way, with nothing useful in between."""
    if not trail.last.repeated or (trail.identical >= WINDOW and not trail.last.failed):
        return None
    stretch = [call for call in _latest(trail, trail.fruitless) if call.failed]
    worst = max(reversed(stretch), key=lambda call: call.times, default=None)
    if worst is None or worst.times < _LOOP:
        return None
    return Signal(
        f"{_tool(worst)} was called {worst.times} times with the same arguments and error",
        [call for call in stretch if call.outcome == worst.outcome],
        kind=DriftKind.FAILING_LOOP,
        count=worst.times,
    )


@detector("tool", role=Role.PROOF, in_trouble=True)
def tool_loop(trail: Trail) -> Signal | None:
    count = trail.identical
    if count < _LOOP or trail.last.failed:
        return None
    detail = f"{_tool(trail.last)} was called {count} times with the same arguments and result"
    return Signal(detail, _latest(trail, count), kind=DriftKind.TOOL_LOOP, count=count)


@detector("tool", role=Role.SYMPTOM)
def near_loop(trail: Trail) -> Signal | None:
    count = trail.reworded
    if count < _NEAR_LOOP or trail.last.failed or count == trail.identical:
        return None
    detail = (
        f"{_tool(trail.last)} was called {count} times in a row with nearly the same arguments, "
        "and gave the same result each time"
    )
    return Signal(detail, _latest(trail, count), kind=DriftKind.NEAR_LOOP, count=count)


@detector("tool", role=Role.SYMPTOM, in_trouble=True)
def tool_cycle(trail: Trail) -> Signal | None:
    """The same few calls in the same order, with the same results."""
    if trail.fruitless < 4 or not trail.last.repeated or trail.identical > 2:
        return None
    outcomes = [call.outcome for call in trail.calls]
    for period in range(2, _LONGEST_CYCLE + 1):
        again = max(period, 4)
        if outcomes[-again:] == outcomes[-again - period : -period] and all(outcomes[-again:]):
            names = ", ".join(map(_tool, _latest(trail, period)))
            return Signal(
                f"The same {period} calls ({names}) keep coming round with the same results",
                _latest(trail, again + period),
                kind=DriftKind.TOOL_CYCLE,
                count=trail.fruitless,
            )
    return None


@detector("tool", role=Role.SYMPTOM, in_trouble=True)
def error_streak(trail: Trail) -> Signal | None:
    count = trail.failures
    if count < _STREAK_NOTED:
        return None
    return Signal(
        f"{count} tool calls in a row failed",
        _latest(trail, count),
        kind=DriftKind.ERROR_STREAK,
        severity=Severity.WARNING if count >= _STREAK_WARNED else Severity.INFO,
        count=count,
    )


@detector("tool", role=Role.SYMPTOM)
def unknown_tool(trail: Trail) -> Signal | None:
    tools, name = trail.run.tools, trail.last.name
    if tools is None or name is None or name in tools:
        return None
    calls = [call for call in trail.calls if call.name is not None and call.name not in tools]
    detail = f"{_tool(trail.last)} was called, which is not one of the declared tools"
    # Counted by different calls: the same one again is on its way to being a loop.
    count = len({call.outcome or call.position for call in calls})
    return Signal(detail, calls, kind=DriftKind.UNKNOWN_TOOL, count=count)


@detector("tool", role=Role.SYMPTOM)
def malformed_call(trail: Trail) -> Signal | None:
    """One is a slip, which the error itself points out. Several are a warning."""
    if not trail.last.malformed:
        return None
    calls = [call for call in _latest(trail, trail.fruitless or 1) if call.malformed]
    count = len({call.outcome or call.position for call in calls})
    which = "A tool call" if len(calls) == 1 else f"{len(calls)} tool calls"
    return Signal(
        f"{which} could not be read as a tool's name with JSON arguments",
        calls,
        kind=DriftKind.MALFORMED_CALL,
        severity=Severity.WARNING if count >= _LOOP else Severity.INFO,
        count=count,
    )


def _latest(trail: Trail, count: int) -> list[Mark]:
    return list(trail.calls)[-count:]


def _tool(call: Mark) -> str:
    return shorten(call.name, 80) if call.name else "An unreadable tool"
