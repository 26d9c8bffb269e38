import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pilothouse.model.prices import Price, Prices
from pilothouse.model.usage import Tokens

MODELS = [(provider.id, model) for provider in providers for model in provider.models]
VARYING = [(p, m) for p, m in MODELS if isinstance(m.prices, list) or "Tiered" in repr(m.prices)]
COUNTS = st.integers(0, 2_000_000) | st.sampled_from([0, 128_000, 200_000, 200_001, 272_000])
TOKENS = Tokens(1000, 100)


@settings(max_examples=1500)
@given(
    st.sampled_from(MODELS) | st.sampled_from(VARYING),
    st.tuples(COUNTS, COUNTS, COUNTS, COUNTS),
    st.integers(1_700_000_000, 1_830_000_000),
)
def test_agrees_with_genai_prices(listed, counts, seconds):
    (provider, model), (fresh, made, read, written) = listed, counts
    tokens = Tokens(fresh + read + written, made, read, written)
    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=made,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    at = datetime.fromtimestamp(seconds, UTC)
    try:
        theirs = calc_price(usage, model.id, provider_id=provider, genai_request_timestamp=at)
    except LookupError:
        assume(False)
    ours = Prices().cost(model.id, tokens, provider, at_ns=seconds * 10**9)
    if ours is None:  # sold by the hour or the page
        assert theirs.model_price.input_mtok is None
        assert theirs.total_price == 0
    else:
        assert ours == pytest.approx(float(theirs.total_price), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("openai/gpt-4o", ""),
        ("openai:gpt-4o", ""),
        ("GPT-4o-2024-08-06", "openai.chat"),
        ("litellm/openai/gpt-4o", "gcp.gemini"),
        ("gpt-4o", "langgraph"),
    ],
)
def test_names_as_frameworks_write_them(model, provider):
    assert Prices().cost(model, TOKENS, provider) == pytest.approx(0.0035)


@pytest.mark.parametrize("model", ["", "mock-model", "ollama/deepseek-r1", "ollama:mistral"])
def test_unknown_is_none(model):
    assert Prices().cost(model, TOKENS, "openai") is None


def test_an_override_beats_the_sender_who_beats_the_list():
    prices = Prices({"Mine": Price(input=1, output=10)})
    assert prices.cost("vllm/mine", TOKENS, stated=5.0) == pytest.approx(0.002)
    assert prices.cost("gpt-4o", TOKENS, stated=5.0) == 5.0


def test_input_that_leaves_the_cache_out():
    price = Price(input=3, output=15, cache_read=0.3)
    assert price.cost(Tokens(5, 0, 1000)) == price.cost(Tokens(1005, 0, 1000))


def test_the_list_is_loaded_only_when_needed():
    program = "import sys, pilothouse.otlp.decode; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
