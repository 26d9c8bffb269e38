"""Times as people and programs write them in a file."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from dateutil import parser, tz

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"\d{9,19}(\.\d+)?|\d\.\d+[eE]\+?\d\d")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)[/.-] ?(\d\d?)[/.-] ?\d\d(\d\d)?(?!\d)")
#: JavaScript writes GMT+0200 (Zone Name), which dateutil would read with the opposite sign.
_ZONE_WORDS = re.compile(r"\b(GMT|UTC) ?(?=[+-]\d)|\(.*\)$")


def day_comes_first(values: Iterable[Any]) -> bool | None:
    """What a date such as 25/03/2027 among these shows about the rest, if they agree."""
    dates = filter(None, (_YEAR_LAST.search(v) for v in values if isinstance(v, str)))
    orders = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[2])) > 12}
    return orders.pop() if len(orders) == 1 else None


def nanoseconds(value: Any, day_first: bool | None = None) -> int:
    """Since 1970. A time with no zone is UTC. Raises `ValueError`, saying what is wrong."""
    if isinstance(value, dict) and "secs_since_epoch" in value:  # Rust's SystemTime
        value = f"{value['secs_since_epoch']}.{value.get('nanos_since_epoch', 0)!s:0>9}"
    text = str(value).strip()
    if _NUMBER.fullmatch(text):
        # For any date since 1973, its size tells seconds from milli-, micro- and nanoseconds.
        count = Decimal(text)
        result = int(count * next((10**e for e in (9, 6, 3) if count < 10 ** (20 - e)), 1))
    else:
        moment = _moment(text, day_first)
        since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        result = since // timedelta(microseconds=1) * 1000
    if not 0 < result < 2**63:
        raise ValueError("is not between 1970 and 2262")
    return result


def _moment(text: str, day_first: bool | None) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    date = _YEAR_LAST.search(text)
    if date and day_first is None and 12 >= int(date[1]) != int(date[2]) <= 12:
        raise ValueError("could have the day or the month first: pass --day-first or --month-first")
    try:
        # dateutil fills in what is missing, so two different fillings expose it.
        one, other = (
            parser.parse(
                _ZONE_WORDS.sub("", text[:100]),
                default=default,
                dayfirst=bool(date and day_first),
                tzinfos=_zone,
            )
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        one.utcoffset()
    except LookupError as error:
        raise ValueError(f"names the zone {error}: write an offset, such as +01:00") from None
    except ValueError, ArithmeticError:
        one, other = datetime.min, datetime.max
    if one != other:
        raise ValueError("is not a date and time, such as 2027-03-25T14:30:00Z")
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return tz.tzoffset(None, offset)
    if name:  # The same letters stand for different zones around the world.
        raise LookupError(name)
    return None
