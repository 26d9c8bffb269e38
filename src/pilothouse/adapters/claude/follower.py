"""Turns one client's hooks and messages into gate calls.

The CLI has no hook for a model call, but it waits for one of three just before each: a prompt,
a subagent's start, or the end of a batch of tools. Hooks overtake messages, so one that depends on
a message waits for it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    HookMatcher,
    Message,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TaskNotificationMessage,
    TaskStartedMessage,
    ToolResultBlock,
    UserMessage,
)

from pilothouse.adapters.claude.lane import Lane
from pilothouse.adapters.claude.transcript import Transcript
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import RunStopped, ToolRejected
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import Gate, ToolCall

Fields = dict[str, Any]

#: The MCP server that has the reporting tools.
REPORTING_SERVER = "pilothouse"
#: About the longest that the CLI's timers hold: a hook lasts as long as a pause or an approval.
_HOOK_SECONDS = 2_000_000
#: How long a hook waits for a message that was sent before it.
_MESSAGE_SECONDS = 2.0


class Follower:
    def __init__(self, gate: Gate) -> None:
        self.result: ResultMessage | None = None
        #: The CLI's id for the conversation, from the moment that it can be resumed.
        self.session_id = ""
        #: Set when a hook can't let the CLI go on. That hook never answers.
        self.halted: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        #: The gate within each tool call, by tool use id. A subagent may outlast its call.
        self.inside: dict[str, Gate] = {}
        self._tools: dict[str, ToolCall] = {}
        self.main = Lane(gate, "")
        #: By agent id, and also by the id of the tool use that started each.
        self._subagents: dict[str, Lane] = {}
        self._tasks: dict[str, TaskStartedMessage] = {}
        self._answered: set[str] = set()
        self._progress = asyncio.Event()

    def hooks(self) -> dict[str, HookMatcher]:
        handlers = {
            "UserPromptSubmit": self._prompt,
            "SubagentStart": self._subagent,
            "PreToolUse": self._tool,
            "PostToolBatch": self._batch,
        }
        return {event: self._matcher(event, handler) for event, handler in handlers.items()}

    async def read(self, message: Message) -> None:
        match message:
            case StreamEvent(event=event, parent_tool_use_id=None):
                await self._stream_event(event)
                return
            case AssistantMessage() if lane := self._lane(message.parent_tool_use_id):
                await lane.add(message)
            case UserMessage(list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        self._end_tool(block.tool_use_id, block.content, bool(block.is_error))
            case TaskStartedMessage():
                self._tasks[message.task_id] = message
            case TaskNotificationMessage() if lane := self._subagents.get(message.task_id):
                await self._end_subagent(lane, message)
            case SystemMessage("init", data):
                self.main.model = data.get("model") or self.main.model
                self.main.gate.owner.check_tools(data.get("tools", []))
            case ResultMessage():
                self.result = message
        self._progress.set()

    def end(self, error: BaseException | str | None) -> None:
        """End whatever is still open."""
        unfinished = error or asyncio.CancelledError()
        for call in self._tools.values():
            call.end(unfinished)
        for lane in [*self._subagents.values(), self.main]:
            lane.end(unfinished)

    def _matcher(self, event: str, handler: Callable[[Fields], Awaitable[Fields]]) -> HookMatcher:
        async def hook(fields: Any, tool_use_id: str | None, context: object) -> Any:
            try:
                output = await handler(fields)
            except (Exception, RunStopped) as error:
                if not self.halted.done():
                    self.halted.set_result(error)
                await asyncio.Event().wait()
            return {"hookSpecificOutput": {"hookEventName": event, **output}} if output else {}

        return HookMatcher(hooks=[hook], timeout=_HOOK_SECONDS, on_failure="block")

    async def _prompt(self, fields: Fields) -> Fields:
        self.main.hear(fields["prompt"])
        notes = await self.main.ask()
        self.session_id = fields["session_id"]
        return _context(notes)

    async def _subagent(self, fields: Fields) -> Fields:
        agent_id = fields["agent_id"]
        await self._until(lambda: agent_id in self._tasks)
        task = self._tasks.pop(agent_id, None)
        use_id, prompt = (task.tool_use_id or "", task.data.get("prompt")) if task else ("", None)
        gate = self.inside.get(use_id, self.main.gate)
        agent = await gate.agent(fields["agent_type"], input=prompt, kind="subagent").start()
        lane = Lane(agent.inside, self.main.model, agent)
        self._subagents[agent_id] = self._subagents[use_id] = lane
        lane.transcript = Transcript(fields["transcript_path"], agent_id)
        lane.hear(prompt)
        return _context(await lane.ask())

    async def _tool(self, fields: Fields) -> Fields:
        name, use_id = fields["tool_name"], fields["tool_use_id"]
        if name.startswith(f"mcp__{REPORTING_SERVER}__"):
            return {}
        lane = self._lane(fields.get("agent_id")) or self.main
        call = lane.gate.tool_call(name, fields["tool_input"], call_id=use_id)
        try:
            self._tools[use_id] = await call.start()
        except ToolRejected as error:
            return {"permissionDecision": "deny", "permissionDecisionReason": refusal(error)}
        self.inside[use_id] = call.inside
        # No decision, so an approval never allows what the agent's own permissions would not.
        return {"updatedInput": call.arguments} if call.info.approved else {}

    async def _batch(self, fields: Fields) -> Fields:
        uses = fields["tool_calls"]
        await self._until(lambda: all(use["tool_use_id"] in self._answered for use in uses))
        lane = self._lane(fields.get("agent_id")) or self.main
        await lane.settle()
        results = []
        for use in uses:
            use_id, content = use["tool_use_id"], use.get("tool_response")
            self._end_tool(use_id, content, failed=False)
            self._answered.discard(use_id)
            results.append({"type": "tool_result", "tool_use_id": use_id, "content": content})
        lane.hear(results)
        if any(use["tool_name"] == "StructuredOutput" for use in uses):
            return {}  # that was its answer
        return _context(await lane.ask())

    async def _stream_event(self, event: Fields) -> None:
        match event["type"]:
            case "message_start":
                reply = event["message"]
                await self.main.begin(reply["id"], reply["model"], reply.get("usage"))
            case "message_delta":
                self.main.update(event.get("usage"), event["delta"].get("stop_reason"))
            case "message_stop":
                self.main.end_call()

    def _end_tool(self, use_id: str, content: object, failed: bool) -> None:
        self._answered.add(use_id)
        if call := self._tools.pop(use_id, None):
            if isinstance(content, list) and all("text" in block for block in content):
                content = "\n".join(block["text"] for block in content)
            call.record(content)
            call.end((to_text(content) or "The tool failed.") if failed else None)

    async def _end_subagent(self, lane: Lane, message: TaskNotificationMessage) -> None:
        await lane.settle()
        if lane.agent:
            lane.agent.record(message.summary)
        endings = {"completed": None, "stopped": asyncio.CancelledError()}
        lane.end(endings.get(message.status, message.summary or "The subagent failed."))

    def _lane(self, key: str | None) -> Lane | None:
        return self._subagents.get(key) if key else self.main

    async def _until(self, condition: Callable[[], bool]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_MESSAGE_SECONDS):
                while not condition():
                    self._progress.clear()
                    await self._progress.wait()


def _context(notes: list[str]) -> Fields:
    return {"additionalContext": "\n\n".join(notes)} if notes else {}
