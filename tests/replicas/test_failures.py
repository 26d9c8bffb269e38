"""A replica is killed under load and PostgreSQL restarts, behind a round-robin balancer."""

import http.client
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed

import pilothouse
from pilothouse.ingest.liveness import LOST_AFTER
from tests.server.agent import Agent
from tests.support.activity import receiver, turn
from tests.support.balancer import Balancer
from tests.support.postgres import sql
from tests.support.server import PROTOBUF
from tests.support.traces import request, span
from tests.support.waiting import until


class Load:
    """An OTLP exporter that sends a batch until it is acknowledged, and a `Client`."""

    def __init__(self, balancer):
        self.exported = self.recorded = 0
        self.ending, self._balancer = threading.Event(), balancer

    def export(self):
        trace_id, headers = os.urandom(16), {"Content-Type": PROTOBUF}
        while not self.ending.wait(0.01):
            numbers = range(self.exported + 1, self.exported + 11)
            body = request(
                *(span(n, 0, {"session.id": "otlp"}, trace_id=trace_id) for n in numbers)
            )
            status = 503
            with suppress(OSError, http.client.HTTPException):
                status = self._balancer.request("POST", "/v1/traces", body, headers).status
            assert status in (200, 503)
            self.exported += 10 * (status == 200)

    def record(self):
        with pilothouse.Client(session_id="client", server_addr=self._balancer.addr) as client:
            while not self.ending.wait(0.02):
                with client.span("step"):
                    self.recorded += 1
            until(lambda: client.flush(5))

    def goes_on(self):
        before = self.exported, self.recorded
        until(lambda: self.exported > before[0] + 50)
        until(lambda: (self._balancer.session("client") or {}).get("span_count", 0) > before[1])


@contextmanager
def under_load(balancer):
    load = Load(balancer)
    with ThreadPoolExecutor() as pool:
        working = [pool.submit(load.export), pool.submit(load.record)]
        try:
            yield load
        finally:
            load.ending.set()
        for each in working:
            each.result()


def waiting_run(balancer, session_id, paid):
    """A real run, on a thread, that waits for approval to pay."""

    @pilothouse.tool(approval=True)
    def pay():
        paid.append(session_id)

    def run():
        with (
            pilothouse.Client(server_addr=balancer.addr) as client,
            pilothouse.watch("Pay", client=client, session_id=session_id),
        ):
            pay()

    threading.Thread(target=run, daemon=True).start()
    return until(lambda: balancer.approvals(session_id=session_id))[0]


def readiness(*servers):
    return {server.request("GET", "/readyz").status for server in servers}


def alerts(server, rule):
    found = server.get("/api/v1/alerts")["items"]
    return sorted(each["session_id"] for each in found if each["rule"] == rule)


def test_nothing_is_lost_or_doubled_through_a_kill_and_a_restart(start, own_postgres, tmp_path):
    url = own_postgres.database()
    [a] = start(url, 1)  # It starts alone, so it has every lease.
    b, c = start(url, 2)
    paid = []
    with Balancer(tmp_path, a, b, c) as balancer, receiver() as hook:
        to = balancer.post(
            "/api/v1/alerts/destinations", {"name": "Ops", "url": f"http://{hook.addr}"}
        )
        for when in ("failure", "lost"):
            rule = {"name": when, "when": when, "destinations": [to["id"]], "quiet_minutes": 0}
            balancer.post("/api/v1/alerts/rules", rule)

        def fail(session_id):
            balancer.send_traces(turn("payer", error="no", session=session_id))
            until(lambda: session_id in alerts(balancer, "failure"))
            until(lambda: sql(url, "SELECT bool_and(state = 'sent') FROM deliveries") == [(True,)])

        class Crash(list):
            def pop(self, index):
                """PostgreSQL goes down after a message has arrived, and before that is noted."""
                own_postgres.crash()
                return super().pop(index)

        balancer.ports = [a.port]
        requests = [waiting_run(balancer, "on a", paid)]
        with under_load(balancer) as load:
            load.goes_on()
            balancer.ports = [a.port, b.port, c.port]
            fail("first")
            a.kill()
            load.goes_on()
            fail("second")
            requests.append(waiting_run(balancer, "on another", paid))

            with Agent(b, "gone") as gone:
                gone.start()
                hook.statuses = Crash([200])
                balancer.send_traces(turn("payer", error="no", session="mid-send"))
                until(lambda: readiness(b, c) == {503})
                with suppress(ConnectionClosed):  # It is sent to look for a better replica.
                    until(gone.claim)
            time.sleep(LOST_AFTER)  # Every claim is then older than a live run's may be.
            own_postgres.start()
            until(lambda: readiness(b, c) == {200})
            load.goes_on()
            fail("third")

        balancer.wait_for_session("gone", status="lost")
        for asked in requests:
            balancer.answer(asked).ok()
            balancer.wait_for_session(asked["session_id"], status="completed")
        assert paid == ["on a", "on another"]

        # The exporter's last batch may have been stored without its acknowledgement arriving.
        stored = [int(row["span_id"], 16) for row in balancer.spans("otlp")]
        assert sorted(stored)[: load.exported] == list(range(1, load.exported + 1))
        assert balancer.session("otlp")["span_count"] == len(stored) == len(set(stored))
        assert balancer.session("client")["span_count"] == load.recorded
        balancer.wait_until_indexed()

        until(lambda: len(hook.got) >= 5)
        assert alerts(balancer, "failure") == ["first", "mid-send", "second", "third"]
        assert alerts(balancer, "lost") == ["gone"]
        assert len(hook.got) == 5
