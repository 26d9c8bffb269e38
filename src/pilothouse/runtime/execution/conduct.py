"""Takes one run from the user's words to its outcome: goals, a plan, the work, the verdict."""

import asyncio
import inspect
import logging
from collections.abc import Sequence

from pilothouse.model.errors import RunStopped, StopCause, describe
from pilothouse.model.plan import Goal, TaskStatus
from pilothouse.model.session import Session
from pilothouse.runtime.execution.attempt import GRACE_SECONDS, Job
from pilothouse.runtime.gate import install_gate
from pilothouse.runtime.protocols import ExecutionOutcome, Executor, GoalDeriver
from pilothouse.runtime.waiting import is_interrupt, resolve

logger = logging.getLogger("pilothouse")


async def conduct(
    job: Job, goals: Sequence[Goal] | GoalDeriver, executor: Executor
) -> ExecutionOutcome:
    """Work on a run that has begun, doing whatever its session lacks. It is finished on return."""
    run = job.run
    over: asyncio.Future[None] = job.loop.create_future()
    run.on_stop = lambda: job.loop.call_soon_threadsafe(resolve, over)
    work = None
    try:
        if not run.session.stop_cause:
            work = asyncio.Task(_work(job, goals, executor, over), loop=job.loop, eager_start=True)
            await over
    except BaseException:
        run.interrupt()
        raise
    finally:
        try:
            await _wind_down(job, work)
        finally:
            failure = work.result() if work and not run.session.stop_cause else None
            run.finish(_output(job), failure, run.waiting_for)
    return ExecutionOutcome.of(run.session, job.result.raw if job.result else None)


async def _work(
    job: Job, source: Sequence[Goal] | GoalDeriver, executor: Executor, over: asyncio.Future[None]
) -> RunStopped | None:
    """Gives the verdict, unless the run is stopped."""
    run, session = job.run, job.run.session
    install_gate(run.gate)
    cause = StopCause.PLANNING
    try:
        if not session.goals:
            goals = await source.derive(session) if hasattr(source, "derive") else list(source)
            run.set_goals(goals)
        if not session.plan.tasks:
            plan = await job.planner.generate(session, job.agent.available_agents)
            if plan is None or not plan.tasks:
                run.stop(cause, "The planner gave no tasks.")
                return None
            plan.validate()
            run.set_plan(plan)
        cause = StopCause.ERROR
        await executor.run(job)
        return await _verdict(session)
    except RunStopped as stop:
        run.stop(stop.cause, stop.reason)
    except BaseException as error:
        if is_interrupt(error):
            run.interrupt()
        logger.debug("Run %s broke off.", run.id, exc_info=True)
        run.stop(cause, describe(error))
        if not isinstance(error, Exception):
            raise
    finally:
        resolve(over)
    return None


async def _wind_down(job: Job, work: asyncio.Task[RunStopped | None] | None) -> None:
    """Wait until stopped work has really ended, or its grace is over."""
    if work and work.cancel():
        await asyncio.wait([work], timeout=GRACE_SECONDS)
    if job.run.attempts:
        job.run.stop(StopCause.ERROR, "The executor returned while tasks were still running.")
    while job.run.attempts:
        await asyncio.sleep(0.002)


async def _verdict(session: Session) -> RunStopped | None:
    """Why the run has not succeeded, if it has not."""
    if unmet := session.unmet():
        task = next((task for task in unmet if task.status is TaskStatus.FAILED), unmet[0])
        state = "failed" if task.status is TaskStatus.FAILED else f"is {task.status}"
        why = f": {reason}" if (reason := session.task_reasons.get(task.id)) else "."
        others = f" ({len(unmet) - 1} more not done)" if len(unmet) > 1 else ""
        return RunStopped(StopCause.TASK_FAILED, f"Task {task.id!r} {state}{why}{others}")
    for goal in session.goals:
        if not goal.success_predicate:
            continue
        try:
            met = goal.success_predicate(session)
            if await met if inspect.isawaitable(met) else met:
                continue
            why = "its success predicate is false."
        except Exception as error:
            why = f"its success predicate raised {describe(error)}"
        return RunStopped(StopCause.GOAL_UNMET, f"Goal {goal.id!r} is not met: {why}")
    return None


def _output(job: Job) -> str:
    """A self-directed agent's answer; otherwise that of each done task that none built on."""
    session = job.run.session
    if job.traits.self_directed and job.result:
        return job.result.text
    outputs, children = session.completed_outputs, session.graph.children
    last = (
        outputs[task.id]
        for task in session.plan.tasks
        if task.id in outputs and not any(child in outputs for child in children[task.id])
    )
    return "\n\n".join(filter(None, last))
