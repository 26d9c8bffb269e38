"""One request of an instrumented client, from its admission to the last byte of its reply.

Inside a framework's model call it counts once. A streamed chat call asks for usage, and hides that
extra chunk unless the caller asked too.
"""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

from pilothouse.adapters.clients.apis import APIS, CHAT, DONE, Api, Json
from pilothouse.adapters.clients.tap import Tap, documents
from pilothouse.adapters.hosted import hosted_tools
from pilothouse.adapters.notes import PinnedNotes, as_messages
from pilothouse.adapters.per_run import per_run
from pilothouse.model.text import to_json, to_text
from pilothouse.runtime.gate import Gate, ModelCall, current_gate
from pilothouse.runtime.outside import OUTSIDE

logger = logging.getLogger("pilothouse")

_pins_by_lane: Callable[[Gate], dict[str, PinnedNotes]] = per_run(dict)
#: The addresses of servers that have refused `stream_options`.
_no_stream_usage: set[str] = set()


class Exchange:
    @classmethod
    def of(cls, client: Any, options: Any) -> Self | None:
        """None unless this is a model call, and in a run."""
        api = APIS.get(options.url.partition("?")[0])
        if api is None or options.method != "post" or not isinstance(options.json_data, Mapping):
            return None
        gate = current_gate()
        if gate.active:
            return cls(gate, api, client, options)
        if OUTSIDE.active:  # it may have lost its run in a thread pool, which the gate points out
            gate.model_call(str(options.json_data.get("model"))).start_sync()
        return None

    def __init__(self, gate: Gate, api: Api, client: Any, options: Any) -> None:
        self._api, self._options, self._server = api, options, client.base_url
        self._body = body = {**options.json_data, **(options.extra_json or {})}
        given = body.get(api.history) or ()
        history = as_messages([given]) if isinstance(given, str) else list(given)
        #: Fields to send in place of the caller's. An iterator can be read only once.
        self._changes: Json = {api.history: history} if isinstance(given, Iterator) else {}
        # The start of a reply, for the model to go on with, has to stay last.
        prefilled = bool(history) and _role(history[-1]) == "assistant"
        self._history, self._prefill = (history[:-1], history[-1:]) if prefilled else (history, [])
        self._pins = _pins_by_lane(gate).setdefault(gate.lane, PinnedNotes())
        self._messages = self._pins.restored(self._history)
        self._asks_usage = (
            api is CHAT
            and body.get("stream") is True
            and not (body.get("stream_options") or {}).get("include_usage")
            and str(self._server) not in _no_stream_usage
        )
        model = str(body.get("model") or "unknown")
        # A framework's adapter has answered for these, and may be able to hold some.
        hosted = () if isinstance(gate.enclosing, ModelCall) else hosted_tools(body)
        self.call = gate.model_call(
            model, input=self._shown(), provider=api.provider, hosted_tools=hosted
        )

    @contextmanager
    def sending(self) -> Generator[None]:
        """Around the request of a call that has been let through."""
        try:
            if notes := self.call.guidance:
                self._messages += as_messages(notes)
                self.call.info.input = self._shown()
            if len(self._messages) > len(self._history):
                self._changes[self._api.history] = self._messages + self._prefill
            yield
        except BaseException as error:
            self.call.end(error)
            raise

    def options(self) -> Any:
        """The SDK's request options, with guidance in the body. The caller's are left alone."""
        changes, parse = self._changes, self._options.post_parser
        if self._asks_usage:
            wishes = {**(self._body.get("stream_options") or {}), "include_usage": True}
            changes = changes | {"stream_options": wishes}
        if not (changes or parse):
            return self._options
        options = copy(self._options)
        options.json_data = {**options.json_data, **changes}
        if extra := options.extra_json:
            options.extra_json = {key: changes.get(key, value) for key, value in extra.items()}
        if parse:  # a reply that does not fit the caller's type was still paid for
            options.post_parser = lambda reply: parse(self._recorded(reply))
        return options

    def can_simplify(self, error: Exception) -> bool:
        """Whether the server refused only our request for usage, which is then left out."""
        status, said = getattr(error, "status_code", None), str(getattr(error, "body", ""))
        if not (self._asks_usage and status in (400, 422) and "stream_options" in said):
            return False
        self._asks_usage = False
        _no_stream_usage.add(str(self._server))
        return True

    def received(self, reply: Any) -> Any:
        if hasattr(reply, "model_dump"):
            if not self._options.post_parser:
                self._recorded(reply)
            self._end(None)
        elif response := getattr(reply, "http_response", None) or getattr(reply, "response", None):
            self._follow(response)
        else:  # such as a page of HTML from a proxy
            self.call.record(reply)
            self._end(None)
        return reply

    def _follow(self, response: Any) -> None:
        """A stream that is left by `break` is closed only when collected, maybe after the run."""
        runs = getattr(self.call.gate.owner, "runs", ())
        loose_ends = runs[0].loose_ends if runs else set()

        def read(body: bytes, interruption: BaseException | None) -> None:
            loose_ends.discard(tap.give_up)
            self._read(body, interruption)

        tap = Tap(response, read, hide_usage=self._asks_usage)
        loose_ends.add(tap.give_up)
        tap.attach()

    def _recorded(self, reply: Any) -> Any:
        with _never_failing():
            self._api.record(self.call, reply.model_dump(exclude_none=True, warnings=False))
        return reply

    def _read(self, body: bytes, interruption: BaseException | None) -> None:
        error: BaseException | str | None = interruption
        with _never_failing():
            events = documents(body)
            streamed = self._body.get("stream") is True
            reply = self._api.assemble(events) if streamed else next(iter(events), {})
            self._api.record(self.call, reply)
            last = events[-1] if events else {}
            if failure := reply.get("error") or last.get("error"):
                error = to_text(failure.get("message") if isinstance(failure, dict) else failure)
            elif last.get("type") == "error":
                error = to_text(last.get("message"))
            elif isinstance(error, GeneratorExit) and (reply.get(DONE) or b"[DONE]" in body[-16:]):
                error = None  # the reader left, but only after the model had finished
        self._end(error)

    def _end(self, error: BaseException | str | None) -> None:
        body = self._body
        # The next call gets a failed call's notes again, and a server's own history keeps them.
        if error is None and not (body.get("previous_response_id") or body.get("conversation")):
            self._pins.pin(self._history, self.call.guidance)
        self.call.end(error)

    def _shown(self) -> str:
        system = self._body.get(self._api.system)
        prompt = [{"role": "system", "content": system}] if system else []
        return to_json(prompt + self._messages + self._prefill)


def _role(message: object) -> object:
    return message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)


@contextmanager
def _never_failing() -> Generator[None]:
    """A server that only resembles the API may send anything. The caller still gets it."""
    try:
        yield
    except Exception as error:
        logger.warning("A model's reply could not be recorded: %r", error)
