"""Figures summed by minute, hour and day, so that no question about a period reads spans.

A cell maps names of measures to whole numbers. Cells only add and subtract, so taking back what
a trace once added leaves exactly what was there before.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import orjson
from sqlalchemy import Connection, Select, bindparam, delete, func, select, union_all

from pilothouse.model.text import to_json
from pilothouse.store.compression import compress, decompress
from pilothouse.store.dialect import ByKeys, Statement, among, listed, upsert
from pilothouse.store.schema import rollups, share_changes, shares

type Cell = dict[str, int]
#: A minute since 1970, a dimension, and a name in it.
type Place = tuple[int, str, str]
#: The same, after the minutes that its bucket holds.
type Bucket = tuple[int, int, str, str]

MINUTE_NS = 60 * 10**9
GRAINS = (1440, 60, 1)
#: The dimensions, besides facets. The one name in `ALL` is empty. A label's ends with its name.
ALL, AGENT, TOOL, MODEL, CAUSE, LABEL = "all", "agent", "tool", "model", "cause", "label:"
#: The measure by which names are ranked. Whatever adds to a cell adds to this too.
WEIGHT = "n"

_c = rollups.c
_SAVE = upsert(rollups, update=["weight", "cell"])
_AT = [column == bindparam(column.name) for column in rollups.primary_key]
_CELLS, _DROP = ByKeys(rollups), Statement(delete(rollups).where(*_AT))
_CHANGES = Statement(
    select(share_changes.c.trace, share_changes.c.data).where(among(share_changes.c.trace))
)
_SHARES = Statement(select(shares.c.owner, shares.c.data).where(among(shares.c.owner)))


def merge(into: Cell, cell: Mapping[str, int], sign: int = 1) -> Cell:
    if sign == 1 and not into:
        into.update(cell)
    else:
        for measure, amount in cell.items():
            into[measure] = into.get(measure, 0) + sign * amount
    return into


class Share:
    """What one trace or run adds. What it adds to `ALL`, it also adds to each of its labels."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = labels
        self.cells: defaultdict[Place, Cell] = defaultdict(dict)

    def add(self, other: Share, sign: int = 1) -> None:
        for place, cell in other.cells.items():
            if not any(merge(self.cells[place], cell, sign).values()):
                del self.cells[place]

    def dump(self) -> bytes:
        return compress(to_json([self.labels, list(self.cells.items())]).encode())

    @classmethod
    def load(cls, data: bytes) -> Share:
        labels, cells = orjson.loads(decompress(data))
        share = cls(labels)
        share.cells.update((tuple(place), cell) for place, cell in cells)
        return share


def shares_of(db: Connection, owners: Iterable[int]) -> dict[int, Share]:
    found = {owner: Share.load(data) for owner, data in _SHARES.rows(db, listed(owners))}
    for trace, data in _CHANGES.rows(db, listed(found)) if found else ():
        found[trace].add(Share.load(data))
    return found


def difference(old: Iterable[Share], new: Iterable[Share]) -> dict[Bucket, Cell]:
    """What to `add` so that the new shares take the place of the old."""
    level: defaultdict[Place, Cell] = defaultdict(dict)
    # Shares mostly have the same labels, so they are summed before they are spread over those.
    alike: defaultdict[tuple[int, tuple[tuple[str, str], ...]], Cell] = defaultdict(dict)
    for sign, group in ((-1, old), (1, new)):
        for share in group:
            labels = tuple(share.labels.items())
            for place, cell in share.cells.items():
                merge(alike[place[0], labels] if place[1] == ALL else level[place], cell, sign)
    for (minute, labels), cell in alike.items():
        merge(level[minute, ALL, ""], cell)
        for name, value in labels:
            merge(level[minute, LABEL + name, value], cell)
    changes: dict[Bucket, Cell] = {}
    for grain in reversed(GRAINS):
        finer, level = level, defaultdict(dict)
        for (minute, dimension, name), cell in finer.items():
            if any(cell.values()):
                merge(level[minute - minute % grain, dimension, name], cell)
        changes |= {(grain, *place): cell for place, cell in level.items()}
    return changes


