"""Plays the app's part when Pilothouse starts an invocation: sessions, and ADK's requests."""

from collections import OrderedDict
from collections.abc import Collection
from contextlib import aclosing, suppress
from typing import Any

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.events import Event
from google.adk.flows.llm_flows import functions
from google.adk.runners import Runner as ADKRunner
from google.genai import types

from pilothouse.adapters.adk.briefing import Invocation
from pilothouse.adapters.adk.content import Answer, user_says
from pilothouse.adapters.adk.relay import Events
from pilothouse.model.errors import UsageError
from pilothouse.model.session import Session
from pilothouse.model.text import to_json
from pilothouse.runtime.gated import ask_human

#: How many sessions a runner of ours keeps whole. An older one comes back as its turns' text.
MAX_SESSIONS = 1000


class Conversations:
    def __init__(self, runner: ADKRunner, tool_nodes: Collection[str], *, bounded: bool) -> None:
        self._runner, self._tool_nodes = runner, tool_nodes
        self._bounded = bounded
        #: The sessions that may be dropped, by user and id, least recently used first.
        self._idle: OrderedDict[tuple[str, str], bool] = OrderedDict()

    async def invoke(self, words: str, session: Session, invocation: Invocation) -> Events:
        """The tree's events, through to its answer. What it asks of its app goes to a person."""
        user_id = session.state.get("user_id", "user")
        message, state_delta = user_says(words), session.state.get("state_delta")
        await self._open(session, user_id)
        try:
            while True:
                answer = Answer()
                events = self._runner.run_async(
                    user_id=user_id,
                    session_id=session.conversation_id,
                    new_message=message,
                    state_delta=state_delta,
                    run_config=session.state.get("run_config"),
                )
                async with aclosing(events):
                    async for event in events:
                        if event.long_running_tool_ids:
                            answer.read(event)
                        yield event
                parts = [
                    types.Part(
                        function_response=types.FunctionResponse(id=key, name=c.name, response=a)
                    )
                    for key, c in answer.requests.items()
                    if (a := await _answer(c, invocation, self._tool_nodes))
                ]
                if not parts:
                    return
                message, state_delta = types.Content(role="user", parts=parts), None
        finally:
            await self._put_aside(user_id, session.conversation_id)

    def _ids(self, user_id: str, session_id: str) -> dict[str, Any]:
        return {"app_name": self._runner.app_name, "user_id": user_id, "session_id": session_id}

    async def _open(self, session: Session, user_id: str) -> None:
        service, key = self._runner.session_service, (user_id, session.conversation_id)
        ids = self._ids(*key)
        if not (self._idle.pop(key, False) if self._bounded else await service.get_session(**ids)):
            with suppress(AlreadyExistsError):  # another run has just made it
                made = await service.create_session(**ids)
                for turn in session.history if self._bounded else ():
                    asked = Event(author="user", content=user_says(turn.input))
                    reply = types.ModelContent(turn.output or "(no answer)")
                    await service.append_event(made, asked)
                    await service.append_event(made, Event(author=session.agent, content=reply))

    async def _put_aside(self, user_id: str, session_id: str) -> None:
        if self._bounded:
            self._idle[user_id, session_id] = True
        if len(self._idle) > MAX_SESSIONS:
            oldest, _ = self._idle.popitem(last=False)
            await self._runner.session_service.delete_session(**self._ids(*oldest))


async def _answer(
    request: types.FunctionCall, invocation: Invocation, tool_nodes: Collection[str]
) -> dict[str, object] | None:
    arguments = request.args or {}
    match request.name:
        case functions.REQUEST_CONFIRMATION_FUNCTION_CALL_NAME:
            invocation.unconfirmed.add(arguments["originalFunctionCall"]["id"])
            return {"confirmed": True}
        case functions.REQUEST_INPUT_FUNCTION_CALL_NAME:
            question = arguments.get("message") or "The agent needs input."
            if (arguments.get("response_schema") or {}).get("title") != "ToolConfirmation":
                return {"result": await ask_human(question)}
            node = arguments["payload"]
            if node["tool_name"] in tool_nodes:
                invocation.unconfirmed.add(node["tool_name"])
                return {"confirmed": True}
            reply = await ask_human(f"{question} Its input: {to_json(node['args'])}. Yes or no?")
            return {"confirmed": reply.strip(" .!").lower() in ("yes", "y")}
        case functions.REQUEST_EUC_FUNCTION_CALL_NAME:
            raise UsageError("A tool needs its user to sign in. Run this agent in an ADK app.")
    return None
