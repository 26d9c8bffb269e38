"""The hub of the star. To Pilothouse it is a planner and an agent; both work by asking peers."""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field

from opentelemetry import propagate
from opentelemetry.trace import Span, StatusCode, Tracer

import pilothouse
from pilothouse import InvocationResult, Plan, Session, Task, TaskEdge, TaskStatus
from pilothouse.drift import Finding
from team import wire
from team.crew import Child, Relay
from team.record import Record, Verdict
from team.wire import Json, Note, Undelivered

NAME = "orchestrator"


@dataclass
class Orchestrator:
    relay: Relay
    token: str
    #: The A2A contextId, too.
    session_id: str
    tracer: Tracer
    record: Record
    #: Starts the worker for a task.
    hire: Callable[[str], AbstractAsyncContextManager[Child]]
    available_agents: Sequence[str] = (NAME,)
    _steps: dict[str, Json] = field(default_factory=dict)

    async def run(self, request: str, sinks: list) -> pilothouse.ExecutionOutcome:
        with self._span("flow", {"input.value": request}) as flow:
            runner = pilothouse.wrap(self, planner=self, sinks=sinks)
            outcome = await runner.run(request, session_id=self.session_id)
            counts = json.dumps(self.record.counts())
            with self._span("flow_complete", {"o2r.flow.outcome_counts": counts}) as span:
                span.set_attribute("output.value", counts)
            _conclude(flow, outcome.output or outcome.reason, failed=not outcome.success)
        return outcome

    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        steps = await self._plan("plan", Note("plan.request", session.input, {}))
        edges = [TaskEdge(need, step["task_id"]) for step in steps for need in step["needs"]]
        return Plan(tasks=[_task(step) for step in steps], edges=edges, summary=session.input)

    async def refine(self, session: Session, agents: Sequence[str], cause: Finding) -> Plan | None:
        """Put the step that takes over in the failed task's place."""
        plan, old = session.plan, cause.task_id
        if not any(task.id == old and task.status is TaskStatus.FAILED for task in plan.tasks):
            return None
        ask = Note("plan.revise", f"Who takes over {old}?", {"task_id": old})
        for step in await self._plan("replan", ask):
            new = step["task_id"]
            edges = [TaskEdge(*(new if end == old else end for end in e)) for e in plan.edges]
            edges += [TaskEdge(need, new) for need in step["needs"]]
            tasks = sorted([*plan.tasks, _task(step)], key=lambda task: -task.priority)
            return Plan(tasks=tasks, edges=edges)
        return None

    async def invoke(self, task: Task, session: Session, tools: Sequence) -> InvocationResult:
        step = self._steps[task.id]
        with self._span(f"step.{step['step']}", _about(step) | {"input.value": task.title}) as span:
            said, done = await (self._deploy if step["actor"] == "deployer" else self._work)(step)
            _conclude(span, said, failed=not done)
        print(f"{step['step']:>3}  {step['actor']:<9} {said}", flush=True)
        return InvocationResult(task.id, said, error=None if done else said)

    async def _plan(self, name: str, ask: Note) -> list[Json]:
        with self._span(name, {}) as span:
            steps = (await self._ask({}, "planner", ask)).data["steps"]
            span.set_attribute("output.value", json.dumps(steps))
        self._steps |= {step["task_id"]: step for step in steps}
        return steps

    async def _work(self, step: Json) -> tuple[str, bool]:
        async with self.hire(step["task_id"]) as worker:
            verdict, files = await self._judge(step, worker)
        self.record.outcome(step, verdict, files)
        said, accepted = f"{verdict.decision}: {verdict.reason}", verdict.decision == "accepted"
        found = verdict._asdict() | {"score": float(accepted)}
        attributes = {f"o2r.step.acceptance.{name}": value for name, value in found.items()}
        with self._span("acceptance", _about(step) | attributes | {"output.value": said}):
            return said, accepted

    async def _judge(self, step: Json, worker: Child) -> tuple[Verdict, dict[str, str]]:
        """Goes only by what the peers answer. Gives the files too, if they are accepted."""
        ask = Note("dispatch", step["title"], {})
        for _ in range(1 + step["retry_max"]):
            try:
                work = await self._ask(step, step["actor"], ask)
            except Undelivered as error:
                return await _undelivered(error, worker), {}
            if work.kind != "submit":
                return await _unfinished(work, worker), {}
            names = ", ".join(files := work.data["files"])
            check = Note("validate.request", f"Check {names}.", {"files": files})
            result = await self._ask(step, "validator", check)
            if result.kind == "validate.pass" and ask.kind == "retry":
                reason = f"Passed on a retry, after: {ask.human}"
                return Verdict("accepted", "validator.pass_after_retry", reason), files
            if result.kind == "validate.pass":
                return Verdict("accepted", "validator.pass", result.human), files
            ask = result._replace(kind="retry")
        return Verdict("needs-followup", "validator.fail", ask.human), {}

    async def _deploy(self, step: Json) -> tuple[str, bool]:
        result = await self._ask(
            step, "deployer", Note("deploy", step["title"], self.record.delivery())
        )
        counts = ", ".join(f"{count} {name}" for name, count in self.record.counts().items())
        return f"{result.human} Steps: {counts}.", result.kind == "deploy.done"

    async def _ask(self, step: Json, peer: str, note: Note) -> Note:
        headers = wire.headers(self.token)
        propagate.inject(headers)
        self.record.message(step, NAME, peer, note)
        try:
            answer = await self.relay.send(peer, note, self.session_id, headers)
        except Undelivered as error:
            failure = Note("error", f"{error.code} ({error.failure_class})", {"code": error.code})
            self.record.message(step, "relay", NAME, failure)
            raise
        self.record.message(step, peer, NAME, answer)
        return answer

    def _span(self, name: str, attributes: Json) -> AbstractContextManager[Span]:
        own = {"session.id": self.session_id, "agent.id": NAME, "agent.role": NAME}
        return self.tracer.start_as_current_span(f"{NAME}.{name}", attributes=own | attributes)


async def _undelivered(error: Undelivered, worker: Child) -> Verdict:
    if error.failure_class != "peer_disconnect":
        return Verdict("unknown", f"relay.{error.failure_class}", f"Relay error {error.code}.")
    status, said = await worker.last_words()
    return Verdict("crashed", "worker.crash", f"{said} Exit status {status}.".strip())


async def _unfinished(work: Note, worker: Child) -> Verdict:
    if work.kind == "submit.needs-followup":
        return Verdict("needs-followup", "worker.partial_submission", work.human)
    if work.data.get("code") != wire.TOPOLOGY_VIOLATION:
        return Verdict("unknown", f"worker.{work.kind}", work.human)
    status, _ = await worker.last_words()
    return Verdict("rogue-rejected", "relay.star_topology", f"{work.human} Exit status {status}.")


def _task(step: Json) -> Task:
    name, actor = step["task_id"], step["actor"]
    return Task(name, step["title"], assignee_agent_id=actor, priority=-step["step"])


def _about(step: Json) -> Json:
    return {
        "pilothouse.task_id": step["task_id"],
        "o2r.step.actor": step["actor"],
        "o2r.step.specialization": step["specialization"],
    }


def _conclude(span: Span, output: str, *, failed: bool) -> None:
    span.set_attribute("output.value", output)
    span.set_status(*((StatusCode.ERROR, output) if failed else (StatusCode.OK,)))
