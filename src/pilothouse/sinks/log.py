"""A sink that writes to Python's logging."""

import logging
from copy import deepcopy

lazy from google.protobuf.text_format import MessageToString

from pilothouse.model.text import shorten
from pilothouse.model.v1.events_pb2 import Event
lazy from pilothouse.model.masking import Masker


class LoggingSink:
    """Logs one line for each event, with well-known secrets masked."""

    def __init__(self, logger: logging.Logger | None = None, level: int = logging.INFO) -> None:
        self._masker = Masker()
        self._logger = logger or logging.getLogger("pilothouse.events")
        self._level = level

    async def emit(self, event: Event) -> None:
        kind = event.WhichOneof("payload")
        if kind and self._logger.isEnabledFor(self._level):
            payload = deepcopy(getattr(event, kind))
            self._masker.mask(payload)
            shown = shorten(MessageToString(payload, as_one_line=True, as_utf8=True), 500)
            self._logger.log(self._level, "%s #%d %s %s", event.run_id, event.sequence, kind, shown)

    async def close(self) -> None:
        pass
