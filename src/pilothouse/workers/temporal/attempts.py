"""What a run's events say of attempts that were lost with their worker."""

from collections import Counter, defaultdict

from pilothouse.model.v1.events_pb2 import Event

#: The `cause_id` of a `task_requeued` whose attempt was lost. It uses up no retry.
LOST = "lost"
_ENDS = ("task_completed", "task_failed", "task_cancelled", "task_not_needed", "task_requeued")


class Attempts:
    """A fold, so that whoever takes the run over knows the same. All is by task id."""

    def __init__(self) -> None:
        #: The sequence number of the `task_started` of each attempt that has not ended.
        self.open: dict[str, int] = {}
        self.losses = Counter[str]()
        #: Calls of each tool that is not idempotent: in the open attempt, and in lost ones.
        self._calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._lost_calls: dict[str, Counter[str]] = {}

    def may_repeat(self, task_id: str, tool: str) -> bool:
        """Whatever its arguments, since a model seldom words the same effect the same way twice."""
        lost = self._lost_calls.get(task_id)
        return lost is not None and self._calls[task_id][tool] < lost[tool]

    def apply(self, event: Event) -> None:
        match kind := event.WhichOneof("payload"):
            case "task_started":
                self.open[event.task_started.task_id] = event.sequence
            case "tool_started" if not event.tool_started.idempotent:
                self._calls[event.tool_started.task_id][event.tool_started.tool] += 1
            case "tasks_rewound":
                for task_id in event.tasks_rewound.task_ids:
                    self._end(task_id)
                    self._lost_calls.pop(task_id, None)
            case "plan_revised":  # A task is pending while its worker is awaited after a takeover.
                for task_id in self.open.keys() & event.plan_revised.changed:
                    self._lose(task_id)
            case "task_requeued" if event.cause_id == LOST:
                self._lose(event.task_requeued.task_id)
            case _ if kind in _ENDS:
                self._end(getattr(event, kind).task_id)

    def _end(self, task_id: str) -> Counter[str]:
        self.open.pop(task_id, None)
        return self._calls.pop(task_id, Counter())

    def _lose(self, task_id: str) -> None:
        self.losses[task_id] += 1
        self._lost_calls[task_id] = self._lost_calls.get(task_id, Counter()) | self._end(task_id)
