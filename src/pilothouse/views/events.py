"""Events as JSON."""

from typing import Any

from pilothouse.views.shape import Shape


class EventView(Shape):
    run_id: str
    sequence: int
    time_ms: float
    #: The payload's name, such as `task_started`.
    kind: str
    cause_id: str
    payload: dict[str, Any]
