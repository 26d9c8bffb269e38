"""Insights as CSV: a row for each group, or for each session."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, select, union_all

from pilothouse.store.dialect import among
from pilothouse.store.queries import rollups
from pilothouse.store.queries.rollups import ALL, Cell, merge
from pilothouse.store.schema import runs, traces
from pilothouse.store.state import SessionState
from pilothouse.views.insights import Figures, figures

type Line = dict[str, object]

# Where the list separator is a semicolon, a spreadsheet starts a new cell at each one. It also
# takes our quotes for text there, so a line break starts a new row.
_FORMULA = re.compile(r"""(^|[;\n]|\r(?!\n))(?=["\s]{0,200}[=+\-@＝＋－＠]|[\t\r]|\s{201})""")
_FIGURES = [name for name in Figures.model_fields if name != "scores"]


def groups_csv(db: Connection, dimension: str, minutes: range) -> bytes:
    totals = rollups.totals(db, dimension, rollups.busiest(db, dimension, minutes, None), minutes)
    lines = ({dimension: name} | _figures(cell) for name, cell in totals.items())
    return _csv([dimension, *_FIGURES], lines)


def sessions_csv(db: Connection, pages: Iterable[Sequence[Row[Any]]]) -> bytes:
    """Each session's figures are for the whole of it."""
    lines = (line for page in pages for line in _session_lines(db, page))
    return _csv(["session", "title", "status", "started", "agents", *_FIGURES], lines)


def _session_lines(db: Connection, sessions: Sequence[Row[Any]]) -> Iterator[Line]:
    keys = [session.key for session in sessions]
    parts = (select(t.c.key, t.c.session).where(among(t.c.session, keys)) for t in (traces, runs))
    session_of = {row.key: row.session for row in db.execute(union_all(*parts))}
    totals: defaultdict[int, Cell] = defaultdict(dict)
    for part, share in rollups.shares_of(db, session_of).items():
        for (_, dimension, _), cell in share.cells.items():
            if dimension == ALL:
                merge(totals[session_of[part]], cell)
    for session in sessions:
        state = SessionState.load(session.state)
        yield {
            "session": session.id,
            "title": session.title,
            "status": session.status,
            "started": datetime.fromtimestamp(session.started_ns // 10**9, UTC).isoformat(),
            "agents": ", ".join(state.lanes),
            **_figures(totals[session.key]),
            **{f"label:{name}": value for name, value in state.all_labels.items()},
        }


def _figures(cell: Cell) -> Line:
    found = figures(cell)
    scores = {f"score:{name}": score.mean for name, score in found.scores.items()}
    return {name: getattr(found, name) for name in _FIGURES} | scores


def _csv(columns: list[str], lines: Iterable[Line]) -> bytes:
    """Columns that only some lines have come last. The byte-order mark is for Excel."""
    kept, text = list(lines), io.StringIO()
    columns = columns + sorted({name for line in kept for name in line}.difference(columns))
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(line.get(name)) for name in columns] for line in kept)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: object) -> object:
    if isinstance(value, float):
        return round(value, 9)
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
