"""What one run of the SDK has added to its conversation, and where its notes belong in that.

The SDK holds a step's items only once all of its tools have returned, and gives none back from a
cancelled run. Its filters may remove any item, so a note is placed by what came after it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from agents import RunItem
from agents.run_internal.blocked_output import OUTPUT_GUARDRAIL_BLOCKED_TOOL_OUTPUT
from agents.run_internal.items import drop_orphan_function_calls, run_items_to_input_items
from agents.run_internal.run_steps import NextStepFinalOutput, SingleStepResult

from pilothouse.adapters.notes import as_messages, gist
from pilothouse.adapters.wording import INTERRUPTED


class Progress:
    def __init__(self) -> None:
        self._earlier: list[RunItem] = []
        #: The latest reply, and the results that its calls have had so far.
        self.step: list[RunItem] = []
        #: The step gave the run's answer, and an output guardrail may yet block that.
        self._unchecked = False
        #: Notes that were read, each with a count of the items made since, by their gist.
        self._notes: list[tuple[Sequence[str], Counter[str]]] = []

    def read(self, notes: Sequence[str]) -> None:
        """A model has read `notes`, after all that was made so far."""
        self.begin([])
        self._notes.append((notes, Counter()))

    def begin(self, items: Iterable[RunItem]) -> None:
        if self._notes:
            made = [*map(gist, run_items_to_input_items(self.step))]
            for _, since in self._notes:
                since.update(made)
        self._earlier += self.step
        self.step, self._unchecked = list(items), False

    def settle(self, result: SingleStepResult, *, guarded: bool) -> None:
        kept = result.session_step_items
        self.step = list(result.new_step_items if kept is None else kept)
        self._unchecked = guarded and isinstance(result.next_step, NextStepFinalOutput)

    def with_notes(self, items: list[Any]) -> list[Any]:
        """A copy of `items`, with each note before the first of them that was made after it."""
        self.begin([])
        noted = list(items)
        gists = [*map(gist, items)] if self._notes else []
        for notes, since in reversed(self._notes):
            place, unmet = len(items), since.copy()
            for index in reversed(range(len(items))):
                if unmet[gists[index]]:
                    unmet[gists[index]] -= 1
                    place = index
            noted[place:place] = as_messages(notes)
        return noted

    def last_step(self) -> list[Any]:
        """The latest step of a run that failed, with a result for each call.

        An answer is left out, since no guardrail has passed it. So is a result that is the answer.
        """
        items: list[Any] = run_items_to_input_items(self.step)
        while items and items[-1].get("type") == "message" and items[-1]["role"] == "assistant":
            items.pop()
            while items and items[-1].get("type") == "reasoning":
                items.pop()
        why = INTERRUPTED
        if self._unchecked:
            why = OUTPUT_GUARDRAIL_BLOCKED_TOOL_OUTPUT
            items = [item for item in items if item.get("type") != "function_call_output"]
        answered = {*map(_answers, items)}
        results = (_result(item, why) for item in items)
        items += [result for result in results if result and _answers(result) not in answered]
        return drop_orphan_function_calls(items)  # a computer's action can't be answered in words

    def cut_short(self) -> list[Any]:
        """All that a failed run made, as a history that a model can go on from."""
        last = self.last_step()
        made = run_items_to_input_items(self._earlier) + last
        self.step = []
        for _, since in self._notes:
            since.update(map(gist, last))
        return self.with_notes(made)


def _answers(item: dict[str, Any]) -> str | None:
    """The id of the call that this is the result of."""
    is_output = item.get("type", "").endswith("_output")
    return item.get("call_id" if is_output else "approval_request_id")


def _result(call: dict[str, Any], why: str) -> dict[str, Any] | None:
    output: dict[str, Any] = {"output": why}
    match kind := call.get("type"):
        case "mcp_approval_request":
            refused = {"approval_request_id": call["id"], "approve": False, "reason": why}
            return {"type": "mcp_approval_response", **refused}
        case "shell_call":
            outcome = {"type": "exit", "exit_code": 1}
            output = {"output": [{"stdout": "", "stderr": why, "outcome": outcome}]}
        case "apply_patch_call":
            output["status"] = "failed"
        case "function_call" | "custom_tool_call" | "local_shell_call":
            pass
        case _:
            return None
    if caller := call.get("caller"):
        output["caller"] = caller
    return {"type": f"{kind}_output", "call_id": call["call_id"], **output}
