"""A real server process, on a free port and a data folder of its own.

with Server(tmp_path) as server:            # or import the `server` fixture from here
    client = Client(server_addr=server.addr)
    session = server.wait_for_session("s1", status="completed")
"""

import http.client
import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from pilothouse.store.location import locate
from pilothouse.store.store import connect
from tests.support import postgres
from tests.support.command import command_line
from tests.support.forked import Forked
from tests.support.waiting import free_port, until

PROTOBUF = "application/x-protobuf"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))

    def ok(self):
        """The parsed body of a reply that must be a success."""
        assert 200 <= self.status < 300, (self.status, self.body[:500])
        return self.json() if self.body else None


def session_path(session_id, rest=""):
    return f"/api/v1/sessions/{quote(session_id, safe='')}{rest}"


class Server:
    """`options` are added to the command. Starting again keeps the port and the data."""

    #: Gives the `--db` for a data folder, while a test runs on PostgreSQL. See `databases.py`.
    database_for = None

    def __init__(self, folder, *options, port=None, command="serve", env=None, host="127.0.0.1"):
        self.data = Path(folder) / "pilothouse-data"
        self.port = port or free_port()
        self.host, self.addr = host, f"{host}:{self.port}"
        self.url = f"http://{self.addr}"
        self.options = [str(option) for option in options]
        #: The URL of its database, if that is not the file in `data`.
        self.db = None
        if "--db" in self.options:
            self.db = self.options[self.options.index("--db") + 1]
        elif Server.database_for and command == "serve":
            self.db = Server.database_for(self.data)
        self.process = None
        self._command, self._env = command, os.environ | (env or {})
        self._output = tempfile.NamedTemporaryFile("ab")  # noqa: SIM115

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
        print(self.output, end="")
        self._output.close()

    @property
    def output(self):
        """All that it has printed."""
        return Path(self._output.name).read_text()

    @property
    def place(self):
        """The options that lead a command to its database."""
        return ["--data", self.data, *(["--db", self.db] if self.db else [])]

    def sql(self, statement):
        """Run one statement on its database, and give the rows."""
        if self.db:
            return postgres.sql(self.db, statement)
        with closing(sqlite3.connect(self.data / "pilothouse.db", timeout=30)) as db, db:
            return db.execute(statement).fetchall()

    def stored(self):
        """All that it keeps, by the name of the file or table."""
        if not self.db:
            return {file.name: file.read_bytes() for file in self.data.iterdir()}
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {name: repr(self.sql(f"SELECT * FROM {name}")).encode() for (name,) in tables}

    @contextmanager
    def writes_blocked(self):
        """Take the turn to write, as another process might, and keep it."""
        location = locate(self.db) if self.db else self.data / "pilothouse.db"
        with closing(connect(location)) as database, database.writing():
            yield

    def start(self):
        arguments = ["--port", str(self.port), *self.place, "--no-browser", *self.options]
        arguments.insert(0, self._command)
        if self._command == "serve":
            self.process = Forked(arguments, self._output.name, self._env)
        else:
            self.process = subprocess.Popen(
                command_line(*arguments), stdout=self._output, stderr=self._output, env=self._env
            )
        try:
            until(self._ready, 60)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        """`kill -9`."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM, and wait for it to finish."""
        self.process.terminate()
        self.process.wait(30)

    def restart(self):
        self.kill()
        return self.start()

    def request(self, method, path, body=None, headers=None):
        """A dict or list is sent as JSON. Any status is returned, never raised."""
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            headers = {"Content-Type": "application/json"} | (headers or {})
        connection = http.client.HTTPConnection(self.host, self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **query):
        return self.request("GET", f"{path}?{urlencode(query, doseq=True)}" if query else path).ok()

    def post(self, path, body):
        return self.request("POST", path, body).ok()

    def send_traces(self, body, content_type=PROTOBUF, path="/v1/traces"):
        reply = self.request("POST", path, body, {"Content-Type": content_type})
        assert reply.status == 200, (reply.status, reply.body)
        return reply

    def sessions(self, **filters):
        return self.get("/api/v1/sessions", **filters)["items"]

    def session(self, session_id):
        """Its detail, or None if it does not exist."""
        reply = self.request("GET", session_path(session_id))
        return None if reply.status == 404 else reply.ok()

    def wait_for_session(self, session_id, timeout=30, **fields):
        """Its detail, once it exists and has these values."""

        def matching():
            seen[:] = [found := self.session(session_id)]
            return found and all(found[name] == fields[name] for name in fields) and found

        seen = []
        try:
            return until(matching, timeout)
        except AssertionError:
            raise AssertionError(f"{session_id!r} never had {fields}: {seen}") from None

    def spans(self, session_id):
        """The timeline as one dict for each span, in order of start."""
        columns = self.get(session_path(session_id, "/timeline"))["columns"]
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return sorted(rows, key=lambda row: row["start"])

    def span(self, session_id, span_id, **query):
        return self.get(session_path(session_id, f"/spans/{span_id}"), **query)

    def events(self, session_id):
        return self.get(session_path(session_id, "/events"), limit=100_000)["items"]

    def control(self, session_id, kind, **fields):
        return self.post(session_path(session_id, "/controls"), {"kind": kind, **fields})

    def receipt(self, control):
        """The control as it is now."""
        rest = f"/controls/{quote(control['id'], safe='')}"
        return self.get(session_path(control["session_id"], rest))

    def wait_for_receipt(self, control, state="applied"):
        return until(lambda: (now := self.receipt(control))["state"] == state and now)

    def approvals(self, **filters):
        return self.get("/api/v1/approvals", **{"state": "pending"} | filters)["items"]

    def answer(self, approval, decision="approve", **fields):
        """The `Reply`, since a 409 is often the point."""
        path = f"/api/v1/approvals/{quote(approval['id'], safe='')}"
        return self.request("POST", path, {"decision": decision, **fields})

    def wait_until_indexed(self):
        until(lambda: self.get("/api/v1/stats")["backlog"] == 0, 60)

    def _ready(self):
        assert self.process.poll() is None, self.output
        try:
            return self.request("GET", "/readyz").status == 200
        except OSError:
            return False


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        yield running
