"""Detectors of work that is passed on and never done."""

from pilothouse.drift.detector import Role, Signal, detector
from pilothouse.drift.trail import Trail
from pilothouse.model.drift import DriftKind

_ROUNDS = 3
_LONG_CHAIN = 8


@detector(role=Role.SYMPTOM, whole_run=True, in_trouble=True)
def handoff_loop(trail: Trail) -> Signal | None:
    """The work keeps coming back to an agent that has already passed it on."""
    run = trail.run
    if run.chain < 2 * _ROUNDS - 1:
        return None
    if sum(handoff.agent == run.handoffs[-1].agent for handoff in run.handoffs) < _ROUNDS:
        return None
    *others, last = sorted({handoff.agent for handoff in run.handoffs})
    who = f"{', '.join(others)} and {last}" if others else f"{last} and itself"
    detail = f"The work was handed over {run.chain} times between {who}, with nothing new done"
    return Signal(detail, list(run.handoffs), kind=DriftKind.HANDOFF_LOOP, count=run.chain)


@detector(role=Role.SYMPTOM, whole_run=True, in_trouble=True)
def handoff_chain(trail: Trail) -> Signal | None:
    run = trail.run
    if run.chain < _LONG_CHAIN:
        return None
    detail = f"The work was passed along {run.chain} agents in a row, with nothing new done"
    return Signal(detail, list(run.handoffs), kind=DriftKind.HANDOFF_CHAIN, count=run.chain)
