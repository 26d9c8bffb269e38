"""Asks a model for a JSON object, and sends a poor reply back with what is wrong with it."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from pilothouse.model.errors import PlanningError, UsageError, describe
from pilothouse.model.text import shorten, to_text
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.waiting import call_either

#: `call_llm(system_prompt, user_prompt, model)` gives the model's reply. Sync or async.
type CallLLM = Callable[[str, str, str], Awaitable[str] | str]

MAX_REPLY_CHARACTERS = 1_000_000
_MAX_FALSE_STARTS = 100
_OBJECT_START = re.compile(r'\{\s*"')


@dataclass(frozen=True, slots=True, kw_only=True)
class Asker:
    call_llm: CallLLM
    model: str
    #: The lane that its calls show in.
    lane: str
    attempts: int = 3
    #: Seconds for one call.
    timeout: float = 120

    def __post_init__(self) -> None:
        if self.attempts < 1:
            raise UsageError(f"attempts is {self.attempts}; it must be 1 or more.")

    async def ask[T](self, system: str, prompt: str, key: str, read: Callable[[Any], T]) -> T:
        """Give `read` the reply's object that has `key`. It raises `ValueError` to refuse one.

        Raises `PlanningError` if the call fails, or when the attempts are used up.
        """
        feedback = ""
        async with replace(current_gate(), internal=True).agent(self.lane):
            for _ in range(self.attempts):
                reply = await self._call(system, prompt + feedback)
                try:
                    return read(find_object(reply, key))
                except ValueError as error:
                    problem = error
                feedback = (
                    f"\n\nYour last reply was:\n{shorten(reply, 2000)}\n\n"
                    f"It could not be used. {problem}\nReply again, with only the JSON object."
                )
            raise PlanningError(f"No usable reply in {self.attempts} attempts. {problem}")

    async def _call(self, system: str, prompt: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        try:
            async with current_gate().model_call(self.model or "unnamed", input=messages) as call:
                pending = asyncio.ensure_future(
                    call_either(self.call_llm, system, prompt, self.model)
                )
                try:
                    reply = to_text(await asyncio.wait_for(asyncio.shield(pending), self.timeout))
                finally:
                    pending.cancel()  # not awaited: a thread that hangs must not hold the run
                call.record(reply)
                return reply
        except Exception as error:
            raise PlanningError(f"The model call failed with {describe(error)}") from error


def find_object(reply: str, key: str) -> dict[str, Any]:
    """The last whole JSON object with `key`, whatever prose or code fence surrounds it.

    Nothing is repaired, since a reply that was cut short can be made to parse but not to be right.
    """
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise ValueError(f"It is longer than {MAX_REPLY_CHARACTERS:,} characters.")
    reply = reply.rpartition("</think>")[2]
    decoder = json.JSONDecoder(strict=False)
    found: dict[str, Any] | None = None
    fault, position, false_starts = "", 0, 0
    while false_starts < _MAX_FALSE_STARTS and (start := _OBJECT_START.search(reply, position)):
        try:
            value, position = decoder.raw_decode(reply, start.start())
        except (ValueError, RecursionError) as error:
            fault = fault or f"Its JSON is malformed or cut short: {error}."
            position, false_starts = start.end(), false_starts + 1
        else:
            found = value if key in value else found
    if found is None:
        raise ValueError(fault or f'It has no JSON object with the key "{key}".')
    return found
