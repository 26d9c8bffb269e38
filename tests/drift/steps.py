"""Short ways to write steps, and to replay them."""

import json

from pilothouse.drift import Monitor, Step


def call(name="read", output="text", /, *, error=False, agent="a", **arguments):
    sent = json.dumps(arguments)
    return Step(agent=agent, kind="tool", name=name, input=sent, output=output, error=error)


def fail(name="read", output="denied", /, **arguments):
    return call(name, output, error=True, **arguments)


def say(text, agent="a", **fields):
    return Step(agent=agent, kind="llm", output=text, **fields)


def hand(agent, to):
    return Step(agent=agent, kind="handoff", name=to)


def user(text):
    return Step(agent="user", kind="user", output=text)


def work(count, start=0):
    return [call("read", f"contents {n}", path=f"{n}.txt") for n in range(start, start + count)]


def replay(steps, **options):
    monitor = Monitor(**options)
    return [finding for step in steps for finding in monitor.observe(step)]


def warnings(steps, **options):
    """The kind of each distinct warning, in order."""
    found = {f.id: f.kind for f in replay(steps, **options) if f.severity != "info"}
    return list(found.values())
