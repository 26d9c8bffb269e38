"""What several routes take."""

from typing import Annotated

from fastapi import Query

import pilothouse.server.guard  # noqa: F401  It defines `{name:id}`.

SESSION = "/api/v1/sessions/{session_id:id}"

Limit = Annotated[int, Query(ge=1, le=100_000)]
#: The cursor of a list that is worked out whole.
Offset = Annotated[int, Query(ge=0)]
