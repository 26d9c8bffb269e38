"""A `call_llm` for any model named "provider:name", through Pydantic AI's model clients."""

from pilothouse.model.errors import MissingExtra, UsageError
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.planning.asking import CallLLM


def named_model(name: str) -> CallLLM:
    """Keys and addresses come from the provider's usual variables, such as OPENAI_BASE_URL."""
    try:
        from pydantic_ai.direct import model_request
        from pydantic_ai.exceptions import UserError
        from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserPromptPart
        from pydantic_ai.models import infer_model

        # Every OpenAI-compatible server has Chat Completions; few have the Responses API.
        provider, _, bare = name.partition(":")
        client = infer_model(f"openai-chat:{bare}" if provider == "openai" else name)
    except ImportError as error:
        raise MissingExtra(f"model={name!r}", "llm") from error
    except (UserError, ValueError) as error:
        raise UsageError(f"Can't use model={name!r} ('provider:name'): {error}") from error

    async def call_llm(system_prompt: str, user_prompt: str, model: str) -> str:
        request = ModelRequest([SystemPromptPart(system_prompt), UserPromptPart(user_prompt)])
        async with current_gate().model_call(name) as call:
            response = await model_request(client, [request])
            usage = response.usage
            call.record(
                response.text,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=usage.cache_read_tokens,
                cache_write_tokens=usage.cache_write_tokens,
                finish_reason=response.finish_reason,
            )
        return response.text or ""

    return call_llm
