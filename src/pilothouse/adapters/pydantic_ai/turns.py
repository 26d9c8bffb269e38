"""One attempt at a turn: what it goes on from, and what it leaves for the next attempt or turn.

After an interrupting steer, a turn goes on from where it was stopped. To the caller and its usage
limits, the attempts are one run.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import AgentRun, AgentRunResult, RunUsage
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart

from pilothouse.adapters.pydantic_ai.messages import WHOLE, dump, load
from pilothouse.model.session import Session
from pilothouse.runtime.conversations import MAX_TURNS

#: Its key in a session's `state`.
_EARLIER = "pilothouse_earlier_attempts"


@dataclass(slots=True)
class _Earlier:
    usage: RunUsage
    run_ids: set[str]


class Turn:
    """`given` are the caller's options for `Agent.run`."""

    def __init__(self, session: Session, given: Mapping[str, Any]) -> None:
        self._session, self._given = session, given
        self._earlier: _Earlier | None = session.state.get(_EARLIER)
        self._so_far = load(session.transcript)
        self._whole = session.transcript.startswith(WHOLE)
        self._history = ([] if self._whole else self._before()) + self._so_far
        self.prompt = None if self._so_far else session.input

    @property
    def options(self) -> dict[str, Any]:
        """Those to use in place of the caller's."""
        given, history = self._given, self._history.copy()
        spent: dict[str, Any] = {"usage": self._earlier.usage} if self._earlier else {}
        options: dict[str, Any] = {"deferred_tool_results": None} if self._so_far else {}
        if conversation := given.get("conversation"):
            return options | {"conversation": replace(conversation, messages=history, **spent)}
        turns = self._session.history
        # The system prompt was in the first turn's messages, which may be gone.
        gone = len(turns) >= MAX_TURNS or (turns and not turns[0].transcript)
        if gone and given.get("message_history") is None:
            options["capabilities"] = [ReinjectSystemPrompt(), *(given.get("capabilities") or ())]
        return options | spent | {"message_history": history}

    def stopped(self, run: AgentRun[Any, Any]) -> None:
        run_ids = self._earlier.run_ids if self._earlier else set()
        self._session.state[_EARLIER] = _Earlier(run.usage, run_ids | {run.run_id})

    def keep(self, run: AgentRun[Any, Any]) -> None:
        whole, new = run.all_messages(), run.new_messages()
        if self._whole or len(whole) - len(new) < len(self._history):
            self._session.transcript = WHOLE + dump(whole)
        else:
            self._session.transcript = dump(self._so_far + new)

    def complete(self, result: AgentRunResult[Any]) -> None:
        """Count the earlier attempts' messages among the result's new ones."""
        if earlier := self._earlier:
            made = (i for i, m in enumerate(result.all_messages()) if m.run_id in earlier.run_ids)
            result._new_message_index = next(made, result._new_message_index)

    def _before(self) -> list[ModelMessage]:
        """The caller's history or, with none, the session's."""
        if conversation := self._given.get("conversation"):
            return list(conversation.messages)
        if (history := self._given.get("message_history")) is not None:
            return list(history)
        earlier: list[ModelMessage] = []
        for old in reversed(self._session.history):
            earlier[:0] = load(old.transcript)
            if old.success and not old.transcript:  # it came back from a journal, as its words
                asked = ModelRequest.user_text_prompt(old.input)
                earlier[:0] = asked, ModelResponse([TextPart(old.output)])
            if old.transcript.startswith(WHOLE):
                break
        return earlier
