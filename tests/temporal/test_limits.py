"""Runs that are larger than any one of Temporal's payloads or histories may be."""

import os

import pilothouse
from pilothouse import ParallelDAGExecutor
from pilothouse.workers.temporal import queues, volumes
from tests.support.runs import plan
from tests.support.temporal import Temporal, TemporalRig


async def histories(executor, outcome):
    """The workflows of a run, as Temporal describes them."""
    client, found = executor.cluster.client, []
    async for workflow in client.list_workflows():
        if outcome.session.run_id in workflow.id:
            described = await client.get_workflow_handle(workflow.id).describe()
            found.append(described.raw_info)
    return found


async def test_outputs_pass_the_payload_limit_and_the_run_passes_the_history_limit(temporal):
    """Temporal's own: 2 MB and 50 MB."""
    outputs = {task: os.urandom(9_000_000).hex() for task in "abc"}

    async def agent(task, session, tools):
        return outputs.get(task.id) or str(session.inputs(task) == {"a": outputs["a"]})

    rig = TemporalRig(temporal.address, agent, plan("a>check", "b", "c"))
    outcome = await rig.start()
    assert outcome.success, outcome.reason
    fetched = await rig.executor.outcome(outcome.session.id, outcome.session.run_id)
    assert fetched.session.completed_outputs == outputs | {"check": "True"}
    sizes = [info.history_size_bytes for info in await histories(rig.executor, outcome)]
    assert sum(sizes) > 50 * 2**20
    assert max(sizes) < 10 * 2**20


async def test_a_plan_has_more_tasks_and_calls_than_one_workflow_can(monkeypatch):
    """The server's limits and ours are cut down alike. `bench.temporal --long` has real ones."""
    monkeypatch.setattr(queues, "TASKS_PER_WORKFLOW", 9)
    monkeypatch.setattr(volumes, "VOLUME_SIGNALS", 10)
    limits = {
        "limit.historyCount.error": 150,
        "limit.numPendingActivities.error": 20,
        "history.maximumSignalsPerExecution": 20,
    }

    async def agent(task, session, tools):
        for number in range(25 if task.id == "t0" else 0):
            await pilothouse.tool(_echo)(number)

    tasks = plan(*(f"t{number}" for number in range(50)))
    with Temporal(**limits) as small:
        rig = TemporalRig(small.address, agent, tasks, executor=ParallelDAGExecutor())
        outcome = await rig.start()
        assert outcome.success, outcome.reason
        assert (outcome.session.invocations, outcome.session.usage.tool_calls) == (50, 25)
        assert sum(info.history_length for info in await histories(rig.executor, outcome)) > 150


async def _echo(value):
    return value
