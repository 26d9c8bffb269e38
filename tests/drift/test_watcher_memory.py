"""The server keeps a bounded number of monitors, whatever it is sent."""

import gc

from pilothouse.drift import Monitor
from pilothouse.ingest.intake import Intake
from pilothouse.ingest.upkeep import watching
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.store.queries import blocks
from pilothouse.store.store import Store
from tests.support.traces import request, span

CALL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "stock"}


def monitors():
    gc.collect()
    return sum(type(each) is Monitor for each in gc.get_objects())


async def test_finished_traces_that_were_slow_to_read_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_QUICK", 0)
    store = Store(tmp_path / "p.db")
    intake = Intake(store, Masker(), Prices())
    spans = [
        span(number, int(number > 1), CALL, trace_id=trace.to_bytes(16))
        for trace in range(1, 201)
        for number in range(1, 51)
    ]
    await intake.spans(request(*spans))
    before, watcher = monitors(), watching.Watcher(store, 60)
    with store.snapshot() as db:
        found = list(blocks.after(db, 0))
    watcher.follow(found)
    assert 0 < monitors() - before < 100
    intake.close()
    store.close()
