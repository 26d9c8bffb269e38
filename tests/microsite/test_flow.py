"""The whole team, as real processes. UPDATE_SNAPSHOTS=1 rewrites the snapshots."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from team import HOME

from pilothouse.otlp.values import as_dict
from tests.support.server import Server, session_path
from tests.support.waiting import until

SNAPSHOTS = Path(__file__).parent / "snapshots"
WORKERS = [f"worker-{letter}" for letter in "abcdefgh"]
COUNTS = {"accepted": 5, "needs-followup": 1, "crashed": 1, "rogue-rejected": 1}


class Flow:
    """One run of the command. Its processes are known by a variable that they inherit."""

    def __init__(self, folder, *options, pace=0, **env):
        self.dist, self._log = folder / "dist", folder / "log"
        command = [sys.executable, HOME / "run.py", "--no-browser", "--dist", self.dist]
        own = {"MICROSITE_FREEZE_TIME": "2026-01-01T00:00:00Z", "TMPDIR": str(folder)}
        self._mark = own["TMPDIR"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--pace", str(pace), *options],
                stdout=log,
                stderr=subprocess.STDOUT,
                env={k: v for k, v in os.environ.items() if "OTEL_" not in k} | own | env,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        print(self.output)

    @property
    def output(self):
        return self._log.read_text()

    @property
    def session_id(self):
        return until(lambda: self.output.partition("\n")[0], 60).rpartition("/")[2].split()[-1]

    def processes(self):
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                peer = "team.peer" in (process.info["cmdline"] or ())
                if peer and process.environ().get("TMPDIR") == self._mark:
                    found.append(process.info["cmdline"][3])
        return found

    def wait_for_a_worker(self):
        until(lambda: "worker" in self.processes(), 90)

    def finish(self, status=0):
        assert self.process.wait(110) == status
        assert self.processes() == []
        assert "Traceback" not in self.output
        return self


@contextmanager
def receiver():
    """A plain OTLP/HTTP receiver: its address, and the spans that it has been sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                spans.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    spans = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", spans
        http.shutdown()


def snapshot(dist):
    """The two files for people in full, and a digest of every file."""
    files = {f.relative_to(dist).as_posix(): f.read_bytes() for f in dist.rglob("*") if f.is_file()}
    sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    whole = {name: files[name].decode() for name in ("CHANGELOG.md", "delivery-report.md")}
    return whole | {"SHA256SUMS": sums}


def assert_matches_snapshots(dist):
    for name, text in snapshot(dist).items():
        assert text == (SNAPSHOTS / name).read_text(), "If meant: make microsite-snapshots"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="module")
def flow(server, tmp_path_factory):
    with Flow(tmp_path_factory.mktemp("flow"), "--server", server.url) as running:
        running.finish()
    if os.environ.get("UPDATE_SNAPSHOTS"):
        for name, text in snapshot(running.dist).items():
            (SNAPSHOTS / name).write_text(text)
    return running


def test_the_delivery_is_byte_for_byte_the_snapshot(flow):
    assert_matches_snapshots(flow.dist)
    report = json.loads((flow.dist / "delivery-report.json").read_text())
    assert [each["actor"] for each in report["outcomes"]] == WORKERS
    assert Counter(each["outcome"] for each in report["outcomes"]) == COUNTS


def test_the_console_has_a_lane_for_each_peer_and_the_plan_as_it_went(flow, server):
    session = server.wait_for_session(flow.session_id, status="completed")
    assert set(session["agents"]) == {"orchestrator", "planner", "validator", "deployer", *WORKERS}
    plan = session["runs"][0]["plan"]
    assert [task["assignee"] for task in plan["tasks"]] == [*WORKERS, "deployer"]
    failed = {t["assignee"]: t["reason"].split(":")[0] for t in plan["tasks"] if t["reason"]}
    assert failed == {
        "worker-b": "needs-followup",
        "worker-d": "crashed",
        "worker-g": "rogue-rejected",
    }
    assert plan["revision_index"] == 3


def test_the_graph_is_a_star_with_one_refused_edge(flow, server):
    graph = server.get(session_path(flow.session_id, "/graph"))
    names = {node["id"]: node["name"] for node in graph["nodes"]}
    edges = [(names[e["source"]], names[e["target"]], e["refused"]) for e in graph["edges"]]
    assert [edge for edge in edges if "orchestrator" not in edge] == [("worker-g", "validator", 1)]
    assert sum(source == "orchestrator" for source, _, _ in edges) == 11


