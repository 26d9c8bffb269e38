"""Launched runs, on one server with hosted agents."""

import json
import random

import pytest

import pilothouse
from tests.support.command import pilothouse as command
from tests.support.server import Server
from tests.support.waiting import until
from tests.team.rig import AGENTS, agents, ended, launch, lines, queue, request_of, task, worker


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hosted = ("--agent", f"{AGENTS}:clerk", "--agent", f"{AGENTS}:echo", "--slots", 1)
    with Server(tmp_path_factory.mktemp("team"), *hosted) as running:
        yield running


@pytest.fixture
def busy(server, tmp_path):
    """Fills the clerk's one slot. Call it to let go."""
    launched = launch(server, f"wait {tmp_path}/go")
    until(lambda: any(each["work"] for each in agents(server)))
    yield (tmp_path / "go").touch
    (tmp_path / "go").touch()
    ended(server, launched)


def test_a_prompt_goes_to_the_first_agent_and_a_session_is_a_conversation(server):
    first = launch(server, "say one", session_id="a/\0b", labels={"customer": "7"})
    assert ended(server, first)["output"] == "one"
    second = launch(server, "say two", session_id=first["session_id"])
    assert ended(server, second)["output"] == "one two"
    session = server.session(first["session_id"])
    assert (session["agents"], session["labels"]["customer"]) == (["clerk"], "7")
    until(lambda: f"[{session['id']}] clerk took" in server.output)


def test_a_plan_passes_outputs_between_agents(server):
    tasks = [task("a", "say apples"), task("b", "Count them.", assignee="echo", depends_on=["a"])]
    output = ended(server, launch(server, "Take stock", tasks=tasks))["output"]
    assert all(words in output for words in ("Count them.", "Take stock", "apples"))


def test_an_agent_that_stops_to_ask_its_app_leaves_the_session_waiting(server):
    launched = launch(server, "Sign", tasks=[task("a", "Get it signed.", assignee="echo")])
    assert ended(server, launched, "waiting")["waiting_for"] == "a signature"


def test_nothing_builds_on_a_task_that_stopped_to_ask_its_app(server, tmp_path):
    signed = task("a", "Get it signed.", assignee="echo")
    tasks = [signed, task("b", f"pay {tmp_path}/paid", depends_on=["a"])]
    run = ended(server, launch(server, "Pay", tasks=tasks), "failed")
    assert "waits for a signature" in run["reason"]
    assert not (tmp_path / "paid").exists()


@pytest.mark.parametrize("seed", [1, 2])
def test_work_of_all_runs_starts_by_priority_then_age(server, busy, tmp_path, seed):
    chance, log, expected, runs = random.Random(seed), tmp_path / "log", [], []
    for run in "abcd":
        priorities = {f"{run}{n}": chance.randint(-2, 2) for n in range(5)}
        expected += priorities.items()
        tasks = [task(id, f"log {log} {id}", priority=p) for id, p in priorities.items()]
        runs.append(launch(server, tasks=tasks))
    expected = [id for id, _ in sorted(expected, key=lambda each: -each[1])]
    assert [each["task_id"] for each in queue(server)] == expected
    busy()
    for each in runs:
        ended(server, each)
    assert lines(log) == expected


def test_a_waiting_task_can_change_priority_and_assignee(server, busy, tmp_path):
    log = tmp_path / "log"
    first, second = (launch(server, f"log {log} {name}") for name in ("first", "second"))
    astray = launch(server, "In my own words", assignee="ecko")
    assert "Did you mean 'echo'?" in astray["warnings"][0]
    assert [each["waits_for"] for each in queue(server)] == ["busy", "busy", "absent"]

    def change(launched, **fields):
        return server.request("PATCH", f"/api/v1/queue/{launched['run_id']}/t1", fields).status

    assert change(astray, assignee="echo") == change(second, priority=1) == 204
    assert ended(server, astray)["output"] == "In my own words"
    [(running,)] = [each["work"] for each in agents(server) if each["work"]]
    assert change(running, priority=1) == 409
    busy()
    ended(server, first)
    assert lines(log) == ["second", "first"]


