"""Connecting, routing, and what is said when something is missing."""

import asyncio
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, PayloadCodec

import pilothouse
from pilothouse import JournalError, StopCause, TemporalExecutor, UsageError, wrap
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.owner import Call
from pilothouse.runtime.policy import Policy
from pilothouse.workers.temporal.charter import Charter
from tests.support import command
from tests.support.runs import Rig, plan, statuses
from tests.support.temporal import ROOT, TemporalRig, in_thread, working
from tests.support.tls_proxy import tls_proxy
from tests.support.waiting import free_port


async def echo(task, session, tools):
    return task.id


def test_the_code_in_the_docs_runs_and_looks_as_it_does_in_one_process(temporal, server, tmp_path):
    page = (ROOT / "docs/temporal.md").read_text()
    team, fetch = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    team = team.replace("localhost:7233", temporal.address).replace("127.0.0.1:7531", server.addr)
    (tmp_path / "team.py").write_text(team)
    (tmp_path / "local.py").write_text(
        re.sub(r"TemporalExecutor\(.*?\)", "ParallelDAGExecutor()", team).replace(
            "brief-1", "local"
        )
    )
    (tmp_path / "fetch.py").write_text(fetch)
    with temporal.worker("team:runner", "--group", "editor", cwd=tmp_path) as worker:
        worker.wait_for("On call")
        printed = [
            subprocess.run([sys.executable, name], cwd=tmp_path, capture_output=True, check=True)
            for name in ("team.py", "fetch.py", "local.py")
        ]
        assert worker.output.strip() == f"On call at {temporal.address} for: writer, editor."
    assert [(done.stdout, done.stderr) for done in printed] == [(printed[2].stdout, b"")] * 3

    def look(session_id):
        server.wait_for_session(session_id, status="completed")
        spans = [(s["name"], s["kind"], s["agent"], s["status"]) for s in server.spans(session_id)]
        return spans, [event["kind"] for event in server.events(session_id)]

    assert look("brief-1") == look("local")


async def test_each_task_goes_to_its_assignees_queue_and_one_with_no_worker_says_so(
    temporal, caplog
):
    async def translator(prompt):
        return "translated"

    assigned = {"b": {"assignee_agent_id": "fr/ü 1"}, "c": {"assignee_agent_id": "nobody"}}
    executor = TemporalExecutor(temporal.address, lost_after=4, worker_timeout=2)
    rig = Rig(echo, plan("a>b>c>d", **assigned), executor=executor)
    async with working(temporal.address, echo), working(temporal.address, translator, "fr/ü 1"):
        outcome = await in_thread(rig.runner.run("go"))
    assert outcome.session.completed_outputs == {"a": "a", "b": "translated"}
    assert (statuses(outcome)["c"], statuses(outcome)["d"]) == ("failed", "cancelled")
    advice = f"--temporal {temporal.address} --group nobody"
    assert advice in outcome.reason
    assert advice in caplog.text


async def test_an_agent_that_routes_its_own_work_is_invoked_once_with_the_users_words(temporal):
    def shout(state):
        return {"messages": [("ai", state["messages"][-1].text.upper())]}

    graphs = pytest.importorskip("langgraph.graph")
    graph = graphs.StateGraph(graphs.MessagesState).add_node(shout).set_entry_point("shout")
    planner = pilothouse.LLMPlanner(lambda *prompts: '{"tasks": [{"id": "a"}, {"id": "b"}]}')
    rig = TemporalRig(temporal.address, graph.compile(), planner=planner)
    outcome = await rig.start("hello")
    assert (outcome.output, outcome.session.invocations) == ("HELLO", 1)
    assert "shout" in {span.agent for span in rig.spans.values()}
    assert "can't be sent to a worker: config" in (await rig.start(config={})).reason


async def test_terminating_the_workflow_cancels_the_run(temporal):
    rig = TemporalRig(temporal.address, lambda _: asyncio.sleep(60), temporal={"lost_after": 4})
    running = rig.start(session_id="s")
    await rig.seen("task_started")
    plan_id = f"pilothouse/s/{rig.events[0].run_id}"
    await rig.executor.cluster.client.get_workflow_handle(plan_id).terminate()
    outcome = await running
    assert (outcome.cause, "ended in Temporal" in outcome.reason) == (StopCause.CANCELLED, True)


async def test_temporal_out_of_reach_is_said_before_any_planning():
    address = f"127.0.0.1:{free_port()}"
    rig = Rig(echo, executor=TemporalExecutor(address))
    outcome = await rig.start()
    assert f"Can't reach Temporal at {address}: nothing listens there" in outcome.reason
    assert not rig.of("goal_derived")
    said = command.pilothouse("worker", "textwrap:dedent", "--temporal", address, status=1)
    assert f"Can't reach Temporal at {address}" in " ".join(said.stderr.split())


async def test_what_temporal_does_not_have_is_named(temporal):
    executor = TemporalExecutor(temporal.address, namespace="typo")
    assert "typo is not found" in (await pilothouse.run(echo, "go", executor=executor)).reason
    with pytest.raises(JournalError, match=r"no run 'r' of session .it's"):
        await TemporalExecutor(temporal.address).outcome("it's", "r")


def test_a_missing_extra_or_a_wrong_option_is_named(monkeypatch):
    with pytest.raises(UsageError, match=r"'api_kye'. Did you mean 'api_key'"):
        TemporalExecutor(api_kye="x")
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(ImportError, match=r"\.\[temporal\]"):
        TemporalExecutor()


class Flip(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def test_a_codec_covers_all_that_temporal_holds(temporal):
    converter = replace(DataConverter.default, payload_codec=Flip())
    executor = TemporalExecutor(temporal.address, namespace="encoded", data_converter=converter)
    async with working(executor.cluster, str.upper):
        outcome = await in_thread(wrap(str.upper, executor=executor).run("a secret"))
    assert outcome.output == "A SECRET"
    journal = f"pilothouse/{outcome.session.id}/{outcome.session.run_id}/journal-0"
    history = await executor.cluster.client.get_workflow_handle(journal).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert b"terces a" in stored
    assert b"a secret" not in stored


async def test_tls_settings_come_from_temporals_variables(temporal, tmp_path, monkeypatch):
    port = free_port()
    with tls_proxy(tmp_path, port, temporal, alpn="h2") as certificate:
        outcome = await pilothouse.run(echo, "go", executor=TemporalExecutor(f"localhost:{port}"))
        assert "TLS" in outcome.reason
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"localhost:{port}")
        monkeypatch.setenv("TEMPORAL_API_KEY", "key")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate))
        executor = TemporalExecutor()
        async with working(executor.cluster, echo):
            assert (await in_thread(wrap(echo, executor=executor).run("go"))).success


def large(tool, arguments):
    return arguments["amount"] > 100


def test_after_a_takeover_a_rule_that_the_worker_lacks_holds_every_tool():
    executor = TemporalExecutor(f"127.0.0.1:{free_port()}")
    with Rig(echo, approve=large).runner.watch(""):
        job = SimpleNamespace(run=current_gate().owner.runs[0], max_task_invocations=None)
        charter = Charter.model_validate_json(Charter.of(job, executor).model_dump_json())
    small = Call("", "", "tool", "pay", "", input='{"amount": 1}')
    assert not charter.policy(Policy(approve=large)).wants_approval(small)
    assert charter.policy(Policy(approve=lambda tool, arguments: False)).wants_approval(small)
