"""A process of agents: `python -m bench.soak.agent NAME SERVER MODEL FRAMEWORK...`.

It runs until its standard input closes. Each line that it prints is a fact for the books, so a
gated tool's effect is the line itself.
"""

import asyncio
import itertools
import sys
from importlib import import_module

import pilothouse
from tests.conformance.harness import Spec

RUNS_AT_ONCE = 6


def say(*words: object) -> None:
    print(*words, flush=True)


async def look_up(text: str) -> str:
    """Give one entry."""
    return f"Entry {text}."


async def pay(text: str) -> str:
    """Pay a ticket."""
    say("paid", text)
    return "Paid."


def build(framework: str, server: str, model: str) -> pilothouse.Runner:
    harness = import_module(f"tests.conformance.harnesses.{framework}").Harness(model, None)
    # LangGraph's own checkpointer would keep every conversation in memory.
    options = {"top": False} if framework == "langgraph" else {}
    agent = harness.build(Spec(f"{framework}_clerk", tools=[look_up, pay]), **options)
    runner = pilothouse.wrap(agent, planner=pilothouse.PassthroughPlanner(), approve=["pay"])
    return pilothouse.observe(runner, server_addr=server)


async def main(name: str, server: str, model: str, *frameworks: str) -> None:
    runners = [build(framework, server, model) for framework in frameworks]
    closed = asyncio.create_task(asyncio.to_thread(sys.stdin.read))
    numbers = itertools.count()

    async def work() -> None:
        while not closed.done():
            ticket = f"ticket-{name}-{(number := next(numbers))}"
            outcome = await runners[number % len(runners)].run(f"Pay {ticket}.", session_id=ticket)
            say("ended", ticket, outcome.cause or "success")

    say("ready")
    await asyncio.gather(*(work() for _ in range(RUNS_AT_ONCE)))
    for runner in runners:
        await runner.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
