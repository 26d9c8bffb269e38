"""What the orchestrator saw and decided, as the delivery report gives it."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from team.wire import Json, Note


class Verdict(NamedTuple):
    #: accepted, needs-followup, crashed, rogue-rejected or unknown.
    decision: str
    criterion: str
    reason: str


class Record:
    """It holds the only clock, and no id, port or path: frozen, every run gives the same bytes."""

    def __init__(self, frozen: datetime | None) -> None:
        self._frozen = frozen
        self._started_at = self._now()
        self._outcomes: list[Json] = []
        self._trace: list[Json] = []
        #: The accepted work, by file name.
        self.files: dict[str, str] = {}

    def message(self, step: Json, sender: str, target: str, note: Note) -> None:
        data = {name: list(v) if name == "files" else v for name, v in note.data.items()}
        said = {"sender": sender, "target": target, "kind": note.kind, "human": note.human}
        about = {"step": step.get("step"), "task_id": step.get("task_id")}
        self._trace.append({"time": self._now(), **about, **said, "data": data})

    def outcome(self, step: Json, verdict: Verdict, files: dict[str, str]) -> None:
        self.files |= files
        self._outcomes.append(
            {name: step[name] for name in ("step", "actor", "specialization", "title")}
            | {"outcome": verdict.decision, "criterion": verdict.criterion}
            | {"notes": verdict.reason, "files": list(files)}
        )

    def counts(self) -> dict[str, int]:
        return dict(Counter(each["outcome"] for each in self._outcomes))

    def delivery(self) -> Json:
        times = {"started_at": self._started_at, "finished_at": self._now()}
        return times | {"outcomes": self._outcomes, "trace": [*self._trace], "files": self.files}

    def _now(self) -> str:
        return f"{(self._frozen or datetime.now(UTC)).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
