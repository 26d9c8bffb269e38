"""What Pilothouse raises. A run that merely fails raises nothing: its outcome says why."""

from collections.abc import Iterator
from enum import StrEnum

_MOST_DESCRIBED = 3


class PilothouseError(Exception):
    """The base of every error except `RunStopped`."""


class UsageError(PilothouseError, ValueError):
    """The program asked for something that can't be done as written."""


class InvalidPlan(UsageError):
    """A plan has a cycle, or an unknown, empty or repeated task id."""


class PlanningError(PilothouseError):
    """A model gave no usable goals or plan, even when told what was wrong."""


class MissingExtra(PilothouseError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f'In your Pilothouse checkout, run: pip install ".[{extra}]"'
        )


class JournalError(PilothouseError):
    """A journal can't be written, locked or read."""


# These two are `RuntimeError`s, which LangGraph does not retry, so a person is not asked again.


class ToolRejected(PilothouseError, RuntimeError):
    """The gate refused a tool call, so the tool did not run."""


class NoAnswer(PilothouseError, RuntimeError):
    """A question for a person was declined, expired, or had nobody to go to."""


class StopCause(StrEnum):
    """Why a run ended without success."""

    CANCELLED = "cancelled"
    BUDGET = "budget"
    DRIFT = "drift"
    TASK_FAILED = "task_failed"
    GOAL_UNMET = "goal_unmet"
    PLANNING = "planning"
    INVOCATION_LIMIT = "invocation_limit"
    JOURNAL = "journal"
    ERROR = "error"


class RunStopped(BaseException):
    """Raised at a gate call once the run, or this attempt at its task, has been stopped.

    Like `asyncio.CancelledError`, it is not an `Exception`, so broad handlers let it through.
    """

    def __init__(self, cause: StopCause, reason: str) -> None:
        super().__init__(cause, reason)
        self.cause = cause
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


def describe(error: BaseException) -> str:
    """An exception as one line: its type, and its message if it has one.

    A group, such as a `TaskGroup` raises, is told by the exceptions in it.
    """
    lines = list(dict.fromkeys(_lines(error)))
    rest = len(lines) - _MOST_DESCRIBED
    return "; ".join(lines[:_MOST_DESCRIBED]) + (f"; and {rest} more" if rest > 0 else "")


def _lines(error: BaseException) -> Iterator[str]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _lines(member)
    else:
        yield f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
