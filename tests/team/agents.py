"""Agents for the tests to host. The words of a task say what to do, one command to a line."""

import asyncio
import os
import time
from pathlib import Path

import pilothouse


def until_exists(path):
    while not Path(path).exists():
        time.sleep(0.01)


@pilothouse.tool
def pay(log: str, gate: str = "") -> str:
    with Path(log).open("a") as file:
        file.write("paid\n")
    if gate:
        until_exists(gate)
    return "paid"


@pilothouse.tool
def delete_all(what: str) -> str:
    return f"deleted {what}"


def _obey(command, *words):
    match command:
        case "wait":
            until_exists(words[0])
        case "log":
            with Path(words[0]).open("a") as file:
                file.write(" ".join(words[1:]) + "\n")
        case "say":
            return " ".join(words)
        case "pay":
            return pay(*words)
        case "delete":
            return delete_all(*words)
        case "think":
            with pilothouse.model_call("gpt-4o", input="think") as call:
                call.record("thought", input_tokens=1000, output_tokens=100)
                return f"guidance {call.guidance}"
        case "ask":
            with pilothouse.agent(words[0]) as call:
                try:
                    answer = f"heard {pilothouse.ask_human_sync('Go on?')}"
                except pilothouse.NoAnswer:
                    answer = "refused"
                call.record(answer)
                return answer
        case "slow-once" if not Path(words[0]).exists():
            Path(words[0]).touch()
            until_exists(words[1])
            return "stale"
        case "raise":
            raise ValueError("no good")
        case "crash":
            os._exit(3)
    return ""


def clerk(task, session, tools):
    said = [_obey(*line.split()) for line in task.description.splitlines()]
    earlier = [turn.output for turn in session.history]
    if task.description.startswith("recall "):
        Path(task.description.split()[1]).write_text("\n".join(earlier))
    return " ".join(filter(None, [*earlier, *session.inputs(task).values(), *said]))


async def echo(prompt):
    await asyncio.sleep(0)
    if "Get it signed." in prompt:
        return pilothouse.InvocationResult(text="Asked.", waiting_for="a signature")
    return prompt


guarded = pilothouse.wrap(clerk, approve="delete_*", budget=pilothouse.Budget(model_calls=2))


def __getattr__(name):
    """`graph` is built only for the process that hosts it, since LangGraph is slow to import."""
    if name != "graph":
        raise AttributeError(name)
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import interrupt

    builder = StateGraph(MessagesState)
    builder.add_node("Reader", lambda s: {"messages": [("ai", f"read {s['messages'][-1].text}")]})
    builder.add_node("Search", lambda _: {"messages": [("ai", f"heard {interrupt('Go on?')}")]})
    builder.add_edge(START, "Reader").add_edge("Reader", "Search")
    return builder.compile(checkpointer=InMemorySaver())
