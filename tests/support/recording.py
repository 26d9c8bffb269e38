"""A sink that keeps what a run records."""

from pilothouse.sinks.base import SpanSink


class Recording(SpanSink):
    def __init__(self):
        self.events = []
        self._spans = {}

    def write(self, event):
        self.events.append(event)

    def write_span(self, span):
        self._spans[span.span_id] = span

    def payloads(self, name):
        return [getattr(event, name) for event in self.events if event.HasField(name)]

    def spans(self, kind=None):
        """The latest record of each span, in start order."""
        return [span for span in list(self._spans.values()) if kind in (None, span.kind)]

    def agents_above(self, span):
        """The lanes of the agent spans that enclose this one, outermost first."""
        if not span.parent_id:
            return []
        parent = self._spans[span.parent_id]
        return self.agents_above(parent) + [parent.agent] * (parent.kind == "agent")
