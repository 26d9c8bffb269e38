"""Controls that the relay obeys itself, in a session that has no run to obey them."""

from collections.abc import Sequence

import orjson

from pilothouse.ingest import controls as sending
from pilothouse.ingest.controls import ADD_RECEIPT, RECEIPTS, Sealed
from pilothouse.ingest.ledger import Ledger
from pilothouse.model.control import ControlKind, ControlState
from pilothouse.store.counters import Counter
from pilothouse.store.queries import controls, relay_orders, runs, sessions
from pilothouse.store.queries.controls import OPEN, RELAY, Stage, StoredControl
from pilothouse.store.schema import controls as controls_table
from pilothouse.store.schema import receipts
from pilothouse.store.state import SessionState
from pilothouse.store.writer import Write

_OBEYED = (ControlKind.PAUSE, ControlKind.RESUME, ControlKind.CANCEL)
_OPEN_RECEIPTS = RECEIPTS.where(receipts.c.run == RELAY, OPEN)


def send(write: Write, session_id: str, control: Sealed) -> StoredControl:
    """To the session's live runs; and to the relay, if there are none or it has paused them."""
    db, kind = write.db, orjson.loads(control.masked)["kind"]
    session = sessions.get(db, session_id)
    state, live = SessionState.load(session.state), runs.live(db, session.key)
    for_relay = kind in _OBEYED and not control.run_id and (state.held if live else state.at_relay)
    if not for_relay or controls.find(db, session.key, control.id):
        return sending.send(write, session_id, control)
    key = sending.queue(write, session.key, control, [run.key for run in live])
    ledger = Ledger(write)
    ledger.session(session.key).state.held = kind == ControlKind.PAUSE
    ledger.save()
    write.advance(Counter.RELAY_ORDERS)
    # Every replica reads the store before it lets a message pass, so a pause has its effect now.
    receipt = ControlState.APPLIED, "", Stage.FINAL
    if kind == ControlKind.CANCEL:
        relay_orders.order_cancel(write, session.key, session_id)
        receipt = ControlState.DELIVERED, "", Stage.DELIVERED
    ADD_RECEIPT.run_many(db, [(key, RELAY, *receipt)])
    return controls.get(db, session_id, control.id)


def settle_cancel(write: Write, session: int, still_working: Sequence[str]) -> None:
    """`still_working` are the peers whose tasks did not stop."""
    said = ControlState.APPLIED, ""
    if still_working:
        said = ControlState.FAILED, f"Not cancelled at {', '.join(still_working)}."
    waiting = write.db.execute(_OPEN_RECEIPTS.where(controls_table.c.session == session)).all()
    for receipt in waiting:
        sending.move(write, receipt, *said, Stage.FINAL)
    if waiting and not still_working:
        ledger = Ledger(write)
        ledger.session(session).state.cancelled_ns = write.now_ns
        ledger.save()
