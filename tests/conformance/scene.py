"""One test's agents, model, controls and records, in whichever framework is under test."""

import asyncio

import pilothouse
from pilothouse import ControlChannel, ControlMessage
from tests.conformance.harness import Spec
from tests.support.recording import Recording
from tests.support.waiting import eventually


class Scene:
    """The `actor` has one tool, `act`. It is the lead or, if `nested`, a helper that it calls."""

    def __init__(self, harness, model, *, nested, style):
        self.harness, self.model, self.nested, self.style = harness, model, nested, style
        self.actor = "helper" if nested else "lead"
        self.tool = harness.tool_name("act")
        self.record, self.control = Recording(), ControlChannel()
        #: The argument of each call that the tool really got.
        self.effects = []
        #: Called inside the tool, with its argument. An async tool awaits what it gives.
        self.during_tool = lambda text: None
        self.agent = self.runner = None
        self._stream = False

    def act(self, text):
        return self.harness.use("act", text)

    def script(self, *lines):
        """The actor's replies. A lead with a helper calls it, and then says "All done."."""
        self.model.script(self.actor, *lines)
        if self.nested:
            self.model.script("lead", self.harness.delegate("helper", "Help me."), "All done.")

    def wrap(self, *, stream=False, tool=None, **options):
        spec = Spec(self.actor, tools=[tool or self._tool()])
        spec = Spec("lead", children=[spec]) if self.nested else spec
        self.agent, self._stream = self.harness.build(spec, stream=stream), stream
        self.runner = pilothouse.wrap(
            self.agent,
            planner=pilothouse.PassthroughPlanner(),
            sinks=[self.record],
            control=self.control,
            **options,
        )

    def run(self, text="Please get to work."):
        """A task that gives the outcome."""
        turn = self.harness.run(self.runner, text, session_id="talk", stream=self._stream)
        return asyncio.create_task(turn)

    def send(self, kind, **fields):
        return self.control.send_sync(ControlMessage(kind, **fields))

    async def requests(self, count=1):
        """The run's requests to a person, once there are that many."""
        await eventually(lambda: len(self.record.payloads("approval_requested")) >= count)
        return self.record.payloads("approval_requested")

    @property
    def asked(self):
        return self.model.asked(self.actor)

    @property
    def lanes(self):
        return [self.harness.lane(name) for name in ["lead", "helper"][: 1 + self.nested]]

    def _tool(self):
        def sync_tool(text: str) -> str:
            self.effects.append(text)
            self.during_tool(text)
            return f"did {text}"

        async def async_tool(text: str) -> str:
            self.effects.append(text)
            if asyncio.iscoroutine(pending := self.during_tool(text)):
                await pending
            return f"did {text}"

        tool = sync_tool if self.style == "sync" else async_tool
        tool.__name__ = tool.__qualname__ = "act"
        tool.__doc__ = "Do one thing."
        return tool


def only(*places):
    """For a test whose subject doesn't depend on the rest. A place is like "nested-sync"."""

    def mark(test):
        test.places = [tuple(place.split("-")) for place in places]
        return test

    return mark
