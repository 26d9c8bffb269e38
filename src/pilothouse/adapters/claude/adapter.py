"""Gives each task to a Claude client of its own, in the conversation of the run's session.

Background subagents are waited for. The CLI does not share MCP tools' schemas, so their arguments
are shown without the server's defaults.
"""

import asyncio
import copy
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    ClaudeSDKError,
    Message,
    ResultError,
    ResultMessage,
    StreamEvent,
)
from claude_agent_sdk._internal.query import Query

from pilothouse.adapters.claude.conversations import (
    Conversation,
    Conversations,
    mentions_for_a_model,
)
from pilothouse.adapters.claude.file_hooks import FileHooks
from pilothouse.adapters.claude.follower import Follower
from pilothouse.adapters.claude.options import (
    followed,
    require_hooks,
    with_instructions,
    with_reporting,
)
from pilothouse.adapters.claude.rewrites import with_rewrites_gated
from pilothouse.adapters.claude.stop_hooks import with_stops_gated
from pilothouse.adapters.seams import intercept, rely_on
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

logger = logging.getLogger("pilothouse")

type Listener = Callable[[Message], object]

_NOT_FOUND = "No conversation found with session ID: "
_LOST = (
    "Claude's CLI has no transcript of session %r: it was deleted or not saved. A new conversation "
    "is given the earlier turns' requests and answers, without their tool calls."
)
#: How long the CLI has to close its turn after an interrupt.
_INTERRUPT_SECONDS = 3.0

_follower: ContextVar[Follower | None] = ContextVar("claude_follower", default=None)


def adapt(agent: object) -> ClaudeAgentSDKAdapter | None:
    if isinstance(agent, ClaudeAgentOptions):
        agent = ClaudeSDKClient(agent)
    if isinstance(agent, ClaudeSDKClient):
        require_hooks(agent.options)
        return ClaudeAgentSDKAdapter(partial(_unconnected, agent))
    return ClaudeAgentSDKAdapter(agent) if callable(agent) else None


def _unconnected(client: ClaudeSDKClient) -> ClaudeSDKClient:
    """A copy, so that a subclass keeps its overrides and its own attributes."""
    ClaudeSDKClient.__init__(fresh := copy.copy(client), client.options, client._custom_transport)
    return fresh


