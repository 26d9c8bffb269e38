"""The tools through which an agent can report on its task. Using them is optional."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pilothouse.model.errors import UsageError
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import suggestion, to_json
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.waiting import Steps, block, wait


@dataclass(frozen=True, slots=True)
class ReportingTool:
    """Offer it to a model by `name`, `description` and `parameters` (a JSON Schema).

    Calling it never raises for bad arguments: the reply has `acknowledged`, and then `error` and
    `detail` for a refusal, or `idempotent` for a repeat.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]

    async def __call__(self, /, **arguments: object) -> dict[str, Any]:
        return await wait(self._report(arguments))

    def call_sync(self, /, **arguments: object) -> dict[str, Any]:
        return block(self._report(arguments))

    def _report(self, arguments: Mapping[str, object]) -> Steps[dict[str, Any]]:
        gate = current_gate()
        return gate.owner.report(gate.describe(SpanKind.OTHER, self.name, to_json(arguments)))


def _tool(name: str, description: str, /, *required: str, **fields: Any) -> ReportingTool:
    """A field is given by its schema or, for a string, by its description alone."""
    fields["task_id"] = "Leave this out to mean the task that you are working on."
    properties = {
        key: {"type": "string", "description": value} if isinstance(value, str) else value
        for key, value in fields.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return ReportingTool(name, description, schema)


LIFECYCLE_TOOLS = (
    _tool("report_task_started", "Say that you are starting, or going on with, a task."),
    _tool(
        "report_task_progress",
        "Say how far along a task is.",
        fraction={"type": "number", "description": "From 0 to 1."},
        detail="What you are doing now.",
    ),
    _tool(
        "report_task_completed",
        "Say that a task is done.",
        "summary",
        summary="What came of it, in a sentence or two.",
        artifacts={
            "type": "object",
            "description": "Where to find what you made, by name.",
            "additionalProperties": {"type": "string"},
        },
    ),
    _tool(
        "report_task_failed",
        "Say that you can't complete a task.",
        "reason",
        reason="What went wrong.",
        recoverable={
            "type": "boolean",
            "description": "False if no other approach can work. That stops the whole run.",
        },
    ),
    _tool(
        "report_task_blocked",
        "Say that a task can't go on until something else happens.",
        "blocker",
        blocker="What is in the way.",
        needed="What would clear it.",
    ),
    _tool(
        "report_new_work_discovered",
        "Add a task that the plan lacks. It starts after the current one.",
        "title",
        title="A short name for the work.",
        description="What must be done.",
        assignee="The agent that should do it.",
    ),
    _tool(
        "report_awaiting_approval",
        "Ask a person whether to go on, and wait. Go on only if the decision is 'approve'.",
        "prompt",
        prompt="What they are being asked to approve.",
    ),
)

SELF_REPORTING_TOOLS = (
    _tool(
        "report_plan_divergence",
        "Say that the plan no longer fits the work.",
        "note",
        note="How it differs.",
        suggested_action="What should change.",
    ),
    _tool(
        "declare_task_skipped",
        "Say that you are leaving a task undone, though it is needed.",
        "reason",
        reason="Why.",
    ),
    _tool(
        "declare_task_not_needed",
        "Say that the goal can be reached without a task.",
        "reason",
        reason="Why.",
    ),
)

BY_NAME = {tool.name: tool for tool in (*LIFECYCLE_TOOLS, *SELF_REPORTING_TOOLS)}


def reporting_tools(self_reporting: bool | Collection[str]) -> tuple[ReportingTool, ...]:
    """The seven lifecycle tools, and all, none or the named ones of the other three."""
    optional = {tool.name: tool for tool in SELF_REPORTING_TOOLS}
    if isinstance(self_reporting, bool):
        self_reporting = list(optional) if self_reporting else []
    elif isinstance(self_reporting, str):
        self_reporting = [self_reporting]
    for name in self_reporting:
        if name not in optional:
            raise UsageError(
                f"No self-reporting tool is named {name!r}.{suggestion(name, optional)}"
            )
    return (*LIFECYCLE_TOOLS, *(optional[name] for name in self_reporting))
