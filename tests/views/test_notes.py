"""Notes are kept with their session, whatever happens to it."""

import getpass

import pytest

from tests.console.sessions import send, step
from tests.support import traces
from tests.support.server import session_path


def write(server, session, text, target="span", target_id="0000000000000001"):
    body = {"target": target, "target_id": target_id, "text": text}
    return server.request("POST", session_path(session, "/notes"), body)


def notes(server, session):
    return server.get(session_path(session, "/notes"))["items"]


def test_a_note_is_masked_listed_exported_and_deleted(server):
    send(server, [step("kept", 1, "search", 0, 1), step("other", 1, "search", 0, 1)])
    key = "sk-ant-api03-" + "aB3dE6gH9j" * 9
    note = write(server, "kept", f"It used {key} here \ud83e").ok()
    moment = write(server, "kept", "Slow", "moment", traces.START / 1e6).ok()
    assert key not in note["text"]
    assert note["author"] == getpass.getuser()
    assert notes(server, "kept") == [note, moment]
    told = server.get(session_path("kept", "/interventions"))["items"]
    assert [(item["kind"], item["id"]) for item in told] == [
        ("note", n["id"]) for n in (moment, note)
    ]

    exported = server.request("GET", session_path("kept", "/export")).body
    server.request("DELETE", session_path("kept")).ok()
    for _ in range(2):
        server.request(
            "POST", "/api/v1/import", exported, {"Content-Type": "application/x-ndjson"}
        ).ok()
    assert notes(server, "kept") == [note, moment]

    assert server.request("DELETE", session_path("other", f"/notes/{note['id']}")).status == 404
    server.request("DELETE", session_path("kept", f"/notes/{note['id']}")).ok()
    assert notes(server, "kept") == [moment]


def test_a_note_follows_a_trace_whose_session_is_named_late(server):
    send(server, [traces.span(2, 1)])
    note = write(server, traces.TRACE.hex(), "Seen early").ok()
    send(server, [traces.span(1, attrs={"session.id": "named"})])
    assert notes(server, "named") == [note]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (("  \n",), "needs some text"),
        (("é" * 5000,), "the limit is 8192"),
        (("Hm", "moment", "noon"), "milliseconds"),
        (("Hm", "moment", "nan"), "milliseconds"),
        (("Hm", "agent"), "target"),
    ],
)
def test_a_bad_note_is_refused_with_its_cause(server, fields, cause):
    send(server, [step("strict", 1, "search", 0, 1)])
    reply = write(server, "strict", *fields)
    assert (reply.status, notes(server, "strict")) == (422, [])
    assert cause in reply.json()["detail"]
