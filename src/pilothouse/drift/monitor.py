"""Watches the steps of one run as they happen."""

from collections.abc import Collection
from dataclasses import replace

from pilothouse.drift.step import Step
from pilothouse.model.drift import DriftKind, Finding, Severity

REPEATS = 3


class Monitor:
    """Finds a tool call that an agent repeats exactly, with the same result each time."""

    def __init__(self, goal: str | None = None, tools: Collection[str] | None = None) -> None:
        self._streaks: dict[str, tuple[object, int, Finding | None]] = {}

    def observe(self, step: Step) -> list[Finding]:
        """The findings that this step raises, adds to or clears."""
        if step.kind != "tool":
            return []
        key = None if step.input is None else (step.name, step.input, step.output, step.error)
        last, count, finding = self._streaks.get(step.agent, (None, 0, None))
        if key is None or key != last:
            self._streaks[step.agent] = (key, 1, None)
            return [replace(finding, cleared=True)] if finding else []
        count += 1
        if count >= REPEATS:
            result = "error" if step.error else "result"
            detail = f"{step.name} was called {count} times with the same arguments and {result}."
            kind = DriftKind.FAILING_LOOP if step.error else DriftKind.TOOL_LOOP
            first = Finding(kind=kind, severity=Severity.WARNING, detail=detail, agent=step.agent)
            finding = replace(finding or first, count=count, detail=detail)
        self._streaks[step.agent] = (key, count, finding)
        return [finding] if finding else []
