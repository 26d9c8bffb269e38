"""Sends the model calls of an OpenAI or Anthropic client through the gate, importing neither."""

from functools import cache
from typing import Any

from pilothouse.adapters.clients.exchange import Exchange
from pilothouse.model.errors import UsageError
from pilothouse.runtime.waiting import is_async

_SDKS = ("openai._base_client", "anthropic._base_client")


def instrument[C](client: C) -> C:
    """Gate an OpenAI or Anthropic client's model calls, and those of its copies. Gives the client.

    In a run, each call is recorded with its usage, waits out a pause, counts in the budget and
    carries any guidance. Outside a run, nothing changes.
    """
    kind: Any = type(client)
    if not any(base.__module__ in _SDKS for base in kind.__mro__):
        raise UsageError(
            "instrument takes an OpenAI or Anthropic client, such as openai.OpenAI() or "
            f"anthropic.AsyncAnthropic(), not {client!r}."
        )
    if not getattr(client, "_pilothouse_gated", False):
        client.__class__ = _gated(kind)  # `with_options` makes its copy from the class
    return client


@cache
def _gated(kind: Any) -> type[Any]:
    """Every helper and resource of both SDKs ends in the client's `request`."""

    def request(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        exchange = Exchange.of(client, options)
        if exchange is None:
            return kind.request(client, cast_to, options, **how)
        exchange.call.start_sync()
        with exchange.sending():
            try:
                reply = kind.request(client, cast_to, exchange.options(), **how)
            except Exception as error:
                if not exchange.can_simplify(error):
                    raise
                reply = kind.request(client, cast_to, exchange.options(), **how)
            return exchange.received(reply)

    async def request_async(client: Any, cast_to: Any, options: Any, **how: Any) -> Any:
        exchange = Exchange.of(client, options)
        if exchange is None:
            return await kind.request(client, cast_to, options, **how)
        await exchange.call.start()
        with exchange.sending():
            try:
                reply = await kind.request(client, cast_to, exchange.options(), **how)
            except Exception as error:
                if not exchange.can_simplify(error):
                    raise
                reply = await kind.request(client, cast_to, exchange.options(), **how)
            return exchange.received(reply)

    members = {
        "request": request_async if is_async(kind.request) else request,
        "_pilothouse_gated": True,
        "__module__": kind.__module__,
    }
    return type(kind.__name__, (kind,), members)  # its name goes into the User-Agent
