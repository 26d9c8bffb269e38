"""Interventions and plan history, from real runs."""

import asyncio

import pytest

import pilothouse
from pilothouse import Budget, InvocationResult, StaticPlanner
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.views.interventions import interventions
from pilothouse.views.plans import plan_history
from tests.console.sessions import send, start_run, step
from tests.support.runs import plan
from tests.support.server import Server, session_path
from tests.support.waiting import until


def story(server, session):
    return server.get(session_path(session, "/interventions"))["items"]


def effects(item):
    return [effect["text"] for effect in item["effects"]]


def events(*payloads):
    """Each is a cause's id, a payload's name and its fields."""
    return [
        pb.Event(run_id="r", sequence=n, time_unix_nano=n + 1, cause_id=cause, **{name: fields})
        for n, (cause, name, fields) in enumerate(payloads)
    ]


def test_the_demo_is_told_once_and_joined_by_cause(tmp_path):
    with Server(tmp_path, "--speed", 30, command="demo") as demo:
        [request] = until(demo.approvals, 60)
        s = request["session_id"]
        demo.answer(request, arguments={"to": "me@example.com"}).ok()
        [run] = demo.wait_for_session(s, status="completed")["runs"]
        items = {item["kind"]: item for item in story(demo, s)}
        assert len(story(demo, s)) == len(items)
        path = session_path(s, f"/runs/{run['id']}/plan")
        latest, first = demo.get(path), demo.get(path, revision=0)
        assert demo.request("GET", f"{path}?revision=9").status == 404

    assert {kind: item["source"] for kind, item in items.items()} == {
        "task_failed": "drift",
        "revision": "rule",
        "failing_loop": "drift",
        "approval": "user",
    }
    assert items["revision"]["cause_id"] == items["task_failed"]["id"]
    assert effects(items["failing_loop"])[1:] == ["Read by investigator", "It cleared"]
    assert effects(items["approval"])[0].endswith("with edits")
    assert "me@example.com" in items["approval"]["edits_json"]

    assert latest["revisions"][1]["intervention_id"] == items["revision"]["id"]
    changed = {task["id"]: task for task in latest["tasks"] if task["change"]}
    assert {id: t["change"] for id, t in changed.items()} == {"diff": "added", "report": "changed"}
    assert changed["report"]["changed_fields"] == [
        {"name": "depends on", "before": "Read the release notes", "after": "Read the code change"}
    ]
    assert [task["change"] for task in first["tasks"]] == [None] * 6
    assert {r["id"]: r["departures"] for r in latest["records"] if r["departures"]} == {
        "notes": ["Replaced in revision 1"],
        "report": ["Changed in revision 1"],
        "diff": ["Added in revision 1"],
    }


def test_each_control_is_one_intervention_with_its_receipt(server):
    async def agent(task, session, tools):
        while task.id == "b":
            async with pilothouse.model_call("gpt-4o", input="go") as call:
                await asyncio.sleep(0.02)
                call.record(output=call.guidance)
        return InvocationResult(task.id, "done")

    outcome = start_run(server, agent, "Go", "helm", planner=StaticPlanner(plan("a>b")))
    until(lambda: (server.session("helm") or {}).get("llm_calls"))
    sent = []
    for kind, fields in (
        ("pause", {}),
        ("resume", {}),
        ("steer", {"note": "Be brief", "id": "once"}),
        ("steer", {"note": "Be brief", "id": "once"}),
        ("rewind_to", {"task_id": "a"}),
    ):
        sent.append(server.wait_for_receipt(server.control("helm", kind, **fields))["id"])
    server.wait_for_receipt(server.control("helm", "rewind_to", task_id="typo"), "failed")
    server.wait_for_receipt(server.control("helm", "cancel"))
    outcome.result(30)
    server.wait_for_session("helm", status="cancelled")

    items = [item for item in story(server, "helm") if item["source"] != "drift"]
    assert [(item["source"], item["kind"], item["state"]) for item in items] == [
        *(("user", kind, "applied") for kind in ("pause", "resume", "steer", "rewind_to")),
        ("user", "rewind_to", "failed"),
        ("user", "cancel", "applied"),
    ]
    assert [item["id"] for item in items[:4]] == list(dict.fromkeys(sent))
    assert items[1]["cause_id"] == items[0]["id"]
    assert server.span("helm", items[2]["effects"][0]["span_id"])["kind"] == "llm"
    assert "typo" in effects(items[4])[0]
    assert effects(items[5]) == ["The run stopped"]
    page = server.get(session_path("helm", "/interventions"), limit=2, cursor=1)
    assert (page["items"], page["next_cursor"]) == (story(server, "helm")[1:3], "3")


