"""Sessions for the console to show: sent as OTLP, or run for real."""

import asyncio
import itertools
import random
import threading
from concurrent.futures import Future
from hashlib import md5

import pilothouse
from tests.support import traces

AGENTS = ["planner", "researcher", "analyst", "coder", "reviewer", "writer"]
TOOLS = ["search_web", "read_file", "run_tests", "query_db", "fetch_page"]


def send(server, spans):
    server.send_traces(traces.request(*spans))


def step(session, number, name, start, end, *, parent=0, kind="tool", agent="scout", **extra):
    """A span from `start` to `end`, in seconds from `origin`. `attrs` adds attributes."""
    origin = extra.pop("origin", traces.START)
    attrs = {"session.id": session, "pilothouse.kind": kind, "gen_ai.agent.name": agent}
    return traces.span(
        number,
        parent,
        attrs | extra.pop("attrs", {}),
        name=name,
        trace_id=md5(session.encode()).digest(),
        start_time_unix_nano=origin + int(start * 1e9),
        end_time_unix_nano=0 if end is None else origin + int(end * 1e9),
        **extra,
    )


def busy_team(session, origin=traces.START, rate=1000, first=1):
    """Spans without end, `rate` for each second: six agents at once, each in turns of ten."""
    chance = random.Random(first)
    numbers = itertools.count(first)
    turn = 10 * len(AGENTS) / rate
    for index in itertools.count():
        agent = AGENTS[index % len(AGENTS)]
        start = index / len(AGENTS) * turn
        end = start + turn * chance.uniform(0.6, 1)
        common = {"agent": agent, "origin": origin}
        parent = next(numbers)
        cuts = sorted([start, end, *(chance.uniform(start, end) for _ in range(8))])
        for at, (left, right) in enumerate(itertools.pairwise(cuts)):
            kind, name = ("tool", chance.choice(TOOLS)) if at % 2 else ("llm", "gpt-4o")
            usage = {
                "gen_ai.request.model": name,
                "gen_ai.usage.input_tokens": chance.randrange(4000),
                "gen_ai.usage.output_tokens": chance.randrange(400),
            }
            yield step(
                session, next(numbers), name, left, right, parent=parent, kind=kind,
                attrs=usage if kind == "llm" else {},
                error="Timed out" if chance.random() < 0.0003 else None, **common,
            )  # fmt: skip
        yield step(session, parent, agent, start, end, kind="agent", **common)


def send_many(server, spans, count):
    for sent in range(0, count, 2000):
        send(server, list(itertools.islice(spans, min(2000, count - sent))))


def start_run(server, agent, request, session, **options):
    """Run an agent in a thread of its own. Gives a future of its outcome."""
    outcome = Future()

    async def run():
        with pilothouse.Client(server_addr=server.addr) as client:
            runner = pilothouse.observe(pilothouse.wrap(agent, **options), client=client)
            try:
                return await runner.run(request, session_id=session)
            finally:
                await runner.close()

    def work():
        try:
            outcome.set_result(asyncio.run(run()))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome
