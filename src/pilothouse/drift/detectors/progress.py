"""The two statistical detectors, whose limits a profile sets."""

from pilothouse.drift.detector import Role, Signal, detector
from pilothouse.drift.trail import Trail
from pilothouse.model.drift import DriftKind

#: With no profile, the most waste that an agent is allowed before it has done anything useful.
DEFAULT_LIMIT = 1.5


def waste(trail: Trail) -> float:
    """The agent's waste, where it could raise a warning; else 0."""
    # One call, made again and again, is for the loop detectors.
    one_call = trail.identical >= max(2, trail.fruitless)
    return trail.waste if trail.last.waste and not one_call else 0.0


def relative_waste(trail: Trail) -> float:
    """Waste against the useful work so far: a long run has earned more patience."""
    if trail.wasted_steps < 3:
        return 0.0
    return waste(trail) / _patience(trail)


def _patience(trail: Trail) -> float:
    return min(1 + trail.useful_steps / 3, 8)


@detector("tool", "llm", role=Role.SYMPTOM, in_trouble=True)
def no_progress(trail: Trail) -> Signal | None:
    """Too many recent steps brought nothing new, each in whatever way."""
    if not trail.wasted:
        return None
    profile = trail.run.profile
    if profile and profile.waste is not None:
        lasts, news = trail.waste > profile.waste, waste(trail) > profile.waste
    else:
        lasts = trail.waste / _patience(trail) > DEFAULT_LIMIT
        news = relative_waste(trail) > DEFAULT_LIMIT
    if not lasts:
        return None
    if not news:
        return Signal("", (), kind=DriftKind.NO_PROGRESS)
    marks = list(trail.wasted)
    ways = {
        "failed": sum(mark.failed for mark in marks),
        "found nothing": sum(mark.empty and not mark.repeated for mark in marks),
        "repeated an earlier call and result": sum(m.repeated and not m.failed for m in marks),
        "restated an earlier message": sum(mark.restated for mark in marks),
    }
    how = ", ".join(f"{count} {way}" for way, count in ways.items() if count)
    which = f"{len(marks)} recent steps" if len(marks) > 1 else "The last step"
    detail = f"{which} brought nothing new: {how}"
    return Signal(detail, marks, kind=DriftKind.NO_PROGRESS, count=trail.wasted_steps)


@detector("tool", "llm", whole_run=True)
def runaway_spend(trail: Trail) -> Signal | None:
    """The run has written more than this agent's good runs do. It needs a profile."""
    profile, spend = trail.run.profile, trail.run.spend
    if not (profile and profile.spend and profile.usual_spend and spend > profile.spend):
        return None
    detail = (
        f"This run has written {spend / profile.usual_spend:.1f} times as much "
        "as a typical successful run of this agent"
    )
    count = int(spend / profile.spend).bit_length()
    return Signal(detail, [trail.last], kind=DriftKind.RUNAWAY_SPEND, count=count)
