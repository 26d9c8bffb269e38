"""What a model call costs."""

from collections.abc import Mapping
from dataclasses import dataclass

from pilothouse.model.usage import Tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """US dollars per million tokens. A cache rate that is not given is the input rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def cost(self, tokens: Tokens) -> float:
        fresh = tokens.input - tokens.cache_read - tokens.cache_write
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        cached = tokens.cache_read * read + tokens.cache_write * write
        return (fresh * self.input + cached + tokens.output * self.output) / 1e6


class Prices:
    """The list prices bundled with genai-prices, under the given overrides by model name."""

    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._overrides = dict(overrides or {})

    def cost(
        self, model: str, tokens: Tokens, provider: str = "", *, stated: float | None = None
    ) -> float | None:
        """In US dollars, or None if the model has no known price."""
        if price := self._overrides.get(model):
            return price.cost(tokens)
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )
        try:
            return float(calc_price(usage, model).total_price)
        except LookupError:
            return None
