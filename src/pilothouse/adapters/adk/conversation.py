"""Plays the app's part when Pilothouse starts an invocation: sessions, and ADK's requests."""

from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.input_validation_error import InputValidationError
from google.adk.events import Event
from google.adk.flows.llm_flows import functions
from google.adk.runners import Runner as ADKRunner
from google.genai import types

from pilothouse.adapters.adk.briefing import Invocation
from pilothouse.adapters.adk.content import Answer, user_says
from pilothouse.model.errors import UsageError
from pilothouse.model.session import Session
from pilothouse.model.text import to_json
from pilothouse.runtime.gated import ask_human

#: How many sessions a runner of ours keeps whole. An older one comes back as its turns' text.
MAX_SESSIONS = 1000
#: The user of the sessions that `adk web` makes.
_ADK_USER = "user"
#: With its id, the user of a session that has none. ADK shares state, files and memory by user.
_OWN_USER = "session-"


class Conversations:
    def __init__(self, runner: ADKRunner, tool_nodes: Collection[str], *, bounded: bool) -> None:
        self._runner, self._tool_nodes = runner, tool_nodes
        self._bounded = bounded
        #: The sessions that may be dropped, by user and id, least recently used first.
        self._idle: OrderedDict[tuple[str, str], bool] = OrderedDict()

    async def invoke(
        self, words: str, session: Session, invocation: Invocation, answer: Answer
    ) -> None:
        """Read the tree's events into `answer`. What it asks of a person goes to the operator."""
        user_id = session.state.get("user_id") or await self.user_of(session.conversation_id)
        message, state_delta = user_says(words), session.state.get("state_delta")
        await self._open(session, user_id)
        try:
            while True:
                events = self._runner.run_async(
                    user_id=user_id,
                    session_id=session.conversation_id,
                    new_message=message,
                    state_delta=state_delta,
                    run_config=session.state.get("run_config"),
                )
                await answer.read_all(events)
                parts = []
                for key, call in list(answer.requests.items()):
                    if reply := await _answer(call, invocation, self._tool_nodes):
                        del answer.requests[key]
                        response = types.FunctionResponse(id=key, name=call.name, response=reply)
                        parts.append(types.Part(function_response=response))
                if not parts:
                    return
                message, state_delta = types.Content(role="user", parts=parts), None
        finally:
            await self._put_aside(user_id, session.conversation_id)

    def _ids(self, user_id: str, session_id: str) -> dict[str, Any]:
        return {"app_name": self._runner.app_name, "user_id": user_id, "session_id": session_id}

    async def user_of(self, session_id: str) -> str:
        """With no user named, a session is its own, unless the caller's service says otherwise."""
        ids = self._ids(_ADK_USER, session_id)
        known = not self._bounded and await self._runner.session_service.get_session(**ids)
        return _ADK_USER if known else _OWN_USER + session_id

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
            await self._drop(*oldest)

    async def _drop(self, user_id: str, session_id: str) -> None:
        runner: Any = self._runner  # ours, so its services are those in memory
        ids = self._ids(user_id, session_id)
        await runner.session_service.delete_session(**ids)
        if user_id == _OWN_USER + session_id:
            # ADK has no call that forgets a user.
            runner.session_service.user_state.get(runner.app_name, {}).pop(user_id, None)
            runner.memory_service._session_events.pop((runner.app_name, user_id), None)
            with suppress(InputValidationError):  # nothing can be saved under such an id
                for name in await runner.artifact_service.list_artifact_keys(**ids):
                    await runner.artifact_service.delete_artifact(**ids, filename=name)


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
