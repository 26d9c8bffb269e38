"""The owner of one run: its life from start to finish, and all that it holds meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pilothouse.model.codec import write_goals, write_plan
from pilothouse.model.control import ControlMessage, ControlState, Decision
from pilothouse.model.drift import Finding
from pilothouse.model.errors import JournalError, RunStopped, StopCause
from pilothouse.model.plan import TERMINAL, Goal, Plan
from pilothouse.model.session import Session
from pilothouse.model.text import clean
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime import clock
from pilothouse.runtime.gate import Gate, GatedCall, current_gate
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.owner import Call
from pilothouse.runtime.ownership.approvals import Approvals
from pilothouse.runtime.ownership.calls import Calls
from pilothouse.runtime.ownership.meter import Meter
from pilothouse.runtime.ownership.nested import Nested
from pilothouse.runtime.ownership.recorder import Recorder
from pilothouse.runtime.policy import Policy
from pilothouse.runtime.steering import controls
from pilothouse.runtime.steering.channel import ControlChannel, Report
from pilothouse.runtime.steering.guidance import Guidance
from pilothouse.runtime.steering.ladder import Ladder
from pilothouse.runtime.steering.steerer import Steerer
from pilothouse.runtime.waiting import promise
from pilothouse.sinks.base import InlineSink

if TYPE_CHECKING:
    from pilothouse.runtime.execution.attempt import Attempt
    from pilothouse.runtime.execution.driver import Driver

_INTERRUPTED = "Interrupted by its caller."


class Run:
    """Thread-safe, and in no need of an event loop. Its parts share `lock`."""

    def __init__(
        self,
        session: Session,
        sinks: Sequence[InlineSink],
        channels: Sequence[ControlChannel],
        policy: Policy,
        steerer: Steerer,
    ) -> None:
        self.session, self.policy, self._channels = session, policy, channels
        self.recorder = Recorder(session, sinks, self._journal_failed)
        self.lock = self.recorder.lock
        self.emit, self.publish = self.recorder.emit, self.recorder.publish
        self.approvals = Approvals(self)
        self.guidance = Guidance(self)
        self.meter = Meter(self)
        self.ladder = Ladder(self, steerer)
        self.calls = Calls(self)
        outer = current_gate()
        self.gate = Gate(Nested(self, outer) if outer.active else self.calls, session.agent)

        self.driver: Driver | None = None
        self.attempts: dict[int, Attempt] = {}
        #: Attempts that were stopped. What is left of them is refused at the gate.
        self.refused: dict[int, str] = {}
        #: Findings that the planner has yet to answer.
        self.revisions: deque[Finding] = deque()
        self.answering_steer = self.forked = self.resumed = False
        #: What the last invocation to return stopped to ask its own app, if it did.
        self.waiting_for = ""
        #: Whether `Runner.resume` could continue it, given a journal.
        self.resumable = False
        #: The divergences that agents have reported, so that a repeat is known.
        self.divergences: set[tuple[str, str]] = set()
        #: Receipts that are applied when the run has ended.
        self.cancels: list[Report] = []
        #: The finding that the ladder paused the run for.
        self.escalated: Finding | None = None
        #: Called once, from any thread, when the run is told to stop.
        self.on_stop: Callable[[], object] = lambda: None
        #: Each ends a call whose caller may have left it open, so that it is still charged.
        self.loose_ends: set[Callable[[], object]] = set()
        #: Closed when the run has ended.
        self.cleanup = ExitStack()
        self._root: GatedCall | None = None
        self._alarms: dict[object, clock.Alarm] = {}
        self._changed: Future[None] | None = None

    @property
    def id(self) -> str:
        return self.session.run_id

    @property
    def reachable(self) -> bool:
        """Whether there is anybody to ask."""
        return not (self.session.finished or all(channel.closed for channel in self._channels))

    @property
    def held(self) -> bool:
        """Whether nothing new may start."""
        return self.session.paused or self.meter.asking

    # Beginning and end

    def begin(self, started: pb.Event | None) -> None:
        """Start the run or, given None, continue the one that the session holds."""
        trace_id = self.session.trace_id
        with self.lock:
            for channel in self._channels:
                channel.attach(self)  # before anyone can know of the run, and send to it
            if started:
                started.run_started.trace_id = trace_id
                failure = self.recorder.claim_journals(self.cleanup)
                self.publish(started, "run_started")
                if failure:
                    self._journal_failed(failure)
            else:
                self.emit(run_resumed=pb.RunResumed(trace_id=trace_id))
                self.resumed = True
                self.unpause()
            OUTSIDE.enter(self.id, self.policy)
            _LIVE.add(self)
            self._root = self.gate.step("run", input=self.session.input).start_unchecked()
            self.gate = self._root.inside
            self.meter.start()
            self.ladder.start()
            self.check_gated()
            for channel in self._channels:
                channel.deliver_early([self])

    def set_goals(self, goals: list[Goal]) -> None:
        write_goals(goals, (event := pb.Event()).goal_derived)
        with self.lock:
            self.publish(event, "goal_derived")
            self.session.goals = goals  # with their predicates, which no event can hold

    def set_plan(self, plan: Plan) -> None:
        write_plan(plan, (event := pb.Event()).plan_submitted.plan)
        with self.lock:
            self.publish(event, "plan_submitted")

    def stop(self, cause: StopCause, reason: str, *, author: str = "", cause_id: str = "") -> None:
        """Tell all of the run's work to stop. The first cause stands."""
        with self.lock:
            if self.session.stop_cause or self.session.finished:
                return
            stop = pb.RunCancelling(author=author, reason=clean(reason), cause=cause)
            self.emit(cause_id, run_cancelling=stop)
            for attempt in list(self.attempts.values()):
                attempt.cancel()
            self.approvals.close_all(Decision.WITHDRAWN)
            self.wake()
            self.on_stop()

    def suspend(self, cause: StopCause, reason: str) -> None:
        """Stop the work, but leave the run open in its journal. With none, this does nothing."""
        with self.lock:
            over = self.session.stop_cause or self.session.finished
            if self.resumable and self.recorder.journals and not over:
                reason = f"{reason} It can be resumed from {self.recorder.journals[0].path}."
                self.pause(reason)
                self.recorder.suspended = True
                self.stop(cause, reason)

    def interrupt(self) -> None:
        """Its task was cancelled, as by Ctrl-C."""
        self.suspend(StopCause.CANCELLED, _INTERRUPTED)
        self.stop(StopCause.CANCELLED, _INTERRUPTED)

    def check_gated(self) -> None:
        """Stop a run whose limits a framework in this process could slip past."""
        if (self.policy.rules or self.policy.budget) and (why := OUTSIDE.why_unenforceable()):
            self.stop(StopCause.ERROR, why)

    def finish(
        self, output: str = "", failure: RunStopped | None = None, waiting_for: str = ""
    ) -> None:
        """Emit the last event. The run succeeds only if it was not stopped and has no `failure`."""
        if self.forked:
            return
        for end in self.loose_ends.copy():
            end()
        session = self.session
        with self.lock:
            if session.stop_cause:
                failure = RunStopped(session.stop_cause, session.reason)
            self.approvals.close_all(Decision.WITHDRAWN)
            for task in session.plan.tasks if failure else ():
                if task.status not in TERMINAL:
                    moved = pb.TaskMoved(task_id=task.id, reason="The run ended first.")
                    self.emit(task_cancelled=moved)
            self._close_root(output, failure)
            if failure is None:
                completed = (event := pb.Event()).run_completed
                completed.output, completed.waiting_for = clean(output), clean(waiting_for)
                self.publish(event, "run_completed")
            if not session.finished:
                cause = session.stop_cause or (failure.cause if failure else StopCause.ERROR)
                reason = f"{session.reason or clean(str(failure))} {self._unstopped()}".rstrip()
                self.emit(run_aborted=pb.RunAborted(reason=reason, cause=cause))
            self._release()

    def _unstopped(self) -> str:
        tools = sorted({call.tool for call in self.session.uncertain_calls.values()})
        return f"Not seen to end, and may yet take effect: {', '.join(tools)}." if tools else ""

    def _close_root(self, output: str, failure: RunStopped | None) -> None:
        if self._root:
            self._root.record(output or None)
            cancelled = failure is None or failure.cause is StopCause.CANCELLED
            self._root.end(failure if cancelled else str(failure))
        self.recorder.close_spans()

    def _release(self) -> None:
        self.guidance.expire()
        self.calls.resolve_pauses(ControlState.EXPIRED, "The run ended before it could pause.")
        for report in self.cancels:
            report(ControlState.APPLIED, self._unstopped())
        for alarm in self._alarms.values():
            alarm.cancel()
        self.on_stop = lambda: None  # or the agent's result would be freed only by the collector
        for channel in self._channels:
            channel.detach(self)
        OUTSIDE.leave(self.id)
        _LIVE.discard(self)
        self.wake()
        self.cleanup.close()

    def _journal_failed(self, error: JournalError) -> None:
        self.stop(StopCause.JOURNAL, str(error))

    def _disown(self) -> None:
        """In a forked child. The run goes on in the parent, so this copy must write nothing."""
        self.lock = self.recorder.lock = threading.RLock()
        self.session.finished, self.session.paused, self.meter.asking = True, False, False
        self.forked = True
        self.guidance.notes.clear()
        self.cleanup.pop_all()

    # Holding and going on

    def check(self, call: Call) -> None:
        """Raise `RunStopped` if the call's run or attempt has been stopped."""
        session = self.session
        if session.stop_cause:
            raise RunStopped(session.stop_cause, session.reason)
        if session.finished and session.budget and not self.forked:
            raise RunStopped(StopCause.BUDGET, "The run has ended, and its budget with it.")
        if call.attempt in self.refused:
            raise RunStopped(StopCause.CANCELLED, self.refused[call.attempt])

    def changed(self) -> Future[None]:
        """Done at the next `wake`."""
        self._changed = self._changed or promise()
        return self._changed

    def wake(self) -> None:
        """Let everything that is held look again."""
        changed, self._changed = self._changed, None
        if changed:
            changed.set_result(None)
        if self.driver:
            self.driver.wake()

    def pause(self, reason: str, author: str = "", cause_id: str = "") -> None:
        if not self.session.paused:
            self.emit(cause_id, run_paused=pb.RunPaused(author=author, reason=clean(reason)))

    def unpause(self, author: str = "", cause_id: str = "") -> None:
        if self.session.paused:
            self.escalated = None
            self.cancel_alarm("escalation")
            self.emit(cause_id, run_unpaused=pb.RunUnpaused(author=author))
            self.calls.resolve_pauses(ControlState.EXPIRED, "The run was resumed before it paused.")
            self.wake()

    def escalate(self, finding: Finding) -> None:
        """Pause for a person, and stop the run if none comes."""
        if self.session.paused:
            return
        self.escalated = finding
        self.pause(finding.detail, cause_id=finding.id)
        timeout = self.policy.pause_timeout
        reason = f"{finding.detail} The run was paused, and nobody came in {timeout:g} s."
        self._alarms["escalation"] = clock.after(
            timeout, lambda: self.stop(StopCause.DRIFT, reason, cause_id=finding.id)
        )

    def request_revision(self, finding: Finding) -> None:
        if self.driver:
            self.revisions.append(finding)
            self.driver.wake()

    # Deadlines

    def after_running(self, seconds: float, action: Callable[[], None]) -> None:
        """Call `action`, under the lock, once the run has worked this much longer.

        Time on hold for people doesn't count. `cancel_alarm(action)` calls it off.
        """
        due = self.recorder.elapsed() + seconds

        def ring() -> None:
            with self.lock:
                if action not in self._alarms or self.session.finished or self.session.stop_cause:
                    return
                left = due - self.recorder.elapsed()
                on_hold = self.session.on_hold or self.recorder.excused
                if on_hold or left > 0:
                    delay = max(left, 0.05 if on_hold else 0)
                    self._alarms[action] = clock.after(delay, ring)
                else:
                    del self._alarms[action]
                    action()

        self._alarms[action] = clock.after(seconds, ring)

    def cancel_alarm(self, key: object) -> None:
        if alarm := self._alarms.pop(key, None):
            alarm.cancel()

    # From its channels

    def control(self, message: ControlMessage, report: Report) -> None:
        with self.lock:
            controls.apply(self, message, report)

    def disconnected(self) -> None:
        with self.lock:
            if not self.reachable:
                self.approvals.close_all(Decision.UNAVAILABLE)
                if self.session.paused:
                    self.stop(
                        StopCause.CANCELLED, "Its control channel closed while it was paused."
                    )


_LIVE: set[Run] = set()


def _disown_all() -> None:
    while _LIVE:
        _LIVE.pop()._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
