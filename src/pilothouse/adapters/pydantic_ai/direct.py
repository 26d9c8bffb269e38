"""Gates the requests that code makes through `pydantic_ai.direct`. They take no guidance."""

from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import direct
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.wrapper import WrapperModel

from pilothouse.adapters.pydantic_ai.models import Request
from pilothouse.adapters.seams import intercept, noticed
from pilothouse.runtime.gate import ModelCall, current_gate


class _Gated(WrapperModel):
    async def request(self, messages: Any, settings: Any, parameters: Any, /) -> ModelResponse:
        request = Request(self.wrapped, messages, parameters)
        async with request.call:
            request.record(response := await self.wrapped.request(messages, settings, parameters))
        return response

    @asynccontextmanager
    async def request_stream(self, *arguments: Any, **options: Any) -> AsyncGenerator[Any]:
        request = Request(self.wrapped, arguments[0], arguments[2])
        async with request.call, self.wrapped.request_stream(*arguments, **options) as stream:
            try:
                yield stream
            finally:
                request.record(stream.get())


def _gated(original: Callable[..., Model], *arguments: Any) -> Model:
    """Inside a model call, the request is that call, and its maker records it."""
    model = original(*arguments)
    return model if isinstance(current_gate().enclosing, ModelCall) else _Gated(model)


def install() -> None:
    intercept(direct, "_prepare_model", _gated, stray=noticed)
