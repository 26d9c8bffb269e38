"""The owner of calls that are made outside any run: they pass, unless they need a person."""

import logging
import threading
from typing import Any

from pilothouse.model.errors import NoAnswer, ToolRejected
from pilothouse.model.spans import SpanKind, SpanRecord
from pilothouse.runtime.holds import HOLDS
from pilothouse.runtime.owner import ADMITTED, Admission, Call, Result, Trace
from pilothouse.runtime.policy import Policy, matches
from pilothouse.runtime.waiting import Steps

logger = logging.getLogger("pilothouse")

_CARRY_OVER = (
    "A thread pool loses the run's context: carry it over with "
    "pool.submit(contextvars.copy_context().run, function, ...), or use asyncio.to_thread."
)


class Outside:
    trace: Trace | None = None
    has_rules = True

    def __init__(self) -> None:
        #: For each run or worker's task in this process: its first thread, and its rules.
        self.active: dict[str, tuple[int, Policy]] = {}
        #: Why a framework that has been imported could not be gated, by its package.
        self.ungated: dict[str, str] = {}
        self.kept: dict[object, Any] = {}
        self._warned = False

    def enter(self, key: str, policy: Policy) -> None:
        """Until `leave`, other threads and child processes are refused what this would hold."""
        self.active[key] = threading.get_ident(), policy
        if policy.rules:
            HOLDS.add(key, policy.rules)

    def leave(self, key: str) -> None:
        if (entered := self.active.pop(key, None)) and entered[1].rules:
            HOLDS.remove(key)

    def why_unenforceable(self) -> str:
        """Empty unless a framework in this process could slip past approvals and budgets."""
        why = " ".join(self.ungated.copy().values())
        return why and f"Approvals and budgets can't be enforced. {why}"

    def admit(self, call: Call) -> Steps[Admission]:
        yield from ()
        if call.kind is SpanKind.TOOL and not call.approved:
            if self._needs_approval(call):
                raise ToolRejected(
                    f"{call.name} needs approval, but was called outside a run, so there is nobody "
                    f"to ask. Call it under pilothouse.wrap or pilothouse.watch. {_CARRY_OVER}"
                )
            if any(matches(call.name, pattern) for pattern in HOLDS.inherited()):
                raise ToolRejected(
                    f"{call.name} may need approval in a parent process's run, which can't be "
                    "asked from here. Call the tool there, and hand over only the work inside it."
                )
        if self.active and not self._warned and not call.internal:
            self._warned = True
            message = "%s was called outside the active run, so it is not watched or limited. %s"
            logger.warning(message, call.name, _CARRY_OVER)
        return ADMITTED

    def _needs_approval(self, call: Call) -> bool:
        # In a worker thread, the call may well belong to a run whose policy would hold it.
        runs = list(self.active.values())
        homes = {threading.main_thread().ident, *(home for home, _ in runs)}
        in_worker = threading.get_ident() not in homes
        return call.approval or (in_worker and any(rules.wants_approval(call) for _, rules in runs))

    def settle(self, call: Call, result: Result) -> None:
        pass

    def guidance(self, call: Call) -> list[str]:
        return []

    def ask(self, call: Call) -> Steps[str]:
        raise NoAnswer(f"A question was asked outside a run, so nobody hears it. {_CARRY_OVER}")

    def report(self, call: Call) -> Steps[dict[str, Any]]:
        yield from ()
        return {"acknowledged": False, "error": "no_run", "detail": "No run is active here."}

    def check_tools(self, names: list[str]) -> None:
        pass

    def record(self, span: SpanRecord) -> None:
        pass


OUTSIDE = Outside()
