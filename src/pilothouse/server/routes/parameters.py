"""What several routes take."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query
from pydantic import BeforeValidator

import pilothouse.server.guard  # noqa: F401  It defines `{name:id}`.

SESSION = "/api/v1/sessions/{session_id:id}"

Limit = Annotated[int, Query(ge=1, le=100_000)]
#: The cursor of a list that is worked out whole. An empty one is the start, as in other lists.
Offset = Annotated[int, Query(ge=0), BeforeValidator(lambda given: given or 0)]


def nanos(moment: datetime | None) -> int | None:
    """A time with no zone is UTC."""
    if moment is None:
        return None
    micros = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6)
    return max(0, min(micros * 1000, 2**63 - 1))
