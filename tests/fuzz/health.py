"""What must hold of a server, whatever it has been sent."""

import re
from contextlib import contextmanager
from urllib.parse import quote

from tests.support.server import session_path

_OF_SESSION = "timeline runs events controls findings log graph sequence interventions notes scores"
_OF_SERVER = (
    "sessions sessions?q=a approvals agents queue live alerts insights insights?by=tool "
    "insights?by=model insights/groups.csv insights/sessions.csv"
)
_TROUBLE = re.compile(r"Traceback|has stopped, and will keep trying")


def look_at(server, session_id):
    """Open every view of a session, if it exists."""
    if not (session := server.session(session_id)):
        return
    for view in _OF_SESSION.split():
        server.get(session_path(session_id, f"/{view}"))
    server.get(f"/api/v1/flows/{quote(session_id, safe='')}")
    server.get("/api/v1/live", session=session_id)
    for run in session["runs"][:3]:
        path = session_path(session_id, f"/runs/{quote(run['id'], safe='')}/plan")
        assert server.request("GET", path).status in (200, 404)
    for span in server.spans(session_id)[:12]:
        path = session_path(session_id, f"/spans/{span['span_id']}")
        assert server.request("GET", path).status in (200, 409)  # Two traces may share an id.
    assert server.request("GET", session_path(session_id, "/export")).status == 200


@contextmanager
def unharmed(server):
    """After the block, followers catch up, the lists open, and no failure has been logged."""
    before = len(server.output)
    try:
        yield
        server.wait_until_indexed()
        for view in _OF_SERVER.split():
            assert server.request("GET", f"/api/v1/{view}").status == 200, view
    finally:
        print(logged := server.output[before:])
    assert not _TROUBLE.search(logged)
