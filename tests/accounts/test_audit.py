from contextlib import closing

from sqlalchemy import update

from pilothouse.store import schema
from pilothouse.store.queries import audit
from pilothouse.store.store import Store
from tests.support.accounts import person


def test_only_old_entries_are_forgotten(tmp_path):
    def age(days):
        def job(write):
            earlier = schema.audit.c.time_ns - days * 86_400 * 10**9
            write.db.execute(update(schema.audit).values(time_ns=earlier))
            audit.forget_old(write)
            return [row.author for row in audit.newest(write.db, "", 10, None)[0]]

        return store.writer.submit(job).result()

    def record(author):
        store.writer.submit(lambda w: audit.record(w, audit.Entry(author, "sign in"))).result()

    with closing(Store(tmp_path / "pilothouse.db")) as store:
        record("first")
        assert age(audit.KEEP_DAYS - 1) == ["first"]
        record("second")
        assert age(2) == ["second"]
        assert age(audit.KEEP_DAYS) == []


def test_taking_the_list_of_all_sessions_is_recorded(admin):
    reader = person(admin, "taker", "viewer")
    assert reader.request("GET", "/api/v1/insights/sessions.csv").status == 200
    assert admin.get("/api/v1/audit", author="Taker")["items"][0]["action"].startswith("export")


def test_a_rule_and_a_destination_are_named_without_the_address(admin):
    boss, base = person(admin, "boss", "admin"), "/api/v1/alerts"
    to = boss.post(f"{base}/destinations", {"name": "Ops", "url": "http://127.0.0.1:1/secret"})
    rule = {"name": "Stop", "when": "lost", "action": "cancel", "enabled": False}
    made = boss.post(f"{base}/rules", rule)
    boss.request("DELETE", f"{base}/rules/{made['id']}").ok()
    boss.request("DELETE", f"{base}/destinations/{to['id']}").ok()
    assert [e["subject"] for e in admin.get("/api/v1/audit", author="boss", limit=4)["items"]] == [
        f"{to['id']} · Ops",
        f"{made['id']} · Stop",
        "Stop · lost · cancel · off",
        "Ops · 127.0.0.1",
    ]
