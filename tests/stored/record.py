"""Writes one of everything that users store, with the answers that it gives today.

Run `python -m tests.stored.record` once for each release, and commit its folder. Never change the
folder of a version that has been released.
"""

import asyncio
import gzip
import json
import multiprocessing
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import pilothouse
from pilothouse.sinks import JSONLPersistenceSink, SQLitePersistenceSink
from tests.stored import program
from tests.support import accounts, traces
from tests.support.server import Server, session_path
from tests.support.waiting import eventually, free_port, until

STORED = Path(__file__).parents[1] / "data" / "stored"
JOURNALS = {"journal.jsonl": JSONLPersistenceSink, "journal.db": SQLitePersistenceSink}
_OF_SESSION = "/timeline /runs /events /interventions /controls /findings /mark /notes /log /scores"
_OF_SERVER = (
    "/sessions /sessions?q=café /sessions?tool=refund /approvals?state=approved /accounts /tokens "
    "/alerts /alerts/rules /insights?by=agent&until=2100-01-01"
)


def crash_between_tasks(path):
    def before_task(task_id):
        if task_id == "refund":
            os._exit(0)

    program.clerk(before_task, sinks=[JOURNALS[path.name](path)]).run_sync("Refund order 7.")


async def steered_run(server):
    runner = pilothouse.observe(program.clerk(), server_addr=server.addr)
    run = asyncio.create_task(runner.run("Refund 7.", session_id="a/b", labels={"shop": "7"}))
    [request] = await eventually(server.approvals)
    server.control("a/b", "steer", note="Be polite.")
    server.answer(request, arguments={"amount": 10}, note="Less postage.").ok()
    assert (await run).success
    await runner.close()


def fill(server):
    server.post("/api/v1/alerts/rules", {"name": "Asked", "when": "drift"})
    asyncio.run(steered_run(server))
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "stock"}
    call |= {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "none left"}
    loop = [traces.span(number, 1, call, error="boom") for number in range(2, 7)]
    server.send_traces(traces.request(*loop, traces.span(1, 0, {"session.id": "plain"})))
    asked = {"text": "Was this right?", "target": "task", "target_id": "refund"}
    note = server.post(session_path("a/b", "/notes"), asked)
    server.post(session_path("a/b", f"/notes/{note['id']}/replies"), {"text": "Yes."})
    server.request("PUT", session_path("a/b", "/mark"), {"mark": "good"}).ok()
    server.wait_until_indexed()
    until(lambda: not server.get("/api/v1/insights")["behind"])


def paths(server):
    yield from (f"/api/v1{path}".replace("é", "%C3%A9") for path in _OF_SERVER.split())
    for session in server.sessions():
        for rest in ["", *_OF_SESSION.split()]:
            yield session_path(session["id"], rest)
        for span in server.spans(session["id"]):
            yield session_path(session["id"], f"/spans/{span['span_id']}")


def spool(folder, scratch):
    config = pilothouse.ClientConfig(f"127.0.0.1:{free_port()}", spool_dir=scratch / "spool")
    with pilothouse.Client("job", session_id="spooled", config=config) as client:
        pilothouse.observe(pilothouse.wrap(str.upper), client=client).run_sync("hello")
    shutil.copytree(config.spool_dir, folder / "spool")
    return config.server_addr


def record(folder, scratch):
    for name in JOURNALS:
        child = multiprocessing.get_context("spawn").Process(
            target=crash_between_tasks, args=(scratch / name,)
        )
        child.start()
        child.join()
    with Server(scratch) as server:
        fill(server)
        export = server.request("GET", session_path("a/b", "/export")).body
        accounts.command(server, "account", "add", "ada", "--role", "admin").check_returncode()
        until(lambda: accounts.sign_in(server, "ada").status == 204)
        admin = accounts.signed_in(server, "ada")
        accounts.token(admin, "bot", "agent")
        answers = {path: admin.get(path) for path in paths(admin)}
        server.stop()
    (scratch / "export.jsonl").write_bytes(export)
    facts = {"spooled_for": spool(folder, scratch), "answers": answers}
    (scratch / "facts.json").write_text(json.dumps(facts))
    files = [*scratch.glob("*.json*"), *scratch.glob("journal.db*"), *server.data.iterdir()]
    for file in files:
        if not file.name.endswith((".lock", "-shm")):
            packed = folder / f"{file.relative_to(scratch)}.gz"
            packed.parent.mkdir(exist_ok=True)
            packed.write_bytes(gzip.compress(file.read_bytes(), mtime=0))


if __name__ == "__main__":
    (target := STORED / version("pilothouse")).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_STATE_HOME"] = temporary
        record(target, Path(temporary))
