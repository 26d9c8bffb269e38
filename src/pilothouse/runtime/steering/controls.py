"""What each control does to a run. All of it happens under the run's lock, on any thread."""

from typing import TYPE_CHECKING

from pilothouse.model.control import ControlKind, ControlMessage, ControlState
from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import StopCause
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.steering.channel import Report
from pilothouse.runtime.steering.guidance import Note

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

MAX_UNREAD_STEERS = 100


def apply(run: Run, message: ControlMessage, report: Report) -> None:
    session = run.session
    if session.finished or (session.stop_cause and message.kind is not ControlKind.CANCEL):
        report(ControlState.EXPIRED, "The run has already ended or been stopped.")
        return
    # An unsupported "approve" is about holding tools. A request that is open can be answered.
    kind = "" if message.kind is ControlKind.APPROVE else message.kind
    for feature in (kind, "interrupt" if message.interrupt else ""):
        if reason := session.unsupported.get(feature):
            report(ControlState.FAILED, reason)
            return
    match message.kind:
        case ControlKind.PAUSE:
            _pause(run, message, report)
        case ControlKind.RESUME:
            run.unpause(message.author, message.id)
            report(ControlState.APPLIED, "")
        case ControlKind.CANCEL:
            _cancel(run, message, report)
        case ControlKind.STEER:
            _steer(run, message, report)
        case ControlKind.REWIND_TO if run.driver:
            run.driver.rewind(message, report)
        case ControlKind.REWIND_TO:
            report(ControlState.FAILED, "The run is not working on a plan just now.")
        case ControlKind.APPROVE | ControlKind.REJECT:
            report(*run.approvals.answer(message))
        case ControlKind.DISMISS:
            _dismiss(run, message, report)


def _pause(run: Run, message: ControlMessage, report: Report) -> None:
    report(ControlState.DELIVERED, "Waiting for the call in flight to end.")
    held = run.held or run.session.on_hold
    run.pause(message.note, message.author, message.id)
    run.calls.pauses.append(report)
    run.calls.confirm_pauses(held=held)


def _cancel(run: Run, message: ControlMessage, report: Report) -> None:
    report(ControlState.DELIVERED, "Waiting for its work to stop.")
    run.cancels.append(report)
    reason = f"Cancelled by {message.author or 'an operator'}"
    reason += f": {message.note}" if message.note else "."
    run.stop(StopCause.CANCELLED, reason, author=message.author, cause_id=message.id)


def _steer(run: Run, message: ControlMessage, report: Report) -> None:
    if len(run.session.unread_steers) >= MAX_UNREAD_STEERS:
        report(ControlState.FAILED, f"{MAX_UNREAD_STEERS} earlier steers have not been read yet.")
        return
    whose = f"{message.agent}'s" if message.agent else "the"
    report(ControlState.DELIVERED, f"Waiting for {whose} next model call.")
    steer = pb.SteerReceived(
        note=message.note, author=message.author, agent=message.agent, interrupt=message.interrupt
    )
    run.emit(message.id, steer_received=steer)
    run.guidance.notes[message.id] = Note(message.note, message.agent, report=report)
    run.request_revision(
        Finding(
            id=message.id,
            kind=DriftKind.USER_STEER,
            severity=Severity.INFO,
            detail=message.note,
            agent=message.agent,
        )
    )
    for attempt in list(run.attempts.values()) if message.interrupt else ():
        if not message.agent or message.agent in attempt.agents.values():
            attempt.restart("Interrupted by a steer.", message.id)
    if run.escalated:  # the person that the ladder was waiting for has come
        run.unpause(message.author, message.id)


def _dismiss(run: Run, message: ControlMessage, report: Report) -> None:
    dismissed = pb.FindingDismissed(id=message.finding_id, author=message.author)
    run.emit(message.id, finding_dismissed=dismissed)
    run.ladder.withdraw_nudge(message.finding_id)
    if run.escalated and run.escalated.id == message.finding_id:
        run.unpause(message.author, message.id)
    report(ControlState.APPLIED, "")
