"""What calls and runs consume."""

from dataclasses import dataclass
from enum import StrEnum


class Resource(StrEnum):
    """What a budget can limit."""

    TOKENS = "tokens"
    COST_USD = "cost_usd"
    MODEL_CALLS = "model_calls"
    TOOL_CALLS = "tool_calls"
    SECONDS = "seconds"


@dataclass(slots=True)
class Tokens:
    """One model call's tokens. `input` includes those read from and written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(slots=True)
class Usage:
    """A run's totals so far, named as in `Resource`."""

    tokens: int = 0
    #: Counted only under a cost budget. The server prices every call for itself.
    cost_usd: float = 0.0
    model_calls: int = 0
    tool_calls: int = 0
    #: Up to the latest event, without time spent paused, waiting for people or crashed.
    seconds: float = 0.0
