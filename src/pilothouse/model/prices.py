"""What a model call costs. The list's audio, image, search, batch and one-hour cache rates are
not used."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

lazy from genai_prices.data_snapshot import get_snapshot

from pilothouse.model.usage import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

#: List prices change by date and, at some providers, on the hour or half hour.
_PERIOD_NS = 15 * 60 * 10**9
_PREFIX = re.compile(r"([\w.-]+)[/:](.+)")
#: Frameworks' names for providers, where genai-prices does not know them.
_PROVIDERS = {
    "aws.bedrock": "aws",
    "amazon-bedrock": "aws",
    "bedrock": "aws",
    "bedrock_converse": "aws",
    "azure_openai": "azure",
    "google_genai": "google",
    "vertex_ai": "google",
    "gcp": "google",
    "mistral_ai": "mistral",
    "together_ai": "together",
    "x_ai": "x-ai",
}
#: They run open models on the user's own machine, where no list price applies.
_LOCAL = frozenset({"ollama", "ollama_chat", "vllm", "hosted_vllm", "lmstudio", "lm_studio"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """US dollars per million tokens. A cache rate that is not given is the input rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    #: US dollars for each call, on top of its tokens.
    per_call: float = 0.0

    def cost(self, tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cache_read - tokens.cache_write
        if fresh < 0:  # Anthropic's own count of input tokens leaves the cache out.
            fresh = tokens.input
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        cached = tokens.cache_read * read + tokens.cache_write * write
        return (fresh * self.input + cached + tokens.output * self.output) / 1e6 + self.per_call


class Prices:
    """The list prices bundled with genai-prices, under the given overrides by model name.

    A model may be named `model`, `provider/model` or `provider:model`. The list is loaded when
    it is first needed.
    """

    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._overrides = {name.lower(): price for name, price in (overrides or {}).items()}

    def cost(
        self,
        model: str,
        tokens: Tokens,
        provider: str = "",
        *,
        stated: float | None = None,
        at_ns: int = 0,
    ) -> float | None:
        """In US dollars, or None if the model has no known price.

        An override comes first, then what the sender `stated` that it paid, then the list price
        at the time of the call.
        """
        if self._overrides:
            for _, name in _readings(model, ""):
                if price := self._overrides.get(name):
                    return price.cost(tokens)
        if stated is not None:
            return stated
        for above, price in _tiers(model, provider, (at_ns or time.time_ns()) // _PERIOD_NS):
            if tokens.input > above:
                return price.cost(tokens)
        return None


def context_window(model: str, provider: str = "") -> int:
    """The most input tokens that a model takes, or 0 if that is not known."""
    found = _find(model, provider)
    return (found.context_window or 0) if found else 0


def _readings(model: str, provider: str) -> Iterator[tuple[str, str]]:
    """The name as given, then without each prefix in turn, with the provider that it implies."""
    name = model.lower()
    yield provider.lower(), name
    while prefixed := _PREFIX.fullmatch(name):
        name = prefixed[2]
        yield prefixed[1], name


@lru_cache(maxsize=4096)
def _find(model: str, provider: str) -> ModelInfo | None:
    readings = list(_readings(model[:256], provider))
    if not model or any(seller in _LOCAL for seller, _ in readings):
        return None
    # Frameworks often name the wrong provider, such as the maker of the client library.
    sellers = [
        (_PROVIDERS.get(candidate, candidate), name)
        for seller, name in readings
        for candidate in (seller, seller.partition(".")[0])
        if candidate
    ]
    for seller, name in [*sellers, *((None, name) for _, name in reversed(readings))]:
        try:
            return get_snapshot().find_provider_model(name, None, seller, None)[1]
        except LookupError:
            continue
    return None


@lru_cache(maxsize=4096)
def _tiers(model: str, provider: str, period: int) -> tuple[tuple[int, Price], ...]:
    """Prices by the count of input tokens above which each applies, highest first."""
    if (found := _find(model, provider)) is None:
        return ()
    listed = found.get_prices(datetime.fromtimestamp(period * _PERIOD_NS / 1e9, UTC))
    rates: list[Any] = [
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok,
        listed.cache_write_mtok,
        listed.requests_kcount,
    ]
    if all(rate is None for rate in rates) and any(vars(listed).values()):
        return ()  # It is sold by the hour or the page.
    starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    return tuple((start, _price(rates, start)) for start in sorted(starts, reverse=True))


def _price(rates: list[Any], above: int) -> Price:
    def at(rate: Any) -> float | None:
        if hasattr(rate, "tiers"):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= above)][-1]
        return None if rate is None else float(rate)

    given, made, read, written, thousand_calls = map(at, rates)
    return Price(
        input=given or 0,
        output=made or 0,
        cache_read=read,
        cache_write=written,
        per_call=(thousand_calls or 0) / 1000,
    )