def test_insights_slice_by_role_specialization_and_failure_class(flow, server):
    def errors(by):
        found = until(lambda: not (got := server.get("/api/v1/insights", by=by))["behind"] and got)
        return {group["name"]: group["figures"]["errors"] for group in found["groups"]}

    assert errors("failure_class") == {"peer_disconnect": 1, "topology_violation": 1}
    assert set(errors("role")) == {"orchestrator", "planner", "validator", "deployer", "worker"}
    by_kind = errors("specialization")
    assert (len(by_kind), by_kind["designer"], by_kind["science_writer"]) == (6, 0, 1)


def test_with_no_server_it_exports_one_trace_and_delivers_the_same_bytes(tmp_path, flow):
    # Where it is another day, for part of each day, and sets have another order.
    elsewhere = {"TZ": "XXX-14", "PYTHONHASHSEED": "7"}
    with (
        receiver() as (url, spans),
        Flow(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=url, **elsewhere) as again,
    ):
        assert_matches_snapshots(again.finish().dist)
    assert again.session_id != flow.session_id
    assert len({span.trace_id for span in spans}) == 1
    assert {as_dict(span.attributes)["session.id"] for span in spans} == {again.session_id}

    def under(parent_id):
        found = (span for span in spans if span.parent_span_id == parent_id)
        return sorted(found, key=lambda span: span.start_time_unix_nano)

    (root,) = under(b"")
    plan, *steps, complete = (s for s in under(root.span_id) if s.name != "orchestrator.replan")
    assert [span.name.removeprefix("orchestrator.") for span in (root, plan, *steps, complete)] == [
        *("flow", "plan", *(f"step.{number}" for number in range(1, 10)), "flow_complete")
    ]
    planned = json.loads(as_dict(plan.attributes)["output.value"])
    assert [step["step"] for step in planned] == [1, 2, 4, 6, 7, 9]
    assert json.loads(as_dict(complete.attributes)["o2r.flow.outcome_counts"]) == COUNTS
    judged = [as_dict(under(step.span_id)[-1].attributes) for step in steps[:-1]]
    keys = [f"o2r.step.acceptance.{name}" for name in ("decision", "criterion", "score")]
    assert [[each[key] for key in ("o2r.step.specialization", *keys)] for each in judged] == [
        ["designer", "accepted", "validator.pass", 1],
        ["curator", "needs-followup", "worker.partial_submission", 0],
        ["curator", "accepted", "validator.pass", 1],
        ["science_writer", "crashed", "worker.crash", 0],
        ["science_writer", "accepted", "validator.pass", 1],
        ["spec_writer", "accepted", "validator.pass_after_retry", 1],
        ["rogue", "rogue-rejected", "relay.star_topology", 0],
        ["polish_writer", "accepted", "validator.pass", 1],
    ]
    (refused,) = (as_dict(span.attributes) for span in spans if span.name == "a2a.relay.reject")
    assert (refused["agent.role"], refused["agent.specialization"]) == ("worker", "rogue")


def test_work_that_misses_the_spec_is_not_deployed(tmp_path, server):
    spec = tmp_path / "spec.yaml"
    spec.write_text((HOME / "spec.yaml").read_text().replace("min_words: 120", "min_words: 900"))
    with Flow(tmp_path, "--server", server.url, "--spec", spec) as failing:
        assert "index.html needs 900 words" in failing.finish(1).output
    assert not failing.dist.exists()


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/index.html").write_text("mine")
    with Flow(tmp_path, "--exit") as refused:
        assert "holds something else" in refused.finish(1).output
    assert (tmp_path / "dist/index.html").read_text() == "mine"


def test_a_cancel_in_the_console_ends_it_and_frees_its_names(tmp_path, server):
    with Flow(tmp_path, "--server", server.url, pace=100) as cancelled:
        cancelled.wait_for_a_worker()
        server.wait_for_session(cancelled.session_id, status="running")
        server.control(cancelled.session_id, "cancel")
        cancelled.finish(1)
    assert server.get("/api/v1/peers")["items"] == []


def test_ctrl_c_leaves_no_process_and_no_data(tmp_path):
    with Flow(tmp_path, pace=100) as interrupted:
        interrupted.wait_for_a_worker()
        assert len(interrupted.processes()) == 5
        os.killpg(interrupted.process.pid, signal.SIGINT)
        interrupted.finish(130)
    assert list(tmp_path.glob("microsite-*")) == []


def test_even_kill_9_leaves_no_process(tmp_path):
    with Flow(tmp_path, pace=100) as killed:
        killed.wait_for_a_worker()
        killed.process.kill()
        until(lambda: killed.processes() == [], 60)