class ClaudeAgentSDKAdapter:
    """`client_factory` gives a client that is not connected. It is called for each task.

    `system_prompt_template` may hold `{task}`, `{goals}` and `{plan}`. `model` replaces the
    client's. `name` is the main agent's lane. `run(on_message=)` is given each of the SDK's
    messages, and an outcome's `raw` is the `ResultMessage`. `trust_file_hooks` vouches that no hook
    in a settings file, plugin or skill rewrites a call that may need approval.
    """

    def __init__(
        self,
        client_factory: Callable[[], ClaudeSDKClient],
        system_prompt_template: str | None = None,
        model: str | None = None,
        *,
        name: str = "claude",
        trust_file_hooks: bool = False,
    ) -> None:
        rely_on(Query, "_send_control_request")
        intercept(Query, "_handle_sdk_mcp_request", _serve_within_call)
        self._factory, self._template, self._model = client_factory, system_prompt_template, model
        self._trusts_file_hooks = trust_file_hooks
        self.available_agents = [name]
        self.traits = AgentTraits(framework="claude", options=("on_message",))
        self._conversations = Conversations()
        self._in_use: list[str] = []

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        earlier = self._conversations.of(session)
        try:
            return await self._continue(earlier, task, session, tools)
        except ResultError as error:
            if not earlier.id or f"{_NOT_FOUND}{earlier.id}" not in str(error):
                raise
        logger.warning(_LOST, session.id)
        return await self._continue(Conversation(), task, session, tools)

    async def _continue(
        self, earlier: Conversation, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        made = self._factory()
        if not isinstance(getattr(made, "options", None), ClaudeAgentOptions) or made._query:
            raise UsageError(f"client_factory must give a new ClaudeSDKClient, not {made!r}.")
        require_hooks(made.options)
        client = copy.copy(made)
        options = self._options(client.options, earlier, task, session)
        follower = Follower(gate := current_gate(), options)
        if gate.owner.has_rules and not self._trusts_file_hooks:
            follower.file_hooks = FileHooks(client)
        gated = with_stops_gated(with_rewrites_gated(options, follower), follower)
        client.options = followed(gated, follower.hooks())
        if not session.plan.implicit:  # with no plan to report on, they would only cost tokens
            client.options = with_reporting(client.options, tools)
        _follower.set(follower)
        self._in_use.append(session.conversation_id)
        try:
            async with client:
                follower.main.model = await _model_of(client)
                _skim(client, follower, keep_pieces=options.include_partial_messages)
                await client.query(earlier.prompt(task, session))
                await _follow(client, follower, _listener(session, options))
        finally:
            self._in_use.remove(session.conversation_id)
            if follower.session_id:
                cut_short = follower.requested and not follower.result
                now = earlier.after(task, session, follower.session_id, cut_short=cut_short)
                self._conversations.remember(session, now)
        return _result(task, follower.result)

    def _options(
        self, given: ClaudeAgentOptions, earlier: Conversation, task: Task, session: Session
    ) -> ClaudeAgentOptions:
        options = replace(given, model=self._model or given.model)
        if mentions_for_a_model(task, session):
            options = replace(options, verbatim_prompts=True)
        if self._template:
            options = with_instructions(options, self._template, task, session)
        if earlier.id:
            options = replace(
                options,
                resume=earlier.id,
                # A task that starts just after must not find this one's words in the transcript.
                fork_session=session.conversation_id in self._in_use or len(session.plan.tasks) > 1,
                session_id=None,
                continue_conversation=False,
                resume_session_at=None,
                resume_drops_turn=None,
            )
        return options


async def _model_of(client: ClaudeSDKClient) -> str:
    """A cost budget needs the real name before the first call; the options may give an alias."""
    name = client.options.model or "default"
    models = (await client.get_server_info() or {}).get("models", ())
    return next((m.get("resolvedModel", name) for m in models if m["value"] == name), name)


def _skim(client: ClaudeSDKClient, follower: Follower, *, keep_pieces: bool) -> None:
    """See messages before the SDK does, as it drops their agent id and is slow to pass each piece.

    Of a streamed reply, the follower needs only the start and the end.
    """
    queue: Any = getattr(client._query, "_message_send", None)

    async def skim(message: dict[str, Any]) -> None:
        if (agent_id := message.get("agent_id")) and (use := message.get("parent_tool_use_id")):
            follower.agent_ids[use] = agent_id
        if keep_pieces or message.get("type") != "stream_event" or "index" not in message["event"]:
            await send(message)

    with suppress(AttributeError):  # Nothing is gated here.
        send, queue.send = queue.send, skim


def _listener(session: Session, options: ClaudeAgentOptions) -> Listener | None:
    """The caller's, which gets stream events only if its own options ask for them."""
    listener: Listener | None = session.state.get("on_message")
    if listener is None or options.include_partial_messages:
        return listener
    return lambda message: isinstance(message, StreamEvent) or listener(message)


async def _follow(client: ClaudeSDKClient, follower: Follower, on_message: Listener | None) -> None:
    async def read() -> None:
        async for message in client.receive_response():
            await follower.read(message)
            if on_message and inspect.isawaitable(handled := on_message(message)):
                await handled

    reading = asyncio.create_task(read())
    try:
        waits: list[asyncio.Future[Any]] = [reading, follower.halted]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if follower.halted.done():
            raise follower.halted.result()
        reading.result()
    except BaseException as error:
        reading.cancel()
        follower.admit_no_more()
        try:
            await _interrupt(client, follower)
        finally:
            follower.end(error)
        raise
    follower.end(None)


async def _interrupt(client: ClaudeSDKClient, follower: Follower) -> None:
    """The CLI then answers the tool calls that are open, so the conversation can go on."""
    with suppress(Exception):
        async with asyncio.timeout(_INTERRUPT_SECONDS):
            await client.interrupt()
            async for message in client.receive_messages():
                if isinstance(message, ResultMessage):
                    break
    await follower.read_last_usage()


def _result(task: Task, result: ResultMessage | None) -> InvocationResult:
    if result is None:
        raise ClaudeSDKError("Claude ended without a result.")
    error = "; ".join(result.errors or ()) or result.result or result.subtype
    answer = result.result if result.structured_output is None else result.structured_output
    return InvocationResult(
        task.id, to_text(answer), error=error if result.is_error else None, raw=result
    )


async def _serve_within_call(
    original: Callable[..., Awaitable[Any]], query: Query, server: str, message: dict[str, Any]
) -> Any:
    """An in-process tool's own gate calls belong inside the call that its hook let through."""
    follower = _follower.get()
    meta = (message.get("params") or {}).get("_meta") or {}
    gate = follower.inside.get(meta.get("claudecode/toolUseId", "")) if follower else None
    with (gate or current_gate()).installed():
        return await original(query, server, message)