def test_queued_work_can_be_paused_and_cancelled(server, busy, tmp_path):
    log = tmp_path / "log"
    paused, cancelled, other = (launch(server, f"log {log} {n}") for n in ("paused", "no", "other"))
    server.wait_for_receipt(server.control(paused["session_id"], "pause"))
    server.wait_for_receipt(server.control(cancelled["session_id"], "cancel"))
    ended(server, cancelled, "cancelled")
    busy()
    ended(server, other)
    assert [each["waits_for"] for each in queue(server)] == ["person"]
    server.control(paused["session_id"], "resume")
    ended(server, paused)
    assert lines(log) == ["other", "paused"]


def test_a_steer_reaches_a_model_call_in_the_worker(server, tmp_path):
    launched = launch(server, f"wait {tmp_path}/go\nthink")
    steer = server.control(launched["session_id"], "steer", note="Be brief")
    server.wait_for_receipt(steer, "delivered")
    (tmp_path / "go").touch()
    assert ended(server, launched)["output"] == "guidance ['Be brief']"
    server.wait_for_receipt(steer)


def test_a_cancel_stops_the_next_tool(server, tmp_path):
    launched = launch(server, f"log {tmp_path}/began\nwait {tmp_path}/go\npay {tmp_path}/log")
    until((tmp_path / "began").exists)
    server.control(launched["session_id"], "cancel")
    server.wait_for_session(launched["session_id"], status="cancelling")
    (tmp_path / "go").touch()
    ended(server, launched, "cancelled")
    assert lines(tmp_path / "log") == []


def test_a_task_waits_for_approval_and_can_be_rewound(server, tmp_path):
    log = tmp_path / "log"
    tasks = [task("a", f"log {log} a"), task("b", f"log {log} b", depends_on=["a"], approval=True)]
    launched = launch(server, tasks=tasks)
    first = request_of(server, launched)
    server.wait_for_receipt(server.control(launched["session_id"], "rewind_to", task_id="a"))
    server.answer(until(lambda: (r := request_of(server, launched))["id"] != first["id"] and r))
    ended(server, launched)
    assert lines(log) == ["a", "a", "b"]


def test_one_budget_covers_every_task(server):
    tasks = [task(name, "think") for name in "abc"]
    launched = launch(server, tasks=tasks, budget={"cost_usd": 0.005})
    request = request_of(server, launched)
    assert (request["kind"], request["arguments"]["used"]) == ("budget", pytest.approx(0.007))
    server.answer(request, "reject")
    assert ended(server, launched, "failed")["cause"] == "budget"
    assert server.session(launched["session_id"])["cost_usd"] == pytest.approx(0.007)


def test_a_wrapped_agent_keeps_its_approvals_and_its_budget(server):
    with worker(server, "--name", "careful", "--group", "office", agent="guarded"):
        launched = launch(server, "delete everything\nthink\nthink\nthink", assignee="office")
        server.answer(request_of(server, launched), arguments={"what": "drafts"})
        server.answer(until(lambda: (r := request_of(server, launched))["kind"] == "budget" and r))
        run = ended(server, launched)
    assert run["output"].startswith("deleted drafts")
    assert run["plan"]["tasks"][0]["attempts"][0]["agent"] == "careful"


def test_the_result_of_a_stale_attempt_is_refused(server, tmp_path):
    prompt = f"slow-once {tmp_path}/tried {tmp_path}/go\nsay done"
    launched = launch(server, prompt, timeout=2, retries=1)
    until(lambda: [each for each in queue(server) if (tmp_path / "tried").exists()])
    (tmp_path / "go").touch()
    run = ended(server, launched)
    assert (run["output"], len(run["plan"]["tasks"][0]["attempts"])) == ("done", 2)


def test_the_agents_list_shows_observed_agents_too(server):
    client = pilothouse.Client("night-job", server_addr=server.addr)
    with client, pilothouse.watch("Sweep the yard", client=client):
        [seen] = until(lambda: [a for a in agents(server) if a["kind"] == "observed" and a["work"]])
    assert (seen["name"], seen["work"][0]["title"]) == ("night-job", "Sweep the yard")


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({}, "nothing to do"),
        ({"prompt": "a", "asignee": "b"}, "Did you mean 'assignee'?"),
        ({"tasks": [task("draft"), task("b", depends_on=["drfat"])]}, "Did you mean 'draft'?"),
        ({"tasks": [task("a", depends_on=["b"]), task("b", depends_on=["a"])]}, "cycle"),
        ({"tasks": [task("a"), task("a")]}, "used twice"),
        ({"tasks": [task(str(n)) for n in range(10_001)]}, "at most 10000"),
    ],
)
def test_a_bad_launch_is_refused_with_its_cause(server, order, words):
    reply = server.request("POST", "/api/v1/launches", order)
    assert (reply.status, words in reply.json()["detail"]) == (422, True), reply.body[:300]