def add(db: Connection, changes: Mapping[Bucket, Cell]) -> None:
    kept, emptied = [], []
    keys = [(grain, dimension, minute, name) for grain, minute, dimension, name in changes]
    stored = {row[:4]: row[-1] for row in _CELLS.rows(db, keys)}
    for at, change in zip(keys, changes.values(), strict=True):
        cell = merge(orjson.loads(stored[at]), change) if at in stored else change
        if cell := {measure: amount for measure, amount in cell.items() if amount}:
            kept.append((*at, cell.get(WEIGHT, 0), to_json(cell)))
        else:
            emptied.append(at)
    _SAVE.run_many(db, kept)
    _DROP.run_many(db, emptied)


def retract(db: Connection, owners: Select[Any]) -> None:
    """Take back all that these traces or runs added."""
    keys = list(db.scalars(select(shares.c.owner).where(shares.c.owner.in_(owners))))
    add(db, difference(shares_of(db, keys).values(), ()))
    db.execute(delete(shares).where(among(shares.c.owner, keys)))


def cells(
    db: Connection,
    dimension: str,
    names: Collection[str],
    minutes: range,
    *,
    coarsest: int = GRAINS[0],
) -> Iterator[tuple[int, str, Cell]]:
    """The fewest cells that cover these minutes, each after its first minute and its name."""
    parts = _covering(dimension, minutes, coarsest, _c.minute, _c.name, _c.cell)
    query = union_all(*(part.where(among(_c.name + "", names)) for part in parts))
    return ((minute, name, orjson.loads(cell)) for minute, name, cell in db.execute(query))


def totals(
    db: Connection, dimension: str, names: Collection[str], minutes: range
) -> dict[str, Cell]:
    found: dict[str, Cell] = {name: {} for name in names}
    for _, name, cell in cells(db, dimension, names, minutes):
        merge(found[name], cell)
    return found


def busiest(db: Connection, dimension: str, minutes: range, limit: int | None) -> list[str]:
    rows = union_all(*_covering(dimension, minutes, GRAINS[0], _c.name, _c.weight)).subquery()
    query = select(rows.c.name).group_by(rows.c.name)
    return list(db.scalars(query.order_by(func.sum(rows.c.weight).desc(), "name").limit(limit)))


def extent(db: Connection) -> range:
    """From the first minute that has figures to the last."""
    used = select(_c.minute).where(_c.grain == 1, _c.dimension == ALL).limit(1)
    first, last = (db.scalar(used.order_by(order)) for order in (_c.minute, _c.minute.desc()))
    return range(0) if first is None or last is None else range(first, last + 1)


def dimensions(db: Connection) -> list[str]:
    """Those that have figures. It hops from each to the next, since one may have many rows."""
    following = select(func.min(_c.dimension)).where(
        _c.grain == GRAINS[0], _c.dimension > bindparam("after")
    )
    found, dimension = [], ""
    while dimension := db.scalar(following, {"after": dimension}) or "":
        found.append(dimension)
    return found


def _covering(dimension: str, minutes: range, coarsest: int, *columns: Any) -> list[Select[Any]]:
    query = select(*columns).where(_c.dimension == dimension)
    grains = [grain for grain in GRAINS if grain <= coarsest]
    return [
        query.where(_c.grain == grain, _c.minute >= start, _c.minute < stop)
        for grain, start, stop in _cover(minutes.start, minutes.stop, grains)
    ]


def _cover(start: int, stop: int, grains: list[int]) -> list[tuple[int, int, int]]:
    grain, *finer = grains
    if not finer:
        return [(grain, start, stop)]
    first, last = start + -start % grain, stop - stop % grain
    if first >= last:
        return _cover(start, stop, finer)
    return [*_cover(start, first, finer), (grain, first, last), *_cover(last, stop, finer)]