def test_a_top_up_follows_from_the_request_and_the_request_from_the_finding(server):
    async def agent(prompt):
        for _ in range(2):
            async with pilothouse.model_call("gpt-4o", input=prompt):
                pass
        return "done"

    outcome = start_run(server, agent, "Go", "thrift", budget=Budget(model_calls=1))
    [request] = until(lambda: server.approvals(session_id="thrift"))
    assert [(i["source"], i["state"]) for i in story(server, "thrift")][1] == ("rule", "pending")
    server.answer(request, top_up={"model_calls": 4}).ok()
    outcome.result(30)
    server.wait_for_session("thrift", status="completed")
    finding, asked = story(server, "thrift")
    assert (finding["kind"], asked["cause_id"]) == ("budget_exhausted", finding["id"])
    assert "The budget is now model_calls 5" in effects(asked)


def test_a_finding_on_plain_telemetry_is_there_once_and_can_be_dismissed(server):
    content = {"gen_ai.tool.call.arguments": '{"id": 7}', "gen_ai.tool.call.result": "none"}
    spans = [step("loop", n, "stock", n, n + 0.5, parent=9, attrs=content) for n in range(1, 7)]
    send(server, [step("loop", 9, "scout", 0, 9, kind="agent"), *spans])
    [item] = until(lambda: story(server, "loop"))
    assert (item["source"], item["kind"], item["state"]) == ("drift", "tool_loop", "open")
    server.post(session_path("loop", f"/findings/{item['finding_id']}/dismiss"), {})
    [item] = story(server, "loop")
    assert item["dismissed"]
    assert len(item["effects"]) == 1


def test_the_ladders_own_pause_and_stop_hang_from_their_finding():
    loop = {"id": "f", "kind": "failing_loop", "severity": "warning"}
    finding, pause, stop = interventions(
        events(
            *(("", "drift_detected", loop | {"level": "nudge", "count": n}) for n in (3, 4)),
            ("", "drift_detected", loop | {"level": "pause_escalate", "count": 5}),
            ("f", "run_paused", {"reason": "A loop"}),
            ("f", "run_cancelling", {"reason": "Nobody came"}),
        )
    )
    assert (finding.count, len(finding.effects)) == (5, 2)
    assert [(i.source, i.kind, i.cause_id) for i in (pause, stop)] == [
        ("rule", "pause", "f"),
        ("rule", "cancel", "f"),
    ]


def test_a_dry_run_says_what_it_would_have_done():
    loop = {"id": "f", "kind": "tool_loop", "level": "nudge", "dry_run": True}
    [finding] = interventions(events(("", "drift_detected", loop)))
    assert finding.effects[0].text == "Observing only: it would have nudged the agent"


@pytest.mark.parametrize("ending", ["run_resumed", "run_aborted", "run_completed"])
def test_a_request_is_not_left_pending_after_its_process_or_its_run(ending):
    told = interventions(events(("", "approval_requested", {"id": "q"}), ("", ending, {})))
    assert told[0].state == "withdrawn"


def test_a_removed_task_stays_in_the_diff_and_in_the_record():
    before = {"tasks": [{"id": "a"}, {"id": "b", "title": "Old"}]}
    before["edges"] = [{"from_task_id": "a", "to_task_id": "b"}]
    after = {"tasks": [{"id": "a", "assignee_agent_id": "writer"}]}
    revised = {"plan": after, "revision_index": 1, "removed": ["b"], "changed": ["a"]}
    told = events(("", "plan_submitted", {"plan": before}), ("", "plan_revised", revised))
    history = plan_history(told, [])
    assert [(t.title, t.change, t.depends_on) for t in history.tasks] == [
        ("a", "changed", []),
        ("Old", "removed", ["a"]),
    ]
    assert history.tasks[0].changed_fields[0].after == "writer"
    assert history.records[1].departures == ["Removed in revision 1"]
