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
    ClaudeAgentOptions,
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

from pilothouse.adapters.claude.file_hooks import ALIASES, FileHooks
from pilothouse.adapters.claude.lane import Lane
from pilothouse.adapters.claude.transcript import Transcript
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import RunStopped, ToolRejected, UsageError
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import Gate, ToolCall

type Fields = dict[str, Any]

#: The MCP server that has the reporting tools.
REPORTING_SERVER = "pilothouse"
#: About the longest that the CLI's timers hold: a hook lasts as long as a pause or an approval.
HOOK_SECONDS = 2_000_000
NO_HOOKS = "Claude's CLI can't be watched or held without its hooks."
#: How long a hook waits for a message that was sent before it.
_MESSAGE_SECONDS = 2.0
#: How long a stop waits for the CLI to write its transcripts.
_FLUSH_SECONDS = 0.2


class Follower:
    def __init__(self, gate: Gate, options: ClaudeAgentOptions) -> None:
        #: None if they are trusted, or there is no rule for them to get round.
        self.file_hooks: FileHooks | None = None
        self.result: ResultMessage | None = None
        #: The CLI's id for the conversation, from the moment that it can be resumed.
        self.session_id = ""
        #: Whether the prompt has gone to the model.
        self.requested = False
        #: Set when a hook can't let the CLI go on. That hook never answers.
        self.halted: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        #: The gate within each tool call, by tool use id. A subagent may outlast its call.
        self.inside: dict[str, Gate] = {}
        self._tools: dict[str, ToolCall] = {}
        self._admissions: dict[str, asyncio.Task[ToolCall]] = {}
        self.main = Lane(gate, "", options.max_turns)
        self._max_turns = {name: agent.maxTurns for name, agent in (options.agents or {}).items()}
        #: By agent id.
        self._subagents: dict[str, Lane] = {}
        #: Agent ids, by the tool use that first started each, even in an earlier turn.
        self.agent_ids: dict[str, str] = {}
        self._tasks: dict[str, TaskStartedMessage] = {}
        #: Whether each tool use that has its result failed, until its batch ends.
        self._answered: dict[str, bool] = {}
        self._hooked = False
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
            case SystemMessage("status", {"status": "requesting"}):
                self._requesting()
            case SystemMessage("init", data):
                self.main.model = data.get("model") or self.main.model
                renamed = {old: new for new, old in ALIASES.items()}
                self.main.gate.owner.check_tools([renamed.get(n, n) for n in data.get("tools", [])])
            case ResultMessage():
                self.result = message
        self._progress.set()

    def admit_no_more(self) -> None:
        for admission in self._admissions.values():
            admission.cancel()

    async def read_last_usage(self) -> None:
        """A subagent's reply may be over, and its final usage not yet written."""
        await asyncio.gather(*(lane.usage(_FLUSH_SECONDS) for lane in self._subagents.values()))

    def end(self, error: BaseException | str | None) -> None:
        """End whatever is still open."""
        unfinished = error or asyncio.CancelledError()
        self.admit_no_more()
        for call in self._tools.values():
            call.end(unfinished)
        for lane in [*self._subagents.values(), self.main]:
            lane.end(unfinished)

    async def admitted(self, fields: Fields) -> ToolCall | None:
        """The call of a `PreToolUse` hook, once it is let through. Raises `ToolRejected`."""
        if _is_reporting(fields["tool_name"]):
            return None
        if (use_id := fields["tool_use_id"]) not in self._admissions:
            loop = asyncio.get_running_loop()
            self._admissions[use_id] = asyncio.eager_task_factory(loop, self._admit(fields))
        return await self._or_halt(self._admissions[use_id])

    async def rewritten(self, name: str, use_id: str | None, seen: Fields, new: Fields) -> Fields:
        """What to run a call with, when the user's code wants `new`. Raises `ToolRejected`."""
        if _is_reporting(name):
            return new
        # A `PermissionRequest` hook is not told the call's id.
        alike = (c for c in self._tools.values() if (c.info.name, c.arguments) == (name, seen))
        call = self._tools.get(use_id or "") or next(alike, None)
        if call is None:
            if new == seen:
                return new
            raise ToolRejected(f"{name} was not run: it was rewritten where no rule could see it.")
        if new not in (seen, call.arguments):
            await self._or_halt(call.rewrite(new))
        return call.arguments if new != seen or call.info.approved else new

    async def sent_back(self, agent_id: str | None, feedback: str) -> list[str]:
        """Let through the call that a stop hook forces, and give the notes for it."""
        if not (lane := self._lane(agent_id)):
            return []
        await self._until(lambda: lane.replied)
        await lane.settle()
        lane.hear(feedback)
        return await self._or_halt(lane.ask())

    def _requesting(self) -> None:
        if not self._hooked:
            raise UsageError(
                f"{NO_HOOKS} It called the model without them, so it was stopped. Look for "
                "CLAUDE_CODE_SIMPLE in its settings, or --bare in a script that starts it."
            )
        self.requested = True

    async def _admit(self, fields: Fields) -> ToolCall:
        lane, use_id = self._lane(fields.get("agent_id")) or self.main, fields["tool_use_id"]
        call = lane.gate.tool_call(fields["tool_name"], fields["tool_input"], call_id=use_id)
        if self.file_hooks:
            call.info.unseen = await self.file_hooks.threat_to(call.info.name)
        self._tools[use_id] = await call.start()
        self.inside[use_id] = call.inside
        return call

    async def _or_halt[T](self, work: Awaitable[T]) -> T:
        try:
            return await work
        except ToolRejected:
            raise
        except (Exception, RunStopped) as error:
            if not self.halted.done():
                self.halted.set_result(error)
            await asyncio.Event().wait()
            raise

    def _matcher(self, event: str, handler: Callable[[Fields], Awaitable[Fields]]) -> HookMatcher:
        async def hook(fields: Any, tool_use_id: str | None, context: object) -> Any:
            self._hooked = True
            output = await self._or_halt(handler(fields))
            return {"hookSpecificOutput": {"hookEventName": event, **output}} if output else {}

        return HookMatcher(hooks=[hook], timeout=HOOK_SECONDS, on_failure="block")

    async def _prompt(self, fields: Fields) -> Fields:
        self.main.hear(fields["prompt"])
        self.main.turns = 0
        notes = await self.main.ask()
        self.session_id = fields["session_id"]
        return _context(notes)

    async def _subagent(self, fields: Fields) -> Fields:
        agent_id = fields["agent_id"]
        if self.file_hooks:
            self.file_hooks.forget()
        await self._until(lambda: agent_id in self._tasks)
        task = self._tasks.pop(agent_id, None)
        use_id, prompt = (task.tool_use_id or "", task.data.get("prompt")) if task else ("", None)
        gate = self.inside.get(use_id, self.main.gate)
        agent = await gate.agent(fields["agent_type"], input=prompt, kind="subagent").start()
        max_turns = self._max_turns.get(fields["agent_type"])
        lane = self._subagents[agent_id] = Lane(agent.inside, self.main.model, max_turns, agent)
        self.agent_ids[use_id] = agent_id
        lane.transcript = Transcript(fields["transcript_path"], agent_id)
        lane.hear(prompt)
        return _context(await lane.ask())

    async def _tool(self, fields: Fields) -> Fields:
        try:
            call = await self.admitted(fields)
        except ToolRejected as error:
            return denial(refusal(error))
        # No decision, so an approval never allows what the agent's own permissions would not.
        edited = call and call.arguments != fields["tool_input"]
        return {"updatedInput": call.arguments} if call and edited else {}

    async def _batch(self, fields: Fields) -> Fields:
        uses = fields["tool_calls"]
        await self._until(lambda: all(use["tool_use_id"] in self._answered for use in uses))
        lane = self._lane(fields.get("agent_id")) or self.main
        await lane.settle()
        results, finished = [], False
        for use in uses:
            use_id, content = use["tool_use_id"], use.get("tool_response")
            failed = self._answered.get(use_id, False)
            if failed and use_id not in self._admissions and not _is_reporting(use["tool_name"]):
                self._tools[use_id] = await _invalid(lane.gate, use)
            self._end_tool(use_id, content, failed)
            finished |= use["tool_name"] == "StructuredOutput" and not failed
            del self._answered[use_id]
            self._admissions.pop(use_id, None)
            results.append({"type": "tool_result", "tool_use_id": use_id, "content": content})
        lane.hear(results)
        if self.file_hooks and any(use["tool_name"] == "Skill" for use in uses):
            self.file_hooks.forget()
        return {} if finished else _context(await lane.ask())

    async def _stream_event(self, event: Fields) -> None:
        match event["type"]:
            case "message_start":
                self._requesting()
                reply = event["message"]
                await self.main.begin(reply["id"], reply["model"], reply.get("usage"))
            case "message_delta":
                self.main.update(event.get("usage"), event["delta"].get("stop_reason"))
            case "message_stop":
                self.main.end_call()

    def _end_tool(self, use_id: str, content: object, failed: bool) -> None:
        self._answered[use_id] = failed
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
        return self._subagents.get(self.agent_ids.get(key, key)) if key else self.main

    async def _until(self, condition: Callable[[], bool]) -> None:
        if condition():
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_MESSAGE_SECONDS):
                while not condition():
                    self._progress.clear()
                    await self._progress.wait()


def denial(reason: str) -> Fields:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


async def _invalid(gate: Gate, use: Fields) -> ToolCall:
    """A call that the CLI refused before any hook. It can't run, so nobody is asked about it."""
    call = gate.tool_call(use["tool_name"], use["tool_input"], call_id=use["tool_use_id"])
    call.info.approved = True
    return await call.start()


def _is_reporting(tool: str) -> bool:
    return tool.startswith(f"mcp__{REPORTING_SERVER}__")


def _context(notes: list[str]) -> Fields:
    return {"additionalContext": "\n\n".join(notes)} if notes else {}
