import signal

from tests.support.server import Server
from tests.support.waiting import until


def test_the_demo_team_is_nudged_replanned_steered_and_approved(tmp_path):
    with Server(tmp_path, "--speed", 30, command="demo") as demo:
        (approval,) = until(demo.approvals)
        session_id = approval["session_id"]
        assert approval["tool"] == "send_report"
        assert demo.url in demo.output

        steer = demo.control(session_id, "steer", note="Check the payments provider.\n\nThanks!")
        demo.wait_for_receipt(steer)
        assert demo.answer(approval).status == 200
        session = demo.wait_for_session(session_id, status="completed")
        assert len(session["agents"]) >= 3

        (run,) = session["runs"]
        tasks = {task["title"]: task["status"] for task in run["plan"]["tasks"]}
        assert tasks["Read the release notes"] == "failed"
        assert tasks["Read the code change"] == "completed"
        assert tasks["Follow up: Check the payments provider.\n\nThanks!"] == "completed"
        assert 0 < run["plan"]["done"] == run["plan"]["needed"] < len(tasks)
        names = [span["name"] for span in demo.spans(session_id)]
        assert (names.count("fetch_trace"), names.count("fetch_archived_trace")) == (3, 1)

        again = demo.post("/api/v1/demo/start", {})["session_id"]
        demo.wait_for_session(again, status="waiting")
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(30) == 0
        assert "Traceback" not in demo.output
