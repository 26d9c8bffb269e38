"""What a detector is: a pure function from an agent's trail to a signal, or to nothing."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto

from pilothouse.drift.trail import Mark, Trail
from pilothouse.model.drift import DriftKind, Severity


@dataclass(frozen=True, slots=True)
class Signal:
    """A condition holds. The monitor makes one finding of it, for as long as it lasts."""

    #: A fact, with no full stop: the monitor adds the steps. The model may be shown it.
    detail: str
    #: The steps that show it, oldest first. Unless the latest step is among them, the signal is
    #: no news: it only keeps an open finding from clearing.
    evidence: Sequence[Mark]
    _: KW_ONLY
    kind: DriftKind = DriftKind.CUSTOM
    severity: Severity = Severity.WARNING
    #: The finding is given again each time that this grows.
    count: int = 1


type Check = Callable[[Trail], Signal | None]

AGENT_STEPS = ("tool", "llm", "handoff")


class Role(Enum):
    """How a detector shares a situation with the others, so that it gives one warning."""

    #: Reports whatever the others say.
    INDEPENDENT = auto()
    #: One of several signs of being stuck. Silent while another's warning about the agent stands.
    SYMPTOM = auto()
    #: A certain sign of being stuck, whose warning replaces theirs.
    PROOF = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Detector:
    check: Check
    #: The kinds of step after which it is asked.
    after: tuple[str, ...] = AGENT_STEPS
    role: Role = Role.INDEPENDENT
    #: Its finding is about the run, not about one agent.
    whole_run: bool = False
    #: It never has a signal unless `Trail.troubled`, so it need not be asked otherwise.
    in_trouble: bool = False


def detector(
    *after: str, role: Role = Role.INDEPENDENT, whole_run: bool = False, in_trouble: bool = False
) -> Callable[[Check], Detector]:
    """Makes a function a detector that is asked after steps of these kinds, or of any."""
    return lambda check: Detector(check, after or AGENT_STEPS, role, whole_run, in_trouble)
