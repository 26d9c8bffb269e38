"""LangGraph also raises exceptions to direct its own flow. Those are not failures."""

import asyncio

from pilothouse.runtime.gate import GatedCall


def end(call: GatedCall, error: BaseException | None) -> None:
    # By name, since LangChain can be installed without LangGraph.
    kinds = {cls.__name__ for cls in type(error).__mro__}
    if "ParentCommand" in kinds:  # a result, addressed to an enclosing graph
        error = None
    elif "GraphBubbleUp" in kinds:  # it will start again from its top, when the graph is resumed
        error = asyncio.CancelledError()
    call.end(error)
