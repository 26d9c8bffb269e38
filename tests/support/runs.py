"""Short ways to build plans and to control runs that are in this process."""

import asyncio
from itertools import pairwise

from pilothouse import (
    ControlChannel,
    ControlMessage,
    InMemorySink,
    Plan,
    StaticPlanner,
    Task,
    TaskEdge,
    wrap,
)
from pilothouse.sinks.base import SpanSink
from tests.support.waiting import eventually


def plan(*chains, **tasks):
    """`plan("a>b>c", "a>d", b={"retries": 1})`"""
    paths = [chain.split(">") for chain in chains]
    ids = dict.fromkeys(task_id for path in paths for task_id in path)
    return Plan(
        tasks=[Task(task_id, task_id, **tasks.get(task_id, {})) for task_id in ids],
        edges=[TaskEdge(*pair) for path in paths for pair in pairwise(path)],
    )


def statuses(outcome):
    return {task.id: task.status.value for task in outcome.session.plan.tasks}


class Recording(InMemorySink, SpanSink):
    def __init__(self):
        super().__init__()
        self.spans = {}

    def write_span(self, span):
        self.spans[span.span_id] = span

    def of(self, kind):
        return [getattr(event, kind) for event in self.events if event.HasField(kind)]

    @property
    def kinds(self):
        return [event.WhichOneof("payload") for event in self.events]


class Rig(Recording):
    """A runner with a control channel, and all that it recorded."""

    def __init__(self, agent, tasks=None, *, attended=True, sinks=(), **options):
        super().__init__()
        self.channel = ControlChannel()
        if tasks:
            options["planner"] = StaticPlanner(tasks)
        control = self.channel if attended else None
        self.runner = wrap(agent, sinks=[self, *sinks], control=control, **options)

    def start(self, text="go", **options):
        return asyncio.create_task(self.runner.run(text, **options))

    def send(self, kind, **fields):
        return self.channel.send_sync(ControlMessage(kind, **fields))

    async def seen(self, kind, count=1):
        """Wait for that many events of a kind, and give the last of them."""
        await eventually(lambda: len(self.of(kind)) >= count)
        return self.of(kind)[count - 1]

    async def answer(self, kind, count=1, **fields):
        request = await self.seen("approval_requested", count)
        return self.send(kind, approval_id=request.id, **fields)
