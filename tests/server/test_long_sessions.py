"""What keeps a long session cheap must give the same answers as reading all of it."""

import json
import random

from websockets.sync.client import connect

from tests.server.agent import Agent
from tests.support.server import session_path

MOVES = ["task_started", "task_progress", "task_completed", "task_failed", "task_requeued"]


def test_a_viewer_that_merges_the_changed_tasks_has_the_whole_plan(shared, name):
    chance, plan = random.Random(3), {"tasks": [{"id": f"t{number}"} for number in range(12)]}
    known, sizes = {}, []
    address = f"ws://{shared.addr}/api/v1/live?session={name}"
    with Agent(shared, name) as agent, connect(address, proxy=None) as viewer:

        def send(*events):
            agent.batch(*events)
            (run,), shown = shared.session(name)["runs"], None
            while not shown or shown["event_count"] < run["event_count"]:
                news = json.loads(viewer.recv(30))["session"]
                if news and news["detail"]:
                    (shown,) = news["detail"]["runs"]
                    if shown["plan"]["complete"]:
                        known.clear()
                    known.update({task["id"]: task for task in shown["plan"]["tasks"]})
                    sizes.append(len(shown["plan"]["tasks"]))
            assert list(known.values()) == run["plan"]["tasks"]

        def move():
            return agent.event(**{chance.choice(MOVES): {"task_id": f"t{chance.randrange(13)}"}})

        send(agent.event(run_started={}), agent.event(plan_submitted={"plan": plan}))
        for _ in range(10):
            send(move())
        assert max(sizes[1:]) == 1
        send(agent.event(plan_revised={"plan": {"tasks": [*plan["tasks"], {"id": "new"}]}}))
        late = agent.event(task_started={"task_id": "new"})
        send(move())
        send(late)
        send(agent.event(tasks_rewound={"task_ids": ["t1", "t2", "new"]}), move())
        send(agent.event(run_aborted={}))


def test_events_page_across_runs_from_any_sequence(shared, name):
    for _ in range(3):
        with Agent(shared, name) as agent:
            agent.batch(*(agent.event(usage_recorded={}) for _ in range(7)))
    for start in (0, 4):
        found, cursor = [], ""
        while cursor is not None:
            path = session_path(name, "/events")
            page = shared.get(path, limit=2, cursor=cursor, from_sequence=start)
            found, cursor = found + page["items"], page["next_cursor"]
        assert found == [event for event in shared.events(name) if event["sequence"] >= start]
        assert len(found) == 3 * (7 - start)


def test_interventions_that_were_read_follow_each_kind_of_change(shared, name):
    def told():
        items = shared.get(session_path(name, "/interventions"))["items"]
        return [(item["kind"], item["state"]) for item in items]

    with Agent(shared, name) as agent:
        agent.start()
        assert told() == []
        agent.ask()
        assert told() == [("approval", "pending")]
        steer = shared.control(name, "steer", note="Slower.")
        assert told()[1:] == [("steer", "queued")]
        agent.receipt(agent.control(), "applied")
        shared.wait_for_receipt(steer)
        assert told()[1:] == [("steer", "applied")]
        shared.post(session_path(name, "/notes"), {"target": "task", "target_id": "t", "text": "?"})
        assert told()[2:] == [("note", "")]
