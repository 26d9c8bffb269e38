"""What any version stored opens whole in this one. `record.py` makes each version's folder."""

import gzip
import json
import shutil

import pytest

from pilothouse import Client, ClientConfig, ControlChannel, ControlMessage
from pilothouse.client.spool import Spool
from tests.stored import program
from tests.stored.record import JOURNALS, STORED
from tests.support import accounts
from tests.support.command import pilothouse
from tests.support.server import Server, session_path

#: This follows the server's own later writes.
PASSING = {"cursor"}


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "stored")
    for packed in list(folder.rglob("*.gz")):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    return folder


def facts(stored):
    return json.loads((stored / "facts.json").read_text())


def differences(then, now, where):
    """A later version may add fields, but not drop or change one."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - PASSING:
            yield from differences(then[key], now.get(key, KeyError), f"{where} {key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{where} {index}")
    elif then != now:
        yield f"{where}: was {then!r}, is {now!r}"


def test_a_store_gives_every_answer_that_it_gave(stored):
    answers = facts(stored)["answers"]
    assert len(answers["/api/v1/sessions"]["items"]) == 2
    with Server(stored) as server:
        admin = accounts.signed_in(server, "ada")
        found = [differences(then, admin.get(path), path) for path, then in answers.items()]
        assert [each for some in found for each in some] == []


@pytest.mark.parametrize("name", JOURNALS)
async def test_a_journal_resumes_where_it_crashed(stored, name):
    tasks, channel = [], ControlChannel()

    def approve(request):
        channel.send_sync(ControlMessage("approve", approval_id=request.id))

    runner = program.clerk(tasks.append, control=channel, on_waiting=approve)
    outcome = await runner.resume(stored / name)
    assert (outcome.success, outcome.output, tasks) == (True, "Refunded 12.", ["refund"])
    assert outcome.session.completed_outputs["look"] == "Order 7: naïve café 開始"
    assert outcome.session.usage.tokens == 2 * 160


def test_an_export_imports_whole(stored, server):
    pilothouse("import", stored / "export.jsonl", server=server)
    answers = facts(stored)["answers"]
    for path in (session_path("a/b", rest) for rest in ("/events", "/log", "/notes", "/mark")):
        assert list(differences(answers[path], server.get(path), path)) == []


def test_a_spool_is_found_and_sent(stored, server):
    def folder(address):
        return Spool(ClientConfig(address, spool_dir=stored / "spool")).folder

    folder(facts(stored)["spooled_for"]).rename(folder(server.addr))
    config = ClientConfig(server.addr, spool_dir=stored / "spool")
    with Client(config=config) as client, client.span("wake"):
        pass
    assert server.wait_for_session("spooled", status="completed")["span_count"] > 0
