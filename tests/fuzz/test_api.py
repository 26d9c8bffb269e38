"""Schemathesis on every route: none fails or hangs, and replies are as the schema says."""

import json
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import pytest
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.fuzz import odd
from tests.fuzz.health import unharmed
from tests.server.agent import Agent
from tests.support import accounts
from tests.support.activity import receiver, turn
from tests.support.server import Server, session_path

#: It only repeats its prompt, so generated words do nothing.
ECHO = f"{Path(__file__).parents[1] / 'team' / 'agents.py'}:echo"
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
#: The server dials what these are given, so each gets the address of a local mock.
DIALLED = {"DestinationRequest", "PeerRequest"}

#: A quick run leaves PostgreSQL to the other modules, which open the same views.
pytestmark = [] if odd.SCALE else [pytest.mark.one_database]


class Scene:
    """A server with one of everything, and a real value for each name that the API takes."""

    def __init__(self, server, stack):
        self.mock = f"http://{stack.enter_context(receiver()).addr}/"
        server.send_traces(turn("a", (None, "no", "no", "no"), session="s"))
        agent = stack.enter_context(Agent(server, "s"))
        agent.start()
        agent.emit(plan_submitted={"plan": {"tasks": [{"id": "t"}]}})
        agent.emit(drift_detected={"id": "f", "kind": "stall", "severity": "warning"})
        asked = [
            agent.ask(kind, {"resource": "tokens"}) for kind in ("tool", "question", "budget") * 9
        ]
        order = {"tasks": [{"id": "t"}], "assignee": "nobody", "session_id": "s"}
        launched = server.post("/api/v1/launches", order)
        note = {"text": "Hm", "target": "task", "target_id": "t"}

        def made(path, **body):
            return [server.post(path, body)["id"]]

        self.known = {
            "session_id": ["s"],
            "session": ["s"],
            "span_id": [span["span_id"] for span in server.spans("s")],
            "run_id": [agent.run_id, launched["run_id"]],
            "task_id": ["t"],
            "finding_id": ["f"],
            "agent": ["a"],
            "approval_id": [request["id"] for request in asked],
            "control_id": [server.control("s", "steer", note="Go")["id"]],
            "note_id": made(session_path("s", "/notes"), **note),
            "peer_id": made("/api/v1/peers", id="p", role="worker"),
            "rule_id": made("/api/v1/alerts/rules", name="r", when="failure"),
            "destination_id": made("/api/v1/alerts/destinations", name="d", url=self.mock),
            "name": ["bob"],
        }
        assert accounts.command(server, "account", "add", "ann", "--role", "admin").returncode == 0
        self.admin = accounts.token(accounts.signed_in(server, "ann"), "fuzz", "admin")
        ann = accounts.signed_in(server, "ann")
        accounts.person(ann, "bob", "viewer")
        self.known["token_id"] = [accounts.token(ann, "spare", "viewer").token_id]

    def aim(self, random, case):
        """Make most ids hit, and put in a value that a schema would not suggest."""
        for name in case.path_parameters or ():
            if random.random() < 0.9:
                case.path_parameters[name] = random.choice(self.known[name])
            elif random.random() < 0.5:
                case.path_parameters[name] = quote(random.choice(odd.TEXTS[1:-4]), safe="")
        for fields in (case.query, case.body):
            if isinstance(fields, dict) and fields:
                for name in fields.keys() & self.known.keys():
                    fields[name] = random.choice([fields[name], *self.known[name]])
        if (names := [p.name for p in case.operation.query]) and random.random() < 0.5:
            case.query = {random.choice(names): random.choice([*odd.TEXTS[:-4], *odd.INTEGERS])}
        if case.operation.body:
            body = case.body if isinstance(case.body, dict) else {}
            if random.random() < 0.4:
                body = odd.spoiled(random, body)
            if isinstance(body, dict) and ("url" in body or "destinations" in case.path):
                body["url"] = self.mock
            case.body = json.dumps(body).encode()


@pytest.fixture
def scene(tmp_path):
    with Server(tmp_path, "--agent", ECHO) as server, ExitStack() as stack:
        yield Scene(server, stack)


def test_every_route(scene):
    document = scene.admin.get("/openapi.json")
    shapes = document["components"]["schemas"]
    addresses = {name for name in shapes if "url" in shapes[name].get("properties", ())}
    assert addresses - {"Image", "NewPeer", "PeerView"} == DIALLED
    schema = schemathesis.openapi.from_dict(document)
    operations = [result.ok() for result in schema.get_all_operations()]
    failures = {}
    with unharmed(scene.admin):
        for operation in sorted(operations, key=lambda each: each.method.lower() == "delete"):
            try:
                exercise(scene, operation)
            except (Exception, BaseExceptionGroup) as error:
                failures[operation.label] = repr(getattr(error, "exceptions", error))[:600]
        assert not failures, json.dumps(failures, indent=1)


def exercise(scene, operation):
    modes = list(GenerationMode) if odd.SCALE else [GenerationMode.POSITIVE]

    @odd.examples(2)
    @given(st.one_of(*map(operation.as_strategy, modes)), st.randoms(use_true_random=True))
    def call(case, random):
        scene.aim(random, case)
        headers = scene.admin.credentials | {"Content-Type": "application/json"}
        reply = case.call(scene.admin.url, headers=headers, timeout=60, allow_redirects=False)
        case.validate_response(reply, checks=CHECKS)

    call()
