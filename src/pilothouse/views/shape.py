"""The base of everything that the API gives."""

from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

Item = TypeVar("Item")


class Shape(BaseModel):
    """Times are milliseconds since 1970, in fields that end in `_ms`."""

    model_config = ConfigDict(
        json_schema_serialization_defaults_required=True,
        protected_namespaces=(),
    )


class Page(Shape, Generic[Item]):
    items: list[Item]
    #: Pass it as `cursor` for the next page. None on the last.
    next_cursor: str | None = None


def millis(nanos: int | None) -> float | None:
    return nanos / 1e6 if nanos else None
