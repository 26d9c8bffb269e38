"""The base of everything that the API gives."""

from pydantic import BaseModel, ConfigDict


class Shape(BaseModel):
    """Times are milliseconds since 1970, in fields that end in `_ms`."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True,
        protected_namespaces=(),
    )


class Page[Item](Shape):
    items: list[Item]
    #: Pass it as `cursor` for the next page. None on the last.
    next_cursor: str | None = None


def millis(nanos: int | None) -> float | None:
    return nanos / 1e6 if nanos else None


def page_of[Item](items: list[Item], limit: int, offset: int) -> Page[Item]:
    """A page of a list that is worked out whole."""
    end = offset + limit
    return Page(items=items[offset:end], next_cursor=str(end) if end < len(items) else None)
