"""What the agents' model says. This, and the planner's model, are all that is not real.

Each part is a generator: it yields the model's replies, and is sent the request for the next.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

from pilothouse import Task
from pilothouse.testing import ModelRequest, Reply, ToolUse

type Part = Generator[Reply, ModelRequest]

#: How an agent says that it can't do its task.
GIVING_UP = "I can't finish this"
NOTICE = "[Automatic notice"

REPORT = """\
Checkout has been about five times slower since 14:02 on Tuesday (p95 410 ms to 1,980 ms).

Cause: release 2.41 replaced one batched stock lookup with one lookup per cart item.
Fix: roll back 2.41, then restore the batch call."""


def use(thought: str, *calls: tuple[str, dict[str, Any]], seconds: float = 1.6) -> Reply:
    return Reply(reasoning=thought, tool_calls=[ToolUse(*call) for call in calls], seconds=seconds)


def say(text: str, seconds: float = 2.0) -> Reply:
    return Reply(text, seconds=seconds)


def triage(task: Task, steers: list[str]) -> Part:
    yield use("Start from what customers saw.", ("read_ticket", {"number": 4172}), seconds=1.0)
    yield say("37 customers saw checkout hang. Check latency, logs and Tuesday's release.", 1.2)


def metrics(task: Task, steers: list[str]) -> Part:
    yield use("Confirm the slowdown first.", ("query_latency", {"service": "checkout"}))
    yield use(
        "It jumped on Tuesday. Checkout calls two services, so check both.",
        ("query_latency", {"service": "payments"}),
        ("query_latency", {"service": "inventory"}),
        seconds=2.4,
    )
    yield say("Checkout p95 went from 410 ms to 1,980 ms. Payments is flat; inventory is not.", 3.0)


def logs(task: Task, steers: list[str]) -> Part:
    request = yield use("Find one slow order.", ("search_logs", {"query": "place_order slow"}))
    # Left alone, it would try this until the run is paused.
    while not any(note.startswith(NOTICE) for note in request.guidance):
        request = yield use(
            "I need that trace.", ("fetch_trace", {"trace_id": "7f3a"}), seconds=1.1
        )
    yield use(
        "The notice is right: the live store will never have it. Try the archive.",
        ("fetch_archived_trace", {"trace_id": "7f3a"}),
    )
    yield say("One order makes 42 stock lookups, one after another.")


def notes(task: Task, steers: list[str]) -> Part:
    yield use("See what shipped that day.", ("list_deploys", {"day": "Tue"}), seconds=2.2)
    yield use("2.41 went out five minutes before.", ("read_release_notes", {"release": "2.41"}))
    yield say(f"{GIVING_UP}: release 2.41 has no notes.", 1.4)


def diff(task: Task, steers: list[str]) -> Part:
    yield use("With no notes, read the change itself.", ("read_diff", {"release": "2.41"}))
    yield say("2.41 replaced the batched stock lookup with a loop of single lookups.", 2.6)


def report(task: Task, steers: list[str]) -> Part:
    yield use("Check the house style.", ("search_wiki", {"query": "incident reports"}))
    yield use("Draft done. Have it checked.", ("ask_reviewer", {"draft": REPORT}), seconds=4.5)
    yield say(_with_steers(REPORT, steers), 3.0)


def review(task: Task, steers: list[str]) -> Part:
    yield use("Is a rollback safe?", ("search_wiki", {"query": "rollback runbook"}), seconds=2.0)
    yield say("The figures match the metrics, and the rollback is safe. Send it.")


def send(task: Task, steers: list[str]) -> Part:
    mail = {"to": "engineering@example.com", "subject": "Why checkout is slow"}
    body = _with_steers(REPORT, steers)
    request = yield use("It is ready to go out.", ("send_report", mail | {"body": body}))
    result = request.messages[-1]["content"] if request.messages else ""
    yield say(f"{_with_steers(REPORT, steers)}\n\nSending: {result}", 1.2)


def follow_up(task: Task, steers: list[str]) -> Part:
    yield use("The operator asked for this.", ("search_wiki", {"query": task.description}))
    yield say(f"Looked into it: {task.description}")


def _with_steers(text: str, steers: list[str]) -> str:
    return "".join([text, *(f"\n\nAs the operator asked: {steer}" for steer in steers)])


PARTS: dict[str, Callable[[Task, list[str]], Part]] = {
    part.__name__: part for part in (triage, metrics, logs, notes, diff, report, review, send)
}


def actor(role: str, task: Task, steers: list[str]) -> Callable[[ModelRequest], Reply]:
    """Plays one part, adding to `steers` each that it hears and saying so in its reasoning."""
    part = PARTS.get(role, follow_up)(task, steers)
    started = False

    def reply(request: ModelRequest) -> Reply:
        nonlocal started
        heard = [note for note in request.guidance if not note.startswith(NOTICE)]
        steers.extend(note for note in heard if note not in steers)
        line = part.send(request) if started else next(part)
        started = True
        noted = "".join(f"The operator says: {note}\n" for note in heard)
        return replace(line, reasoning=noted + line.reasoning)

    return reply
