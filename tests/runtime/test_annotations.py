"""Annotations are evaluated only when read, so a user's may name what is not there at run time."""

from typing import TYPE_CHECKING

lazy from not_installed import Frame

import pilothouse

if TYPE_CHECKING:
    from decimal import Decimal


async def test_a_tool_and_an_agent_may_be_annotated_with_names_that_are_not_loaded():
    @pilothouse.tool
    def total(frame: Frame, tax: Decimal | None = None) -> Decimal:
        return sum(frame)

    def agent(prompt: Frame) -> Decimal:
        return total([1, 2])

    outcome = await pilothouse.run(agent, "Add.")
    assert (outcome.output, outcome.session.usage.tool_calls) == ("3", 1)