def test_the_run_command(server, tmp_path):
    plan = tmp_path / "plan.yaml"
    plan.write_text(
        "tasks:\n- {id: no, description: say a}\n- {id: b, description: say b, depends_on: no}"
    )
    done = command("run", plan, server=server)
    assert done.stdout == "a b\n"
    assert "task completed: no" in done.stderr
    failed = command("run", "raise", "--json", server=server, status=1)
    assert json.loads(failed.stdout)["status"] == "failed"
    assert "ValueError: no good" in failed.stderr.splitlines()[-1]


# The four routes


IDLE = {
    "current_agent": "",
    "elapsed_time": 0.0,
    "task_active": False,
    "message": "No task is currently running. Please submit a POST request to /run_agent_stream "
    "to start a new task.",
    "current_agent_call_count": 0,
    "prior_agents": [],
    "data": None,
    "human_feedback_requested": False,
}


def stream(server, prompt):
    assert server.post("/run_agent_stream", {"prompt": prompt}) == {
        "message": "Agent stream started"
    }


def asking(server, agent):
    def status():
        now = server.get("/agent_status")
        return now["human_feedback_requested"] and now["current_agent"] == agent and now

    return until(status)


def resolve(server, agent, feedback):
    return server.request("POST", "/resolve_feedback", {"agent": agent, "feedback": feedback})


def test_feedback_reaches_the_agent_that_asked(server):
    stream(server, "ask Search\nask WebScraper")
    asking(server, "Search")
    assert resolve(server, "WebScraper", "Yes").status == 409
    assert resolve(server, "Search", "No, the docs").json() == {
        "message": "Feedback resolved for Search"
    }
    status = asking(server, "WebScraper")
    times = [node["data"].pop("timeElapsed") for node in status["data"]]
    assert status.pop("elapsed_time") == times[1]
    assert status == {
        "current_agent": "WebScraper",
        "task_active": True,
        "message": "",
        "current_agent_call_count": 1,
        "prior_agents": [{"agent": "Search", "call_count": 1}],
        "data": [
            {"data": {"id": id, "label": label, "number_calls": 1, "status": state}}
            for id, label, state in [
                ("search", "Search", "success"),
                ("web_scraper", "WebScraper", "running"),
            ]
        ],
        "human_feedback_requested": True,
    }
    resolve(server, "WebScraper", "No").ok()
    until(lambda: server.get("/agent_status") == IDLE)
    assert server.get("/last_task_results") == [
        {"agent": "Search", "message": "heard No, the docs"},
        {"agent": "WebScraper", "message": "refused"},
        {"agent": "clerk", "message": "heard No, the docs refused"},
    ]
    assert resolve(server, "Search", "Yes").status == 409


def test_a_crash_ends_the_task_and_a_new_run_resets_the_results(server, tmp_path):
    stream(server, "crash")
    until(lambda: server.get("/agent_status") == IDLE)
    stream(server, "say old")
    until(lambda: server.get("/last_task_results") == [{"agent": "clerk", "message": "old"}], 60)
    stream(server, f"wait {tmp_path}/go")
    assert server.get("/last_task_results") == []
    assert server.get("/agent_status")["task_active"]
    (tmp_path / "go").touch()


def test_a_graphs_own_interrupt_is_feedback_and_each_task_gets_its_own_thread(tmp_path):
    with Server(tmp_path, "--agent", f"{AGENTS}:graph") as server:
        stream(server, "this")
        assert [node["data"]["id"] for node in asking(server, "Search")["data"]] == [
            "reader",
            "search",
        ]
        resolve(server, "Search", "Yes").ok()
        until(lambda: server.get("/agent_status") == IDLE)
        assert [each["message"] for each in server.get("/last_task_results")] == [
            "read this",
            "heard Yes",
        ]

        launched = launch(server, tasks=[task("a", "Apples"), task("b", "Pears")])
        for request in until(lambda: len(asked := server.approvals()) == 2 and asked):
            server.answer(request, answer=request["task_id"])
        assert ended(server, launched)["output"] == "heard a\n\nheard b"
